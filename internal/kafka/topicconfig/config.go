// Package topicconfig holds the settings of one topic. A broker keeps one Config of defaults,
// set under the broker's names (log.retention.hours), and lays each topic's overrides
// (retention.ms) over a copy of it.
package topicconfig

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
)

// The values of Config.Compression that name no codec.
const (
	ProducerCompression = "producer"
	Uncompressed        = "uncompressed"
)

// Config is one topic's settings. Settings describes each field.
type Config struct {
	Delete, Compact bool
	Retention       time.Duration // negative: for ever
	RetentionBytes  int64         // negative: no limit

	DeleteRetention        time.Duration
	MinCompactionLag       time.Duration
	MaxCompactionLag       time.Duration
	MinCleanableDirtyRatio float64

	SegmentBytes       int32
	SegmentAge         time.Duration
	SegmentJitter      time.Duration
	SegmentIndexBytes  int32
	IndexIntervalBytes int32
	FlushMessages      int64
	FlushInterval      time.Duration

	MaxMessageBytes     int32
	Compression         string
	LogAppendTime       bool
	TimestampDifference time.Duration
	TimestampBefore     time.Duration
	TimestampAfter      time.Duration
	DownConversion      bool

	MinInSyncReplicas     int32 // 0: unset; see MinISR
	UncleanLeaderElection bool
	LeaderThrottled       Replicas
	FollowerThrottled     Replicas

	// Mirrored has a topic take only a mirror's batches, at the offsets that they name.
	Mirrored bool

	// Format is message.format.version, and Protocol the broker's inter.broker.protocol.version.
	Format, Protocol Version
	// AsKafka08 is for a cluster that began in era 0.8. A partition has only the files that it had
	// there, and a compacted topic takes records without a key.
	AsKafka08 bool

	// Tools set these and expect to read them back; they change nothing. See Ignored.
	FileDeleteDelay                           time.Duration
	Preallocate                               bool
	GzipLevel, LZ4Level, ZstdLevel            int32
	LocalRetentionMs, LocalRetentionBytes     int64
	RemoteCopyDisabled, RemoteDeleteOnDisable bool
}

// MinISR is how many of a partition's replicas must be in sync for acks=all, given
// min.insync.replicas, or 0 if that is unset. As in Kafka 3.9, it is never more than there are.
func MinISR(configured int32, replicas int) int32 {
	switch {
	case configured > 0:
		return min(configured, int32(replicas))
	case replicas >= 3:
		return 2
	}
	return 1
}

// Default returns Kafka's defaults, except that min.insync.replicas is unset.
func Default() Config {
	const day = 24 * time.Hour
	return Config{
		Delete:                 true,
		Retention:              7 * day,
		RetentionBytes:         -1,
		DeleteRetention:        day,
		MaxCompactionLag:       settings.Forever,
		MinCleanableDirtyRatio: 0.5,
		SegmentBytes:           1 << 30,
		SegmentAge:             7 * day,
		SegmentIndexBytes:      10 << 20,
		IndexIntervalBytes:     4096,
		FlushMessages:          math.MaxInt64,
		FlushInterval:          settings.Forever,
		MaxMessageBytes:        1<<20 + 12,
		Compression:            ProducerCompression,
		TimestampDifference:    settings.Forever,
		TimestampBefore:        settings.Forever,
		TimestampAfter:         settings.Forever,
		DownConversion:         true,
		FileDeleteDelay:        time.Minute,
		Format:                 Version{kafka.Release{3, 0}, "3.0-IV1"},
		Protocol:               Version{kafka.LatestRelease, "3.9-IV0"},
		GzipLevel:              -1,
		LZ4Level:               9,
		ZstdLevel:              3,
		LocalRetentionMs:       -2,
		LocalRetentionBytes:    -2,
	}
}

// With lays overrides over c. The result is always usable, because any tool may have written
// the znode they come from: unknown keys are ignored, and a bad value is skipped and named in
// the error. A bad limit on retention keeps data, since the default might delete it.
func (c Config) With(overrides map[string]string) (Config, error) {
	if len(overrides) == 0 {
		return c, nil
	}
	err := c.lay(c.Settings(), overrides)
	return c, err
}

// WithBroker is With for overrides under the broker's names.
func (c Config) WithBroker(overrides map[string]string) (Config, error) {
	err := c.lay(c.BrokerSettings(), overrides)
	return c, err
}

// lay applies overrides through one of c's own tables.
func (c *Config) lay(table settings.Table, overrides map[string]string) error {
	var problems []error
	keepData := false
	for _, setting := range table {
		value, given := overrides[setting.Name]
		if !given {
			continue
		}
		if err := setting.Apply(value); err != nil {
			problems = append(problems, err)
			name := strings.TrimPrefix(setting.Name, "log.")
			keepData = keepData || name == cleanupPolicy || strings.HasPrefix(name, "retention.")
		}
	}
	if keepData {
		c.Retention, c.RetentionBytes = -1, -1
	}
	return errors.Join(problems...)
}

// ForTopic is With for a named topic: an internal one is compacted unless told otherwise.
func (c Config) ForTopic(topic string, overrides map[string]string) (Config, error) {
	if kafka.IsInternal(topic) {
		c.Delete, c.Compact, c.Compression = false, true, ProducerCompression
	}
	return c.With(overrides)
}

// BrokerName returns the broker setting that gives a topic setting its default, or "".
func BrokerName(topicSetting string) string { return brokerNames[topicSetting] }

// IsList reports whether items can be appended to and subtracted from a setting.
func IsList(name string) bool {
	return name == cleanupPolicy || name == leaderThrottled || name == followerThrottled
}
