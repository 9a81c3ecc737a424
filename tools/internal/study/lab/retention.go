package lab

import (
	"errors"
	"os"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
)

const agedLength, agedRecords = 50, 25

// fillAged starts a broker with a log of five segments, whose first half is stamped two days ago.
func fillAged(x *experiment, era string) {
	x.start(setup{brokers: 1, settings: settings{"gregor.era": era, "log.retention.check.interval.ms": "50"}})
	x.create(topic, 1, settings{"segment.bytes": logBytes(era, 10)}, 1)
	records := numbered(0, agedLength)
	for i := range agedRecords {
		records[i].Timestamp = time.Now().Add(-48 * time.Hour)
	}
	x.fill(records)
	x.Say("We send %d records. The first %d are stamped two days ago.", agedLength, agedRecords)
}

// retain changes a setting of the topic, and returns the log start once files have gone.
func retain(x *experiment, setting string) int64 {
	before := x.offsetAt(first, route.Earliest)
	x.gregor("configs --zookeeper $ZK --alter --entity-type topics --entity-name %s --add-config %s", topic, setting)
	var start int64
	x.until("old segments are deleted", func() bool {
		start = x.offsetAt(first, route.Earliest)
		return start > before && x.segments(1, first)[0].base == start
	})
	return start
}

const keepOneDay = "retention.ms=86400000"

func retention(x *experiment) {
	x.step("Reading deletes nothing (gregor.era=0.8)")
	fillAged(x, oldEra)
	read := len(x.readAll(first))
	old := x.showSegments()
	x.check(len(x.stored(1)) == read, "A consumer has read all %d, and they are still there.", read)

	x.step("By age: Kafka 0.8 goes by the time of the file")
	x.Say("Its format has no room for our stamps. We stop the broker, set the first file's time back two days, start it, and keep one day.")
	x.must(x.cluster.Broker(1).Stop())
	x.must(os.Chtimes(old[0].path, time.Time{}, time.Now().Add(-48*time.Hour)))
	x.restart(1)
	start := retain(x, keepOneDay)
	x.showSegments()
	x.check(start == old[1].base, "That file is gone, and no other. So a replica that was copied to a new broker began its retention anew.")

	x.step("Since Kafka 0.10.1, by the newest record in it")
	fillAged(x, today)
	start = retain(x, keepOneDay)
	x.showSegments()
	x.check(start < agedRecords, "The log starts at %d. Offsets %d to %d are too old as well, but share a file with newer records.", start, start, agedRecords-1)

	x.step("By size: keep two segments' worth")
	start = retain(x, "retention.bytes="+logBytes(today, 20))
	x.showSegments()
	left := x.readAll(first)
	x.conclude(left[0].Offset == start && values(left)[0] == string(numbered(0, agedLength)[start].Value),
		"Whole segments go, oldest first, by age or by size, whether anyone has read them or not. The %d records that are left keep their offsets, %s.", len(left), span(left))
}

func offsetReset(x *experiment) {
	x.step("Retention moves the start of the log")
	fillAged(x, today)
	const stale = 5
	x.must(x.reader(x.oldConsumer("slow"), first).CommitSync(x.ctx, consumer.Offsets{first: stale}))
	x.Say("The group \"slow\" commits offset %d, and goes on holiday.", stale)
	start, end := retain(x, keepOneDay), x.offsetAt(first, route.Latest)
	x.Say("Now the log holds offsets %d to %d.", start, end-1)

	x.step("A new group starts where auto.offset.reset says")
	open := func(group string, reset consumer.Reset) *consumer.Consumer {
		config := x.oldConsumer(group)
		config.Reset = reset
		return x.reader(config, first)
	}
	earliest := x.take(open("new", consumer.Earliest), 1)[0].Offset
	latest, err := open("new", consumer.Latest).Position(x.ctx, first)
	x.must(err)
	_, refusal := open("new", consumer.NoReset).Poll(x.ctx)
	x.table("AUTO.OFFSET.RESET\tSTARTS AT", row("earliest", earliest), row("latest", latest), row("none", refusal))
	x.check(earliest == start && latest == end && errors.Is(refusal, consumer.ErrNoOffset), "earliest is %d, not 0; latest waits for the next record; none refuses to guess.", earliest)
	x.gregor("consume --zookeeper $ZK --topic %s --from-beginning --max-messages 1 --property print.offset=true", topic)

	x.step("So does a group whose offset has been deleted under it")
	resumed := x.take(open("slow", consumer.Earliest), 1)[0].Offset
	_, refusal = open("slow", consumer.NoReset).Poll(x.ctx)
	x.table("AUTO.OFFSET.RESET\tRESUMES AT", row("earliest", resumed), row("none", refusal))
	x.conclude(resumed == start && errors.Is(refusal, consumer.ErrOffsetOutOfRange),
		"At the log start (earliest), at its end (latest), or nowhere (none). Only none told the slow group that it had missed %d records.", resumed-stale)
}
