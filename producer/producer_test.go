package producer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/serde"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// open takes settings as name=value.
func open(t testing.TB, pairs ...string) *producer.Producer {
	t.Helper()
	p, err := producer.New(testenv.Context(t), configOf(t, pairs...))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // The context has ended: what is left is dropped.
	return p
}

func configOf(t testing.TB, pairs ...string) producer.Config {
	t.Helper()
	values, err := settings.ParsePairs(append([]string{"retry.backoff.ms=5", "socket.connection.setup.timeout.ms=60000"}, pairs...))
	testenv.Must(t, err)
	config := producer.DefaultConfig()
	config.Logger = testenv.Logger(t)
	testenv.Must(t, config.Apply(values))
	return config
}

func viaZooKeeper(c *testcluster.Cluster) string { return "zookeeper.connect=" + c.ZooKeeper }

func viaMetadata(c *testcluster.Cluster) string {
	return "bootstrap.servers=" + strings.Join(c.Bootstrap(), ",")
}

// read fetches at least count records with an independent client.
func read(t *testing.T, bootstrap []string, topic string, count int, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(slices.Concat(testenv.ImpatientClient(bootstrap...), options, []kgo.Opt{kgo.ConsumeTopics(topic), kgo.FetchMaxWait(10 * time.Millisecond)})...)
	testenv.Must(t, err)
	defer client.Close()
	ctx := testenv.Context(t)
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		testenv.Must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// receipts collects callbacks.
type receipts struct {
	mu      sync.Mutex
	results []producer.Result
	errs    []error
}

func (r *receipts) note(result producer.Result, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.results = append(r.results, result); err != nil {
		r.errs = append(r.errs, err)
	}
}

func numbered(topic string, number int) producer.Record {
	return producer.Record{Topic: topic, Value: []byte(strconv.Itoa(number))}
}

// wantNumbers requires the records that numbered made, each once and in order.
func wantNumbers(t *testing.T, records []*kgo.Record) {
	t.Helper()
	for i, record := range records {
		if string(record.Value) != strconv.Itoa(i) {
			t.Fatalf("offset %d holds record %s, want %d", record.Offset, record.Value, i)
		}
	}
}

func wantError(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %v with %q", err, kind, phrase)
	}
}

// awkwardRecords has nulls, empties, a record larger than a batch, and time running backwards.
func awkwardRecords(topic string, withHeaders bool) []producer.Record {
	at := time.Now().Truncate(time.Millisecond)
	records := []producer.Record{
		{Key: []byte("k"), Value: []byte("v"), Timestamp: at},
		{Key: nil, Value: []byte{}, Timestamp: at.Add(-time.Hour)},
		{Key: []byte{}, Value: nil, Timestamp: at.Add(time.Second)},
		{Value: []byte(strings.Repeat("large ", 20_000)), Timestamp: at},
		{Value: []byte("last"), Timestamp: at},
	}
	if withHeaders {
		records[0].Headers = []producer.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Key: "", Value: []byte{}}}
	}
	for i := range records {
		records[i].Topic, records[i].Partition = topic, new(int32(0))
	}
	return records
}

// wantRoundTrip sends awkwardRecords to an empty topic and reads them back. Brokers of the old
// format keep neither headers nor timestamps.
func wantRoundTrip(t *testing.T, p *producer.Producer, bootstrap []string, topic string, oldFormat bool, options ...kgo.Opt) {
	t.Helper()
	ctx, sent := testenv.Context(t), awkwardRecords(topic, !oldFormat)
	var got receipts
	for _, record := range sent {
		testenv.Must(t, p.Send(ctx, record, got.note))
	}
	testenv.Must(t, errors.Join(p.Flush(ctx), errors.Join(got.errs...)))
	for i, fetched := range read(t, bootstrap, topic, len(sent), options...) {
		stored := producer.Record{Topic: topic, Key: fetched.Key, Value: fetched.Value, Timestamp: fetched.Timestamp, Partition: &fetched.Partition}
		for _, header := range fetched.Headers {
			stored.Headers = append(stored.Headers, producer.Header(header))
		}
		if oldFormat {
			stored.Timestamp = sent[i].Timestamp
		}
		want := producer.Result{Topic: topic, Offset: fetched.Offset, Timestamp: sent[i].Timestamp}
		if diff := cmp.Diff(sent[i], stored) + cmp.Diff(want, got.results[i]); diff != "" {
			t.Errorf("%s, record %d:\n%s", topic, i, diff)
		}
	}
}

func TestRecordsArriveAsSentWithEveryCodec(t *testing.T) {
	c := testcluster.Start(t, 1, nil)
	for number, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		p := open(t, viaZooKeeper(c), "compression.type="+codec, "linger.ms=60000")
		wantRoundTrip(t, p, c.Bootstrap(), codec, false) // The topic is created on the way.
		if got := read(t, c.Bootstrap(), codec, 1)[0].Attrs.CompressionType(); int(got) != number {
			t.Errorf("%s was stored with codec %d", codec, got)
		}
	}
}

