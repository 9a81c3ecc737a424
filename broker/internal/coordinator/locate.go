package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

// CreateTopicFunc asks the cluster for a topic. One that exists gives kerr.TopicAlreadyExists.
type CreateTopicFunc func(ctx context.Context, name string, partitions int32, replicationFactor int16, config map[string]string) error

// locator finds coordinators, and creates the offsets topic when one is first looked for.
type locator struct {
	metadata    *metadata.Cache
	createTopic CreateTopicFunc
	// creating keeps a crowd of clients from all writing to ZooKeeper.
	creating sync.Mutex
	// complaints thins out the log, since clients ask several times a second.
	complaints rate.Sometimes
}

func newLocator(cache *metadata.Cache, createTopic CreateTopicFunc) *locator {
	return &locator{metadata: cache, createTopic: createTopic, complaints: rate.Sometimes{Interval: 30 * time.Second}}
}

// Locate returns a group's coordinator and its address on a listener. The first lookup in a
// cluster creates the offsets topic, and fails with kerr.CoordinatorNotAvailable.
func (c *Coordinator) Locate(ctx context.Context, groupID, listener string) (id int32, at metadata.Endpoint, err error) {
	view := c.locator.metadata.View()
	partitions := countPartitions(view)
	if partitions == 0 {
		if err = c.EnsureOffsetsTopic(ctx); err == nil {
			err = errors.New(kafka.OffsetsTopic + " is being created")
		}
	} else {
		id, at, err = view.Leader(offsetsPartition(kafka.PartitionByHashCode(groupID, partitions)), listener)
	}
	if err != nil {
		return -1, metadata.Endpoint{}, fmt.Errorf("%w (%s)", kerr.CoordinatorNotAvailable, err.Error())
	}
	return id, at, nil
}

func countPartitions(view *metadata.View) int32 {
	topic, known := view.Topic(kafka.OffsetsTopic)
	if !known {
		return 0
	}
	return int32(len(topic.Partitions))
}

// EnsureOffsetsTopic asks for the offsets topic, and does not wait for its leaders. It
// refuses while fewer brokers are up than a replication factor that the operator has set.
func (c *Coordinator) EnsureOffsetsTopic(ctx context.Context) error {
	if len(c.locator.metadata.View().Brokers()) == 0 { // So the topic may well exist.
		return fmt.Errorf("%w: this broker has yet to hear from the controller", kerr.LeaderNotAvailable)
	}
	if !c.locator.creating.TryLock() {
		return nil
	}
	defer c.locator.creating.Unlock()
	err := c.createOffsetsTopic(ctx)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	c.locator.complaints.Do(func() {
		c.log.WithError(err).Errorf("groups cannot work until %s is created", kafka.OffsetsTopic)
	})
	return err
}

func (c *Coordinator) createOffsetsTopic(ctx context.Context) error {
	factor := cmp.Or(c.config.TopicReplicationFactor, topics.DefaultFactor)
	switch live := len(c.locator.metadata.View().Brokers()); {
	case live >= int(factor):
	case c.config.AsKafka08:
		factor = int16(live)
	default:
		return fmt.Errorf("%w: offsets.topic.replication.factor is %d, with %d brokers up; start more, or lower the setting",
			kerr.InvalidReplicationFactor, factor, live)
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.CommitTimeout)
	defer cancel()
	return c.locator.createTopic(ctx, kafka.OffsetsTopic, c.config.TopicPartitions, factor, map[string]string{
		"cleanup.policy":   "compact",
		"compression.type": "producer",
		"segment.bytes":    strconv.Itoa(int(c.config.TopicSegmentBytes)),
	})
}
