package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

// CreateTopicFunc asks the cluster for a topic. One that exists gives kerr.TopicAlreadyExists.
type CreateTopicFunc func(ctx context.Context, spec topics.Spec) error

// internalTopic is how a coordinator's topic is to be created.
type internalTopic struct {
	// Spec has a replication factor of 0 if that is unset.
	topics.Spec
	// serves and factorSetting are for messages.
	serves, factorSetting string
	// anyFactor has the topic start on the brokers there are, whatever its replication factor.
	anyFactor bool
}

// locator finds coordinators, and creates their topic when one is first looked for.
type locator struct {
	topic internalTopic
	deps  Deps
	// creating keeps a crowd of clients from all writing to ZooKeeper.
	creating sync.Mutex
	// complaints thins out the log, since clients ask several times a second.
	complaints rate.Sometimes
}

func newLocator(topic internalTopic, deps Deps) *locator {
	return &locator{topic: topic, deps: deps, complaints: rate.Sometimes{Interval: 30 * time.Second}}
}

// Home returns the partition that a group or a transactional id belongs to. The first lookup
// in a cluster creates the topic, and fails with kerr.CoordinatorNotAvailable.
func (l *locator) Home(ctx context.Context, name string) (kafka.TopicPartition, error) {
	if partitions := countPartitions(l.deps.Metadata.View(), l.topic.Name); partitions > 0 {
		return kafka.TopicPartition{Topic: l.topic.Name, Partition: kafka.PartitionByHashCode(name, partitions)}, nil
	}
	return kafka.TopicPartition{}, unavailable(cmp.Or(l.EnsureTopic(ctx), errors.New(l.topic.Name+" is being created")))
}

// Locate returns the leader of a name's Home, and its address on a listener.
func (l *locator) Locate(ctx context.Context, name, listener string) (id int32, at metadata.Endpoint, err error) {
	home, err := l.Home(ctx, name)
	if err != nil {
		return metadata.NoBroker, metadata.Endpoint{}, err
	}
	if id, at, err = l.deps.Metadata.View().Leader(home, listener); err != nil {
		return metadata.NoBroker, metadata.Endpoint{}, unavailable(err)
	}
	return id, at, nil
}

// unavailable keeps the cause as text only, since an error must carry a single code.
func unavailable(cause error) error {
	return fmt.Errorf("%w (%s)", kerr.CoordinatorNotAvailable, cause.Error())
}

func countPartitions(view *metadata.View, name string) int32 {
	topic, known := view.Topic(name)
	if !known {
		return 0
	}
	return int32(len(topic.Partitions))
}

// EnsureTopic asks for the topic, and does not wait for its leaders. It
// refuses while fewer brokers are up than a replication factor that the operator has set.
func (l *locator) EnsureTopic(ctx context.Context) error {
	if len(l.deps.Metadata.View().Brokers()) == 0 { // So the topic may well exist.
		return fmt.Errorf("%w: this broker has yet to hear from the controller", kerr.LeaderNotAvailable)
	}
	if !l.creating.TryLock() {
		return nil
	}
	defer l.creating.Unlock()
	err := l.createTopic(ctx)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	l.complaints.Do(func() {
		l.deps.Log.WithError(err).Errorf("%s cannot work until %s is created", l.topic.serves, l.topic.Name)
	})
	return err
}

// zooKeeperPatience bounds a call that will be made again if it fails.
const zooKeeperPatience = 5 * time.Second

func (l *locator) createTopic(ctx context.Context) error {
	spec := l.topic.Spec
	spec.ReplicationFactor = cmp.Or(spec.ReplicationFactor, topics.DefaultFactor)
	switch live := len(l.deps.Metadata.View().Brokers()); {
	case live >= int(spec.ReplicationFactor):
	case l.topic.anyFactor:
		spec.ReplicationFactor = int16(live)
	default:
		return fmt.Errorf("%w: %s is %d, with %d brokers up; start more, or lower the setting",
			kerr.InvalidReplicationFactor, l.topic.factorSetting, spec.ReplicationFactor, live)
	}
	ctx, cancel := context.WithTimeout(ctx, zooKeeperPatience)
	defer cancel()
	return l.deps.CreateTopic(ctx, spec)
}
