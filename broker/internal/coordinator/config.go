package coordinator

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

const (
	offsetsFactorSetting = "offsets.topic.replication.factor"
	maxGroupsSetting     = "gregor.max.groups"
)

// Config holds the group coordinator's settings.
type Config struct {
	TopicPartitions        int32
	TopicReplicationFactor int16 // 0: unset
	TopicSegmentBytes      int32
	// AsKafka08 has the topic start on the brokers there are, whatever its replication factor.
	AsKafka08 bool

	CommitTimeout          time.Duration
	MaxMetadataBytes       int
	Retention              time.Duration
	RetentionCheckInterval time.Duration

	MinSessionTimeout     time.Duration
	MaxSessionTimeout     time.Duration
	InitialRebalanceDelay time.Duration
	MaxGroupSize          int
	MaxGroups             int
}

// DefaultConfig has Kafka's defaults, except that groups have limits on their size and number, and
// that the offsets topic's replication factor is unset.
func DefaultConfig() Config {
	return Config{
		TopicPartitions:        50,
		TopicSegmentBytes:      100 << 20,
		CommitTimeout:          5 * time.Second,
		MaxMetadataBytes:       4096,
		Retention:              7 * 24 * time.Hour,
		RetentionCheckInterval: 10 * time.Minute,
		MinSessionTimeout:      6 * time.Second,
		MaxSessionTimeout:      30 * time.Minute,
		InitialRebalanceDelay:  3 * time.Second,
		MaxGroupSize:           10_000,
		MaxGroups:              500_000,
	}
}

// Settings binds Kafka's keys to the config.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.Int("offsets.topic.num.partitions", &c.TopicPartitions, 1, 10_000,
			"Partitions of __consumer_offsets, when it is created."),
		settings.Int(offsetsFactorSetting, &c.TopicReplicationFactor, 1, math.MaxInt16,
			"Replicas of __consumer_offsets. Groups wait until that many brokers are up. Unset: it starts on the brokers there are, and grows to three.").ZeroIsUnset(),
		settings.Int("offsets.topic.segment.bytes", &c.TopicSegmentBytes, 14, math.MaxInt32,
			"Segment size of __consumer_offsets, when it is created."),
		settings.Millis("offsets.commit.timeout.ms", &c.CommitTimeout, 1,
			"How long a commit waits to reach every in-sync replica."),
		settings.Int("offset.metadata.max.bytes", &c.MaxMetadataBytes, 0, math.MaxInt16,
			"Longest metadata that a client may commit with an offset."),
		settings.Duration("offsets.retention.minutes", &c.Retention, time.Minute, 1,
			"How long an offset is kept after its last commit, once no member reads its topic."),
		settings.Millis("offsets.retention.check.interval.ms", &c.RetentionCheckInterval, 1,
			"How often expired offsets and groups are removed."),
		settings.Millis("group.min.session.timeout.ms", &c.MinSessionTimeout, 0,
			"Shortest session timeout that a member may ask for."),
		settings.Millis("group.max.session.timeout.ms", &c.MaxSessionTimeout, 1,
			"Longest session timeout that a member may ask for."),
		settings.Millis("group.initial.rebalance.delay.ms", &c.InitialRebalanceDelay, 0,
			"How long an empty group waits for more members before its first rebalance."),
		settings.Int("group.max.size", &c.MaxGroupSize, 1, math.MaxInt32,
			"Most members in one group."),
		settings.Int(maxGroupsSetting, &c.MaxGroups, 1, math.MaxInt32,
			"Most groups in the cluster. Each partition of __consumer_offsets takes an equal part, and then refuses new ones."),
	}
}

func (c Config) topic() internalTopic {
	config := map[string]string{
		"cleanup.policy":   "compact",
		"compression.type": "producer",
		"segment.bytes":    strconv.Itoa(int(c.TopicSegmentBytes)),
	}
	return internalTopic{
		Spec:   topics.Spec{Name: kafka.OffsetsTopic, Partitions: c.TopicPartitions, ReplicationFactor: c.TopicReplicationFactor, Config: config},
		serves: "groups", factorSetting: offsetsFactorSetting, anyFactor: c.AsKafka08,
	}
}

// Validate checks the settings against each other.
func (c Config) Validate() error {
	if c.MinSessionTimeout > c.MaxSessionTimeout {
		return fmt.Errorf("group.min.session.timeout.ms=%d is above group.max.session.timeout.ms=%d",
			c.MinSessionTimeout.Milliseconds(), c.MaxSessionTimeout.Milliseconds())
	}
	return nil
}
