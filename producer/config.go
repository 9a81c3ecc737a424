package producer

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/route"
	"github.com/gregor/gregor/internal/settings"
)

// Acks says who must have a record before it counts as delivered.
type Acks int16

// The values of acks.
const (
	// AcksNone waits for nobody: a record is delivered once it is written to the socket.
	AcksNone Acks = 0
	// AcksLeader loses the records that a leader takes just before it dies.
	AcksLeader Acks = 1
	// AcksAll waits for every in-sync replica.
	AcksAll Acks = -1
)

// Compression is the codec of each batch.
type Compression string

// The values of compression.type. Zstd needs Kafka 2.1 or later.
const (
	NoCompression Compression = "none"
	Gzip          Compression = "gzip"
	Snappy        Compression = "snappy"
	LZ4           Compression = "lz4"
	Zstd          Compression = "zstd"
)

// compressions holds each codec at the index that is its number on the wire.
var compressions = []Compression{NoCompression, Gzip, Snappy, LZ4, Zstd}

// Config configures a Producer. Start from DefaultConfig. TLS, SASL and the finer connection
// settings have no field: give them to Apply.
type Config struct {
	// ZooKeeper is "host:port[,host:port][/chroot]". Leaders are read from it unless Bootstrap is set.
	ZooKeeper string
	// Bootstrap lists brokers to ask for Metadata, as "host:port".
	Bootstrap []string
	ClientID  string

	Acks Acks
	// Idempotent lets brokers drop the duplicates that retries cause. It needs AcksAll and Kafka 0.11.
	Idempotent bool
	// Retries is how often a batch may be sent again. By default only DeliveryTimeout limits it.
	Retries int
	// DeliveryTimeout bounds the time from Send to the callback.
	DeliveryTimeout time.Duration

	Compression Compression
	// BatchSize is the bytes, before compression, that fill one partition's batch. A larger record goes alone.
	BatchSize int
	// MaxBatchSize lets batches that queue up behind a busy leader be sent as one, up to this many
	// bytes. Zero makes BatchSize a strict limit, as it always is with Idempotent or AcksNone.
	MaxBatchSize int
	// Linger is how long a batch that is not full waits for more records.
	Linger time.Duration
	// MaxRequestSize is the most bytes of batches in one request, and so in one record.
	MaxRequestSize int
	// BufferMemory is the most bytes that undelivered records may take. Past it, Send waits.
	BufferMemory int64
	// MaxBlock is how long Send waits for room, or for a topic that it does not know yet.
	MaxBlock time.Duration

	// Partitioner places records. Nil means Murmur2.
	Partitioner Partitioner
	// Keyless places the records that the Partitioner leaves open.
	Keyless Spread

	// Logger may be nil.
	Logger logrus.FieldLogger

	connection  route.Config
	maxInFlight int
	unknown     []settings.Unknown
}

// DefaultConfig has Kafka's defaults of the ZooKeeper era, acks=1 among them. It lacks only an address.
func DefaultConfig() Config {
	return Config{
		ClientID:        "gregor-producer",
		Acks:            AcksLeader,
		Retries:         math.MaxInt32,
		DeliveryTimeout: 2 * time.Minute,
		Compression:     NoCompression,
		BatchSize:       16 << 10,
		MaxBatchSize:    256 << 10,
		MaxRequestSize:  1 << 20,
		BufferMemory:    32 << 20,
		MaxBlock:        time.Minute,
		Keyless:         Sticky,
		connection:      route.DefaultConfig(),
		maxInFlight:     route.MaxInFlight,
	}
}

// Apply takes settings by Kafka's names, as in a producer.properties file. A bad value is an error
// and changes nothing. An unknown name draws a warning from New.
func (c *Config) Apply(values map[string]string) error {
	if values["transactional.id"] != "" {
		return errors.New("transactional.id: transactions are not supported; enable.idempotence=true prevents duplicates")
	}
	next := *c
	next.connection = c.route()
	if strings.EqualFold(strings.TrimSpace(values["enable.idempotence"]), "true") {
		next.Acks = AcksAll // Unless acks is given too.
	}
	if _, given := values["batch.size"]; given {
		next.MaxBatchSize = 0 // Unless batch.max.size is given too.
	}
	unknown, err := next.settings().Apply(values)
	if err != nil {
		return err
	}
	next.ZooKeeper, next.Bootstrap, next.ClientID = next.connection.ZooKeeper, next.connection.Bootstrap, next.connection.ClientID
	next.unknown = append(unknown, c.unknown...)
	*c = next
	return nil
}

func (c Config) route() route.Config {
	connection := c.connection
	connection.ZooKeeper, connection.Bootstrap, connection.ClientID, connection.Logger = c.ZooKeeper, c.Bootstrap, c.ClientID, c.Logger
	return connection
}

