package coordinator

import (
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// CheckMetadata refuses metadata that is too long to be committed with an offset.
func (c *Coordinator) CheckMetadata(metadata string) error {
	if len(metadata) > c.config.MaxMetadataBytes {
		return kerr.OffsetMetadataTooLarge
	}
	return nil
}

// Commit stores all the offsets or none, and returns once every in-sync replica has them.
// Commits wait for that side by side. After a timeout they may still take effect.
func (c *Coordinator) Commit(ctx context.Context, groupID string, caller Caller, offsets map[kafka.TopicPartition]offsetlog.Offset) error {
	entries := c.offsetEntries(groupID, offsets)
	return c.writeAndWait(ctx, groupID, func(s *groupShard, g *hostedGroup, now time.Time) (appended, error) {
		if err := g.allowCommit(now, caller); err != nil || len(entries) == 0 {
			return appended{}, err
		}
		if err := s.admit(c.limit, groupID); err != nil {
			return appended{}, err
		}
		return s.write(g, entries)
	})
}

func (c *Coordinator) offsetEntries(groupID string, offsets map[kafka.TopicPartition]offsetlog.Offset) []offsetlog.Entry {
	entries := make([]offsetlog.Entry, 0, len(offsets))
	for _, partition := range kafka.Sorted(offsets) {
		offset := offsets[partition]
		offset.TopicID = c.journal.topicID(partition.Topic)
		entries = append(entries, offsetlog.OffsetEntry(groupID, partition, &offset))
	}
	return entries
}

// Offsets returns a group's offsets in the given partitions, or in all if that is nil. They
// include every commit accepted so far, and are returned only once no failover can undo them.
// unstable has all the group's partitions whose offsets an open transaction may yet change.
func (c *Coordinator) Offsets(ctx context.Context, groupID string, partitions []kafka.TopicPartition) (
	offsets map[kafka.TopicPartition]offsetlog.Offset, unstable []kafka.TopicPartition, err error,
) {
	offsets = map[kafka.TopicPartition]offsetlog.Offset{}
	var end int64
	s, err := c.update(ctx, groupID, func(g *hostedGroup, _ time.Time) error {
		end, unstable = g.offsetsEnd, kafka.Sorted(g.pending)
		if partitions == nil {
			maps.Copy(offsets, g.offsets)
		}
		for _, partition := range partitions {
			if offset, committed := g.offsets[partition]; committed {
				offsets[partition] = offset
			}
		}
		return nil
	})
	if err == nil {
		err = s.awaitCommitted(ctx, end)
	}
	if err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(offsets, c.outlivedItsTopic)
	return offsets, unstable, nil
}

// outlivedItsTopic finds an offset that no coordinator was up to remove when its topic was deleted.
func (c *Coordinator) outlivedItsTopic(partition kafka.TopicPartition, offset offsetlog.Offset) bool {
	return !offset.TopicID.IsZero() && offset.TopicID != c.journal.topicID(partition.Topic)
}

// Delete removes an empty group and its offsets.
func (c *Coordinator) Delete(ctx context.Context, groupID string) error {
	return c.writeAndWait(ctx, groupID, func(s *groupShard, g *hostedGroup, _ time.Time) (appended, error) {
		tombstones, err := g.deletion()
		if err != nil {
			return appended{}, err
		}
		return s.remove(g, tombstones)
	})
}

// DeleteOffsets removes offsets, except those whose topic a member reads, which it returns.
func (c *Coordinator) DeleteOffsets(ctx context.Context, groupID string, partitions []kafka.TopicPartition) (inUse []kafka.TopicPartition, err error) {
	err = c.writeAndWait(ctx, groupID, func(s *groupShard, g *hostedGroup, _ time.Time) (appended, error) {
		tombstones, kept, err := g.offsetDeletion(partitions)
		if err != nil {
			return appended{}, err
		}
		inUse = kept
		return s.remove(g, tombstones)
	})
	return inUse, err
}

// writeAndWait runs an event that may append, and waits outside the shard's lock for the replicas.
func (c *Coordinator) writeAndWait(ctx context.Context, groupID string, event func(*groupShard, *hostedGroup, time.Time) (appended, error)) error {
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return err
	}
	var written appended
	err = s.update(groupID, func(g *hostedGroup, now time.Time) (err error) {
		written, err = event(s, g, now)
		return err
	})
	if err != nil {
		return err
	}
	return s.await(ctx, written.wait)
}

// TopicDeleted removes every group's offsets in a topic, so that a new topic of that name is
// not read from the old one's positions.
func (c *Coordinator) TopicDeleted(topic string) {
	for _, s := range c.currentShards() {
		s.topicDeleted(topic)
	}
}

// Committed gives the offsets of each of this broker's groups, for metrics.
func (c *Coordinator) Committed() map[string]map[kafka.TopicPartition]int64 {
	groups := map[string]map[kafka.TopicPartition]int64{}
	for _, s := range c.currentShards() {
		s.each(func(g *hostedGroup) {
			groups[g.id] = make(map[kafka.TopicPartition]int64, len(g.offsets))
			for partition, offset := range g.offsets {
				if !c.outlivedItsTopic(partition, offset) {
					groups[g.id][partition] = offset.Offset
				}
			}
		})
	}
	return groups
}
