//go:build bench && linux

package bench

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const oneRecord = "One record, producer to consumer, 3 replicas, acks=all"

var (
	medianLatency = Figure{oneRecord, "p50 ms", Goal{AtMost: 0.5}}
	tailLatency   = Figure{oneRecord, "p99 ms", Goal{AtMost: 0.5}}
)

func latency(t *trial) {
	t.withTopic(partitions, func(topic string) {
		relay := t.newRelay(topic)
		t.repeat(func() {
			stolen := t.stealMeter()
			latencies := relay()
			t.record(Figure{Workload: oneRecord, Unit: "% of CPU time stolen by the host"}, stolen())
			t.record(medianLatency, Quantile(latencies, 0.5))
			t.record(tailLatency, Quantile(latencies, 0.99))
		})
	})
}

// latencyBesideIdle relies on latency to have warmed the cluster, and to give the figure to compare with.
func latencyBesideIdle(t *trial) {
	const idle = 3000
	began := time.Now()
	t.createTopics(idle/idleTopicSize, idleTopicSize)
	t.record(Figure{"Create 3,000 partitions x 3 replicas, until served", "s", Goal{AtMost: 0.2}}, time.Since(began).Seconds())

	relay := t.newRelay(t.createTopics(1, partitions)[0])
	relay() // It takes a round for every follower to have settled into fetching.
	t.measure(func() {
		const workload = "The same record, beside those 3,000 idle partitions"
		tail := Quantile(relay(), 0.99)
		t.record(Figure{Workload: workload, Unit: "p99 ms"}, tail)
		t.record(Figure{Workload: workload, Unit: "times its own p99 without them"}, tail/t.results.Median(tailLatency, t.side))
	})
}

// newRelay returns a run that sends records one at a time, each once the last has been both
// acknowledged and consumed. It gives the milliseconds that each took to reach the consumer.
func (t *trial) newRelay(topic string) func() []float64 {
	const size, mostRecords, longest = 100, 5000, 2 * time.Second
	sender, receiver := t.client(replicated.options()...), t.client(fromStart(topic)...)
	acknowledged, sent := make(chan error, 1), 0
	return func() (latencies []float64) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for until := time.Now().Add(longest); len(latencies) < mostRecords && time.Now().Before(until); sent++ {
			partition, offset, began := int32(sent%partitions), int64(sent/partitions), time.Now()
			record := &kgo.Record{Topic: topic, Partition: partition, Value: valueAt(partition, offset, size)}
			sender.Produce(ctx, record, func(_ *kgo.Record, err error) { acknowledged <- err })
			var received []*kgo.Record
			for len(received) == 0 {
				fetches := receiver.PollFetches(ctx)
				t.must(fetches.Err())
				received = fetches.Records()
			}
			latencies = append(latencies, millis(time.Since(began)))
			t.must(<-acknowledged)
			for _, record := range received {
				t.must(checkValue(partition, offset, size, record.Value))
			}
		}
		return latencies
	}
}
