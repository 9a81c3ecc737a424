package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// commitToZooKeeper is OffsetCommit v0. Like Kafka, it drops the metadata and fences nobody.
func (h *Handler) commitToZooKeeper(c *call, group string, accepted map[kafka.TopicPartition]offsetlog.Offset) error {
	ctx, cancel := c.within(patience)
	defer cancel()
	conn, err := h.zooKeeperFor(ctx, group)
	if err != nil {
		return err
	}
	commits := make(map[kafka.TopicPartition]int64, len(accepted))
	for tp, offset := range accepted {
		commits[tp] = offset.Offset
	}
	return retriableIfLost(offsets.ZooKeeper{Conn: conn}.Write(ctx, group, offsets.At(commits)))
}

// fetchFromZooKeeper is OffsetFetch v0, which says "unknown partition" where there is no offset.
func (h *Handler) fetchFromZooKeeper(ctx context.Context, group string, partitions []kafka.TopicPartition) fetchedOffsets {
	conn, err := h.zooKeeperFor(ctx, group)
	if err != nil {
		return fetchedOffsets{err: err}
	}
	fetched := fetchedOffsets{offsets: map[kafka.TopicPartition]offsetlog.Offset{}, failed: map[kafka.TopicPartition]error{}}
	var existing []kafka.TopicPartition
	for _, tp := range partitions {
		fetched.failed[tp] = kerr.UnknownTopicOrPartition
		if h.checkStorable(tp, true) == nil {
			existing = append(existing, tp)
		}
	}
	for tp, result := range (offsets.ZooKeeper{Conn: conn}).Read(ctx, group, existing) {
		// A damaged znode gets an error of its own: on "no offset" the consumer would skip or repeat records.
		if result.State != offsets.NoCommit {
			fetched.failed[tp] = retriableIfLost(result.Err)
		}
		if result.State == offsets.Committed {
			fetched.offsets[tp] = offsetlog.Offset{Offset: result.Offset}
		}
	}
	return fetched
}

func (h *Handler) zooKeeperFor(ctx context.Context, group string) (*zkmeta.Conn, error) {
	if err := znode.ValidateName("group", group); err != nil {
		return nil, fmt.Errorf("%w: %w", kerr.InvalidGroupID, err)
	}
	return h.ZooKeeper(ctx)
}

// retriableIfLost gives a lost session a code that clients of that age retry.
func retriableIfLost(err error) error {
	if errors.Is(err, zkmeta.ErrSessionLost) {
		return fmt.Errorf("%w: %w", kerr.RequestTimedOut, err)
	}
	return err
}
