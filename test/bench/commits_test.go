//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/zkmeta"
)

// committer is a group that commits one offset for all of a topic's partitions.
type committer struct {
	commit func(ctx context.Context, offset int64) error
	// stored reads back the first partition's.
	stored func(ctx context.Context) (int64, error)
}

func commits(t *trial) {
	const groups = 32
	topic := t.createTopics(1, partitions)[0]
	var inZooKeeper, inLog []committer
	for i := range groups {
		group := fmt.Sprint("g", i)
		inZooKeeper, inLog = append(inZooKeeper, t.zooKeeperCommitter(group, topic)), append(inLog, t.logCommitter(group, topic))
	}
	t.await("__consumer_offsets", func(ctx context.Context) error { return inLog[0].commit(ctx, 0) })
	t.repeat(func() {
		t.record(Figure{Workload: "32 groups commit to `__consumer_offsets`", Unit: "commits/s"}, t.commitRate(inLog))
	})
	if t.side == Gregor { // No broker takes part, so once is enough.
		t.repeat(func() {
			t.record(Figure{Workload: "32 groups commit to ZooKeeper", Unit: "commits/s"}, t.commitRate(inZooKeeper))
		})
	}
}

// commitRate has each group commit again as soon as it is answered.
func (t *trial) commitRate(committers []committer) float64 {
	const length = 1500 * time.Millisecond
	var total atomic.Int64
	groups, ctx := errgroup.WithContext(t.Context())
	began := time.Now()
	for _, c := range committers {
		groups.Go(func() error {
			var offset int64
			for time.Since(began) < length {
				offset++
				if err := c.commit(ctx, offset); err != nil {
					return err
				}
			}
			total.Add(offset)
			stored, err := c.stored(ctx)
			if err == nil && stored != offset {
				return fmt.Errorf("committed %d, and read back %d", offset, stored)
			}
			return err
		})
	}
	t.must(groups.Wait())
	return float64(total.Load()) / time.Since(began).Seconds()
}

func (t *trial) zooKeeperCommitter(group, topic string) committer {
	conn, first := t.session(), zkmeta.TopicPartition{Topic: topic}
	return committer{
		commit: func(ctx context.Context, offset int64) error {
			offsets := map[zkmeta.TopicPartition]int64{}
			for p := range int32(partitions) {
				offsets[zkmeta.TopicPartition{Topic: topic, Partition: p}] = offset
			}
			return conn.CommitOffsets(ctx, group, "", offsets)
		},
		stored: func(ctx context.Context) (int64, error) {
			offsets, err := conn.Offsets(ctx, group, []zkmeta.TopicPartition{first})
			return offsets[first], err
		},
	}
}

func (t *trial) logCommitter(group, topic string) committer {
	admin := kadm.NewClient(t.client())
	return committer{
		commit: func(ctx context.Context, offset int64) error {
			var offsets kadm.Offsets
			for p := range int32(partitions) {
				offsets.AddOffset(topic, p, offset, -1)
			}
			return admin.CommitAllOffsets(ctx, group, offsets)
		},
		stored: func(ctx context.Context) (int64, error) {
			offsets, err := admin.FetchOffsets(ctx, group)
			return offsets[topic][0].At, err
		},
	}
}
