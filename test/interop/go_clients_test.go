//go:build interop

package interop

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/Shopify/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testenv"
)

// sarama's metrics start a goroutine that never ends.
func init() { metrics.UseNilMetrics = true }

type franz struct{}

func (franz) produce(t *testing.T, cluster address, byCodec map[string][]keyValue) {
	compressions := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	for codec, records := range byCodec {
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.bootstrap...), kgo.ProducerBatchCompression(compressions[codec]))
		testenv.Must(t, err)
		t.Cleanup(client.Close)
		var batch []*kgo.Record
		for _, record := range records {
			batch = append(batch, &kgo.Record{Topic: codec, Key: []byte(record.key), Value: []byte(record.value)})
		}
		testenv.Must(t, client.ProduceSync(testenv.Context(t), batch...).FirstErr())
	}
}

func (franz) consume(t *testing.T, cluster address, group string, topics []string, count int) (lines []string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.bootstrap...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...))
	testenv.Must(t, err)
	defer client.Close()
	ctx := testenv.Context(t)
	for len(lines) < count {
		fetches := client.PollFetches(ctx)
		testenv.Must(t, fetches.Err())
		for _, r := range fetches.Records() {
			lines = append(lines, line(r.Topic, r.Partition, r.Offset, r.Key, r.Value))
		}
	}
	testenv.Must(t, client.CommitUncommittedOffsets(ctx))
	return lines
}

// saramaAt is sarama, told to expect that version of Kafka. It never negotiates.
type saramaAt struct{ version sarama.KafkaVersion }

func (s saramaAt) config() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = s.version
	return config
}

func (s saramaAt) produce(t *testing.T, cluster address, byCodec map[string][]keyValue) {
	for codec, records := range byCodec {
		config := s.config()
		config.Producer.Return.Successes = true
		testenv.Must(t, config.Producer.Compression.UnmarshalText([]byte(codec)))
		producer, err := sarama.NewSyncProducer(cluster.bootstrap, config)
		testenv.Must(t, err)
		testenv.Cleanup(t, producer.Close)
		var messages []*sarama.ProducerMessage
		for _, record := range records {
			messages = append(messages, &sarama.ProducerMessage{Topic: codec, Key: sarama.StringEncoder(record.key), Value: sarama.StringEncoder(record.value)})
		}
		testenv.Must(t, producer.SendMessages(messages))
	}
}

func (s saramaAt) consume(t *testing.T, cluster address, group string, topics []string, count int) []string {
	member, err := sarama.NewConsumerGroup(cluster.bootstrap, group, s.config())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, member.Close()) }()
	ctx, enough := context.WithCancel(testenv.Context(t))
	defer enough()
	reader := &saramaReader{count: count, enough: enough}
	for ctx.Err() == nil {
		testenv.Must(t, member.Consume(ctx, topics, reader))
	}
	return reader.lines
}

type saramaReader struct {
	count  int
	enough func()

	mu    sync.Mutex
	lines []string
}

func (*saramaReader) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaReader) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (r *saramaReader) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		session.MarkMessage(m, "")
		r.mu.Lock()
		if r.lines = append(r.lines, line(m.Topic, m.Partition, m.Offset, m.Key, m.Value)); len(r.lines) == r.count {
			r.enough()
		}
		r.mu.Unlock()
	}
	return nil
}

// segmentio is kafka-go. Its writer asks for no acknowledgement unless told to.
type segmentio struct{}

func (segmentio) produce(t *testing.T, cluster address, byCodec map[string][]keyValue) {
	transport := &kafkago.Transport{}
	defer transport.CloseIdleConnections()
	for codec, records := range byCodec {
		writer := &kafkago.Writer{
			Addr: kafkago.TCP(cluster.bootstrap...), Topic: codec, Transport: transport, RequiredAcks: kafkago.RequireAll, BatchTimeout: time.Millisecond,
		}
		testenv.Must(t, writer.Compression.UnmarshalText([]byte(codec)))
		var messages []kafkago.Message
		for _, record := range records {
			messages = append(messages, kafkago.Message{Key: []byte(record.key), Value: []byte(record.value)})
		}
		testenv.Must(t, errors.Join(writer.WriteMessages(testenv.Context(t), messages...), writer.Close()))
	}
}

func (segmentio) consume(t *testing.T, cluster address, group string, topics []string, count int) (lines []string) {
	// The wait is short because Close sits it out.
	reader := kafkago.NewReader(kafkago.ReaderConfig{Brokers: cluster.bootstrap, GroupID: group, GroupTopics: topics, MaxWait: time.Second})
	defer func() { testenv.Must(t, reader.Close()) }()
	ctx := testenv.Context(t)
	messages := make([]kafkago.Message, count)
	for i := range messages {
		m, err := reader.FetchMessage(ctx)
		testenv.Must(t, err)
		messages[i], lines = m, append(lines, line(m.Topic, int32(m.Partition), m.Offset, m.Key, m.Value))
	}
	testenv.Must(t, reader.CommitMessages(ctx, messages...))
	return lines
}
