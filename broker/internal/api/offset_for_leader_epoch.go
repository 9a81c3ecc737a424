package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// offsetForLeaderEpoch tells a consumer or a follower where an epoch ended, so that it can notice a truncation.
func (h *Handler) offsetForLeaderEpoch(c *call, req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range req.Topics {
		answers := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		var denial error
		if !c.mayCluster() {
			denial = c.CheckTopic(topic.Topic)
		}
		for _, asked := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: asked.Partition}
			end, err := h.Replicas.EpochEnd(tp, asked.CurrentLeaderEpoch, asked.LeaderEpoch)
			if err = cmp.Or(denial, err); err != nil {
				end = noDivergence
			}
			answers.Partitions = append(answers.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: h.partitionCode(tp, err), LeaderEpoch: end.Epoch, EndOffset: end.EndOffset,
			})
		}
		response.Topics = append(response.Topics, answers)
	}
	return response
}
