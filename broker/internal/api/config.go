package api

import (
	"cmp"
	"math"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
)

// Config holds the settings that requests consult themselves.
type Config struct {
	AutoCreateTopics  bool
	NumPartitions     int32
	ReplicationFactor int16 // 0: unset
	MaxTopics         int
	MaxPartitions     int
	Era               Era
}

// DefaultConfig has Kafka's defaults, except that it leaves the replication factor to the cluster's size.
func DefaultConfig() Config {
	return Config{
		AutoCreateTopics: true, NumPartitions: 1, Era: EraCurrent,
		MaxTopics: topics.DefaultMaxTopics, MaxPartitions: topics.DefaultMaxClusterPartitions,
	}
}

// replicationFactor is for a topic that is created without one.
func (c Config) replicationFactor() int16 { return cmp.Or(c.ReplicationFactor, topics.DefaultFactor) }

// Settings binds the config to its keys.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.Bool("auto.create.topics.enable", &c.AutoCreateTopics, "Whether asking for a missing topic's metadata creates it."),
		settings.Int("num.partitions", &c.NumPartitions, 1, topics.MaxPartitions, "Partitions of a topic that is created without a count."),
		settings.Int("default.replication.factor", &c.ReplicationFactor, 1, math.MaxInt16,
			"Replicas of a topic that is created without a count. Unset: one on each broker, up to three.").ZeroIsUnset(),
		settings.Int("gregor.max.topics", &c.MaxTopics, 1, math.MaxInt32, "Most topics in the cluster. At the limit, this broker creates no more."),
		settings.Int("gregor.max.partitions", &c.MaxPartitions, 1, math.MaxInt32, "Most partitions in the cluster, not counting their replicas. At the limit, this broker adds no more."),
		settings.Choice("gregor.era", &c.Era, []Era{EraCurrent, Era08}, "0.8 treats clients as Kafka 0.8.2 did, and can lose data as it did. For study."),
	}
}
