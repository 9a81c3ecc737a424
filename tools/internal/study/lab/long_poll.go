package lab

import (
	"strconv"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// longWait is one that no step of the lab sits out.
const longWait = time.Minute

func longPoll(x *experiment) {
	x.step("A broker holds a fetch that finds nothing")
	x.start(setup{brokers: 1, traced: true})
	x.create(topic, 1, nil, 1)
	x.Say("A consumer reads an empty partition. Each of its fetches says how long the broker may wait for records.")
	const short, usual = 10 * time.Millisecond, 500 * time.Millisecond
	quick, slow := timeEmptyFetches(x, "hasty", short), timeEmptyFetches(x, "usual", usual)
	x.table("FETCH.MAX.WAIT.MS\tTHE BROKER HELD EACH FOR\tFETCHES IN A MINUTE, AT THAT RATE",
		row(short.Milliseconds(), quick.Round(time.Millisecond), int(time.Minute/quick)),
		row(usual.Milliseconds(), slow.Round(time.Millisecond), int(time.Minute/slow)))
	x.check(quick >= short && slow >= usual, "The consumer does not sleep between fetches. It is the broker that keeps it waiting.")

	x.step("A record ends the wait")
	sender := x.producer(x.producerConfig(producer.AcksAll))
	woken, waker := wakeFetch(x, sender)
	x.Say("Now the broker may wait for a minute, and a record arrives meanwhile.")
	x.draw(exchanges{woken, waker})
	delay := woken.Answered.Sub(waker.Time)
	x.check(took(woken) < longWait, "The fetch was answered %v after the record was sent. A long wait adds no delay.", delay.Round(10*time.Microsecond))

	x.step("Unless the consumer asks for more at a time")
	const count = 5
	gathered := gatherRecords(x, sender, count)
	x.conclude(gathered == count, "It asks once, and the broker answers when fetch.min.bytes have arrived or fetch.max.wait.ms is over. "+
		"That is long polling: %d requests a minute while idle, and a record at once. With a larger minimum, %d records came in one answer.", time.Minute/slow, gathered)
}

// fetcher starts a consumer that fetches in the background.
func fetcher(x *experiment, name string, tp kafka.TopicPartition, maxWait time.Duration, minBytes string) *consumer.Consumer {
	config := x.oldConsumer("")
	x.must(config.Apply(settings{"client.id": name, "fetch.max.wait.ms": strconv.FormatInt(maxWait.Milliseconds(), 10), "fetch.min.bytes": minBytes}))
	reader := x.reader(config, tp)
	_, err := reader.Position(x.ctx, tp)
	x.must(err)
	return reader
}

// timeEmptyFetches returns the time that the quickest of a few took.
func timeEmptyFetches(x *experiment, name string, maxWait time.Duration) time.Duration {
	mark := x.mark()
	reader := fetcher(x, name, first, maxWait, "1")
	var fetches exchanges
	x.until("two fetches are answered", func() bool {
		fetches = x.since(mark).by(name, "Fetch").where(func(e trace.Exchange) bool { return e.Routine })
		return len(fetches) >= 2
	})
	x.must(reader.Close(x.ctx))
	return min(took(fetches[0]), took(fetches[1]))
}

// wakeFetch sends until a record finds a fetch waiting. The first does, unless the consumer is slow to start.
func wakeFetch(x *experiment, sender *producer.Producer) (fetch, produce trace.Exchange) {
	reader := fetcher(x, "patient", first, longWait, "1")
	x.until("a record finds a fetch waiting", func() bool {
		wait.Sleep(x.ctx, 200*time.Millisecond)
		mark := x.mark()
		x.send(sender, text("hello"))
		x.take(reader, 1)
		fetch, produce = x.since(mark).by("patient", "Fetch").withRecords()[0], x.since(mark).by(producerID, "Produce")[0]
		return fetch.Time.Before(produce.Time)
	})
	return fetch, produce
}

// gatherRecords sends records one by one, and returns how many the first answer has.
func gatherRecords(x *experiment, sender *producer.Producer, count int) int {
	tp := x.create("gathered", 1, nil, 1)[0]
	mark := x.mark()
	reader := fetcher(x, "thrifty", tp, longWait, logBytes(today, count))
	for _, record := range numbered(0, count) {
		record.Topic = tp.Topic
		x.send(sender, record)
	}
	x.take(reader, count)
	x.Say("This consumer has fetch.min.bytes=%s, the size of %d records.", logBytes(today, count), count)
	fetches := x.since(mark).by("thrifty", "Fetch").withRecords()
	x.draw(fetches, x.since(mark).by(producerID, "Produce"))
	return fetches[0].Records
}
