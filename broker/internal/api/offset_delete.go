package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// offsetDelete serves OffsetDelete.
func (h *Handler) offsetDelete(c *call, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	if err := c.checkGroup(req.Group); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: h.code(err)}
	}
	var existing []kafka.TopicPartition
	refused := map[kafka.TopicPartition]error{}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
			if err := cmp.Or(c.CheckTopic(tp.Topic), h.checkExists(tp)); err != nil {
				refused[tp] = err
			} else {
				existing = append(existing, tp)
			}
		}
	}
	inUse, err := h.Groups.DeleteOffsets(c.ctx, req.Group, existing)

	resp := kmsg.NewPtrOffsetDeleteResponse()
	if resp.ErrorCode = h.code(err); err != nil {
		return resp
	}
	for _, tp := range inUse {
		refused[tp] = kerr.GroupSubscribedToTopic
	}
	for _, topic := range req.Topics {
		answered := kmsg.OffsetDeleteResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.OffsetDeleteResponseTopicPartition{
				Partition: partition.Partition,
				ErrorCode: h.code(refused[kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}]),
			})
		}
		resp.Topics = append(resp.Topics, answered)
	}
	return resp
}
