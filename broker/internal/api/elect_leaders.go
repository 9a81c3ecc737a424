package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// electLeaders: v0 holds preferred elections only, and has no error for the whole request.
// A null list of topics stands for every partition that needs the election.
func (h *Handler) electLeaders(c *call, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	const preferred, unclean = 0, 1
	var partitions []kafka.TopicPartition
	if req.Topics != nil {
		partitions = []kafka.TopicPartition{}
	}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			partitions = append(partitions, kafka.TopicPartition{Topic: topic.Topic, Partition: partition})
		}
	}

	var outcomes map[kafka.TopicPartition]error
	err := c.checkCluster()
	if err == nil && req.ElectionType != preferred && req.ElectionType != unclean {
		err = kafka.Refuse(kerr.InvalidRequest, "there is no election of type %d", req.ElectionType)
	}
	if err == nil {
		ctx, cancel := c.within(patience)
		defer cancel()
		outcomes, err = h.Controller.ElectLeaders(ctx, partitions, req.ElectionType == unclean)
	}
	if err == nil {
		partitions = kafka.Sorted(outcomes)
	}

	resp := kmsg.NewPtrElectLeadersResponse()
	resp.ErrorCode = h.code(err)
	for i, tp := range partitions {
		if i == 0 || tp.Topic != partitions[i-1].Topic {
			resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: tp.Topic})
		}
		topic, err := &resp.Topics[len(resp.Topics)-1], cmp.Or(err, outcomes[tp])
		topic.Partitions = append(topic.Partitions,
			kmsg.ElectLeadersResponseTopicPartition{Partition: tp.Partition, ErrorCode: h.code(err), ErrorMessage: message(err)})
	}
	return resp
}
