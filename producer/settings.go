package producer

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
)

// Apply takes settings by Kafka's names, as in a producer.properties file. A bad value is an error
// and changes nothing. An unknown name draws a warning from New.
func (c *Config) Apply(values map[string]string) error {
	next := *c
	next.connection = c.route()
	if strings.EqualFold(strings.TrimSpace(values["enable.idempotence"]), "true") {
		next.Acks = AcksAll // Unless acks is given too.
	}
	if _, given := values["batch.size"]; given {
		next.MaxBatchSize = 0 // Unless batch.max.size is given too.
	}
	unknown, err := append(next.ownSettings(), next.connection.Settings()...).Apply(values)
	if err != nil {
		return err
	}
	next.ZooKeeper, next.Bootstrap, next.ClientID = next.connection.ZooKeeper, next.connection.Bootstrap, next.connection.ClientID
	unknown = slices.DeleteFunc(unknown, func(u settings.Unknown) bool { return asksForPlainBytes(u.Name, values[u.Name]) })
	next.unknown = slices.Concat(c.unknown, unknown)
	*c = next
	return nil
}

// largestRequest stays below the 100 MiB that brokers accept by default.
const largestRequest = 96 << 20

func (c *Config) ownSettings() settings.Table {
	return settings.Table{
		c.acksSetting("request.required.acks", "Kafka 0.8's name for acks."),
		c.acksSetting("acks", "Who must have a record before it is delivered: nobody, the leader, or all in-sync replicas."),
		c.idempotenceSetting(),
		settings.String("transactional.id", &c.TransactionalID, "Makes the producer transactional, and fences the last one that had this name."),
		settings.Millis("transaction.timeout.ms", &c.TransactionTimeout, 1, "The coordinator aborts a transaction that is open for longer, and fences its producer."),
		settings.Int("retries", &c.Retries, 0, math.MaxInt32, "How often a batch may be sent again."),
		settings.Millis("delivery.timeout.ms", &c.DeliveryTimeout, 1, "The longest time from Send to the callback."),
		c.codecSetting(),
		settings.Choice("compression.type", &c.Compression, compressions, "The codec of each batch."),
		settings.Int("batch.size", &c.BatchSize, 0, largestRequest, "The bytes, before compression, that fill one partition's batch. Setting it sets batch.max.size to 0."),
		settings.Int("batch.max.size", &c.MaxBatchSize, 0, largestRequest, "Batches that queue up behind a busy leader are sent as one, up to this size."),
		c.typeSetting(),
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
		Get: func() string { return strings.Replace(strconv.Itoa(int(c.Acks)), "-1", "all", 1) },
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

func (c *Config) codecSetting() settings.Setting {
	setting := settings.Choice("compression.codec", &c.Compression, compressions, "Kafka 0.8's name for compression.type. It also takes a codec's number.")
	parse := setting.Set
	setting.Set = func(value string) error {
		if number, err := strconv.Atoi(value); err == nil && number >= 0 && number < len(compressions) {
			value = string(compressions[number])
		}
		return parse(value)
	}
	return setting
}

// typeSetting precedes linger.ms in the table, so that wins where both are given.
func (c *Config) typeSetting() settings.Setting {
	kind := "sync"
	if c.Linger != 0 {
		kind = "async"
	}
	setting := settings.Choice("producer.type", &kind, []string{"sync", "async"},
		"From Kafka 0.8: sync sets linger.ms to 0, and async leaves it. With either, SendSync waits for the outcome and Send does not.")
	parse := setting.Set
	setting.Set = func(value string) error {
		err := parse(value)
		if kind == "sync" {
			c.Linger = 0
		}
		return err
	}
	return setting
}

func (c *Config) idempotenceSetting() settings.Setting {
	setting := settings.Bool("enable.idempotence", &c.Idempotent,
		"Have brokers drop the duplicates that retries cause. Unset: with acks=all, wherever they can. True makes it an error if they cannot.")
	get, set := setting.Get, setting.Set
	setting.Get = func() string {
		if !c.Idempotent && !c.neverIdempotent {
			return ""
		}
		return get()
	}
	setting.Set = func(value string) error {
		if value == "" {
			c.Idempotent, c.neverIdempotent = false, false
			return nil
		}
		err := set(value)
		c.neverIdempotent = !c.Idempotent
		return err
	}
	return setting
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
