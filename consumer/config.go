package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// Membership is how the members of a group share out partitions. Members of the two kinds do
// not see each other, even under one group name.
type Membership string

const (
	// ZooKeeperMembership claims partitions with znodes, as Kafka's consumer did before 0.9.
	ZooKeeperMembership Membership = "zookeeper"
	// CoordinatorMembership joins through a broker, and needs Kafka 0.9 or later.
	CoordinatorMembership Membership = "coordinator"
)

// Storage is where a group's offsets are kept.
type Storage string

const (
	// ZooKeeperStorage is /consumers/<group>/offsets.
	ZooKeeperStorage Storage = "zookeeper"
	// KafkaStorage is the topic __consumer_offsets.
	KafkaStorage Storage = "kafka"
	// DualStorage commits to both and resumes from the larger, to carry a group from one to the other.
	DualStorage Storage = "dual"
)

// Strategy decides which member reads which partition. All members of a group must agree on it.
type Strategy string

const (
	// Range gives each member a run of each topic. The first members take every topic's remainder.
	Range Strategy = "range"
	// RoundRobin deals all partitions in turn.
	RoundRobin Strategy = "roundrobin"
	// Sticky makes the evenest plan that moves the fewest partitions. It needs CoordinatorMembership.
	Sticky Strategy = "sticky"
	// CooperativeSticky is Sticky, but stops only the partitions that move.
	CooperativeSticky Strategy = "cooperative-sticky"
)

// Rebalance is how the members of a ZooKeeper group pass partitions to one another.
type Rebalance string

const (
	// IncrementalRebalance releases only the partitions that move, and waits for a claim for as long as it takes.
	IncrementalRebalance Rebalance = "incremental"
	// Kafka08Rebalance is for study. Like Kafka 0.8, it releases everything, and gives up after
	// RebalanceMaxRetries tries, which leaves its share of the partitions unread.
	Kafka08Rebalance Rebalance = "kafka-0.8"
)

// Reset is where a partition starts when it has no commit, or its position is outside the log.
type Reset string

const (
	// NoSkip starts a group in a topic that is new to it at the end that each log had at Subscribe.
	// In every other case it starts at the log's beginning, so no record that is still kept is skipped.
	NoSkip Reset = "no-skip"
	// Earliest is the log's beginning.
	Earliest Reset = "earliest"
	// Latest is the log's end, as it is when the partition is assigned. It is Kafka's default.
	Latest Reset = "latest"
	// NoReset has Poll return ErrNoOffset or ErrOffsetOutOfRange until the application seeks.
	NoReset Reset = "none"
)

func (r Reset) bound() int64 {
	if r == Latest {
		return route.Latest
	}
	return route.Earliest
}

// Isolation says which records of transactions are handed out.
type Isolation string

const (
	// ReadCommitted leaves out aborted transactions, and waits for those that are open.
	ReadCommitted Isolation = "read_committed"
	// ReadUncommitted hands out all records. It is Kafka's default.
	ReadUncommitted Isolation = "read_uncommitted"
)

// Config configures a consumer. Start from DefaultConfig. TLS, SASL and the timeouts of
// connections are set through Apply.
type Config struct {
	// ZooKeeper is a connect string, host:port[,host:port][/chroot]. Leaders are read from it,
	// unless Bootstrap names brokers to ask.
	ZooKeeper string
	Bootstrap []string
	// ClientID is the name in brokers' logs: ASCII letters, digits, '.', '_' and '-'.
	ClientID string

	// Group is needed to share partitions with other consumers, and to commit.
	Group string
	// Membership defaults to the coordinator if Bootstrap is set, and otherwise to ZooKeeper.
	Membership Membership
	// Storage defaults to ZooKeeper for ZooKeeperMembership, and otherwise to Kafka.
	Storage   Storage
	Strategy  Strategy
	Reset     Reset
	Isolation Isolation
	Rebalance Rebalance
	// Kafka08Rebalance makes RebalanceMaxRetries tries, and waits for RebalanceBackoff after each that fails.
	RebalanceMaxRetries int
	RebalanceBackoff    time.Duration
	// ConsumerID fixes the name of a member in ZooKeeper.
	ConsumerID string
	// InstanceID makes a coordinator's member static: it does not leave on Close, and gets its
	// partitions back without a rebalance if it returns within SessionTimeout.
	InstanceID string
	// ExcludeInternalTopics keeps whitelists and blacklists from matching Kafka's own topics.
	ExcludeInternalTopics bool

	// AutoCommit commits what the application has dealt with: from within Poll, before giving up a
	// partition, and on Close.
	AutoCommit         bool
	AutoCommitInterval time.Duration

	// TrackDone has a record count as dealt with only once it is given to Done, and not at the next
	// Poll. Records can then be handled on other goroutines, and finish in any order.
	TrackDone bool
	// MaxPendingRecords stops Poll from handing out more while so many await Done.
	MaxPendingRecords int
	// PendingWait is how long a rebalance, or CommitAndClose, waits for records that await Done.
	PendingWait time.Duration

	// ZooKeeperSessionTimeout is how long a silent member of a ZooKeeper group keeps its claims.
	ZooKeeperSessionTimeout time.Duration
	// A coordinator's member is put out after SessionTimeout without a heartbeat, and leaves
	// after MaxPollInterval without a Poll.
	SessionTimeout, HeartbeatInterval, MaxPollInterval time.Duration

	// MaxPollRecords is the most that one Poll returns.
	MaxPollRecords int
	// A broker answers a fetch when it has FetchMinBytes, or after FetchMaxWait.
	FetchMinBytes int32
	FetchMaxWait  time.Duration
	// FetchMaxBytes limits the answer to one fetch, and MaxPartitionFetchBytes a partition's part of it.
	FetchMaxBytes, MaxPartitionFetchBytes int32
	// PrefetchBytes stops new fetches while so much is waiting for Poll. The fetches under
	// way, one to each broker, may add to it.
	PrefetchBytes int

	// Logger hears of rebalances, of what is being retried, and of unknown settings. With nil,
	// warnings go to stderr.
	Logger logrus.FieldLogger
	Hooks  Hooks

	connection route.Config
	unknown    []settings.Unknown
}

