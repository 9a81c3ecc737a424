package lab

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/consumer"
)

func position(x *experiment) {
	x.step("Poll without committing")
	x.start(setup{brokers: 1, cuttable: true})
	x.create(topic, 1, nil, 1)
	x.fill(numbered(0, 50))
	reader := x.reader(x.newConsumer(group), first)
	some, more := x.take(reader, 10), x.take(reader, 10)
	at, err := reader.Position(x.ctx, first)
	x.must(err)
	x.Say("Of 50 records, a consumer polls offsets %s, commits nothing, and polls on.", span(some))
	x.check(more[0].Offset == 10 && x.committed(reader, first) < 0, "It gets %s. Its position is %d, and the group has no commit.", span(more), at)

	x.step("Seek back")
	x.must(reader.Seek(first, 0))
	again := x.take(reader, 50)
	x.check(again[0].Offset == 0, "After 20 records it seeks to 0, and gets %s: %d records in all, from a log of 50.", span(again), len(some)+len(more)+len(again))

	x.step("Commit, with the network down")
	x.must(reader.CommitSync(x.ctx, consumer.Offsets{first: 10}))
	x.Say("The consumer has committed offset 10.")
	commitAsyncWhileCut(x, reader)
	commitSyncWhileCut(x, reader)
	x.gregor("consumer-groups --bootstrap-server $KAFKA --describe --group %s", group)

	x.step("Restart")
	at, err = reader.Position(x.ctx, first)
	x.must(err)
	x.must(reader.Close(x.ctx))
	successor := x.reader(x.newConsumer(group), first)
	resumed := x.take(successor, 1)[0].Offset
	x.Say("The consumer stops at position %d. Its successor's first record is %d.", at, resumed)
	x.conclude(resumed == x.committed(successor, first) && resumed < at, "Not while it runs: poll follows a position in the consumer's memory. "+
		"The commit counts only at a restart or a rebalance, and here that repeats %d records.", at-resumed)
}

func commitAsyncWhileCut(x *experiment, reader *consumer.Consumer) {
	x.clientLink.Cut()
	answer := make(outcome, 1)
	reader.CommitAsync(consumer.Offsets{first: 20}, func(_ consumer.Offsets, err error) { answer <- err })
	x.until("the commit's callback runs", func() bool {
		briefly, cancel := context.WithTimeout(x.ctx, pollInterval)
		defer cancel()
		_, _ = reader.Poll(briefly) // Only to run callbacks: with the link cut, it can only fail.
		return !answer.pending()
	})
	x.clientLink.Heal()
	stored := x.committed(reader, first)
	x.check(<-answer != nil && stored == 10, "CommitAsync(20) returns at once, tries once, and reports its failure to a callback. The commit stays %d.", stored)
}

func commitSyncWhileCut(x *experiment, reader *consumer.Consumer) {
	link := x.clientLink
	link.Cut()
	var mended atomic.Bool
	defer time.AfterFunc(200*time.Millisecond, func() { mended.Store(true); link.Heal() }).Stop()
	x.must(reader.CommitSync(x.ctx, consumer.Offsets{first: 30}))
	waited, stored := mended.Load(), x.committed(reader, first)
	x.check(waited && stored == 30, "CommitSync(30) blocks, and retries until the network is back. The commit is %d.", stored)
}
