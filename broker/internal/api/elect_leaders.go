package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/internal/kafka"
)

// electLeaders: v0 holds preferred elections only, and has no error for the whole request.
// A null list of topics stands for every partition that needs the election.
func (h *Handler) electLeaders(c *call, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	var partitions []kafka.TopicPartition
	if req.Topics != nil {
		partitions = []kafka.TopicPartition{}
	}
	for _, topic := range req.Topics {
		partitions = kafka.AppendPartitions(partitions, topic.Topic, topic.Partitions)
	}

	var outcomes map[kafka.TopicPartition]error
	election, err := electionOf(req)
	err = cmp.Or(c.checkCluster(), err)
	if err == nil {
		ctx, cancel := c.within(patience)
		defer cancel()
		outcomes, err = h.Controller.ElectLeaders(ctx, partitions, election)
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

func electionOf(req *kmsg.ElectLeadersRequest) (controller.Election, error) {
	const preferred, unclean = 0, 1
	switch {
	case req.ElectionType == preferred:
		return controller.Preferred, nil
	case req.ElectionType != unclean:
		return "", kafka.Refuse(kerr.InvalidRequest, "there is no election of type %d", req.ElectionType)
	case control.ReadTag(&req.UnknownTags, kafka.TagAcceptLoss, 0) != 0:
		return controller.AcceptLoss, nil
	}
	return controller.Unclean, nil
}
