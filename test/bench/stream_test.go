//go:build bench && linux

package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

// pool is where values come from. They start in its first half, a stride apart.
type pool struct {
	bytes  []byte
	stride int64
}

var noise = func() *pool {
	random, p := rand.New(rand.NewPCG(1, 2)), &pool{bytes: make([]byte, 2<<20), stride: 131}
	for i := range p.bytes {
		p.bytes[i] = byte(random.Uint32())
	}
	return p
}()

// orders do not overlap, or a codec would find each in the one before.
var orders = func() *pool {
	random, p := rand.New(rand.NewPCG(1, 2)), &pool{stride: orderSize}
	for i := range int64(4096) {
		p.bytes = append(p.bytes, order(random, i)...)
	}
	return p
}()

const orderSize = 1000

// order is orderSize bytes of JSON.
func order(random *rand.Rand, number int64) []byte {
	value := make([]byte, 0, orderSize+80)
	for len(value) < orderSize {
		value = fmt.Appendf(value, `{"order":%d,"item":"tea","status":"paid","customer":%d,"currency":"EUR"},`, number, random.IntN(1e6))
	}
	return value[:orderSize]
}

// at is what belongs at a place in a topic, so that a reader can check content and order
// without either end making or keeping anything.
func (p *pool) at(partition int32, offset int64, size int) []byte {
	return p.bytes[(int64(partition)*104_729+offset)*p.stride%int64(len(p.bytes)/2):][:size]
}

func (p *pool) check(partition int32, offset int64, size int, value []byte) error {
	if !bytes.Equal(value, p.at(partition, offset, size)) {
		return fmt.Errorf("partition %d has a wrong record at offset %d", partition, offset)
	}
	return nil
}

// delivery is what a producer waits for.
type delivery int

const (
	leaderAck delivery = iota
	allAcks
	idempotent // with acks=all
)

const smallBatch, largeBatch = 16 << 10, 1_000_000

var codecs = map[string]kgo.CompressionCodec{"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()}

// stream is the records of one run, and how they travel.
type stream struct {
	size, megabytes int
	delivery        delivery
	// batch is smallBatch unless it is set.
	batch int
	// codec compresses the values, which are then JSON.
	codec string
	tls   bool
	// old limits the client to the requests of Kafka 0.8.2.
	old bool
	// keys are for a compacted topic.
	keys keySpace
}

func (s stream) records() int {
	return max(1, scaled(s.megabytes*1e6)/s.size/partitions) * partitions
}

func (s stream) pool() *pool {
	if s.codec != "" {
		return orders
	}
	return noise
}

func (s stream) codecName() string { return cmp.Or(s.codec, "none") }
func (s stream) batchBytes() int   { return cmp.Or(s.batch, smallBatch) }

// bufferBytes leaves room for every request in flight to be full.
func (s stream) bufferBytes() int { return max(4<<20, 8*partitions*s.batchBytes()) }

// linger lets a batch fill where the client is slower than the broker.
func (s stream) linger() time.Duration {
	if s.batch == 0 && s.codec == "" {
		return 0
	}
	return 100 * time.Millisecond
}

func (c *cluster) options(s stream) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ProducerLinger(s.linger()), kgo.ProducerBatchMaxBytes(int32(s.batchBytes())), kgo.ProducerBatchCompression(codecs[s.codecName()]),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(s.bufferBytes() / s.size),
	}
	if s.delivery != idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(5))
	}
	if s.delivery == leaderAck {
		options = append(options, kgo.RequiredAcks(kgo.LeaderAck()))
	}
	if s.tls {
		options = append(options, kgo.SeedBrokers(c.tls.addr), kgo.DialTLSConfig(&tls.Config{RootCAs: c.tls.authority.Pool()}))
	}
	if s.old {
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()))
	}
	return options
}

func fromStart(topic string) []kgo.Opt {
	return []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())}
}

// produce fills an empty topic.
func (t *trial) produce(topic string, s stream) {
	if t.library == javaClient {
		_, err := t.askJava("produce", topic, s)
		t.must(err)
		return
	}
	client := t.client(t.options(s)...)
	defer client.Close()
	var failure error
	spare := sync.Pool{New: func() any { return new(kgo.Record) }}
	acknowledged := func(record *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
		spare.Put(record)
	}
	now, values := time.Now(), s.pool()
	for n := range s.records() {
		record, partition, offset := spare.Get().(*kgo.Record), int32(n%partitions), int64(n/partitions)
		*record = kgo.Record{Topic: topic, Partition: partition, Key: s.keys.at(offset), Value: values.at(partition, offset, s.size), Timestamp: now}
		client.Produce(context.Background(), record, acknowledged)
	}
	t.must(client.Flush(t.Context()))
	t.must(failure)
}

// fetch is readBack with the trial's library.
func (t *trial) fetch(topic string, s stream) {
	if t.library != javaClient {
		t.readBack(topic, s)
		return
	}
	_, err := t.askJava("fetch", topic, s)
	t.must(err)
}

// readBack reads what produce sent, and checks every byte.
func (t *trial) readBack(topic string, s stream) {
	var next [partitions]int64
	values := s.pool()
	t.consume(s.records(), append(t.options(s), fromStart(topic)...), func(record *kgo.Record) error {
		next[record.Partition]++
		return values.check(record.Partition, next[record.Partition]-1, s.size, record.Value)
	})
}

func (t *trial) consume(records int, options []kgo.Opt, check func(*kgo.Record) error) {
	client := t.client(options...)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for records > 0 {
		fetches := client.PollFetches(ctx)
		t.must(fetches.Err())
		for record := range fetches.RecordsAll() {
			if err := check(record); err != nil {
				t.Fatal(err)
			}
			records--
		}
	}
}
