package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Versions of Metadata that added something we use, and the last that sarama has.
const (
	metadataWithController = 1
	metadataWithCreateFlag = 4
	newestMetadata         = 7
)

// metadataSource reads routes from any broker.
type metadataSource struct{ cluster *Cluster }

func (metadataSource) changed() <-chan struct{} { return nil }

func (metadataSource) close() {}

func (s metadataSource) read(ctx context.Context, q query) (facts, error) {
	return AskAny(ctx, s.cluster, func(ctx context.Context, conn *Conn) (facts, error) {
		version, err := conn.Version(kmsg.Metadata, 0, newestMetadata)
		if err != nil {
			return facts{}, err
		}
		request := &sarama.MetadataRequest{Version: version}
		// An older broker would create a topic that we name, so it is asked for all of them.
		if version >= metadataWithCreateFlag && !q.list {
			request.Topics = q.topics
		}
		response, err := Call(ctx, conn, (*sarama.Broker).GetMetadata, request)
		if err != nil {
			return facts{}, s.explain(conn, err)
		}
		if len(response.Brokers) == 0 && len(s.cluster.table.snapshot().brokers) > 0 {
			return facts{}, fmt.Errorf("broker %s has only just started: %w", conn.Broker.Addr, kerr.LeaderNotAvailable)
		}
		return factsOf(response, q), nil
	})
}

// explain covers a listener that wants a login: it answers ApiVersions, and hangs up on anything else.
func (s metadataSource) explain(conn *Conn, err error) error {
	if _, noSASL := conn.Version(kmsg.SASLHandshake, 0, 1); noSASL != nil || s.cluster.config.Security.Protocol.UsesSASL() {
		return err
	}
	return fmt.Errorf("%w; if it needs a login, set security.protocol", err)
}

func factsOf(response *sarama.MetadataResponse, q query) facts {
	read := facts{overview: overview{controller: NoBroker, listed: q.list}, topics: map[string]topicState{}}
	if response.Version >= metadataWithController {
		read.controller = response.ControllerID
	}
	if response.ClusterID != nil {
		read.clusterID = *response.ClusterID
	}
	for _, broker := range response.Brokers {
		read.brokers = append(read.brokers, Broker{ID: broker.ID(), Addr: broker.Addr(), Rack: broker.Rack()})
	}
	slices.SortFunc(read.brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })

	described := make(map[string]*sarama.TopicMetadata, len(response.Topics))
	for _, topic := range response.Topics {
		described[topic.Name] = topic
	}
	if q.list {
		read.names = slices.Sorted(maps.Keys(described))
	}
	for _, name := range q.topics {
		read.topics[name] = stateOf(name, described[name])
	}
	return read
}

func stateOf(name string, topic *sarama.TopicMetadata) topicState {
	switch {
	case topic == nil || topic.Err == sarama.ErrUnknownTopicOrPartition:
		return topicState{err: noSuchTopic(name)}
	case len(topic.Partitions) == 0:
		return topicState{err: fmt.Errorf("topic %s: %w", name, cmp.Or(Err(topic.Err), error(kerr.LeaderNotAvailable)))}
	}
	partitions := slices.Repeat([]Partition{{Leader: NoBroker}}, len(topic.Partitions))
	for _, p := range topic.Partitions {
		if p.ID < 0 || int(p.ID) >= len(partitions) {
			// Some are missing, and a wrong count would send keys to the wrong partition.
			return topicState{err: fmt.Errorf("the broker knows only part of topic %s: %w", name, kerr.LeaderNotAvailable)}
		}
		partitions[p.ID] = Partition{Leader: p.Leader, Replicas: p.Replicas, ISR: p.Isr}
	}
	return topicState{partitions: partitions}
}

// AutoCreate is Partitions, but asks a broker to create a topic that is missing. Its error is then
// retriable: a broker that creates no topics cannot be told from one that is slow to.
func (c *Cluster) AutoCreate(ctx context.Context, topic string) ([]Partition, error) {
	partitions, err := c.Partitions(ctx, topic)
	if !errors.As(err, new(missingError)) {
		return partitions, err
	}
	code, err := AskAny(ctx, c, func(ctx context.Context, conn *Conn) (sarama.KError, error) {
		version, err := conn.Version(kmsg.Metadata, 0, newestMetadata)
		if err != nil {
			return 0, err
		}
		request := &sarama.MetadataRequest{Version: version, Topics: []string{topic}, AllowAutoTopicCreation: true}
		response, err := Call(ctx, conn, (*sarama.Broker).GetMetadata, request)
		if err != nil {
			return 0, err
		}
		if len(response.Topics) == 0 {
			return sarama.ErrUnknownTopicOrPartition, nil
		}
		return response.Topics[0].Err, nil
	})
	if err != nil {
		return nil, err
	}
	c.Invalidate()
	switch code {
	case sarama.ErrNoError, sarama.ErrLeaderNotAvailable:
		return nil, fmt.Errorf("topic %s is being created: %w", topic, kerr.LeaderNotAvailable)
	case sarama.ErrUnknownTopicOrPartition:
		// Kafka 2.8 and later answer so while they create it too, so this cannot be final.
		return nil, fmt.Errorf("topic %s does not exist, and no broker has created it: %w", topic, kerr.UnknownTopicOrPartition)
	}
	return nil, fmt.Errorf("create topic %s: %w", topic, Err(code))
}