func TestResultsHaveTheBrokersTimeOrNoOffset(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, nil), testenv.Context(t)
	c.CreateTopic("t", 1, 1, map[string]string{"message.timestamp.type": "LogAppendTime"})
	record := producer.Record{Topic: "t", Timestamp: time.UnixMilli(1)}
	stamped, err := open(t, viaMetadata(c)).SendSync(ctx, record)
	testenv.Must(t, err)
	unacknowledged := open(t, viaMetadata(c), "acks=0")
	blind, err := unacknowledged.SendSync(ctx, record)
	testenv.Must(t, errors.Join(err, unacknowledged.Close(ctx)))
	if stored := read(t, c.Bootstrap(), "t", 2); !stamped.Timestamp.Equal(stored[0].Timestamp) || blind.Offset != producer.NoOffset {
		t.Errorf("got %+v and %+v; the first was stored at %v", stamped, blind, stored[0].Timestamp)
	}
}

func TestSendCopiesTheRecord(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, nil), testenv.Context(t)
	// The backlog would be joined into more than this topic takes.
	c.CreateTopic("t", 1, 1, map[string]string{"max.message.bytes": "20000"})
	p := open(t, viaZooKeeper(c))
	var reused []byte
	for number := range 20_000 {
		reused = strconv.AppendInt(reused[:0], int64(number), 10)
		testenv.Must(t, p.Send(ctx, producer.Record{Topic: "t", Value: reused}, nil))
	}
	testenv.Must(t, p.Close(ctx))
	wantNumbers(t, read(t, c.Bootstrap(), "t", 20_000))
	wantError(t, p.Send(ctx, numbered("t", 0), nil), producer.ErrClosed, "")
	wantError(t, p.Send(ctx, numbered("new", 0), nil), producer.ErrClosed, "")
}

func TestPlacement(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, nil), testenv.Context(t)
	c.CreateTopic("t", 7, 1, nil)
	// spread counts where 70 records go.
	spread := func(key []byte, pairs ...string) map[int32]int {
		var got receipts
		p := open(t, append(pairs, viaZooKeeper(c))...)
		for range 70 {
			testenv.Must(t, p.Send(ctx, producer.Record{Topic: "t", Key: key, Value: make([]byte, 81)}, got.note))
		}
		testenv.Must(t, errors.Join(p.Close(ctx), errors.Join(got.errs...)))
		counts := map[int32]int{}
		for _, result := range got.results {
			counts[result.Partition]++
		}
		return counts
	}
	sizes := func(counts map[int32]int) []int { return slices.Sorted(maps.Values(counts)) }
	// Real Kafka's producers put "a" in these partitions.
	if diff := cmp.Diff(map[int32]int{5: 70}, spread([]byte("a"))) +
		cmp.Diff(map[int32]int{6: 70}, spread([]byte("a"), "partitioner.class=kafka.producer.DefaultPartitioner")) +
		cmp.Diff([]int{10, 10, 10, 10, 10, 10, 10}, sizes(spread(nil, "partitioner.keyless=round-robin"))) +
		cmp.Diff([]int{10, 30, 30}, sizes(spread(nil, "batch.size=3100"))); diff != "" {
		t.Error(diff)
	}
	if got := spread(nil, "partitioner.keyless=random"); len(got) < 3 {
		t.Errorf("random records went to %v", got)
	}

	config := configOf(t, viaZooKeeper(c))
	config.Partitioner = func(record producer.Record, _ int32) int32 { return int32(len(record.Value)) }
	own, err := producer.New(ctx, config)
	testenv.Must(t, err)
	if result, err := own.SendSync(ctx, numbered("t", 123)); err != nil || result.Partition != 3 {
		t.Errorf("the own partitioner gave %+v, %v", result, err)
	}
	wantError(t, own.Send(ctx, numbered("t", 1234567), nil), nil, "chose partition 7")
	testenv.Must(t, own.Close(ctx))
}

func TestAddedPartitionsAreUsed(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, nil), testenv.Context(t)
	for topic, address := range map[string]string{"a": viaZooKeeper(c), "b": viaMetadata(c)} {
		p, second := open(t, address), producer.Record{Topic: topic, Partition: new(int32(1))}
		wantError(t, p.Send(ctx, second, nil), nil, "has no partition 1")
		testenv.Must(t, topics.AddPartitions(ctx, c.ZK, topic, 2, nil, topics.Options{}))
		testenv.Eventually(t, "a send to the new partition", func() error {
			_, err := p.SendSync(ctx, second)
			return err
		})
	}
}

func TestAProducerThatMayNotBlockStillLooksForAPartition(t *testing.T) {
	p := open(t, viaZooKeeper(testcluster.Start(t, 1, nil)), "max.block.ms=0")
	testenv.Eventually(t, "the reason for the refusal", func() error {
		err := p.Send(t.Context(), producer.Record{Topic: "t", Partition: new(int32(1))}, nil)
		if !strings.Contains(fmt.Sprint(err), "has no partition 1") {
			return errors.New(fmt.Sprint(err))
		}
		return nil
	})
}

