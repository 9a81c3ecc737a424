package lab

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
)

// refreshInterval is Kafka 0.8's default for topic.metadata.refresh.interval.ms.
const refreshInterval = 10 * time.Minute

// placeAsScala is the rule of Kafka 0.8's producer for records without a key: draw a partition, and
// keep it until the next refresh of metadata. It goes by the records' times, so that a lab need not wait.
func placeAsScala() producer.Partitioner {
	var drawn int32
	var refreshed time.Time
	return func(record producer.Record, partitions int32) int32 {
		if record.Timestamp.Sub(refreshed) >= refreshInterval {
			drawn, refreshed = rand.Int32N(partitions), record.Timestamp
		}
		return drawn
	}
}

func keyless(x *experiment) {
	const perInterval, intervals = 20, 18
	x.step("Ten minutes of records without a key")
	x.start(setup{brokers: 1})
	partitions := x.create(topic, keyPartitions, nil, 1)
	config := x.producerConfig(producer.AcksAll)
	config.Partitioner = placeAsScala()
	sender, began := x.producer(config), time.Now().Add(-intervals*refreshInterval)
	x.Say("Kafka 0.8's producer does not ask its partitioner about such a record. It draws a partition at random, and keeps it until it next refreshes its metadata: " +
		"after a failed send, or after topic.metadata.refresh.interval.ms, ten minutes by default. We give Gregor's producer that rule, and a clock that runs fast.")
	sendInterval := func(interval int) (placed []int32) {
		for i, record := range numbered(interval*perInterval, (interval+1)*perInterval) {
			record.Timestamp = began.Add(time.Duration(interval)*refreshInterval + time.Duration(i)*refreshInterval/perInterval)
			placed = append(placed, x.send(sender, record).Partition)
		}
		return slices.Compact(placed)
	}
	members := x.joinAll(1, keyPartitions, x.oldConsumer(group), topic)
	x.settle(members, 1, keyPartitions)
	runs := sendInterval(0)
	var read []int
	x.until("the group has read the records", func() bool {
		read = nil
		for _, m := range members {
			read = append(read, len(m.seen().records))
		}
		return slices.Max(read) >= perInterval
	})
	x.Say("%d records are sent. A group of %d reads them, with a partition each.", perInterval, keyPartitions)
	x.table("CONSUMER\tc1\tc2\tc3\tc4", row("RECORDS READ", read[0], read[1], read[2], read[3]))
	x.check(slices.Max(logEnds(x, partitions)) == perInterval, "One partition has them all, and one consumer does all the work. It looks as if the others were broken.")

	x.step("Three hours of them")
	for interval := 1; interval < intervals; interval++ {
		runs = append(runs, sendInterval(interval)...)
	}
	ends := logEnds(x, partitions)
	x.table(row("THE PARTITION OF EACH TEN MINUTES", runs), row("RECORDS IN EACH PARTITION", ends))
	x.Say("The point was to save sockets: each producer writes to one broker at a time. With more producers than partitions it evens out; with few, give records a key. " +
		"The Java producer of 0.8.2 took turns instead, and since 2.4 it stays for a batch.")
	x.conclude(len(runs) == intervals && slices.Max(ends) < intervals*perInterval,
		"Not in turn, and not each at random: all to one partition for ten minutes, and then to another that is drawn at random, which may be the same.")
}

func logEnds(x *experiment, partitions []kafka.TopicPartition) (ends []int64) {
	for _, tp := range partitions {
		ends = append(ends, x.offsetAt(tp, route.Latest))
	}
	return ends
}
