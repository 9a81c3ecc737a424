package consumer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/client/route"
)

// topicView is what the routes say of a subscription. They keep fresh whatever was asked once.
type topicView struct {
	config  Config
	filter  topicFilter
	cluster *route.Cluster
}

func (v topicView) topics(ctx context.Context) ([]string, error) {
	return v.filter.resolve(func() ([]string, error) { return v.cluster.Topics(ctx) }, v.config.ExcludeInternalTopics)
}

// countPartitions gives 0 for a topic that cannot be read, so that the rest are still assigned.
func (v topicView) countPartitions(ctx context.Context, topics []string) (map[string]int32, error) {
	if err := v.cluster.Track(ctx, topics); err != nil {
		return nil, err
	}
	counts := make(map[string]int32, len(topics))
	for _, topic := range topics {
		partitions, err := v.cluster.Partitions(ctx, topic)
		if err != nil && !route.Retriable(err) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			v.config.Logger.WithError(err).Warnf("Leaving topic %s unassigned", topic)
		}
		counts[topic] = int32(len(partitions))
	}
	return counts, nil
}

func (v topicView) allPartitions(ctx context.Context) ([]TopicPartition, error) {
	topics, err := v.topics(ctx)
	if err != nil {
		return nil, err
	}
	counts, err := v.countPartitions(ctx, topics)
	return assign.Range([]assign.Member{{Topics: topics}}, counts)[""], err
}
