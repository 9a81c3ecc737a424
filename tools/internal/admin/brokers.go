package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// controllerTimeoutMillis is how long the controller may work on a request before it answers.
const controllerTimeoutMillis = 10_000

// viaBrokers manages a cluster by admin requests. They are encoded by kmsg, since sarama lacks
// several of them and the versions that leave counts to the broker.
type viaBrokers struct{ cluster *route.Cluster }

// ViaBrokers manages a cluster by its admin requests. Close closes the cluster.
func ViaBrokers(cluster *route.Cluster) Client { return viaBrokers{cluster} }

func (b viaBrokers) Close() { b.cluster.Close() }

// ask is route.Ask, with a way out for a broker that lacks the request.
func ask[Response kmsg.Response](ctx context.Context, conn *route.Conn, request kmsg.Request, newest int16) (Response, error) {
	response, err := route.Ask[Response](ctx, conn, request, newest)
	return response, explainAge(err)
}

func explainAge(err error) error {
	if errors.Is(err, kerr.UnsupportedVersion) {
		return fmt.Errorf("%w; manage a cluster this old with --zookeeper", err)
	}
	return err
}

// askController sends a request to the controller, wherever that moves, and has check judge the answer.
func askController[Response kmsg.Response](ctx context.Context, b viaBrokers, request kmsg.Request, newest int16, check func(Response) error) error {
	if _, err := b.cluster.Controller(); err != nil {
		// Brokers before 0.10 never name one, so waiting is of no use.
		err := b.cluster.OnAnyBroker(ctx, func(conn *route.Conn) error {
			_, err := conn.Version(kmsg.Key(request.Key()), 0, newest)
			return err
		})
		if errors.Is(err, kerr.UnsupportedVersion) {
			return explainAge(err)
		}
	}
	var verdict error
	err := b.cluster.Retry(ctx, func() error {
		return b.cluster.OnController(ctx, func(conn *route.Conn) error {
			response, err := ask[Response](ctx, conn, request, newest)
			if err != nil {
				return err
			}
			// Other codes that the protocol calls retriable, such as an unknown topic, are final here.
			if verdict = check(response); errors.Is(verdict, kerr.NotController) {
				return verdict
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return verdict
}

// accepted is kafka.ErrorFor for a change that the controller carries on with after the request times out.
func accepted(code int16, message *string) error {
	if code == kerr.RequestTimedOut.Code {
		return nil
	}
	return kafka.ErrorFor(code, message)
}

func (b viaBrokers) Brokers(context.Context) ([]placement.Broker, error) {
	live := b.cluster.Brokers()
	brokers := make([]placement.Broker, len(live))
	for i, broker := range live {
		brokers[i] = placement.Broker{ID: broker.ID, Rack: broker.Rack}
	}
	return brokers, nil
}

func (b viaBrokers) TopicNames(ctx context.Context) ([]string, error) { return b.cluster.Topics(ctx) }

func (b viaBrokers) Describe(ctx context.Context, names []string) ([]Topic, error) {
	if err := errors.Join(b.cluster.Refresh(ctx), b.cluster.Track(ctx, names)); err != nil {
		return nil, err
	}
	var topics []Topic
	var entities []zkmeta.Entity
	var failed error
	for _, name := range names {
		partitions, err := b.cluster.Partitions(ctx, name)
		if err != nil {
			failed = errors.Join(failed, err)
			continue
		}
		topic := Topic{Name: name, Config: map[string]string{}}
		for index, state := range partitions {
			topic.Partitions = append(topic.Partitions, newPartition(index, state.Leader, state.Replicas, state.ISR))
		}
		topics, entities = append(topics, topic), append(entities, zkmeta.TopicEntity(name))
	}
	configs, err := b.describeConfigs(ctx, entities...)
	if errors.Is(err, kerr.UnsupportedVersion) { // Brokers before 0.11 do not tell.
		return topics, failed
	}
	for i, entity := range entities {
		if config, told := configs[entity.Name]; told {
			topics[i].Config = config.overrides
			topics[i].MinISR, _ = strconv.Atoi(config.all["min.insync.replicas"]) // It is 0 if not told.
		}
	}
	return topics, errors.Join(failed, err)
}

func (b viaBrokers) Create(ctx context.Context, spec topics.Spec) error {
	return b.create(ctx, spec, false)
}

// CheckCreate gives the answer that creating a topic would get, and creates nothing. It needs Kafka 0.10.2.
func CheckCreate(ctx context.Context, cluster *route.Cluster, spec topics.Spec) error {
	err := cluster.OnAnyBroker(ctx, func(conn *route.Conn) error {
		_, err := conn.Version(kmsg.CreateTopics, 1, math.MaxInt16) // Version 0 would create it.
		return err
	})
	if err != nil {
		return err
	}
	return viaBrokers{cluster}.create(ctx, spec, true)
}

func (b viaBrokers) create(ctx context.Context, spec topics.Spec, validateOnly bool) error {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = spec.Name, spec.Partitions, spec.ReplicationFactor
	for partition, replicas := range spec.Replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition), Replicas: replicas})
	}
	for name, value := range spec.Config {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: controllerTimeoutMillis, ValidateOnly: validateOnly}
	return askController(ctx, b, request, 7, func(response *kmsg.CreateTopicsResponse) (err error) {
		for _, result := range response.Topics {
			err = errors.Join(err, accepted(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}

func (b viaBrokers) AddPartitions(ctx context.Context, name string, total int32, added [][]int32) error {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: name, Count: total}
	for _, replicas := range added {
		topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	request := &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{topic}, TimeoutMillis: controllerTimeoutMillis}
	return askController(ctx, b, request, 3, func(response *kmsg.CreatePartitionsResponse) (err error) {
		for _, result := range response.Topics {
			err = errors.Join(err, accepted(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}

func (b viaBrokers) AwaitLeaders(ctx context.Context, topic string) error {
	return b.cluster.Retry(ctx, func() error {
		partitions, err := b.cluster.Partitions(ctx, topic)
		leaderless := func(p route.Partition) bool { return p.Leader == route.NoBroker }
		if errors.Is(err, kerr.UnknownTopicOrPartition) || slices.ContainsFunc(partitions, leaderless) {
			return kerr.LeaderNotAvailable
		}
		return err
	})
}

func (b viaBrokers) Delete(ctx context.Context, topic string) error {
	request := &kmsg.DeleteTopicsRequest{TopicNames: []string{topic}, TimeoutMillis: controllerTimeoutMillis}
	return askController(ctx, b, request, 5, func(response *kmsg.DeleteTopicsResponse) (err error) {
		for _, result := range response.Topics {
			err = errors.Join(err, accepted(result.ErrorCode, result.ErrorMessage))
		}
		return err
	})
}

func (b viaBrokers) AwaitDeleted(ctx context.Context, topic string) error {
	return b.cluster.Retry(ctx, func() error {
		names, err := b.cluster.Topics(ctx)
		if slices.Contains(names, topic) {
			return fmt.Errorf("topic %s is still listed: %w", topic, kerr.RequestTimedOut)
		}
		return err
	})
}