func TestRefusals(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, map[string]string{"auto.create.topics.enable": "false"}), testenv.Context(t)
	c.CreateTopic("t", 1, 1, map[string]string{"max.message.bytes": "1000"})
	p := open(t, viaZooKeeper(c), "enable.idempotence=true")
	wantError(t, p.Send(ctx, producer.Record{Topic: "t", Value: make([]byte, 1<<20)}, nil), producer.ErrTooLarge, "max.request.size")
	wantError(t, p.Send(ctx, producer.Record{Topic: "t", Timestamp: time.Unix(-1, 0)}, nil), nil, "1970")
	wantError(t, p.Send(ctx, producer.Record{Topic: "t", Partition: new(int32(-1))}, nil), nil, "no partition -1")
	wantError(t, p.Send(ctx, producer.Record{Topic: "../t"}, nil), nil, "topic name")
	short, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	wantError(t, p.Send(short, producer.Record{Topic: "missing"}, nil), context.DeadlineExceeded, "")

	// A record that the broker refuses leaves a gap in the sequence numbers, which must not stop the next.
	testenv.Must(t, p.Send(ctx, numbered("t", 0), nil))
	testenv.Must(t, p.Send(ctx, producer.Record{Topic: "t", Value: make([]byte, 20_000)}, nil))
	testenv.Must(t, p.Send(ctx, numbered("t", 1), nil))
	wantError(t, p.Flush(ctx), producer.ErrTooLarge, "t-0")
	testenv.Must(t, p.Flush(ctx))
	wantNumbers(t, read(t, c.Bootstrap(), "t", 2))
}

func TestTypedTopic(t *testing.T) {
	c, ctx := testcluster.Start(t, 1, nil), testenv.Context(t)
	prices := producer.NewTopic(open(t, viaZooKeeper(c)), "prices", serde.String{}, serde.JSON[map[string]float64]{})
	testenv.Must(t, prices.Send(ctx, "tea", map[string]float64{"eur": 2.5}, nil))
	_, err := prices.SendSync(ctx, "coffee", nil)
	testenv.Must(t, err)
	zero := 0.0
	wantError(t, prices.Send(ctx, "water", map[string]float64{"eur": 1 / zero}, nil), nil, "serialize the value")
	stored := read(t, c.Bootstrap(), "prices", 2)
	if got := fmt.Sprintf("%s=%s %s=%#v", stored[0].Key, stored[0].Value, stored[1].Key, stored[1].Value); got != `tea={"eur":2.5} coffee=[]byte(nil)` {
		t.Errorf("got %s", got)
	}
}

func TestAMisspeltAddressIsPointedOut(t *testing.T) {
	var log strings.Builder
	config := configOf(t, "bootstrap.server=b:1")
	config.Logger = &logrus.Logger{Out: &log, Formatter: new(logrus.TextFormatter), Level: logrus.WarnLevel}
	_, err := producer.New(t.Context(), config)
	testenv.WantError(t, err, "no cluster is named")
	testenv.WantPhrases(t, log.String(), "did you mean bootstrap.servers?")
}

func TestBadConfigs(t *testing.T) {
	for phrase, change := range map[string]func(*producer.Config) error{
		"DefaultConfig":        func(c *producer.Config) error { *c = producer.Config{ZooKeeper: c.ZooKeeper}; return nil },
		"zookeeper.connect or": func(c *producer.Config) error { c.ZooKeeper = ""; return nil },
		"needs acks=all":       func(c *producer.Config) error { c.Acks, c.Idempotent = producer.AcksLeader, true; return nil },
		"want 0, 1, or all":    func(c *producer.Config) error { c.Acks = 2; return nil },
		"gzip, snappy":         func(c *producer.Config) error { c.Compression = "brotli"; return nil },
		`codec="GZIP"`:         func(c *producer.Config) error { c.Compression = "GZIP"; return nil },
		`keyless="Sticky"`:     func(c *producer.Config) error { c.Keyless = "Sticky"; return nil },
		`servers [""]`:         func(c *producer.Config) error { c.Bootstrap = []string{""}; return nil },
		"less than delivery":   func(c *producer.Config) error { c.Linger = time.Hour; return nil },
		"client.id":            func(c *producer.Config) error { c.ClientID = "my client"; return nil },
		"want host:port":       func(c *producer.Config) error { c.Bootstrap = []string{"localhost"}; return nil },
		`batch.size="16k"`:     func(c *producer.Config) error { return c.Apply(map[string]string{"batch.size": "16k"}) },
		"acks=all and idem":    func(c *producer.Config) error { c.Acks, c.TransactionalID = producer.AcksLeader, "t"; return nil },
		"needs acks=all, not 1": func(c *producer.Config) error {
			return c.Apply(map[string]string{"enable.idempotence": "true", "acks": "1"})
		},
	} {
		config := producer.DefaultConfig()
		config.ZooKeeper = testenv.FreeAddr(t)
		err := change(&config)
		if err == nil {
			_, err = producer.New(testenv.Context(t), config)
		}
		wantError(t, err, nil, phrase)
	}
}
