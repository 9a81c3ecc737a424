package api

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// describeConfigs: v1 says where each value comes from, and v3 can add its documentation.
// It reads ZooKeeper, so that it shows a change as soon as that was answered.
func (h *Handler) describeConfigs(c *call, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	resources := mergeRepeatedResources(req.Resources)
	entities, errs := make([]zkmeta.Entity, len(resources)), make([]error, len(resources))
	var topicEntities []zkmeta.Entity
	for i, r := range resources {
		entities[i], errs[i] = h.describable(c, resource{r.ResourceType, r.ResourceName})
		if errs[i] == nil && entities[i].Type == zkmeta.EntityTopics {
			topicEntities = append(topicEntities, entities[i])
		}
	}
	var layers brokerLayers
	var overrides map[zkmeta.Entity]map[string]string
	readErr := h.administer(c, func(ctx context.Context, conn *zkmeta.Conn) (err error) {
		if layers, err = h.readBrokerLayers(ctx, conn); err != nil {
			return err
		}
		if overrides, err = conn.Configs(ctx, topicEntities); errors.Is(err, zkmeta.ErrMalformed) {
			return nil // Those topics alone get an error.
		}
		return err
	})

	resp := kmsg.NewPtrDescribeConfigsResponse()
	for i, r := range resources {
		var entries []configEntry
		err := cmp.Or(errs[i], readErr)
		switch config, wellFormed := overrides[entities[i]]; {
		case err != nil:
		case entities[i] == zkmeta.BrokerEntity(-1):
			entries = layers.allBrokersEntries()
		case entities[i].Type == zkmeta.EntityBrokers:
			entries = layers.brokerEntries()
		case wellFormed:
			entries = layers.topicEntries(config, h.replicasOf(r.ResourceName))
		default:
			err = kafka.Refuse(kerr.InvalidConfig, "the znode /config/topics/%s is malformed; altering the settings replaces it", r.ResourceName)
		}
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: h.code(err), ErrorMessage: message(err)}
		for _, entry := range entries {
			if len(r.ConfigNames) == 0 || slices.Contains(r.ConfigNames, entry.name) {
				answer.Configs = append(answer.Configs, describeEntry(entry, req))
			}
		}
		resp.Resources = append(resp.Resources, answer)
	}
	return resp
}

// replicasOf counts the replicas of a topic's first partition.
func (h *Handler) replicasOf(topic string) int {
	first, _ := h.Metadata.View().Partition(kafka.TopicPartition{Topic: topic})
	return len(first.Replicas)
}

// mergeRepeatedResources keeps a small request from asking for a huge response.
func mergeRepeatedResources(resources []kmsg.DescribeConfigsRequestResource) []kmsg.DescribeConfigsRequestResource {
	var merged []kmsg.DescribeConfigsRequestResource
	at := map[resource]int{}
	for _, r := range resources {
		key := resource{r.ResourceType, r.ResourceName}
		switch i, seen := at[key]; {
		case !seen:
			at[key] = len(merged)
			merged = append(merged, r)
		case len(r.ConfigNames) == 0 || len(merged[i].ConfigNames) == 0:
			merged[i].ConfigNames = nil
		default:
			merged[i].ConfigNames = append(merged[i].ConfigNames, r.ConfigNames...)
		}
	}
	return merged
}

func (h *Handler) describable(c *call, r resource) (zkmeta.Entity, error) {
	entity, err := r.entity()
	switch err = cmp.Or(c.checkResource(r), err); {
	case err != nil:
		return entity, err
	case entity.Type == zkmeta.EntityBrokers:
		if r.name != "" && r.name != zkmeta.BrokerEntity(h.BrokerID).Name {
			return entity, kafka.Refuse(kerr.InvalidRequest, "this is broker %d; ask broker %s for its own settings", h.BrokerID, r.name)
		}
		return entity, nil
	}
	if err := kafka.ValidateTopic(r.name); err != nil {
		return entity, kafka.Refuse(kerr.InvalidTopicException, "%v", err)
	}
	if _, exists := h.Metadata.View().Topic(r.name); !exists {
		return entity, kafka.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist", r.name)
	}
	return entity, nil
}

func describeEntry(entry configEntry, req *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	inForce := entry.values[0]
	config := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.name, Value: inForce.Value, Source: inForce.Source,
		IsDefault: inForce.Source == kmsg.ConfigSourceDefaultConfig, ReadOnly: entry.readOnly, IsSensitive: entry.secret,
	}
	if entry.secret {
		config.ConfigType = kmsg.ConfigTypePassword
	}
	if req.IncludeSynonyms {
		config.ConfigSynonyms = entry.values
	}
	if req.IncludeDocumentation {
		config.Documentation = &entry.doc
	}
	return config
}