// DefaultConfig lacks only an address and a group. It has NoSkip and ReadCommitted,
// shares by Range, commits automatically every 5 s, and hands out up to 500 records at a time.
// Sessions last 6 s in ZooKeeper and 10 s at a coordinator, whose member must poll every 5 minutes.
func DefaultConfig() Config {
	return Config{
		ClientID:                "gregor-consumer",
		Strategy:                Range,
		Reset:                   NoSkip,
		Isolation:               ReadCommitted,
		Rebalance:               IncrementalRebalance,
		RebalanceMaxRetries:     4,
		RebalanceBackoff:        2 * time.Second,
		ExcludeInternalTopics:   true,
		AutoCommit:              true,
		AutoCommitInterval:      5 * time.Second,
		MaxPendingRecords:       10_000,
		PendingWait:             5 * time.Second,
		ZooKeeperSessionTimeout: 6 * time.Second,
		SessionTimeout:          10 * time.Second,
		HeartbeatInterval:       3 * time.Second,
		MaxPollInterval:         5 * time.Minute,
		MaxPollRecords:          500,
		FetchMinBytes:           1,
		FetchMaxWait:            500 * time.Millisecond,
		FetchMaxBytes:           50 << 20,
		MaxPartitionFetchBytes:  1 << 20,
		PrefetchBytes:           4 << 20,
		connection:              route.DefaultConfig(),
	}
}

func (c Config) route() route.Config {
	r := c.connection
	r.ZooKeeper, r.Bootstrap, r.ClientID = c.ZooKeeper, c.Bootstrap, c.ClientID
	r.ZooKeeperSessionTimeout, r.Logger = c.ZooKeeperSessionTimeout, c.Logger
	return r
}

func (c Config) isolation() route.Isolation {
	if c.Isolation == ReadUncommitted {
		return route.ReadUncommitted
	}
	return route.ReadCommitted
}

func (c Config) commitsAutomatically() bool { return c.AutoCommit && c.Group != "" }

// withEra fills in the choices that follow from the kind of address.
func (c Config) withEra() Config {
	membership, storage := ZooKeeperMembership, ZooKeeperStorage
	if len(c.Bootstrap) > 0 {
		membership = CoordinatorMembership
	}
	c.Membership = cmp.Or(c.Membership, membership)
	if c.Membership != ZooKeeperMembership {
		storage = KafkaStorage
	}
	c.Storage = cmp.Or(c.Storage, storage)
	return c
}

// validate holds fields that were set directly to the same rules as settings. It follows withEra.
func (c Config) validate() error {
	if c.connection.RequestTimeout == 0 {
		return errors.New("the consumer's Config must start from DefaultConfig")
	}
	if err := c.ownSettings().Check(); err != nil {
		return err
	}
	inZooKeeper := c.Membership == ZooKeeperMembership
	usesZnodes := inZooKeeper || c.Storage != KafkaStorage
	switch {
	case c.ZooKeeper == "" && len(c.Bootstrap) == 0:
		return errors.New("no cluster is named: set zookeeper.connect or bootstrap.servers")
	case usesZnodes && c.ZooKeeper == "":
		return errors.New("membership or offsets in ZooKeeper need zookeeper.connect")
	case inZooKeeper && c.Strategy != Range && c.Strategy != RoundRobin:
		return fmt.Errorf("a ZooKeeper group has no %s strategy: use range or roundrobin, or a coordinator", c.Strategy)
	case !inZooKeeper && c.Rebalance == Kafka08Rebalance:
		return errors.New("rebalance.protocol=kafka-0.8 needs group.membership=zookeeper")
	case inZooKeeper && c.InstanceID != "":
		return errors.New("group.instance.id needs a coordinator; in ZooKeeper, consumer.id fixes a member's name")
	case !inZooKeeper && c.HeartbeatInterval >= c.SessionTimeout:
		return fmt.Errorf("heartbeat.interval.ms (%v) must be below session.timeout.ms (%v)", c.HeartbeatInterval, c.SessionTimeout)
	case len(c.Group) > math.MaxInt16 || len(c.InstanceID) > math.MaxInt16:
		return fmt.Errorf("group.id and group.instance.id are limited to %d bytes", math.MaxInt16)
	case usesZnodes && c.Group != "":
		return errors.Join(znode.ValidateName("group", c.Group), znode.ValidateName("member", "_"+c.ConsumerID))
	}
	return nil
}
