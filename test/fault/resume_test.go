//go:build interop

package fault

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// BenchmarkResume kills a broker, and measures from the moment that ZooKeeper ends its session
// until an acks=all write to every partition has been acknowledged.
func BenchmarkResume(b *testing.B) {
	for name, choose := range map[string]func(*rig) int32{"leader": leaderThatIsNotController, "controller": (*rig).controller} {
		b.Run(name, func(b *testing.B) {
			// With Kafka's own lag time, only the controller can unblock the partitions that the victim followed.
			r := startRig(b, rigOptions{settings: map[string]string{
				"replica.lag.time.max.ms": "30000", "replica.fetch.wait.max.ms": "500", "replica.fetch.backoff.ms": "1000",
				"zookeeper.session.timeout.ms": "2000", "leader.imbalance.check.interval.seconds": "1",
			}})
			producer := newGregorSender(r)
			defer producer.close()
			var delays []time.Duration
			for b.Loop() {
				victim := r.Broker(choose(r))
				testenv.Must(b, sendToAll(b.Context(), producer)())
				testenv.Must(b, victim.Kill())
				wait := sendToAll(b.Context(), producer)
				expiredAt := r.watchUnregister(victim.ID)
				testenv.Must(b, wait())
				delays = append(delays, time.Since(expiredAt))
				r.start(victim)
				r.awaitFullISRs()
			}
			slices.Sort(delays)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(delays[len(delays)-1].Seconds()*1000, "max-ms")
		})
	}
}

func leaderThatIsNotController(r *rig) (leader int32) {
	testenv.Eventually(r.t, "a leader besides the controller", func() error {
		for partition := range int32(partitions) {
			if leader = r.state(partition).Leader; leader != r.controller() {
				return nil
			}
		}
		return errors.New("the controller leads everything")
	})
	return leader
}

func sendToAll(ctx context.Context, producer sender) (wait func() error) {
	answers := make(chan error, partitions)
	for partition := range int32(partitions) {
		producer.send(ctx, partition, []byte("probe"), func(_ int64, err error) { answers <- err })
	}
	return func() (err error) {
		for range partitions {
			err = errors.Join(err, <-answers)
		}
		return err
	}
}

// watchUnregister returns the time at which a watch saw a broker's znode go.
func (r *rig) watchUnregister(id int32) (goneAt time.Time) {
	r.withZooKeeper("the session to expire", func(ctx context.Context, zk *zkmeta.Conn) error {
		watcher := zk.Watch()
		defer watcher.Close()
		for goneAt = time.Now(); ; goneAt = time.Now() {
			if _, err := watcher.Broker(ctx, id); errors.Is(err, zkmeta.ErrNoNode) {
				return nil
			} else if err != nil {
				return err
			}
			select {
			case <-watcher.Changed():
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return goneAt
}
