package lab

import (
	"fmt"
	"runtime"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/zkmeta"
)

const batchedRecords = 1000

// load is what some records cost.
type load struct{ requests, batches, bytes, largestBatch int }

// lingering configures a producer that sends a batch only when it is full, or flushed.
func (x *experiment) lingering() producer.Config {
	config := x.producerConfig(producer.AcksAll)
	config.BatchSize, config.Linger, config.Keyless = producer.DefaultConfig().BatchSize, patience, producer.RoundRobin
	return config
}

func batching(x *experiment) {
	x.step("The same records, alone and in batches")
	x.start(setup{brokers: 1, traced: true})
	x.Say("We send %d records of 10 bytes three times. The last two producers have a long linger.ms, so they wait for a batch to fill.", batchedRecords)
	zipped := x.lingering()
	zipped.Compression = producer.Gzip
	alone := sendLoad(x, "alone", 1, x.producerConfig(producer.AcksAll))
	batched, compressed := sendLoad(x, "batched", 1, x.lingering()), sendLoad(x, "compressed", 1, zipped)
	cells := func(l load) string { return row(l.requests, l.batches, l.bytes) }
	x.table("BATCH.SIZE\tCOMPRESSION\tREQUESTS\tBATCHES\tBYTES IN THE LOG",
		row(1, "none", cells(alone)), row(zipped.BatchSize, "none", cells(batched)), row(zipped.BatchSize, "gzip", cells(compressed)))
	x.check(batched.requests < alone.requests && batched.bytes < alone.bytes && compressed.bytes < batched.bytes,
		"A batch has one header and is compressed as a whole, and the broker stores it as it came.")
	x.gregor("dump-log %s", x.typed(x.segments(1, kafka.TopicPartition{Topic: "batched"})[0].path))

	x.step("A batch belongs to one partition")
	const partitions = 50
	spread := sendLoad(x, "spread", partitions, zipped)
	x.Say("The third producer again, dealing the records in turn to %d partitions.", partitions)
	x.table("PARTITIONS\tRECORDS IN THE LARGEST BATCH\tREQUESTS\tBATCHES\tBYTES IN THE LOGS",
		row(1, compressed.largestBatch, cells(compressed)), row(partitions, spread.largestBatch, cells(spread)))
	x.conclude(spread.batches >= partitions && spread.bytes > compressed.bytes, "Fewer requests and fewer bytes: %d requests became %d, and %d bytes became %d. "+
		"The price is the wait for a batch to fill, and more partitions make smaller batches.", alone.requests, compressed.requests, alone.bytes, compressed.bytes)
}

// sendLoad sends the records to a new topic, and finds what they cost in the trace and in the files.
func sendLoad(x *experiment, name string, partitions int, config producer.Config) (l load) {
	all := x.create(name, partitions, nil, 1)
	mark, sender := x.mark(), x.producer(config)
	for _, record := range numbered(0, batchedRecords) {
		record.Topic = name
		x.must(sender.Send(x.ctx, record, nil))
	}
	x.must(sender.Close(x.ctx))
	l.requests = len(x.since(mark).by(producerID, "Produce"))
	for _, tp := range all {
		for _, batch := range x.segments(1, tp)[0].batches {
			l.batches++
			l.bytes += batch.Size()
			l.largestBatch = max(l.largestBatch, int(batch.Count()))
		}
	}
	return l
}

func partitionMemory(x *experiment) {
	x.step("A producer fills a batch for each partition")
	x.start(setup{brokers: 1, traced: true})
	nearlyFull := sendLoad(x, "probe", 1, x.lingering()).largestBatch - 1
	x.Say("A batch of %d bytes has room for just over %d of our records. A producer with a long linger.ms is given that many for every partition.", x.lingering().BatchSize, nearlyFull)
	rows := []string{"PARTITIONS\tRECORDS THAT WAIT\tTHE PRODUCER'S HEAP"}
	var heap []int64
	var widest []kafka.TopicPartition
	for _, count := range []int{1, 10, 100} {
		widest = x.create(fmt.Sprintf("%s-%d", topic, count), count, nil, 1)
		heap = append(heap, holdBatches(x, widest, nearlyFull))
		rows = append(rows, row(count, count*nearlyFull, fmt.Sprint(heap[len(heap)-1]>>10, " KiB")))
	}
	x.table(rows...)
	each := (heap[2] - heap[0]) / int64(len(widest)-1)
	x.check(each > int64(nearlyFull*len(numbered(0, 1)[0].Value)), "Nothing had been sent yet. Each partition took %d KiB, and buffer.memory must have room for them all, or batches leave half empty.", each>>10)

	x.step("ZooKeeper keeps all its znodes in memory")
	name := widest[0].Topic
	topicNodes, topicBytes := countZnodes(x, "/brokers/topics/"+name)
	reader := x.join("c1", x.oldConsumer(group), name)
	x.settle([]*member{reader}, 1, len(widest))
	offsets := consumer.Offsets{}
	for _, tp := range widest {
		offsets[tp] = 0
	}
	x.must(reader.CommitSync(x.ctx, offsets))
	groupNodes, groupBytes := countZnodes(x, "/consumers/"+group)
	x.Say("A group of Kafka 0.8's kind claims the %d partitions, and commits.", len(widest))
	x.table("UNDER\tZNODES\tBYTES OF PATHS AND DATA", row("/brokers/topics/"+name, topicNodes, topicBytes), row("/consumers/"+group, groupNodes, groupBytes))
	x.suggest("zk tree /consumers/%s --zookeeper $ZK", group)
	x.conclude(topicNodes/len(widest) == 2 && groupNodes/len(widest) == 2, "An open batch in every producer that writes to it, here %d KiB. "+
		"In ZooKeeper, %d znodes, and %d more for every group that reads it: an owner and an offset. Every server of the ensemble holds them all.", each>>10, topicNodes/len(widest), groupNodes/len(widest))
}

// holdBatches returns how much the heap grows while a producer holds so many records for each partition.
func holdBatches(x *experiment, partitions []kafka.TopicPartition, records int) int64 {
	sender := x.producer(x.lingering())
	record := numbered(0, 1)[0]
	record.Topic, record.Timestamp = partitions[0].Topic, time.Now()
	before := liveHeap()
	for range len(partitions) * records {
		x.must(sender.Send(x.ctx, record, nil))
	}
	grown := liveHeap() - before
	x.require(x.offsetAt(partitions[0], route.Latest) == 0, "the producer still holds its records")
	x.must(sender.Close(x.ctx))
	return grown
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // Pools give up their spares only at the second.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func countZnodes(x *experiment, root string) (count, bytes int) {
	x.must(x.conn.Walk(x.ctx, root, func(node zkmeta.Node) {
		count++
		bytes += len(node.Path) + len(node.Data)
	}))
	return count, bytes
}
