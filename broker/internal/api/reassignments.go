package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// alterReassignments starts moves, and cancels those whose replicas are null.
func (h *Handler) alterReassignments(c *call, req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	targets := map[kafka.TopicPartition][]int32{}
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			targets[kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}] = p.Replicas
		}
	}
	ctx, cancel := c.within(patience)
	defer cancel()
	var outcomes map[kafka.TopicPartition]error
	err := c.checkCluster()
	if err == nil {
		outcomes, err = h.Controller.AlterReassignments(ctx, targets)
	}

	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.ErrorCode, resp.ErrorMessage = h.code(err), message(err)
	for _, topic := range req.Topics {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			err := cmp.Or(err, outcomes[kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}])
			answer.Partitions = append(answer.Partitions,
				kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: h.code(err), ErrorMessage: message(err)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

// listReassignments lists the moves of the given partitions, or with a null list, all moves.
func (h *Handler) listReassignments(c *call, req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	if err := c.checkCluster(); err != nil {
		return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: h.code(err), ErrorMessage: message(err)}
	}
	asked := map[kafka.TopicPartition]bool{}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			asked[kafka.TopicPartition{Topic: topic.Topic, Partition: partition}] = true
		}
	}
	ctx, cancel := c.within(patience)
	defer cancel()
	moves, err := h.Controller.Reassignments(ctx)

	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	resp.ErrorCode, resp.ErrorMessage = h.code(err), message(err)
	for _, move := range moves {
		if req.Topics != nil && !asked[move.TopicPartition] {
			continue
		}
		if len(resp.Topics) == 0 || resp.Topics[len(resp.Topics)-1].Topic != move.Topic {
			resp.Topics = append(resp.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: move.Topic})
		}
		topic := &resp.Topics[len(resp.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
			Partition: move.Partition, Replicas: move.Replicas, AddingReplicas: move.Adding, RemovingReplicas: move.Removing,
		})
	}
	return resp
}
