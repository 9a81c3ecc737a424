// Package coordinator runs consumer groups, on __consumer_offsets, and transactions, on __transaction_state.
//
// A group or a transactional id belongs to one partition of its topic, by the hash of its name, and so to
// the broker that leads the partition. There are three layers:
//
//	group, transaction          the rules, as state machines with no I/O and no clock
//	shard                       the machines of one partition: their lock, their timers and their writes
//	Coordinator, Transactions   the shards that this broker leads, and the way from a request to its shard
//
// A record takes effect in memory when it is appended, but no client hears of it, by the answer
// to its request or by reading, until it is on every in-sync replica. So requests never queue
// behind replication, and a failover cannot take back an offset or a decision that anyone has seen.
//
// Locks are taken in the order shard, replica, host. Errors wrap one kerr value each.
package coordinator

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/kafka"
)

// Deps are the parts of the broker that a coordinator works through.
type Deps struct {
	Replicas    *replica.Manager
	Metadata    *metadata.Cache
	CreateTopic CreateTopicFunc
	Log         logrus.FieldLogger
}

// Coordinator serves the groups of one broker. It is safe for concurrent use.
type Coordinator struct {
	*host[*groupShard]
	*locator
	config Config
	limit  limit
}

// New returns a coordinator that has no groups until Lead is called. Close it before the replicas.
func New(config Config, deps Deps) *Coordinator {
	c := newCoordinator(config, replicatedJournal{kafka.OffsetsTopic, deps.Replicas, deps.Metadata}, deps.Log)
	c.locator = newLocator(config.topic(), deps)
	return c
}

func newCoordinator(config Config, journal journal, log logrus.FieldLogger) *Coordinator {
	c := &Coordinator{config: config, limit: newLimit("group", maxGroupsSetting, "delete groups", config.MaxGroups, log)}
	c.host = newHost(journal, func(partition int32) *groupShard { return newGroupShard(partition, &c.config, journal, log) })
	return c
}

// shardOf returns the loaded shard that a group belongs to.
func (c *Coordinator) shardOf(ctx context.Context, groupID string) (*groupShard, error) {
	if len(groupID) > math.MaxInt16 {
		return nil, kerr.InvalidGroupID
	}
	return c.loadedShard(ctx, groupID)
}

// update runs an event on a group, and returns the shard that it ran on.
func (c *Coordinator) update(ctx context.Context, groupID string, event func(*hostedGroup, time.Time) error) (*groupShard, error) {
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return nil, err
	}
	return s, s.update(groupID, event)
}

// updateNamed is update for the membership requests. As in Kafka, the group with the empty
// name can hold offsets but not members.
func (c *Coordinator) updateNamed(ctx context.Context, groupID string, event func(*hostedGroup, time.Time) error) (*groupShard, error) {
	if groupID == "" {
		return nil, kerr.InvalidGroupID
	}
	return c.update(ctx, groupID, event)
}

// CheckRoom refuses a new group in a store that already has so many, if that is the limit.
func (c *Coordinator) CheckRoom(groupID string, groups int) error {
	return c.limit.check(groupID, groups)
}

func randomUUID() string {
	var id [16]byte
	rand.Read(id[:])
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
