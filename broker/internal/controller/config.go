package controller

import (
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
)

// Config holds the controller's settings, and those of a broker that asks it for a controlled shutdown.
type Config struct {
	AutoRebalance     bool
	RebalanceInterval time.Duration
	ImbalancePercent  int
	DeleteTopics      bool
	// AsKafka08 leaves a refused request to delete a topic where it is, and saves no topic id that can be derived.
	AsKafka08 bool

	ControlledShutdown bool
	ShutdownRetries    int
	ShutdownBackoff    time.Duration
	// RequestTimeout bounds one request between the controller and a broker.
	RequestTimeout time.Duration
}

// DefaultConfig returns Kafka's defaults, except that leadership is spread within seconds of a restart, not minutes.
func DefaultConfig() Config {
	return Config{
		AutoRebalance: true, RebalanceInterval: 5 * time.Second, ImbalancePercent: 10, DeleteTopics: true,
		ControlledShutdown: true, ShutdownRetries: 3, ShutdownBackoff: 5 * time.Second, RequestTimeout: 30 * time.Second,
	}
}

// Settings binds the fields to Kafka's names.
func (c *Config) Settings() settings.Table {
	return settings.Table{
		settings.Bool("auto.leader.rebalance.enable", &c.AutoRebalance,
			"Give partitions back to their preferred leaders from time to time."),
		settings.Duration("leader.imbalance.check.interval.seconds", &c.RebalanceInterval, time.Second, 1,
			"How often the controller looks for partitions to give back."),
		settings.Int("leader.imbalance.per.broker.percentage", &c.ImbalancePercent, 0, 100,
			"A broker gets its partitions back once others lead more than this share of them."),
		settings.Bool("delete.topic.enable", &c.DeleteTopics, "Allow topics to be deleted."),
		settings.Bool("controlled.shutdown.enable", &c.ControlledShutdown,
			"Hand leadership to other replicas before stopping."),
		settings.Int("controlled.shutdown.max.retries", &c.ShutdownRetries, 0, math.MaxInt32,
			"A stopping broker tries to hand over for this many times the backoff."),
		settings.Millis("controlled.shutdown.retry.backoff.ms", &c.ShutdownBackoff, 0,
			"See controlled.shutdown.max.retries. A hand-over that succeeds does not wait for it."),
		settings.Millis("controller.socket.timeout.ms", &c.RequestTimeout, 1,
			"How long the controller waits for a broker's answer before it connects again."),
	}
}
