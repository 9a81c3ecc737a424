// Package liveconfig follows what can change under /config while a broker runs: the settings of
// its topics, its own and the cluster's overrides, SCRAM users and quotas. It answers from memory, so
// losing ZooKeeper changes nothing.
package liveconfig

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/quota"
	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

const (
	entityUsers = clients.TypeUsers
	allBrokers  = -1
)

// keepEverything stands in for a topic's or a broker's settings that have never been readable:
// they may have kept records for longer than the defaults would.
var keepEverything = map[string]string{"retention.ms": "-1", "retention.bytes": "-1", "log.retention.ms": "-1", "log.retention.bytes": "-1"}

// Target is what applies a change.
type Target interface {
	// Reconfigure is given "" when every topic may have changed.
	Reconfigure(topic string)
	SetThrottles(leaderBytesPerSecond, followerBytesPerSecond int64)
}

// Cache is safe for concurrent use.
type Cache struct {
	static    topicconfig.Config
	withUsers bool
	log       logrus.FieldLogger
	quotas    quota.Limiter

	// reading is held from a read of ZooKeeper until its result is stored, so that an older
	// result never replaces a newer one. It is taken before mu.
	reading sync.Mutex

	mu       sync.RWMutex
	entities map[zkmeta.Entity]map[string]string
	topicIDs map[string]kafka.ID
	hold     znode.Hold
	defaults topicconfig.Config
}

// New starts from the topic defaults of server.properties.
func New(static topicconfig.Config, withUsers bool, log logrus.FieldLogger) *Cache {
	return &Cache{
		static: static, defaults: static, hold: znode.NoHold, withUsers: withUsers, log: log,
		entities: map[zkmeta.Entity]map[string]string{}, topicIDs: map[string]kafka.ID{},
	}
}

// Topic returns the settings of a topic that Prepare has seen.
func (c *Cache) Topic(name string) topicconfig.Config {
	c.mu.RLock()
	defer c.mu.RUnlock()
	config, err := c.defaults.ForTopic(name, c.entities[zkmeta.TopicEntity(name)])
	if err != nil {
		c.log.WithField("topic", name).Warnf("skipping a bad setting: %v", err)
	}
	return config
}

// Hold is what keeps the cluster in an old release's formats.
func (c *Cache) Hold() znode.Hold {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.hold
}

// Held gives the broker's settings that the hold changes, with their values under it.
func (c *Cache) Held() map[string]string {
	static, held := c.static, c.static.HeldAt(c.Hold().Release)
	before, changed := slices.Concat(static.BrokerSettings(), static.ProtocolSettings()), map[string]string{}
	for i, setting := range slices.Concat(held.BrokerSettings(), held.ProtocolSettings()) {
		if setting.Get() != before[i].Get() {
			changed[setting.Name] = setting.Get()
		}
	}
	return changed
}

// Quotas enforces those of users and client ids.
func (c *Cache) Quotas() *quota.Limiter { return &c.quotas }

// Credential is an auth.Stored.
func (c *Cache) Credential(user string, mechanism security.Mechanism) (string, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	credential, found := c.entities[zkmeta.Entity{Type: entityUsers, Name: user}][string(mechanism)]
	return credential, found
}

// Prepare reads the settings of the topics that are new here. Creating a topic posts no notice,
// so a name that comes with another id is new too. ZooKeeper is asked for only if it is needed.
func (c *Cache) Prepare(ctx context.Context, zooKeeper func(context.Context) (*zkmeta.Conn, error), topics map[string]kafka.ID) error {
	var unseen []zkmeta.Entity
	c.mu.RLock()
	for name, id := range topics {
		if known, found := c.topicIDs[name]; !found || known != id {
			unseen = append(unseen, zkmeta.TopicEntity(name))
		}
	}
	c.mu.RUnlock()
	if len(unseen) == 0 {
		return nil
	}
	conn, err := zooKeeper(ctx)
	if err != nil {
		return err
	}
	c.reading.Lock()
	defer c.reading.Unlock()
	if err := c.read(ctx, conn, unseen); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.topicIDs, topics)
	return nil
}

// Forget drops a deleted topic, unless its name has already been taken by another.
func (c *Cache) Forget(topic string, id kafka.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.topicIDs[topic] == id {
		delete(c.topicIDs, topic)
		delete(c.entities, zkmeta.TopicEntity(topic))
	}
}

// read stores the entities as ZooKeeper has them. The caller holds c.reading.
func (c *Cache) read(ctx context.Context, conn *zkmeta.Conn, entities []zkmeta.Entity) error {
	configs, err := conn.Configs(ctx, entities)
	if errors.Is(err, zkmeta.ErrMalformed) {
		c.log.Warnf("skipping settings: %v", err)
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, entity := range entities {
		config, readable := configs[entity]
		if entity.Type == entityUsers {
			entity.Name = clients.NameOfNode(entity.Name).Text
		}
		if !maps.Equal(config, c.entities[entity]) {
			for _, warning := range topicconfig.Ignored(config) {
				c.log.Warnf("in the settings of %s, %s", entity.Name, warning)
			}
		}
		switch _, known := c.entities[entity]; {
		case readable || entity.Type == entityUsers:
			c.entities[entity] = config
		case !known:
			c.entities[entity] = keepEverything
		}
	}
	return nil
}

// layBroker recomputes the topic defaults: server.properties, the cluster's overrides, then the broker's.
// It returns the limits on replication in bytes a second, where zero is none.
func (c *Cache) layBroker(id int32) (leaderRate, followerRate int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.defaults = c.static.HeldAt(c.hold.Release)
	c.defaults.AsKafka08 = c.static.AsKafka08 && c.hold.AsKafka08()
	for _, entity := range []zkmeta.Entity{zkmeta.BrokerEntity(allBrokers), zkmeta.BrokerEntity(id)} {
		overrides := c.entities[entity]
		var err error
		c.defaults, err = c.defaults.WithBroker(overrides)
		for name, rate := range map[string]*int64{topics.LeaderThrottle: &leaderRate, topics.FollowerThrottle: &followerRate} {
			if value, given := overrides[name]; given {
				err = errors.Join(err, settings.Int(name, rate, 0, math.MaxInt64, "").Apply(value))
			}
		}
		if err != nil {
			c.log.Warnf("skipping a bad setting of /config/brokers/%s: %v", entity.Name, err)
		}
	}
	return leaderRate, followerRate
}
