package commitlog

import (
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka/record"
)

const forever = settings.Forever

// Config is the settings that all of a broker's logs share. Settings describes each field.
type Config struct {
	Dirs                   []string
	RetentionCheckInterval time.Duration
	CheckpointInterval     time.Duration
	CleanerEnabled         bool
	CleanerInterval        time.Duration
	CleanerBufferBytes     int64
	CleanerThreads         int
	ProducerExpiration     time.Duration
	RecoveryThreads        int
	MaxOpenFiles           int
	MaxDecompressedBytes   int
	CheckBytesPerSecond    int64
	CheckInterval          time.Duration
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{
		RetentionCheckInterval: 5 * time.Minute,
		CheckpointInterval:     5 * time.Second,
		CleanerEnabled:         true,
		CleanerInterval:        15 * time.Second,
		CleanerBufferBytes:     128 << 20,
		CleanerThreads:         1,
		ProducerExpiration:     24 * time.Hour,
		RecoveryThreads:        32,
		MaxDecompressedBytes:   record.DefaultMaxDecompressed,
		CheckBytesPerSecond:    4 << 20,
		CheckInterval:          15 * time.Second,
	}
}

// Settings binds the fields to their names.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.List("log.dir", &c.Dirs, "Used if log.dirs is not set."),
		settings.List("log.dirs", &c.Dirs, "The directories that hold the logs, best one for each disk. Required."),
		settings.Millis("log.retention.check.interval.ms", &c.RetentionCheckInterval, 1, "How often old segments are looked for."),
		settings.Millis("replica.high.watermark.checkpoint.interval.ms", &c.CheckpointInterval, 1, "How often the checkpoint files are written, if they changed."),
		settings.Bool("log.cleaner.enable", &c.CleanerEnabled, "Compact the topics that ask for it, as __consumer_offsets does."),
		settings.Millis("log.cleaner.backoff.ms", &c.CleanerInterval, 1, "How often logs to compact are looked for."),
		settings.Int("log.cleaner.dedupe.buffer.size", &c.CleanerBufferBytes, bytesPerKey, math.MaxInt64, "The most memory that compaction takes for keys, at 48 bytes each."),
		settings.Int("log.cleaner.threads", &c.CleanerThreads, 1, 1024, "How many logs are compacted at once, each with an equal part of the memory for keys."),
		settings.Millis("producer.id.expiration.ms", &c.ProducerExpiration, 1, "How long a silent idempotent producer is remembered."),
		settings.Int("num.recovery.threads.per.data.dir", &c.RecoveryThreads, 1, 1024, "How many logs of a directory are opened or closed at once."),
		settings.Int("gregor.log.max.open.files", &c.MaxOpenFiles, 0, math.MaxInt32, "How many log files are kept open; 0 for a third of ulimit -n."),
		settings.Int("gregor.log.check.bytes.per.second", &c.CheckBytesPerSecond, 0, math.MaxInt64, "How fast the background check reads the logs, looking for damage; 0 turns it off."),
		settings.Millis("gregor.log.check.interval.ms", &c.CheckInterval, 1, "How often the background check starts again, if it has finished."),
		settings.Int("gregor.max.decompressed.bytes", &c.MaxDecompressedBytes, 1, math.MaxInt32, "The most that one partition's data in a produce request may decompress to."),
	}
}
