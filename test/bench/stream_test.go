//go:build bench && linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

const noiseSpan = 1 << 20

var noise = func() []byte {
	random, pool := rand.New(rand.NewPCG(1, 2)), make([]byte, 2*noiseSpan)
	for i := range pool {
		pool[i] = byte(random.Uint32())
	}
	return pool
}()

// valueAt is what belongs at a place in a topic, so that a reader can check content and order
// without either end making or keeping anything.
func valueAt(partition int32, offset int64, size int) []byte {
	return noise[(int64(partition)*104_729+offset*131)%noiseSpan:][:size]
}

func checkValue(partition int32, offset int64, size int, value []byte) error {
	if !bytes.Equal(value, valueAt(partition, offset, size)) {
		return fmt.Errorf("partition %d has a wrong record at offset %d", partition, offset)
	}
	return nil
}

// stream is the records of one run, and how they travel.
type stream struct {
	size, megabytes int
	acks            kgo.Acks
	// old limits the client to the requests of Kafka 0.8.2.
	old bool
}

func (s stream) records() int { return s.megabytes * 1e6 / s.size / partitions * partitions }

func (s stream) options() []kgo.Opt {
	options := []kgo.Opt{
		kgo.RequiredAcks(s.acks), kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5),
		kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(16 << 10), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(4 << 20 / s.size),
	}
	if s.old {
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()))
	}
	return options
}

func fromStart(topic string) []kgo.Opt {
	return []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())}
}

// produce fills an empty topic.
func (t *trial) produce(topic string, s stream) {
	client := t.client(s.options()...)
	defer client.Close()
	var failure error
	spare := sync.Pool{New: func() any { return new(kgo.Record) }}
	acknowledged := func(record *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
		spare.Put(record)
	}
	now := time.Now()
	for n := range s.records() {
		record, partition := spare.Get().(*kgo.Record), int32(n%partitions)
		*record = kgo.Record{Topic: topic, Partition: partition, Value: valueAt(partition, int64(n/partitions), s.size), Timestamp: now}
		client.Produce(context.Background(), record, acknowledged)
	}
	t.must(client.Flush(t.Context()))
	t.must(failure)
}

// fetch reads back what produce sent, and checks every byte.
func (t *trial) fetch(topic string, s stream) {
	client := t.client(append(s.options(), fromStart(topic)...)...)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var next [partitions]int64
	for left := s.records(); left > 0; {
		fetches := client.PollFetches(ctx)
		t.must(fetches.Err())
		for record := range fetches.RecordsAll() {
			if err := checkValue(record.Partition, next[record.Partition], s.size, record.Value); err != nil {
				t.Fatal(err)
			}
			next[record.Partition]++
			left--
		}
	}
}
