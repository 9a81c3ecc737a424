package controller_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

// BenchmarkCreateAndFailOver creates 3,000 partitions of 3 replicas, and ends the session of the
// broker that leads a third of them. It reports the ZooKeeper transactions that each step takes.
func BenchmarkCreateAndFailOver(b *testing.B) {
	for b.Loop() {
		c := testcluster.Start(b, 3, nil)
		ctx := testenv.Context(b)
		zxid := func() float64 {
			testenv.Must(b, c.ZK.Put(ctx, "/mark", nil))
			stat, err := c.ZK.Stat(ctx, "/mark")
			testenv.Must(b, err)
			return float64(stat.Mzxid)
		}
		before, began := zxid(), time.Now()
		created, err := kadm.NewClient(c.Client()).CreateTopic(ctx, 3000, 3, nil, "t")
		testenv.Must(b, errors.Join(err, created.Err))
		b.ReportMetric(float64(time.Since(began).Milliseconds()), "create-ms")
		b.ReportMetric(zxid()-before-1, "create-txns")

		topic, err := c.ZK.Topic(ctx, "t")
		testenv.Must(b, err)
		c.Abort(3)
		registrations, err := c.ZK.Stat(ctx, "/brokers/ids")
		testenv.Must(b, err)
		var last int64
		testenv.Eventually(b, "new leaders", func() error {
			states, err := c.ZK.PartitionStates(ctx, topic.Partitions())
			for _, state := range states {
				if last = max(last, state.Zxid); slices.Contains(state.ISR, 3) {
					return errors.New("broker 3 is still in an ISR")
				}
			}
			return err
		})
		b.ReportMetric(float64(last-registrations.Pzxid), "failover-txns")
		c.Abort(2)
		c.Abort(1)
	}
}
