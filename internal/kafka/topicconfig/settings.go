package topicconfig

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
)

const (
	noEffect = "Has no effect. Any value but the default gets a warning."
	// Kafka too has no use for these while remote.storage.enable is false.
	onlyTiered = "Has no effect without tiered storage."
)

// MirroredSetting is the name of Config.Mirrored.
const MirroredSetting = "gregor.mirrored"

const (
	formatVersion     = "message.format.version"
	cleanupPolicy     = "cleanup.policy"
	retentionMs       = "retention.ms"
	retentionBytes    = "retention.bytes"
	leaderThrottled   = "leader.replication.throttled.replicas"
	followerThrottled = "follower.replication.throttled.replicas"
)

// Settings lists the settings under the names that a topic uses.
func (c *Config) Settings() settings.Table {
	codecs := []string{ProducerCompression, Uncompressed, "gzip", "snappy", "lz4", "zstd"}
	return settings.Table{
		c.cleanupPolicy(),
		c.gzipLevel(),
		settings.Int("compression.lz4.level", &c.LZ4Level, 1, 17, noEffect),
		settings.Choice("compression.type", &c.Compression, codecs, "The codec that batches are stored with; producer keeps the one they came with."),
		settings.Int("compression.zstd.level", &c.ZstdLevel, -1<<17, 22, noEffect),
		settings.Millis("delete.retention.ms", &c.DeleteRetention, 0, "How long a tombstone stays after compaction first meets it."),
		settings.Millis("file.delete.delay.ms", &c.FileDeleteDelay, 0, noEffect),
		settings.Int("flush.messages", &c.FlushMessages, 1, math.MaxInt64, "Sync a log once this many records are unsynced, before they are acknowledged."),
		settings.Millis("flush.ms", &c.FlushInterval, 0, "Sync a log once a record has been unsynced for this long."),
		c.FollowerThrottled.setting(followerThrottled, "Replicas whose fetching is held to follower.replication.throttled.rate."),
		settings.Bool(MirroredSetting, &c.Mirrored, "Take records only from `gregor mirror`, and keep their offsets. The mirror sets this, and its cutover removes it."),
		settings.Int("index.interval.bytes", &c.IndexIntervalBytes, 0, math.MaxInt32, "Bytes of log between two index entries."),
		c.LeaderThrottled.setting(leaderThrottled, "Replicas whose serving of followers is held to leader.replication.throttled.rate."),
		settings.Int("local.retention.bytes", &c.LocalRetentionBytes, -2, math.MaxInt64, onlyTiered),
		settings.Int("local.retention.ms", &c.LocalRetentionMs, -2, math.MaxInt64, onlyTiered),
		settings.Millis("max.compaction.lag.ms", &c.MaxCompactionLag, 1, "Compact a log whose oldest uncompacted record is this old, however little is dirty."),
		settings.Int("max.message.bytes", &c.MaxMessageBytes, 0, math.MaxInt32, "The largest batch accepted, after compression."),
		settings.Bool("message.downconversion.enable", &c.DownConversion, "Convert records for consumers older than 0.11."),
		c.Format.setting(formatVersion, "The release whose message format new records are stored in: magic 0 before 0.10, and magic 1 before 0.11."),
		settings.Millis("message.timestamp.after.max.ms", &c.TimestampAfter, 0, "Refuse a CreateTime this far ahead of the broker's clock."),
		settings.Millis("message.timestamp.before.max.ms", &c.TimestampBefore, 0, "Refuse a CreateTime this far behind the broker's clock."),
		settings.Millis("message.timestamp.difference.max.ms", &c.TimestampDifference, 0, "Refuse a CreateTime this far from the broker's clock, either way."),
		c.timestampType(),
		settings.Float("min.cleanable.dirty.ratio", &c.MinCleanableDirtyRatio, 0, 1, "Compact a log once this share of it is uncompacted."),
		settings.Millis("min.compaction.lag.ms", &c.MinCompactionLag, 0, "Leave records younger than this uncompacted."),
		settings.Int("min.insync.replicas", &c.MinInSyncReplicas, 1, math.MaxInt32,
			"The smallest ISR that accepts a write with acks=all, or all replicas if they are fewer. Unset: 2 for three replicas or more, otherwise 1.").ZeroIsUnset(),
		settings.Bool("preallocate", &c.Preallocate, noEffect),
		settings.Bool("remote.log.copy.disable", &c.RemoteCopyDisabled, onlyTiered),
		settings.Bool("remote.log.delete.on.disable", &c.RemoteDeleteOnDisable, onlyTiered),
		settings.Choice("remote.storage.enable", new("false"), []string{"false"}, "There is no tiered storage."),
		settings.Int(retentionBytes, &c.RetentionBytes, -1, math.MaxInt64, "Delete old segments while the rest of the partition is at least this large; -1 for no limit."),
		settings.Millis(retentionMs, &c.Retention, -1, "Delete segments whose newest record is older than this; -1 for no limit."),
		settings.Int("segment.bytes", &c.SegmentBytes, 14, math.MaxInt32, "Start a new segment rather than pass this size."),
		settings.Int("segment.index.bytes", &c.SegmentIndexBytes, 4, math.MaxInt32, "Start a new segment when an index reaches this size."),
		settings.Millis("segment.jitter.ms", &c.SegmentJitter, 0, "Take up to this much off segment.ms, so that partitions do not roll together."),
		settings.Millis("segment.ms", &c.SegmentAge, 1, "Start a new segment when the current one spans this long."),
		settings.Bool("unclean.leader.election.enable", &c.UncleanLeaderElection, "Let a replica outside the ISR lead when none inside is alive, at the price of losing records."),
	}
}

