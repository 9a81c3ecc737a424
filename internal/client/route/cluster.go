// Package route tells clients which broker leads what, and lends them connections to it.
//
// Routes come from ZooKeeper, kept fresh by watches, or from Metadata requests; nothing above this
// package can tell which. One goroutine reads the source and updates a table (refresh.go), and
// lookups read that table, so they keep working while the source is unreachable. Only the first
// lookup of a topic waits. Everything is safe for concurrent use.
package route

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
)

// NoBroker is the id of a missing leader or controller, and of a bootstrap server.
const NoBroker = -1

// Broker is a live broker, as this client reaches it.
type Broker struct {
	ID   int32
	Addr string
	Rack string
}

// Partition is the state of one partition.
type Partition struct {
	// Leader is NoBroker during an election, and while the leader is not among the live brokers.
	Leader        int32
	Replicas, ISR []int32
}

// Cluster is a client's handle on one cluster.
type Cluster struct {
	config Config
	table  *table
	pool   *pool

	// coordinators caches the coordinator of each group and transactional id.
	coordinatorsMu sync.Mutex
	coordinators   map[coordinated]Broker

	wants   chan want
	stale   chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

// Open learns the cluster's brokers, or fails within the connect timeout. The context bounds only that.
func Open(ctx context.Context, config Config) (*Cluster, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	bootstrap, err := ParseBootstrap(config.Bootstrap...)
	if err != nil {
		return nil, err
	}
	credentials, err := config.Security.Load()
	if err != nil {
		return nil, err
	}
	dialer := wire.Dialer{ClientID: config.ClientID, Security: credentials, Timeout: config.ConnectTimeout}
	c := &Cluster{
		config: config, table: newTable(bootstrap), pool: newPool(dialer, config.RequestTimeout),
		coordinators: map[coordinated]Broker{},
		wants:        make(chan want), stale: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	var from source = &zooKeeperSource{config: config}
	if len(bootstrap) > 0 {
		from = metadataSource{c}
	}
	if err := c.firstRead(ctx, from); err != nil {
		from.close()
		c.pool.close()
		return nil, err
	}
	ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	go c.keepFresh(ctx, from)
	return c, nil
}

// Close aborts calls under way and closes every connection.
func (c *Cluster) Close() {
	c.stop()
	<-c.stopped
	c.pool.close()
}

// Changed is closed at the next change to the brokers, to a topic that was looked up, or to the
// list of topics once that was asked for. Take it before reading, so as to miss nothing.
func (c *Cluster) Changed() <-chan struct{} { return c.table.snapshot().changed }

// Invalidate reports that a broker contradicted the routes. It never blocks.
func (c *Cluster) Invalidate() { wait.Wake(c.stale) }

// Refresh reads everything known again, and waits for it.
func (c *Cluster) Refresh(ctx context.Context) error {
	return c.await(ctx, c.table.tracked())
}

// Brokers returns the live brokers by id. The caller must not modify the slice.
func (c *Cluster) Brokers() []Broker { return c.table.snapshot().brokers }

// Broker finds one of the live brokers.
func (c *Cluster) Broker(id int32) (_ Broker, live bool) { return c.table.snapshot().broker(id) }

// ClusterID is empty for Kafka before 0.10.1.
func (c *Cluster) ClusterID() string { return c.table.snapshot().clusterID }

// Controller returns the broker that takes admin requests, or a retriable error if there is none.
func (c *Cluster) Controller() (Broker, error) {
	known := c.table.snapshot()
	if broker, live := known.broker(known.controller); live {
		return broker, nil
	}
	return Broker{}, fmt.Errorf("the cluster has no controller: %w", kerr.NotController)
}

// Topics returns every topic's name, sorted. The caller must not modify the slice.
func (c *Cluster) Topics(ctx context.Context) ([]string, error) {
	if !c.table.snapshot().listed {
		if err := c.await(ctx, query{list: true}); err != nil {
			return nil, err
		}
	}
	return c.table.snapshot().names, nil
}

// Partitions returns a topic's partitions, indexed by id, and from then on keeps them fresh.
// It never creates the topic. The caller must not modify the result.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	state, known := c.table.topic(topic)
	if !known {
		if err := kafka.ValidateTopic(topic); err != nil {
			return nil, kafka.Refuse(kerr.InvalidTopicException, "%v", err)
		}
		if err := c.await(ctx, query{topics: []string{topic}}); err != nil {
			return nil, err
		}
		state, _ = c.table.topic(topic)
	}
	return state.partitions, state.err
}

// TopicPartitions is Partitions for a caller that needs only their names.
func (c *Cluster) TopicPartitions(ctx context.Context, topic string) ([]kafka.TopicPartition, error) {
	states, err := c.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	partitions := make([]kafka.TopicPartition, len(states))
	for i := range partitions {
		partitions[i] = kafka.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return partitions, nil
}

// Track looks up many topics in one go, so that Partitions and Leader need not wait for each.
func (c *Cluster) Track(ctx context.Context, topics []string) error {
	var unknown query
	for _, topic := range topics {
		if _, known := c.table.topic(topic); !known && kafka.ValidateTopic(topic) == nil {
			unknown.topics = append(unknown.topics, topic)
		}
	}
	if len(unknown.topics) == 0 {
		return nil
	}
	return c.await(ctx, unknown)
}

// Leader returns the broker that leads a partition, or a retriable error during an election.
func (c *Cluster) Leader(ctx context.Context, tp kafka.TopicPartition) (Broker, error) {
	partitions, err := c.Partitions(ctx, tp.Topic)
	if err != nil {
		return Broker{}, err
	}
	if tp.Partition < 0 || int(tp.Partition) >= len(partitions) {
		c.Invalidate()
		return Broker{}, missingError(fmt.Sprintf("topic %s has no partition %d: it has %d", tp.Topic, tp.Partition, len(partitions)))
	}
	if broker, live := c.table.snapshot().broker(partitions[tp.Partition].Leader); live {
		return broker, nil
	}
	return Broker{}, fmt.Errorf("%s has no live leader: %w", tp, kerr.LeaderNotAvailable)
}
