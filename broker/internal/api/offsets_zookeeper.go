package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// commitToZooKeeper is OffsetCommit v0. Like Kafka, it drops the metadata and fences nobody.
func (h *Handler) commitToZooKeeper(c *call, group string, offsets map[kafka.TopicPartition]offsetlog.Offset) error {
	ctx, cancel := c.within(patience)
	defer cancel()
	conn, err := h.zooKeeperFor(ctx, group)
	if err != nil {
		return err
	}
	positions := make(map[kafka.TopicPartition]int64, len(offsets))
	for tp, offset := range offsets {
		positions[tp] = offset.Offset
	}
	return retriableIfLost(conn.CommitOffsets(ctx, group, "", positions))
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
		if fetched.failed[tp] = kerr.UnknownTopicOrPartition; h.checkExists(tp) == nil {
			existing = append(existing, tp)
		}
	}
	positions, err := conn.Offsets(ctx, group, existing)
	if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return fetchedOffsets{err: retriableIfLost(err)}
	}
	for _, tp := range existing {
		if position, found := positions[tp]; found {
			fetched.offsets[tp], fetched.failed[tp] = offsetlog.Offset{Offset: position}, nil
		} else if err != nil {
			fetched.failed[tp] = whyNoOffset(ctx, conn, group, tp)
		}
	}
	return fetched
}

// whyNoOffset tells a missing znode from a damaged one. Calling that "no offset" would make
// the consumer skip or repeat records without a word.
func whyNoOffset(ctx context.Context, conn *zkmeta.Conn, group string, tp kafka.TopicPartition) error {
	_, err := conn.Offsets(ctx, group, []kafka.TopicPartition{tp})
	if malformed, is := errors.AsType[*zkmeta.MalformedError](err); err == nil || is && string(malformed.Data) == "-1" {
		return kerr.UnknownTopicOrPartition
	}
	return retriableIfLost(err)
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