var brokerNames = map[string]string{
	cleanupPolicy:                         "log.cleanup.policy",
	"compression.gzip.level":              "compression.gzip.level",
	"compression.lz4.level":               "compression.lz4.level",
	"compression.zstd.level":              "compression.zstd.level",
	"local.retention.bytes":               "log.local.retention.bytes",
	"local.retention.ms":                  "log.local.retention.ms",
	"compression.type":                    "compression.type",
	"delete.retention.ms":                 "log.cleaner.delete.retention.ms",
	"file.delete.delay.ms":                "log.segment.delete.delay.ms",
	"flush.messages":                      "log.flush.interval.messages",
	"flush.ms":                            "log.flush.interval.ms",
	"index.interval.bytes":                "log.index.interval.bytes",
	"max.compaction.lag.ms":               "log.cleaner.max.compaction.lag.ms",
	"max.message.bytes":                   "message.max.bytes",
	"message.downconversion.enable":       "log.message.downconversion.enable",
	"message.format.version":              "log.message.format.version",
	"message.timestamp.after.max.ms":      "log.message.timestamp.after.max.ms",
	"message.timestamp.before.max.ms":     "log.message.timestamp.before.max.ms",
	"message.timestamp.difference.max.ms": "log.message.timestamp.difference.max.ms",
	"message.timestamp.type":              "log.message.timestamp.type",
	"min.cleanable.dirty.ratio":           "log.cleaner.min.cleanable.ratio",
	"min.compaction.lag.ms":               "log.cleaner.min.compaction.lag.ms",
	"min.insync.replicas":                 "min.insync.replicas",
	"preallocate":                         "log.preallocate",
	retentionBytes:                        "log.retention.bytes",
	retentionMs:                           "log.retention.ms",
	"segment.bytes":                       "log.segment.bytes",
	"segment.index.bytes":                 "log.index.size.max.bytes",
	"segment.jitter.ms":                   "log.roll.jitter.ms",
	"segment.ms":                          "log.roll.ms",
	"unclean.leader.election.enable":      "unclean.leader.election.enable",
}

// BrokerSettings lists the same fields under the names that server.properties uses.
func (c *Config) BrokerSettings() settings.Table {
	// Coarser units come first, so that the finer one wins when both are given.
	table := settings.Table{
		settings.Duration("log.retention.hours", &c.Retention, time.Hour, -1, "log.retention.ms, in hours."),
		settings.Duration("log.retention.minutes", &c.Retention, time.Minute, -1, "log.retention.ms, in minutes."),
		settings.Duration("log.roll.hours", &c.SegmentAge, time.Hour, 1, "log.roll.ms, in hours."),
		settings.Duration("log.roll.jitter.hours", &c.SegmentJitter, time.Hour, 0, "log.roll.jitter.ms, in hours."),
	}
	for _, setting := range c.Settings() {
		setting.Name = BrokerName(setting.Name)
		if setting.Name != "" {
			table = append(table, setting)
		}
	}
	return table
}

func (c *Config) cleanupPolicy() settings.Setting {
	return settings.Setting{
		Name: cleanupPolicy, Accepts: "delete, compact, or both with a comma",
		Doc: "Whether old records are deleted by age and size, or compacted to the last of each key.",
		Get: func() string {
			switch {
			case c.Compact && c.Delete:
				return "compact,delete"
			case c.Compact:
				return "compact"
			case c.Delete:
				return "delete"
			}
			return ""
		},
		Set: func(value string) error {
			var deletes, compacts bool
			for _, policy := range settings.SplitList(strings.ToLower(value)) {
				switch policy {
				case "delete":
					deletes = true
				case "compact":
					compacts = true
				default:
					return settings.ErrInvalid
				}
			}
			c.Delete, c.Compact = deletes, compacts
			return nil
		},
	}
}

func (c *Config) timestampType() settings.Setting {
	const createTime, logAppendTime = "CreateTime", "LogAppendTime"
	return settings.Setting{
		Name: "message.timestamp.type", Accepts: createTime + " or " + logAppendTime,
		Doc: "Whether a record's time is the producer's or the leader's.",
		Get: func() string {
			if c.LogAppendTime {
				return logAppendTime
			}
			return createTime
		},
		Set: func(value string) error {
			byLeader := strings.EqualFold(value, logAppendTime)
			if !byLeader && !strings.EqualFold(value, createTime) {
				return settings.ErrInvalid
			}
			c.LogAppendTime = byLeader
			return nil
		},
	}
}

func (c *Config) gzipLevel() settings.Setting {
	setting := settings.Int("compression.gzip.level", &c.GzipLevel, -1, 9, noEffect)
	parse := setting.Set
	setting.Accepts = "1 to 9, or -1"
	setting.Set = func(value string) error {
		if level, err := strconv.Atoi(value); err == nil && level == 0 {
			return settings.ErrInvalid
		}
		return parse(value)
	}
	return setting
}
