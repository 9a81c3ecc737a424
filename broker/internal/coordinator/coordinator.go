// Package coordinator runs consumer groups and keeps their offsets in __consumer_offsets.
//
// A group belongs to one partition of that topic, by the hash of its name, and so to the broker
// that leads the partition. There are three layers:
//
//	group        one group's rules, as a state machine with no I/O and no clock
//	shard        the groups of one partition: their lock, their timers and their writes
//	Coordinator  the shards that this broker leads, and the way from a request to its shard
//
// A record takes effect in memory when it is appended, but no client hears of it, by the answer
// to its commit or by reading, until it is on every in-sync replica. So requests never queue
// behind replication, and a failover cannot take back an offset that anyone has seen.
//
// Locks are taken in the order shard, replica, Coordinator. Errors wrap one kerr value each.
package coordinator

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// journal is the offsets topic, as its leader sees it.
type journal interface {
	// partitions returns their number, or 0 if the topic is not known yet.
	partitions() int32
	// topicID returns the id that a topic has now, or zero if there is no such topic.
	topicID(name string) kafka.ID
	// append writes one batch, unless this broker is not the leader in that epoch.
	append(partition, leaderEpoch int32, entries []offsetlog.Entry) (appended, error)
	// awaitCommitted waits until the high watermark has reached end.
	awaitCommitted(ctx context.Context, partition, leaderEpoch int32, end int64) error
	// replay visits every record up to the end of the log. Its bytes are valid during the call only.
	replay(ctx context.Context, partition int32, visit func(*record.Record)) error
}

// appended is a batch in the leader's log. The zero value stands for nothing written.
type appended struct {
	// end is the offset after the batch.
	end int64
	// wait blocks until enough replicas have the batch.
	wait func(context.Context) error
}

// Coordinator serves the groups of one broker. It is safe for concurrent use.
type Coordinator struct {
	config  Config
	journal journal
	locator *locator
	log     logrus.FieldLogger
	running sync.WaitGroup
	// refusals keeps a flood of new groups from filling the log.
	refusals *rate.Limiter

	mu sync.RWMutex
	// shards is nil once the coordinator is closed.
	shards map[int32]*shard
}

func newCoordinator(config Config, journal journal, log logrus.FieldLogger) *Coordinator {
	return &Coordinator{config: config, journal: journal, log: log, refusals: rate.NewLimiter(1, 1), shards: map[int32]*shard{}}
}

// Lead says that this broker leads a partition of the offsets topic, in the given epoch.
// It never blocks. Calls to Lead and Resign must come in the order of the events.
func (c *Coordinator) Lead(partition, leaderEpoch int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shards == nil {
		return
	}
	if s := c.shards[partition]; s != nil {
		// Only a follower's log is changed by others, so memory is still right.
		s.leaderEpoch.Store(leaderEpoch)
		return
	}
	s := &shard{
		partition: partition, config: &c.config, journal: c.journal,
		log:    c.log.WithField("partition", offsetsPartition(partition).String()),
		loaded: make(chan struct{}), groups: map[string]*hostedGroup{}, deletedWhileLoading: map[string]bool{},
	}
	s.ctx, s.resign = context.WithCancel(context.Background())
	s.leaderEpoch.Store(leaderEpoch)
	c.shards[partition] = s
	c.running.Go(s.run)
}

// Resign forgets a partition's groups, and sends their waiting members to look for the new
// coordinator. It never blocks, and does nothing if the partition is not led.
func (c *Coordinator) Resign(partition int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.shards[partition]; s != nil {
		s.resign()
		delete(c.shards, partition)
	}
}

// Close resigns from everything, and waits for the coordinator's goroutines.
func (c *Coordinator) Close() {
	c.mu.Lock()
	for _, s := range c.shards {
		s.resign()
	}
	c.shards = nil
	c.mu.Unlock()
	c.running.Wait()
}

func (c *Coordinator) currentShards() []*shard {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.shards))
}

// loadPatience is how long a request waits for its group to be loaded. Most loads take far
// less, and then clients are spared a retry.
const loadPatience = time.Second

// shardOf returns the loaded shard that a group belongs to.
func (c *Coordinator) shardOf(ctx context.Context, groupID string) (*shard, error) {
	if len(groupID) > math.MaxInt16 {
		return nil, kerr.InvalidGroupID
	}
	partitions := c.journal.partitions()
	if partitions == 0 {
		return nil, kerr.NotCoordinator
	}
	c.mu.RLock()
	s := c.shards[kafka.PartitionByHashCode(groupID, partitions)]
	c.mu.RUnlock()
	if s == nil {
		return nil, kerr.NotCoordinator
	}
	return s, s.awaitLoaded(ctx)
}

// update runs an event on a group, and returns the shard that it ran on.
func (c *Coordinator) update(ctx context.Context, groupID string, event func(*hostedGroup, time.Time) error) (*shard, error) {
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return nil, err
	}
	return s, s.update(groupID, event)
}

// updateNamed is update for the membership requests. As in Kafka, the group with the empty
// name can hold offsets but not members.
func (c *Coordinator) updateNamed(ctx context.Context, groupID string, event func(*hostedGroup, time.Time) error) (*shard, error) {
	if groupID == "" {
		return nil, kerr.InvalidGroupID
	}
	return c.update(ctx, groupID, event)
}

func offsetsPartition(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: partition}
}

func randomUUID() string {
	var id [16]byte
	rand.Read(id[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
