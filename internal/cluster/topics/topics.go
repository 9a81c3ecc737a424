// Package topics changes topics by writing znodes, after the checks that Kafka makes.
// The command line and the broker's admin requests share it. Refusals wrap kerr values.
package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// MaxPartitions is the most that one topic may have. With a few replicas each, they fill
// half of the 1 MiB that a znode can hold.
const MaxPartitions = 20_000

func unknownTopic(name string) error {
	return kafka.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist", name)
}

func checkName(name string) error {
	if err := kafka.ValidateTopic(name); err != nil {
		return kafka.Refuse(kerr.InvalidTopicException, "%v", err)
	}
	return nil
}

// readTopic reads a topic that is not being deleted.
func readTopic(ctx context.Context, conn *zkmeta.Conn, name string) (zkmeta.Topic, error) {
	if err := checkName(name); err != nil {
		return zkmeta.Topic{}, err
	}
	topic, err := conn.Topic(ctx, name)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return zkmeta.Topic{}, unknownTopic(name)
	} else if err != nil {
		return zkmeta.Topic{}, err
	}
	doomed, err := conn.DeleteRequests(ctx)
	if slices.Contains(doomed, name) {
		return zkmeta.Topic{}, kafka.Refuse(kerr.InvalidTopicException, "topic %q is being deleted", name)
	}
	return topic, err
}

// LiveBrokers lists where replicas can be placed. It leaves out a broker whose registration is
// malformed: nobody can reach it.
func LiveBrokers(ctx context.Context, conn *zkmeta.Conn) ([]placement.Broker, error) {
	registered, err := conn.Brokers(ctx)
	if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return nil, err
	}
	brokers := make([]placement.Broker, len(registered))
	for i, broker := range registered {
		brokers[i] = placement.Broker{ID: broker.ID, Rack: broker.Rack}
	}
	return brokers, nil
}

// CheckReplicas is znode.CheckReplicas as a refusal that names the partition.
func CheckReplicas(tp kafka.TopicPartition, replicas []int32) error {
	if err := znode.CheckReplicas(replicas); err != nil {
		return kafka.Refuse(kerr.InvalidReplicaAssignment, "%s cannot be placed on %v: %v", tp, replicas, err)
	}
	return nil
}

// checkLive refuses a broker that is not registered, which is most often a mistyped id.
func checkLive(tp kafka.TopicPartition, replicas []int32, brokers []placement.Broker) error {
	for _, id := range replicas {
		if !slices.ContainsFunc(brokers, func(b placement.Broker) bool { return b.ID == id }) {
			return kafka.Refuse(kerr.InvalidReplicaAssignment, "%s is given broker %d, which is not running", tp, id)
		}
	}
	return nil
}

// await reads through a watcher until done reports true.
func await(ctx context.Context, conn *zkmeta.Conn, done func(*zkmeta.Watcher) (bool, error)) error {
	watcher := conn.Watch()
	defer watcher.Close()
	for {
		if finished, err := done(watcher); finished || err != nil {
			return err
		}
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Names lists the topics, and says what to check where there is no cluster.
func Names(ctx context.Context, conn *zkmeta.Conn) ([]string, error) {
	names, err := conn.TopicNames(ctx)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, fmt.Errorf("%w; has a broker started, and is the chroot right?", err)
	}
	return names, err
}
