package producer

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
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
	// ClientID is the name in brokers' logs: ASCII letters, digits, '.', '_' and '-'.
	ClientID string

	Acks Acks
	// Idempotent insists that brokers drop the duplicates that retries cause, which needs AcksAll and
	// Kafka 0.11. Without it, AcksAll is idempotent wherever the broker and the topic allow.
	// The setting enable.idempotence=false turns that off.
	Idempotent bool
	// TransactionalID makes the producer send only in transactions, which needs AcksAll and Kafka 2.5.
	// New fences the last producer of that name, and ends the transaction that it left open.
	TransactionalID string
	// TransactionTimeout is how long the coordinator lets a transaction stay open.
	TransactionTimeout time.Duration
	// Retries is how often a batch may be sent again. By default only DeliveryTimeout limits it.
	Retries int
	// DeliveryTimeout bounds the time from Send to the callback.
	DeliveryTimeout time.Duration

	Compression Compression
	// BatchSize is the bytes, before compression, that fill one partition's batch. A larger record goes alone.
	BatchSize int
	// MaxBatchSize lets batches that queue up behind a busy leader be sent as one, up to this many
	// bytes. Zero makes BatchSize a strict limit, as it always is with AcksNone.
	MaxBatchSize int
	// Linger is how long a batch that is not full waits for more records.
	Linger time.Duration
	// MaxRequestSize is the most bytes of batches in one request, and so in one record.
	MaxRequestSize int
	// BufferMemory is the most bytes that undelivered records may take. Past it, Send waits.
	BufferMemory int64
	// MaxBlock is how long Send waits for room, or for a topic that it does not know yet.
	// The topic gets a second at least.
	MaxBlock time.Duration

	// Partitioner places records. Nil means Murmur2.
	Partitioner Partitioner
	// Keyless places the records that the Partitioner leaves open.
	Keyless Spread

	// Logger hears of records that are held up, and of unknown settings. With nil, warnings go to stderr.
	Logger logrus.FieldLogger
	Hooks  Hooks

	connection  route.Config
	maxInFlight int
	// neverIdempotent is enable.idempotence=false.
	neverIdempotent bool
	unknown         []settings.Unknown
}

// DefaultConfig lacks only an address. It has AcksAll, idempotence where that can be had, no
// compression and no linger. Batches are 16 KiB, or 256 KiB behind a busy leader, and
// requests 1 MiB. Send waits up to a minute for room in 32 MiB, and delivery may take two.
func DefaultConfig() Config {
	return Config{
		ClientID:           "gregor-producer",
		Acks:               AcksAll,
		Retries:            math.MaxInt32,
		DeliveryTimeout:    2 * time.Minute,
		TransactionTimeout: time.Minute,
		Compression:        NoCompression,
		BatchSize:          16 << 10,
		MaxBatchSize:       256 << 10,
		MaxRequestSize:     1 << 20,
		BufferMemory:       32 << 20,
		MaxBlock:           time.Minute,
		Keyless:            Sticky,
		connection:         route.DefaultConfig(),
		maxInFlight:        route.MaxInFlight,
	}
}

func (c Config) route() route.Config {
	connection := c.connection
	connection.ZooKeeper, connection.Bootstrap, connection.ClientID, connection.Logger = c.ZooKeeper, c.Bootstrap, c.ClientID, c.Logger
	return connection
}

// lookupLimit bounds Send's wait for routes. A MaxBlock of zero asks that a full buffer never
// block, but a lookup cannot be instant.
func (c *Config) lookupLimit() time.Duration { return max(c.MaxBlock, time.Second) }

func (c Config) limits() limits {
	l := limits{
		batchSize: min(c.BatchSize, c.MaxRequestSize), requestSize: c.MaxRequestSize,
		retries: c.Retries, linger: c.Linger, backoff: c.connection.RetryBackoff,
		deliveryTimeout: c.DeliveryTimeout, idempotenceRequired: c.Idempotent,
		idempotent: c.Idempotent || c.Acks == AcksAll && !c.neverIdempotent,
	}
	if c.TransactionalID != "" {
		l.transactional, l.idempotenceRequired = true, true
	}
	if c.Acks != AcksNone { // It would never hear that a joined batch was too large.
		l.joinedSize = min(c.MaxBatchSize, c.MaxRequestSize)
	}
	return l
}

// validate holds fields that were set directly to the same rules as settings.
func (c Config) validate() error {
	if c.maxInFlight == 0 {
		return errors.New("start from producer.DefaultConfig()")
	}
	if err := c.ownSettings().Check(); err != nil {
		return err
	}
	switch {
	case c.Idempotent && c.Acks != AcksAll:
		return fmt.Errorf("enable.idempotence=true needs acks=all, not %d", c.Acks)
	case c.TransactionalID != "" && (c.Acks != AcksAll || c.neverIdempotent):
		return errors.New("transactional.id needs acks=all and idempotence")
	case len(c.TransactionalID) > math.MaxInt16:
		return fmt.Errorf("transactional.id is limited to %d bytes", math.MaxInt16)
	case c.TransactionTimeout.Milliseconds() > math.MaxInt32:
		return fmt.Errorf("transaction.timeout.ms is limited to %d", math.MaxInt32)
	case c.Linger >= c.DeliveryTimeout:
		return fmt.Errorf("linger.ms (%v) must be less than delivery.timeout.ms (%v)", c.Linger, c.DeliveryTimeout)
	}
	return nil
}