func (c Config) limits() limits {
	l := limits{
		batchSize: min(c.BatchSize, c.MaxRequestSize), requestSize: c.MaxRequestSize,
		retries: c.Retries, linger: c.Linger, backoff: c.connection.RetryBackoff,
		deliveryTimeout: c.DeliveryTimeout, idempotent: c.Idempotent,
	}
	// Idempotent batches must be resent as they were, and acks=0 would never hear that a joined one
	// was too large. Both are pipelined instead.
	if !c.Idempotent && c.Acks != AcksNone {
		l.joinedSize = min(c.MaxBatchSize, c.MaxRequestSize)
	}
	return l
}

// largestRequest stays below the 100 MiB that sarama encodes and that brokers accept by default.
const largestRequest = 96 << 20

func (c *Config) settings() settings.Table {
	return append(c.ownSettings(), c.connection.Settings()...)
}

func (c *Config) ownSettings() settings.Table {
	return settings.Table{
		c.acksSetting("request.required.acks", "Kafka 0.8's name for acks."),
		c.acksSetting("acks", "Who must have a record before it is delivered: nobody, the leader, or all in-sync replicas."),
		settings.Bool("enable.idempotence", &c.Idempotent, "Have brokers drop the duplicates that retries cause. Implies acks=all."),
		settings.Int("retries", &c.Retries, 0, math.MaxInt32, "How often a batch may be sent again."),
		settings.Millis("delivery.timeout.ms", &c.DeliveryTimeout, 1, "The longest time from Send to the callback."),
		settings.Choice("compression.codec", &c.Compression, compressions, "Kafka 0.8's name for compression.type."),
		settings.Choice("compression.type", &c.Compression, compressions, "The codec of each batch."),
		settings.Int("batch.size", &c.BatchSize, 0, largestRequest, "The bytes, before compression, that fill one partition's batch. Setting it sets batch.max.size to 0."),
		settings.Int("batch.max.size", &c.MaxBatchSize, 0, largestRequest, "Batches that queue up behind a busy leader are sent as one, up to this size."),
		settings.Millis("linger.ms", &c.Linger, 0, "How long a batch that is not full waits for more records."),
		settings.Int("max.request.size", &c.MaxRequestSize, 1, largestRequest, "The most bytes in one request, and so in one record."),
		settings.Int("buffer.memory", &c.BufferMemory, 1, math.MaxInt64, "The most bytes that undelivered records may take."),
		settings.Millis("max.block.ms", &c.MaxBlock, 0, "How long Send waits for room, or for a topic that it does not know yet."),
		settings.Int("max.in.flight.requests.per.connection", &c.maxInFlight, 1, math.MaxInt32, "Requests awaiting one broker's answer; no more than 5 are used. Order is kept at any value."),
		c.partitionerSetting(),
		settings.Choice("partitioner.keyless", &c.Keyless, spreads, "Where records without a key go."),
	}
}

func (c *Config) acksSetting(name, doc string) settings.Setting {
	values := map[string]Acks{"0": AcksNone, "1": AcksLeader, "-1": AcksAll, "all": AcksAll}
	return settings.Setting{
		Name: name, Doc: doc, Accepts: "0, 1, or all (also -1)",
		Get: func() string { return strconv.Itoa(int(c.Acks)) },
		Set: func(value string) error {
			acks, known := values[strings.ToLower(value)]
			if !known {
				return settings.ErrInvalid
			}
			c.Acks = acks
			return nil
		},
	}
}

func (c *Config) partitionerSetting() settings.Setting {
	return settings.Setting{
		Name: "partitioner.class", Doc: "How keys are hashed. The names of Kafka's own classes work too.", Accepts: "murmur2 or scala",
		Get: func() string {
			if c.Partitioner == nil {
				return "murmur2"
			}
			return ""
		},
		Set: func(value string) error {
			switch value {
			case "":
			case "murmur2", "org.apache.kafka.clients.producer.internals.DefaultPartitioner":
				c.Partitioner = nil
			case "scala", "kafka.producer.DefaultPartitioner":
				c.Partitioner = ScalaHashCode
			case "org.apache.kafka.clients.producer.RoundRobinPartitioner":
				c.Partitioner, c.Keyless = func(Record, int32) int32 { return AnyPartition }, RoundRobin
			default:
				return settings.ErrInvalid
			}
			return nil
		},
	}
}

// validate holds fields that were set directly to the same rules as settings.
func (c Config) validate() error {
	if c.maxInFlight == 0 {
		return errors.New("start from producer.DefaultConfig()")
	}
	table, values := c.ownSettings(), map[string]string{}
	for _, setting := range table {
		values[setting.Name] = setting.Get()
	}
	if _, err := table.Apply(values); err != nil {
		return err
	}
	switch {
	case c.Idempotent && c.Acks != AcksAll:
		return fmt.Errorf("enable.idempotence=true needs acks=all, not %d", c.Acks)
	case c.Linger >= c.DeliveryTimeout:
		return fmt.Errorf("linger.ms (%v) must be less than delivery.timeout.ms (%v)", c.Linger, c.DeliveryTimeout)
	}
	return nil
}
