package consumer

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/settings"
)

// Apply sets fields by the names that Kafka gives them, in either era. A bad value is an error
// and changes nothing. An unknown name is logged by New, as Kafka's clients do, so that one file
// can serve several kinds of client.
func (c *Config) Apply(values map[string]string) error {
	next := *c
	next.connection = c.route()
	unknown, err := append(next.ownSettings(), next.connection.Settings()...).Apply(values)
	if err != nil {
		return err
	}
	next.ZooKeeper, next.Bootstrap, next.ClientID = next.connection.ZooKeeper, next.connection.Bootstrap, next.connection.ClientID
	next.ZooKeeperSessionTimeout = next.connection.ZooKeeperSessionTimeout
	next.unknown = slices.Concat(c.unknown, unknown)
	*c = next
	return nil
}

func (c *Config) ownSettings() settings.Table {
	return settings.Table{
		settings.String("group.id", &c.Group, "The group to join, and to commit for."),
		settings.Choice("group.membership", &c.Membership, []Membership{ZooKeeperMembership, CoordinatorMembership}, "How members share out partitions."),
		settings.Choice("offsets.storage", &c.Storage, []Storage{ZooKeeperStorage, KafkaStorage, DualStorage}, "Where offsets are kept."),
		c.dualCommit(),
		withSynonyms(
			settings.Choice("partition.assignment.strategy", &c.Strategy, []Strategy{Range, RoundRobin, Sticky, CooperativeSticky}, "Who gets which partition."),
			func(value string) string {
				name := strings.TrimSuffix(strings.TrimPrefix(value, "org.apache.kafka.clients.consumer."), "Assignor")
				return strings.NewReplacer("CooperativeSticky", string(CooperativeSticky), "round-robin", string(RoundRobin)).Replace(name)
			}),
		withSynonyms(
			settings.Choice("auto.offset.reset", &c.Reset, []Reset{NoSkip, Earliest, Latest, NoReset}, "Where to start without a usable offset."),
			strings.NewReplacer("smallest", string(Earliest), "largest", string(Latest)).Replace),
		settings.Choice("isolation.level", &c.Isolation, []Isolation{ReadCommitted, ReadUncommitted}, "Whether the records of aborted and open transactions are left out."),
		settings.Choice("rebalance.protocol", &c.Rebalance, []Rebalance{IncrementalRebalance, Kafka08Rebalance}, "How ZooKeeper members pass partitions on."),
		settings.Int("rebalance.max.retries", &c.RebalanceMaxRetries, 1, math.MaxInt32, "The tries before Kafka 0.8's rebalance gives up."),
		settings.Millis("rebalance.backoff.ms", &c.RebalanceBackoff, 0, "The pause after a try that failed."),
		settings.String("consumer.id", &c.ConsumerID, "A fixed name for a member in ZooKeeper."),
		settings.String("group.instance.id", &c.InstanceID, "Makes a coordinator's member static."),
		settings.Bool("exclude.internal.topics", &c.ExcludeInternalTopics, "Keeps patterns from matching Kafka's own topics."),
		settings.Bool("auto.commit.enable", &c.AutoCommit, "Kafka 0.8's name for enable.auto.commit."),
		settings.Bool("enable.auto.commit", &c.AutoCommit, "Commit what Poll has handed out, from within later polls."),
		millis("auto.commit.interval.ms", &c.AutoCommitInterval, "The time between automatic commits."),
		settings.Millis("zookeeper.connection.timeout.ms", &c.connection.ConnectTimeout, 1, "Another name for socket.connection.setup.timeout.ms."),
		millis("session.timeout.ms", &c.SessionTimeout, "How long a coordinator keeps a member that sends no heartbeat."),
		millis("heartbeat.interval.ms", &c.HeartbeatInterval, "The time between heartbeats, which also bring word of a rebalance."),
		millis("max.poll.interval.ms", &c.MaxPollInterval, "How long a coordinator's member may stay away from Poll."),
		settings.Int("max.poll.records", &c.MaxPollRecords, 1, math.MaxInt32, "The most records that one Poll returns."),
		settings.Int("max.pending.records", &c.MaxPendingRecords, 1, math.MaxInt32, "With TrackDone, the most records that may await Done."),
		settings.Millis("pending.wait.ms", &c.PendingWait, 0, "How long a rebalance waits for them."),
		settings.Int("fetch.min.bytes", &c.FetchMinBytes, 1, math.MaxInt32, "How much a broker gathers before it answers."),
		millis("fetch.wait.max.ms", &c.FetchMaxWait, "Kafka 0.8's name for fetch.max.wait.ms."),
		millis("fetch.max.wait.ms", &c.FetchMaxWait, "How long a broker waits for fetch.min.bytes."),
		settings.Int("fetch.max.bytes", &c.FetchMaxBytes, 1, mostFetchBytes, "The size of one answer."),
		settings.Int("fetch.message.max.bytes", &c.MaxPartitionFetchBytes, 1, math.MaxInt32, "Kafka 0.8's name for max.partition.fetch.bytes."),
		settings.Int("max.partition.fetch.bytes", &c.MaxPartitionFetchBytes, 1, math.MaxInt32, "One partition's share of an answer."),
		settings.Int("prefetch.max.bytes", &c.PrefetchBytes, 1, math.MaxInt32, "No fetch starts while so much is waiting for Poll."),
	}
}

// mostFetchBytes leaves room for headers under the limit on a response.
const mostFetchBytes = 96 << 20

// millis binds a duration that goes on the wire as 32 bits.
func millis(name string, field *time.Duration, doc string) settings.Setting {
	var count int32
	setting := settings.Int(name, &count, 1, math.MaxInt32, doc)
	parse := setting.Set
	setting.Get = settings.Millis(name, field, 1, doc).Get
	setting.Set = func(value string) error {
		err := parse(value)
		*field = time.Duration(count) * time.Millisecond
		return err
	}
	return setting
}

func withSynonyms(setting settings.Setting, translate func(string) string) settings.Setting {
	parse := setting.Set
	setting.Set = func(value string) error { return parse(translate(value)) }
	return setting
}

// dualCommit follows offsets.storage in the table. As in Kafka 0.8, it means nothing to a
// consumer that is told to keep its offsets in ZooKeeper.
func (c *Config) dualCommit() settings.Setting {
	dual := c.Storage == DualStorage
	setting := settings.Bool("dual.commit.enabled", &dual, "Commit to ZooKeeper as well as to Kafka, and resume from the larger offset.")
	parse := setting.Set
	setting.Set = func(value string) error {
		err := parse(value)
		switch {
		case dual && c.Storage != ZooKeeperStorage:
			c.Storage = DualStorage
		case !dual && c.Storage == DualStorage:
			c.Storage = KafkaStorage
		}
		return err
	}
	return setting
}
