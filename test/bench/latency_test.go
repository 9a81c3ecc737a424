//go:build bench && linux

package bench

import (
	"context"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"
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
			latencies := relay(briefly())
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
	relay(briefly()) // It takes a round for every follower to have settled into fetching.
	t.measure(func() {
		const workload = "The same record, beside those 3,000 idle partitions"
		tail := Quantile(relay(briefly()), 0.99)
		t.record(Figure{Workload: workload, Unit: "p99 ms"}, tail)
		t.record(Figure{Workload: workload, Unit: "times its own p99 without them"}, tail/t.results.Median(tailLatency, t.side))
	})
}

// latencyBesideColdRead has the Java client read a topic that is only on disk. It is in another process than the live clients, so as not to hold them up.
func latencyBesideColdRead(t *trial) {
	const workload = "One record, beside a consumer that reads 1 GB from disk"
	s := stream{size: 1000, megabytes: 1000}
	t.withTopic(partitions, func(cold string) {
		t.produce(cold, s)
		t.withTopic(partitions, func(live string) {
			relay := t.newRelay(live)
			relay(briefly())
			t.repeat(func() {
				t.eachSegment(cold, evict)
				readBefore, began, done := t.diskReads(), time.Now(), make(chan error, 1)
				go func() {
					_, err := t.askJava("fetch", cold, s)
					done <- err
				}()
				latencies := relay(func(sent int) bool { return sent == 0 || len(done) == 0 })
				t.must(<-done)
				took, read, bytes := time.Since(began), t.diskReads()-readBefore, float64(s.records()*s.size)
				if read < bytes/2 {
					t.Fatalf("only %.0f of %.0f bytes came from the disk", read, bytes)
				}
				t.record(Figure{workload, "p99 ms", Goal{AtMost: 0.5}}, Quantile(latencies, 0.99))
				t.record(Figure{Workload: workload, Unit: "MB/s of that consumer"}, bytes/1e6/took.Seconds())
			})
		})
	})
}

// evict takes one file out of the page cache, which lets go only of pages that are on the disk.
func evict(file *os.File) error {
	if err := file.Sync(); err != nil {
		return err
	}
	return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
}

// briefly ends a relay after 5,000 records or two seconds.
func briefly() (goOn func(sent int) bool) {
	until := time.Now().Add(scaled(2 * time.Second))
	return func(sent int) bool { return sent < 5000 && time.Now().Before(until) }
}

// newRelay returns a run that sends records one at a time, each once the last has been both
// acknowledged and consumed. It gives the milliseconds that each took to reach the consumer.
func (t *trial) newRelay(topic string) func(goOn func(sent int) bool) []float64 {
	const size = 100
	sender, receiver := t.client(t.options(replicated)...), t.client(fromStart(topic)...)
	acknowledged, sent := make(chan error, 1), 0
	return func(goOn func(int) bool) (latencies []float64) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		for ; goOn(len(latencies)); sent++ {
			partition, offset, began := int32(sent%partitions), int64(sent/partitions), time.Now()
			record := &kgo.Record{Topic: topic, Partition: partition, Value: noise.at(partition, offset, size)}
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
				t.must(noise.check(partition, offset, size, record.Value))
			}
		}
		return latencies
	}
}
