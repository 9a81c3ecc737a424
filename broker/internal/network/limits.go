package network

import (
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
)

// Limits bounds what connections can take.
type Limits struct {
	MaxRequestBytes       int32
	QueuedRequestBytes    int64
	QueuedResponseBytes   int64
	MaxConnections        int
	MaxConnectionsPerHost int
	MaxIdle               time.Duration
	MaxStall              time.Duration
}

const defaultQueuedBytes = 64 << 20

// DefaultLimits has Kafka's values, but for memory and connections, which Kafka leaves unbounded.
func DefaultLimits() Limits {
	return Limits{
		MaxRequestBytes:       100 << 20,
		QueuedRequestBytes:    defaultQueuedBytes,
		QueuedResponseBytes:   32 << 20,
		MaxConnections:        20_000,
		MaxConnectionsPerHost: math.MaxInt32,
		MaxIdle:               10 * time.Minute,
		MaxStall:              30 * time.Second,
	}
}

// Settings binds the limits to their keys.
func (l *Limits) Settings() settings.Table {
	return settings.Table{
		settings.Int("socket.request.max.bytes", &l.MaxRequestBytes, 1, math.MaxInt32,
			"The largest request. All but Produce have a lower limit of their own."),
		settings.Int("queued.max.request.bytes", &l.QueuedRequestBytes, -1, math.MaxInt64,
			"Memory for clients' requests in flight; brokers get as much again. 0 and -1 mean the default."),
		settings.Int("gregor.queued.max.response.bytes", &l.QueuedResponseBytes, 1<<20, math.MaxInt64,
			"Memory for responses that clients have not read yet; brokers get as much again."),
		settings.Int("max.connections", &l.MaxConnections, 1, math.MaxInt32,
			"Open connections. At the limit a new one displaces one that is stalled or long idle, or is refused."),
		settings.Int("max.connections.per.ip", &l.MaxConnectionsPerHost, 1, math.MaxInt32,
			"Open connections from one address."),
		settings.Millis("connections.max.idle.ms", &l.MaxIdle, -1,
			"A connection with no request for this long is closed. -1 means never."),
		settings.Millis("gregor.connections.max.stall.ms", &l.MaxStall, 1,
			"A connection is closed when it stops for this long inside a request, a response or authentication."),
	}
}
