package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// createTopics: v1 can validate only, v4 takes -1 for the broker's defaults, v5 describes the
// new topic, and v7 gives its id.
func (h *Handler) createTopics(c *call, req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	errs := refuseDenied(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }, c.checkCreation)
	var specs []topics.Spec
	var asked []int // the index in the request of each spec
	for i, topic := range req.Topics {
		if errs[i] != nil {
			continue
		}
		var spec topics.Spec
		if spec, errs[i] = h.topicSpec(topic); errs[i] == nil {
			specs, asked = append(specs, spec), append(asked, i)
		}
	}

	created, configs := make([]zkmeta.Topic, len(req.Topics)), make([]map[string]string, len(req.Topics))
	var layers brokerLayers
	err := h.administer(c, func(ctx context.Context, conn *zkmeta.Conn) (err error) {
		if layers, err = h.readBrokerLayers(ctx, conn); err != nil {
			return err
		}
		options := h.topicOptions(req.ValidateOnly)
		options.Hides = func(topic string) bool { return !c.may(describe, aTopic, topic) }
		for j, outcome := range topics.CreateAll(ctx, conn, specs, options) {
			i := asked[j]
			created[i], configs[i], errs[i] = outcome.Topic, specs[j].Config, outcome.Err
		}
		return nil
	})
	if err != nil {
		for _, i := range asked {
			errs[i] = err
		}
	} else if !req.ValidateOnly {
		h.awaitEffects(c, req.TimeoutMillis, errs, func(view *metadata.View, i int) bool {
			topic, known := view.TopicByID(created[i].ID)
			return known && hasLeaders(topic, 0, len(created[i].Replicas))
		})
	}

	resp := kmsg.NewPtrCreateTopicsResponse()
	for i, topic := range req.Topics {
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.ErrorCode, answer.ErrorMessage = topic.Topic, h.code(errs[i]), message(errs[i])
		switch mayDescribe := c.may(describeConfigs, aTopic, topic.Topic); {
		case !mayDescribe && (errs[i] == nil || errors.Is(errs[i], kerr.TopicAuthorizationFailed)):
			answer.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		case errs[i] == nil:
			describeNewTopic(&answer, created[i], layers.topicEntries(configs[i], len(created[i].Replicas[0])))
		}
		if errs[i] == nil && !req.ValidateOnly {
			answer.TopicID = created[i].ID
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func describeNewTopic(answer *kmsg.CreateTopicsResponseTopic, topic zkmeta.Topic, entries []configEntry) {
	answer.NumPartitions, answer.ReplicationFactor = int32(len(topic.Replicas)), int16(len(topic.Replicas[0]))
	for _, entry := range entries {
		inForce := entry.values[0]
		answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: entry.name, Value: inForce.Value, Source: int8(inForce.Source)})
	}
}

func (h *Handler) topicSpec(topic kmsg.CreateTopicsRequestTopic) (topics.Spec, error) {
	const unspecified = -1
	spec := topics.Spec{Name: topic.Topic, Partitions: topic.NumPartitions, ReplicationFactor: topic.ReplicationFactor, Config: map[string]string{}}
	for _, config := range topic.Configs {
		if config.Value == nil {
			return spec, errNullValue(config.Name)
		}
		spec.Config[config.Name] = *config.Value
	}
	if len(topic.ReplicaAssignment) == 0 {
		if spec.Partitions == unspecified {
			spec.Partitions = h.Config.NumPartitions
		}
		if spec.ReplicationFactor == unspecified {
			spec.ReplicationFactor = h.Config.replicationFactor()
		}
		return spec, nil
	}

	if spec.Partitions != unspecified || spec.ReplicationFactor != unspecified {
		return spec, kafka.Refuse(kerr.InvalidRequest, "give either the replicas, or the number of partitions and the replication factor")
	}
	spec.Replicas = make([][]int32, len(topic.ReplicaAssignment))
	for _, assigned := range topic.ReplicaAssignment {
		if assigned.Partition < 0 || int(assigned.Partition) >= len(spec.Replicas) || spec.Replicas[assigned.Partition] != nil {
			return spec, kafka.Refuse(kerr.InvalidReplicaAssignment, "the partitions must be numbered 0 to %d, each once", len(spec.Replicas)-1)
		}
		spec.Replicas[assigned.Partition] = assigned.Replicas
	}
	return spec, nil
}
