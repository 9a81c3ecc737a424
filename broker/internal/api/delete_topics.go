package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// deleteTopics: v3 has an error for deletion being disabled, and v6 can name a topic by its id.
// The answer waits until the name is free again.
func (h *Handler) deleteTopics(c *call, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	resp := kmsg.NewPtrDeleteTopicsResponse()
	for _, name := range req.TopicNames {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name})
	}
	for _, topic := range req.Topics {
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID})
	}
	errs := make([]error, len(resp.Topics))
	for i := range resp.Topics {
		errs[i] = h.identifyDoomed(c, &resp.Topics[i])
	}
	h.administerAtOnce(c, errs, znode.PipelineDepth, func(ctx context.Context, conn *zkmeta.Conn, i int) error {
		name, id := *resp.Topics[i].Topic, kafka.ID(resp.Topics[i].TopicID)
		if topic, err := conn.Topic(ctx, name); err == nil && !topic.ID.IsZero() {
			if !id.IsZero() && id != topic.ID { // The metadata was behind.
				return errUnknownTopicID(id)
			}
			resp.Topics[i].TopicID = topic.ID
		}
		return topics.Delete(ctx, conn, name)
	})
	if req.TimeoutMillis > 0 {
		h.awaitDeletions(c, req.TimeoutMillis, resp.Topics, errs)
	}
	h.awaitEffects(c, req.TimeoutMillis, errs, func(view *metadata.View, i int) bool {
		_, known := view.TopicByID(resp.Topics[i].TopicID)
		return !known
	})
	for i, err := range errs {
		resp.Topics[i].ErrorCode, resp.Topics[i].ErrorMessage = h.code(err), message(err)
	}
	return resp
}

// awaitDeletions waits for the controller to deal with each topic that has no error yet.
func (h *Handler) awaitDeletions(c *call, timeoutMillis int32, doomed []kmsg.DeleteTopicsResponseTopic, errs []error) {
	waiting, cancel := c.within(millis(timeoutMillis))
	defer cancel()
	ids := map[string]kafka.ID{}
	for i, topic := range doomed {
		if errs[i] == nil {
			ids[*topic.Topic] = topic.TopicID
		}
	}
	var outcomes map[string]error
	h.administerEach(c, errs, func(_ context.Context, conn *zkmeta.Conn, i int) error {
		if outcomes == nil {
			outcomes = topics.AwaitAllDeleted(waiting, conn, ids)
		}
		return outcomes[*doomed[i].Topic]
	})
}

// identifyDoomed fills in the name of a topic that is given by id, and refuses one that may not be deleted.
func (h *Handler) identifyDoomed(c *call, topic *kmsg.DeleteTopicsResponseTopic) error {
	id := kafka.ID(topic.TopicID)
	switch {
	case !h.Controller.DeletesTopics() && c.version < 3:
		return kafka.Refuse(kerr.InvalidRequest, "delete.topic.enable is false")
	case !h.Controller.DeletesTopics():
		return kafka.Refuse(kerr.TopicDeletionDisabled, "delete.topic.enable is false")
	case (topic.Topic == nil) == id.IsZero():
		return kafka.Refuse(kerr.InvalidRequest, "give either the topic's name or its id")
	case topic.Topic != nil:
		return c.CheckTopic(*topic.Topic)
	}
	known, found := h.Metadata.View().TopicByID(id)
	if !found {
		return errUnknownTopicID(id)
	}
	if c.check(describe, aTopic, known.Name) != nil {
		return kerr.TopicAuthorizationFailed // With no word of its name.
	}
	topic.Topic = &known.Name
	return c.CheckTopic(known.Name)
}

func errUnknownTopicID(id kafka.ID) error {
	return kafka.Refuse(kerr.UnknownTopicID, "no topic has the id %s", id)
}
