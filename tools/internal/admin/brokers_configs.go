package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// DefaultBroker is the entity whose settings apply to every broker.
var DefaultBroker = zkmeta.BrokerEntity(-1)

// resource is how admin requests name an entity, and the source that marks its own overrides.
func resource(entity zkmeta.Entity) (kmsg.ConfigResourceType, string, kmsg.ConfigSource) {
	switch {
	case entity.Type == zkmeta.EntityTopics:
		return kmsg.ConfigResourceTypeTopic, entity.Name, kmsg.ConfigSourceDynamicTopicConfig
	case entity == DefaultBroker:
		return kmsg.ConfigResourceTypeBroker, "", kmsg.ConfigSourceDynamicDefaultBrokerConfig
	default:
		return kmsg.ConfigResourceTypeBroker, entity.Name, kmsg.ConfigSourceDynamicBrokerConfig
	}
}

// onOwner lends a connection to a broker that answers for the entity: a broker only for itself.
func (b viaBrokers) onOwner(ctx context.Context, entity zkmeta.Entity, use func(*route.Conn) error) error {
	if entity.Type == zkmeta.EntityTopics || entity == DefaultBroker {
		return b.cluster.OnAnyBroker(ctx, use)
	}
	brokers := b.cluster.Brokers()
	i := slices.IndexFunc(brokers, func(broker route.Broker) bool { return strconv.Itoa(int(broker.ID)) == entity.Name })
	if i < 0 {
		return fmt.Errorf("broker %s is not running", entity.Name)
	}
	return b.cluster.OnBroker(ctx, brokers[i], use)
}

func (b viaBrokers) Config(ctx context.Context, entity zkmeta.Entity) (map[string]string, error) {
	configs, err := b.describeConfigs(ctx, entity)
	_, name, _ := resource(entity)
	return configs[name].overrides, err
}

func (b viaBrokers) AllConfig(ctx context.Context, entity zkmeta.Entity) (map[string]string, error) {
	configs, err := b.describeConfigs(ctx, entity)
	_, name, _ := resource(entity)
	return configs[name].all, err
}

type describedConfig struct{ overrides, all map[string]string }

// describeConfigs returns the settings of any number of topics or of one broker, by resource name.
func (b viaBrokers) describeConfigs(ctx context.Context, entities ...zkmeta.Entity) (map[string]describedConfig, error) {
	if len(entities) == 0 {
		return nil, nil
	}
	request := &kmsg.DescribeConfigsRequest{}
	for _, entity := range entities {
		kind, name, _ := resource(entity)
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: name})
	}
	_, _, own := resource(entities[0])
	configs := map[string]describedConfig{}
	err := b.onOwner(ctx, entities[0], func(conn *route.Conn) (failed error) {
		response, err := ask[*kmsg.DescribeConfigsResponse](ctx, conn, request, 4)
		if err != nil {
			return err
		}
		for _, result := range response.Resources {
			failed = errors.Join(failed, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
			config := describedConfig{overrides: map[string]string{}, all: map[string]string{}}
			for _, entry := range result.Configs {
				if entry.Value == nil {
					continue
				}
				config.all[entry.Name] = *entry.Value
				if entry.Source == own || response.Version == 0 && !entry.IsDefault {
					config.overrides[entry.Name] = *entry.Value
				}
			}
			configs[result.ResourceName] = config
		}
		return failed
	})
	return configs, err
}

func (b viaBrokers) AlterConfig(ctx context.Context, entity zkmeta.Entity, set map[string]string, remove []string) error {
	var change kmsg.IncrementalAlterConfigsRequestResource
	change.ResourceType, change.ResourceName, _ = resource(entity)
	for name, value := range set {
		change.Configs = append(change.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{
			Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value,
		})
	}
	for _, name := range remove {
		change.Configs = append(change.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{
			Name: name, Op: kmsg.IncrementalAlterConfigOpDelete,
		})
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{change}}
	return b.onOwner(ctx, entity, func(conn *route.Conn) error {
		response, err := ask[*kmsg.IncrementalAlterConfigsResponse](ctx, conn, request, 1)
		if err != nil {
			return err
		}
		for _, result := range response.Resources {
			err = errors.Join(err, kafka.ErrorFor(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}

// MatchEntities finds topics as MatchTopics does. For brokers, no name means the live ones and DefaultBroker.
func MatchEntities(ctx context.Context, client Client, wanted zkmeta.Entity) (entities []zkmeta.Entity, err error) {
	if wanted.Type == zkmeta.EntityTopics {
		names, err := MatchTopics(ctx, client, wanted.Name)
		for _, name := range names {
			entities = append(entities, zkmeta.TopicEntity(name))
		}
		return entities, err
	}
	if wanted.Name != "" {
		return []zkmeta.Entity{wanted}, nil
	}
	brokers, err := client.Brokers(ctx)
	for _, broker := range brokers {
		entities = append(entities, zkmeta.BrokerEntity(broker.ID))
	}
	return append(entities, DefaultBroker), err
}
