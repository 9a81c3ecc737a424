package replica

import (
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
)

// Config holds a broker's replication settings.
type Config struct {
	LagTimeMax            time.Duration
	LagMessagesMax        int64 // 0: unset
	Fetchers              int32
	FetchWaitMax          time.Duration
	FetchMinBytes         int32
	FetchMaxBytes         int32
	FetchResponseMaxBytes int32
	FetchBackoff          time.Duration
	SocketTimeout         time.Duration
	SessionSlots          int
	// TruncateToHighWatermark makes followers behave as in Kafka 0.8, which can lose records.
	TruncateToHighWatermark bool
}

// DefaultConfig returns Kafka's defaults.
func DefaultConfig() Config {
	return Config{
		LagTimeMax:            30 * time.Second,
		Fetchers:              1,
		FetchWaitMax:          500 * time.Millisecond,
		FetchMinBytes:         1,
		FetchMaxBytes:         1 << 20,
		FetchResponseMaxBytes: 10 << 20,
		FetchBackoff:          time.Second,
		SocketTimeout:         30 * time.Second,
		SessionSlots:          1000,
	}
}

// Settings binds Kafka's names to the fields.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.Millis("replica.lag.time.max.ms", &c.LagTimeMax, 1, "How long a follower may stay behind the leader before it leaves the ISR."),
		settings.Int("replica.lag.max.messages", &c.LagMessagesMax, 1, math.MaxInt64,
			"How many records a follower may be behind before it leaves the ISR, as in Kafka 0.8. A burst can do that to a healthy one. Unset: any number.").ZeroIsUnset(),
		settings.Int("num.replica.fetchers", &c.Fetchers, 1, 64, "How many connections share the partitions that are copied from one leader. Read at the start."),
		settings.Millis("replica.fetch.wait.max.ms", &c.FetchWaitMax, 1, "How long a follower's fetch waits for records."),
		settings.Int("replica.fetch.min.bytes", &c.FetchMinBytes, 1, math.MaxInt32, "How many bytes a follower's fetch waits for."),
		settings.Int("replica.fetch.max.bytes", &c.FetchMaxBytes, 1, math.MaxInt32, "Bytes of one partition in a follower's fetch; a larger first batch is sent whole."),
		settings.Int("replica.fetch.response.max.bytes", &c.FetchResponseMaxBytes, 1, math.MaxInt32, "Bytes of all partitions in a follower's fetch."),
		settings.Millis("replica.fetch.backoff.ms", &c.FetchBackoff, 1, "The longest pause before a follower tries again after a failure."),
		settings.Millis("replica.socket.timeout.ms", &c.SocketTimeout, 1, "How long past its wait a follower's fetch may go unanswered."),
		settings.Int("max.incremental.fetch.session.cache.slots", &c.SessionSlots, 0, math.MaxInt32, "How many consumers may hold a fetch session; the others send full fetches."),
	}
}
