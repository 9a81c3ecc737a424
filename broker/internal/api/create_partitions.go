package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/zkmeta"
)

// createPartitions is the same in every version.
func (h *Handler) createPartitions(c *call, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	errs := refuseDenied(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }, c.CheckTopic)
	h.administerEach(c, errs, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		var added [][]int32
		for _, assigned := range req.Topics[i].Assignment {
			added = append(added, assigned.Replicas)
		}
		return topics.AddPartitions(ctx, conn, req.Topics[i].Topic, req.Topics[i].Count, added, h.topicOptions(req.ValidateOnly))
	})
	if !req.ValidateOnly {
		// The controller announces all the new partitions together.
		h.awaitEffects(c, req.TimeoutMillis, errs, func(view *metadata.View, i int) bool {
			topic, known := view.Topic(req.Topics[i].Topic)
			count := int(req.Topics[i].Count)
			return known && hasLeaders(topic, count-1, count)
		})
	}
	resp := kmsg.NewPtrCreatePartitionsResponse()
	for i, topic := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: topic.Topic, ErrorCode: h.code(errs[i]), ErrorMessage: message(errs[i])})
	}
	return resp
}
