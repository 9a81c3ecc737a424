package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Versions of Metadata that added something we use, and the last that we send.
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
		response, err := askMetadata(ctx, conn, q)
		if err != nil {
			return facts{}, s.explain(conn, err)
		}
		if len(response.Brokers) == 0 && len(s.cluster.table.snapshot().brokers) > 0 {
			return facts{}, fmt.Errorf("broker %s has only just started: %w", conn.Broker.Addr, kerr.LeaderNotAvailable)
		}
		return factsOf(response, q), nil
	})
}

// askMetadata asks for no more topics than it must, and creates none. It is not left to sarama,
// which takes an empty list of topics for all of them.
func askMetadata(ctx context.Context, conn *Conn, q query) (*kmsg.MetadataResponse, error) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range q.topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	// An older broker would create a topic that we name, so it is asked for all of them.
	if _, createsTopics := conn.Version(kmsg.Metadata, metadataWithCreateFlag, newestMetadata); q.list || createsTopics != nil && len(q.topics) > 0 {
		request.Topics = nil
	}
	return Ask[*kmsg.MetadataResponse](ctx, conn, request, newestMetadata)
}

// explain covers a listener that wants a login: it answers ApiVersions, and hangs up on anything else.
func (s metadataSource) explain(conn *Conn, err error) error {
	if _, noSASL := conn.Version(kmsg.SASLHandshake, 0, 1); noSASL != nil || s.cluster.config.Security.Protocol.UsesSASL() {
		return err
	}
	return fmt.Errorf("%w; if it needs a login, set security.protocol", err)
}

func factsOf(response *kmsg.MetadataResponse, q query) facts {
	read := facts{overview: overview{controller: NoBroker, listed: q.list}, topics: map[string]topicState{}}
	if response.Version >= metadataWithController {
		read.controller = response.ControllerID
	}
	if response.ClusterID != nil {
		read.clusterID = *response.ClusterID
	}
	for _, broker := range response.Brokers {
		live := Broker{ID: broker.NodeID, Addr: net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))}
		if broker.Rack != nil {
			live.Rack = *broker.Rack
		}
		read.brokers = append(read.brokers, live)
	}
	slices.SortFunc(read.brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })

	described := make(map[string]*kmsg.MetadataResponseTopic, len(response.Topics))
	for i, topic := range response.Topics {
		described[*topic.Topic] = &response.Topics[i] // A name can be null only from version 12.
	}
	if q.list {
		read.names = slices.Sorted(maps.Keys(described))
	}
	for _, name := range q.topics {
		read.topics[name] = stateOf(name, described[name])
	}
	return read
}

func stateOf(name string, topic *kmsg.MetadataResponseTopic) topicState {
	switch {
	case topic == nil || topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
		return topicState{err: noSuchTopic(name)}
	case len(topic.Partitions) == 0:
		return topicState{err: fmt.Errorf("topic %s: %w", name, cmp.Or(kerr.ErrorForCode(topic.ErrorCode), error(kerr.LeaderNotAvailable)))}
	}
	partitions := slices.Repeat([]Partition{{Leader: NoBroker}}, len(topic.Partitions))
	for _, p := range topic.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(partitions) {
			// Some are missing, and a wrong count would send keys to the wrong partition.
			return topicState{err: fmt.Errorf("the broker knows only part of topic %s: %w", name, kerr.LeaderNotAvailable)}
		}
		partitions[p.Partition] = Partition{Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR}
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
		response, err := call(ctx, conn, (*sarama.Broker).GetMetadata, request)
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
	return nil, fmt.Errorf("create topic %s: %w", topic, errorOf(code))
}
