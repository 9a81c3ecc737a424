package api

import (
	"cmp"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// offsetCommit serves OffsetCommit. v0 writes to ZooKeeper, through any broker; later versions
// write to __consumer_offsets, through the group's coordinator. v1 has a timestamp for each
// offset and v2 to v4 a retention; v6 adds leader epochs and v7 static members.
func (h *Handler) offsetCommit(c *call, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	now, groupDenial := time.Now(), c.checkGroup(req.Group)
	accepted := map[kafka.TopicPartition]offsetlog.Offset{}
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, topic := range req.Topics {
		answered, denial := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic}, cmp.Or(groupDenial, c.CheckTopic(topic.Topic))
		for _, partition := range topic.Partitions {
			tp, offset := kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}, offsetToStore(req, partition, now)
			refusal := cmp.Or(denial, h.checkStorable(tp, c.version == 0), h.Groups.CheckMetadata(offset.Metadata))
			if refusal == nil {
				accepted[tp] = offset
			}
			answered.Partitions = append(answered.Partitions,
				kmsg.OffsetCommitResponseTopicPartition{Partition: tp.Partition, ErrorCode: h.code(refusal)})
		}
		resp.Topics = append(resp.Topics, answered)
	}
	if len(accepted) == 0 {
		return resp
	}

	var code int16
	if c.version == 0 {
		err := h.checkRoomInZooKeeper(c, req.Group)
		if err == nil {
			err = h.commitToZooKeeper(c, req.Group, accepted)
		}
		code = h.code(err)
	} else {
		err := h.Groups.Commit(c.ctx, req.Group, groupCaller(req.MemberID, req.InstanceID, req.Generation), accepted)
		code = h.code(h.wordCommitFailure(req.Group, err))
	}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, code)
		}
	}
	return resp
}

func offsetToStore(req *kmsg.OffsetCommitRequest, partition kmsg.OffsetCommitRequestTopicPartition, now time.Time) offsetlog.Offset {
	offset := offsetlog.Offset{
		Offset: partition.Offset, LeaderEpoch: offsetlog.NoLeaderEpoch,
		Metadata: emptyIfNull(partition.Metadata), CommitTime: now,
	}
	switch {
	case req.Version == 1 && partition.Timestamp >= 0:
		offset.CommitTime = time.UnixMilli(partition.Timestamp)
	case req.Version >= 2 && req.Version <= 4 && req.RetentionTimeMillis >= 0:
		const century = 100 * 365 * 24 * time.Hour // For ever, without overflowing.
		offset.ExpireTime = now.Add(time.Duration(min(req.RetentionTimeMillis, century.Milliseconds())) * time.Millisecond)
	case req.Version >= 6:
		offset.LeaderEpoch = max(partition.LeaderEpoch, offsetlog.NoLeaderEpoch)
	}
	return offset
}
