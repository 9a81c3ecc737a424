package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// offsetFetch serves OffsetFetch. v0 reads ZooKeeper, through any broker; later versions read
// __consumer_offsets, through the group's coordinator. From v2 no topics means all, and the
// group has an error of its own; v5 adds leader epochs; v7 can refuse an offset that an open
// transaction may change (KIP-447); v8 asks about many groups at once.
func (h *Handler) offsetFetch(c *call, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	ctx, cancel := c.within(patience)
	defer cancel()
	resp := kmsg.NewPtrOffsetFetchResponse()
	if c.version >= 8 {
		seen := onceEach[string]{}
		for _, group := range req.Groups {
			if seen.isNew(group.Group) {
				resp.Groups = append(resp.Groups, h.groupOffsets(ctx, c, group, req.RequireStable))
			}
		}
		return resp
	}

	asked := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || c.version < 2 {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
		for i, topic := range req.Topics {
			asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
		}
	}
	group := h.groupOffsets(ctx, c, asked, req.RequireStable)
	resp.ErrorCode = group.ErrorCode
	for _, topic := range group.Topics {
		answered := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetFetchResponseTopicPartition(partition))
		}
		resp.Topics = append(resp.Topics, answered)
	}
	return resp
}

// fetchedOffsets is what a store said about a group.
type fetchedOffsets struct {
	offsets  map[kafka.TopicPartition]offsetlog.Offset
	unstable []kafka.TopicPartition
	// failed holds the errors of single partitions, and err that of the whole group.
	failed map[kafka.TopicPartition]error
	err    error
}

// withholdUnstable leaves an offset of -1 in place of each, so that a listing of all shows its error.
func (f *fetchedOffsets) withholdUnstable() {
	for _, tp := range f.unstable {
		f.offsets[tp] = neverCommitted
		f.failed[tp] = cmp.Or(f.failed[tp], error(kerr.UnstableOffsetCommit))
	}
}

var neverCommitted = offsetlog.Offset{Offset: -1, LeaderEpoch: offsetlog.NoLeaderEpoch}

// readOffsets asks a store for those of the partitions that the client may describe. For nil, it gives all.
func (h *Handler) readOffsets(ctx context.Context, c *call, group string, partitions []kafka.TopicPartition) (fetched fetchedOffsets) {
	if err := c.checkGroup(group); err != nil {
		return fetchedOffsets{err: err}
	}
	failed := map[kafka.TopicPartition]error{}
	allowed := slices.DeleteFunc(slices.Clone(partitions), func(tp kafka.TopicPartition) bool {
		err := c.CheckTopic(tp.Topic)
		if err != nil {
			failed[tp] = err
		}
		return err != nil
	})
	if c.version == 0 {
		fetched = h.fetchFromZooKeeper(ctx, group, allowed)
	} else {
		fetched.offsets, fetched.unstable, fetched.err = h.Groups.Offsets(ctx, group, allowed)
	}
	maps.Copy(failed, fetched.failed)
	fetched.failed = failed
	return fetched
}

func (h *Handler) groupOffsets(ctx context.Context, c *call, asked kmsg.OffsetFetchRequestGroup, requireStable bool) kmsg.OffsetFetchResponseGroup {
	version, partitions := c.version, distinctPartitions(asked.Topics)
	fetched := h.readOffsets(ctx, c, asked.Group, partitions)
	if requireStable {
		fetched.withholdUnstable()
	}
	if partitions == nil {
		partitions = slices.DeleteFunc(kafka.Sorted(fetched.offsets), func(tp kafka.TopicPartition) bool { return !c.mayTopic(tp.Topic) })
	}

	group := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: h.code(fetched.err)}
	if fetched.err != nil && version >= 2 {
		return group
	}
	for _, tp := range partitions {
		offset, committed := fetched.offsets[tp]
		if !committed {
			offset = neverCommitted
		}
		answered := kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: tp.Partition, Offset: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: &offset.Metadata,
			ErrorCode: group.ErrorCode,
		}
		if fetched.err == nil {
			answered.ErrorCode = h.code(fetched.failed[tp])
		}
		if version == 1 && h.Config.Era.namesUnknownPartitions() && h.checkExists(tp) != nil {
			answered.Offset, answered.Metadata, answered.ErrorCode = -1, new(""), h.code(kerr.UnknownTopicOrPartition)
		}
		if len(group.Topics) == 0 || group.Topics[len(group.Topics)-1].Topic != tp.Topic {
			group.Topics = append(group.Topics, kmsg.OffsetFetchResponseGroupTopic{Topic: tp.Topic})
		}
		topic := &group.Topics[len(group.Topics)-1]
		topic.Partitions = append(topic.Partitions, answered)
	}
	return group
}

// distinctPartitions keeps the order, and the difference between no list and an empty one.
func distinctPartitions(topics []kmsg.OffsetFetchRequestGroupTopic) []kafka.TopicPartition {
	if topics == nil {
		return nil
	}
	partitions, seen := []kafka.TopicPartition{}, onceEach[kafka.TopicPartition]{}
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			if tp := (kafka.TopicPartition{Topic: topic.Topic, Partition: partition}); seen.isNew(tp) {
				partitions = append(partitions, tp)
			}
		}
	}
	return partitions
}
