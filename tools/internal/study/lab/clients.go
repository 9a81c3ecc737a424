package lab

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
)

// The client ids of the labs' producers and consumers, unless a lab names them.
const producerID, consumerID = "producer", "consumer"

// unhurried keeps a client from giving up, or sending twice, merely because the machine is slow.
func unhurried() settings {
	long := strconv.FormatInt(patience.Milliseconds(), 10)
	return settings{"request.timeout.ms": long, "zookeeper.session.timeout.ms": long, "retry.backoff.ms": "10"}
}

// abandonAtClose closes a client without its farewells, which a cluster about to go has no use for.
func (x *experiment) abandonAtClose(closeClient func(context.Context) error) {
	x.atClose(func() error {
		over, cancel := context.WithCancel(context.Background())
		cancel()
		_ = closeClient(over) // It releases everything, and reports only what it had no time for.
		return nil
	})
}

// producerConfig finds leaders in ZooKeeper, and gives each record a batch of its own. Like Kafka's
// producers before 3.0, it is not idempotent unless a lab asks.
func (x *experiment) producerConfig(acks producer.Acks) producer.Config {
	config := producer.DefaultConfig()
	x.must(config.Apply(unhurried()))
	x.must(config.Apply(settings{"enable.idempotence": "false"}))
	config.Logger = logging.Silent()
	config.ZooKeeper, config.ClientID, config.Acks = x.cluster.ZooKeeper, producerID, acks
	config.BatchSize, config.MaxBatchSize, config.DeliveryTimeout = 1, 0, 2*patience
	return config
}

func (x *experiment) producer(config producer.Config) *producer.Producer {
	if own := x.zooKeeperFor(config.ClientID); config.ZooKeeper != "" {
		config.ZooKeeper = own
	}
	sender, err := producer.New(x.ctx, config)
	x.must(err)
	x.abandonAtClose(sender.Close)
	return sender
}

func text(value string) producer.Record { return producer.Record{Topic: topic, Value: []byte(value)} }

// numbered makes records that are all the same size, numbered from from up to but not including to.
func numbered(from, to int) (records []producer.Record) {
	for i := from; i < to; i++ {
		records = append(records, text(fmt.Sprintf("order-%04d", i)))
	}
	return records
}

// fill sends records with acks=all.
func (x *experiment) fill(records []producer.Record) {
	sender := x.producer(x.producerConfig(producer.AcksAll))
	for _, record := range records {
		x.must(sender.Send(x.ctx, record, nil))
	}
	x.must(sender.Close(x.ctx))
}

func (x *experiment) send(sender *producer.Producer, record producer.Record) producer.Result {
	result, err := sender.SendSync(x.ctx, record)
	x.must(err)
	return result
}

// outcome will hold the result of something that goes on beside the script.
type outcome chan error

func (o outcome) pending() bool { return len(o) == 0 }

func (x *experiment) await(o outcome) error {
	x.until("the answer comes", func() bool { return !o.pending() })
	return <-o
}

func (x *experiment) sendAsync(sender *producer.Producer, record producer.Record) outcome {
	answer := make(outcome, 1)
	x.must(sender.Send(x.ctx, record, func(_ producer.Result, err error) { answer <- err }))
	return answer
}

// oldConsumer configures a consumer of the ZooKeeper era that commits only when told to, and
// hands out one record at a time, so that a script can stop it anywhere.
func (x *experiment) oldConsumer(group string) consumer.Config {
	config := consumer.DefaultConfig()
	x.must(config.Apply(unhurried()))
	config.Logger = logging.Silent()
	config.ZooKeeper, config.ClientID, config.Group = x.cluster.ZooKeeper, consumerID, group
	config.Reset, config.AutoCommit, config.MaxPollRecords = consumer.Earliest, false, 1
	return config
}

// newConsumer is oldConsumer for the next era: it knows only brokers.
func (x *experiment) newConsumer(group string) consumer.Config {
	config := x.oldConsumer(group)
	x.must(config.Apply(settings{"metadata.max.age.ms": "500"}))
	config.ZooKeeper, config.Bootstrap = "", x.cluster.Bootstrap()
	config.SessionTimeout, config.HeartbeatInterval, config.MaxPollInterval = patience, 50*time.Millisecond, time.Hour
	return config
}

func (x *experiment) consumer(config consumer.Config) *consumer.Consumer {
	if own := x.zooKeeperFor(config.ClientID); config.ZooKeeper != "" {
		config.ZooKeeper = own
	}
	reader, err := consumer.New(x.ctx, config)
	x.must(err)
	x.abandonAtClose(reader.Close)
	return reader
}

// reader reads the given partitions without joining its group.
func (x *experiment) reader(config consumer.Config, partitions ...kafka.TopicPartition) *consumer.Consumer {
	reader := x.consumer(config)
	x.must(reader.Assign(partitions...))
	return reader
}

func (x *experiment) take(reader *consumer.Consumer, count int) (records []consumer.Record) {
	for len(records) < count {
		polled, err := reader.Poll(x.ctx)
		x.must(err)
		records = append(records, polled...)
	}
	return records
}

// committed is -1 if the group has no commit in the reader's store.
func (x *experiment) committed(reader *consumer.Consumer, tp kafka.TopicPartition) int64 {
	offsets, err := reader.Committed(x.ctx, tp)
	x.must(err)
	if offset, found := offsets[tp]; found {
		return offset
	}
	return -1
}

// readAll returns all that a consumer can get from a partition now.
func (x *experiment) readAll(tp kafka.TopicPartition) (records []consumer.Record) {
	next, end := x.offsetAt(tp, route.Earliest), x.offsetAt(tp, route.Latest)
	config := x.oldConsumer("")
	config.ClientID = labClientID
	reader := x.reader(config, tp)
	for next < end {
		records = append(records, x.take(reader, 1)...)
		next = records[len(records)-1].Offset + 1
	}
	x.must(reader.Close(x.ctx))
	return records
}

func values(records []consumer.Record) (texts []string) {
	for _, record := range records {
		texts = append(texts, string(record.Value))
	}
	return texts
}

// span describes the offsets of records that follow one another.
func span(records []consumer.Record) string {
	return fmt.Sprintf("%d to %d", records[0].Offset, records[len(records)-1].Offset)
}
