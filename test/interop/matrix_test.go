//go:build interop

package interop

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// codecs is in the order of the protocol's numbers. Each has a topic of the same name.
var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

const (
	partitions = 3
	// recordsPerCodec fill several batches of 16 KiB in each partition.
	recordsPerCodec = 300
	// alreadyRead is how many records of each partition every group has committed beforehand.
	alreadyRead = 4
)

// client is one row of the matrix.
type client struct {
	name string
	// writes and reads are the codecs that the client is tried with.
	writes, reads []string
	// offsetsInZooKeeper is set if that is where the client commits.
	offsetsInZooKeeper bool
	program
}

// program drives a client library with its default settings.
type program interface {
	// produce sends the records to the topic named after the codec, compressed with that codec.
	produce(t *testing.T, to address, byCodec map[string][]keyValue)
	// consume reads count records as the group, from its committed offsets on, and commits.
	// It returns each record as a line.
	consume(t *testing.T, from address, group string, topics []string, count int) []string
}

type address struct {
	bootstrap []string
	zooKeeper string
}

func addressOf(cluster *testcluster.Cluster) address {
	return address{cluster.Bootstrap(), cluster.ZooKeeper}
}

type keyValue struct{ key, value string }

func line(topic string, partition int32, offset int64, key, value []byte) string {
	return fmt.Sprintf("%s\t%d\t%d\t%s\t%s", topic, partition, offset, key, value)
}

// records are JSON that compresses very well, and then noise that does not.
func (c client) records(codec string) []keyValue {
	noise := rand.NewChaCha8([32]byte{})
	records := make([]keyValue, recordsPerCodec)
	for i := range records {
		key := fmt.Sprintf("%s/%d", c.name, i)
		item := fmt.Sprintf(`{"name":"订单","codec":%q,"from":%q}`, codec, key)
		records[i] = keyValue{key, `{"items":[` + strings.Repeat(item+",", 7) + item + "]}"}
		if i >= recordsPerCodec*2/3 {
			value := make([]byte, 300)
			_, _ = noise.Read(value) // It never fails.
			records[i].value = base64.StdEncoding.EncodeToString(value)
		}
	}
	return records
}

// runMatrix has every client write, and then every client read what all of them wrote.
func runMatrix(t *testing.T, clients []client) {
	cluster := testcluster.Start(t, 3, map[string]string{"log.cleaner.backoff.ms": "20"})
	writer := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, topic := range codecs {
		cluster.CreateTopic(topic, partitions, 3, nil)
		var old []*kgo.Record
		for i := range int32(partitions * alreadyRead) {
			old = append(old, &kgo.Record{Topic: topic, Partition: i % partitions, Value: []byte("already read")})
		}
		testenv.Must(t, writer.ProduceSync(testenv.Context(t), old...).FirstErr())
	}

	eachClient(t, "write", clients, func(t *testing.T, c client) {
		byCodec := map[string][]keyValue{}
		for _, codec := range c.writes {
			byCodec[codec] = c.records(codec)
		}
		c.produce(t, addressOf(cluster), byCodec)
	})
	if t.Failed() {
		return
	}
	stored := readBack(t, cluster, clients)
	stored[compacted] = fillCompacted(t, cluster)
	eachClient(t, "read", clients, func(t *testing.T, c client) { checkReading(t, cluster, c, stored) })
}

func eachClient(t *testing.T, phase string, clients []client, run func(*testing.T, client)) {
	t.Run(phase, func(t *testing.T) {
		for _, c := range clients {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				run(t, c)
			})
		}
	})
}

// readBack returns the clients' records by topic, having checked that each is there once, and
// that the clients really used the codecs.
func readBack(t *testing.T, cluster *testcluster.Cluster, clients []client) map[string][]*kgo.Record {
	type topicKey struct{ topic, key string }
	missing := map[topicKey]string{}
	uncompressed := map[topicKey]bool{}
	for _, c := range clients {
		for _, codec := range c.writes {
			uncompressed[topicKey{codec, c.name}] = true
			for _, record := range c.records(codec) {
				missing[topicKey{codec, record.key}] = record.value
			}
		}
	}
	reader := cluster.Client(kgo.ConsumeTopics(codecs...), kgo.ConsumeResetOffset(kgo.NewOffset().At(alreadyRead)))
	stored := map[string][]*kgo.Record{}
	for ctx := testenv.Context(t); len(missing) > 0; {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%v, with %d records not found", err, len(missing))
		}
		for _, record := range fetches.Records() {
			id := topicKey{record.Topic, string(record.Key)}
			if value, wanted := missing[id]; !wanted || value != string(record.Value) {
				t.Fatalf("%v is repeated or altered: %q", id, record.Value)
			}
			delete(missing, id)
			if writer, _, _ := strings.Cut(id.key, "/"); codecs[record.Attrs.CompressionType()] == record.Topic {
				delete(uncompressed, topicKey{record.Topic, writer})
			}
			stored[record.Topic] = append(stored[record.Topic], record)
		}
	}
	for id := range uncompressed {
		t.Errorf("none of %s's records is stored with %s", id.key, id.topic)
	}
	return stored
}

func checkReading(t *testing.T, cluster *testcluster.Cluster, c client, stored map[string][]*kgo.Record) {
	var want []string
	starts, ends := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	topics := append([]string{compacted}, c.reads...)
	for _, topic := range topics {
		for _, r := range stored[topic] {
			want = append(want, line(r.Topic, r.Partition, r.Offset, r.Key, r.Value))
			tp := kafka.TopicPartition{Topic: topic, Partition: r.Partition}
			starts[tp], ends[tp] = alreadyRead, r.Offset+1
		}
	}
	group := c.name
	if c.offsetsInZooKeeper {
		testenv.Must(t, cluster.ZK.CommitOffsets(testenv.Context(t), group, "", starts))
	} else {
		commit(t, cluster, group, starts)
	}

	got := c.consume(t, addressOf(cluster), group, topics, len(want))
	if diff := cmp.Diff(inPartitionOrder(want), inPartitionOrder(got)); diff != "" {
		t.Errorf("records (-stored +read):\n%.3000s", diff)
	}
	inZooKeeper, inKafka := committedInZooKeeper(t, cluster, group), committed(t, cluster, group)
	used, unused := inKafka, inZooKeeper
	if c.offsetsInZooKeeper {
		used, unused = inZooKeeper, inKafka
	}
	if diff := cmp.Diff(ends, used); diff != "" || len(unused) > 0 {
		t.Errorf("the other store has %v; offsets (-log end +committed):\n%s", unused, diff)
	}
}

// inPartitionOrder groups lines by partition, and keeps their order within each.
func inPartitionOrder(lines []string) []string {
	partition := func(line string) []string { fields := strings.Split(line, "\t"); return fields[:min(2, len(fields))] }
	slices.SortStableFunc(lines, func(a, b string) int { return slices.Compare(partition(a), partition(b)) })
	return lines
}

func commit(t *testing.T, cluster *testcluster.Cluster, group string, offsets map[kafka.TopicPartition]int64) {
	t.Helper()
	var request kadm.Offsets
	for tp, offset := range offsets {
		request.AddOffset(tp.Topic, tp.Partition, offset, -1)
	}
	admin := kadm.NewClient(cluster.Client())
	testenv.Eventually(t, "a commit", func() error { return admin.CommitAllOffsets(testenv.Context(t), group, request) })
}

func committed(t *testing.T, cluster *testcluster.Cluster, group string) map[kafka.TopicPartition]int64 {
	t.Helper()
	admin, offsets := kadm.NewClient(cluster.Client()), map[kafka.TopicPartition]int64{}
	testenv.Eventually(t, "the group's offsets", func() error {
		fetched, err := admin.FetchOffsets(testenv.Context(t), group)
		fetched.Each(func(o kadm.OffsetResponse) {
			offsets[kafka.TopicPartition{Topic: o.Topic, Partition: o.Partition}] = o.At
		})
		return err
	})
	return offsets
}

func committedInZooKeeper(t *testing.T, cluster *testcluster.Cluster, group string) map[kafka.TopicPartition]int64 {
	t.Helper()
	znodes, err := cluster.ZK.GroupOffsets(testenv.Context(t), group)
	testenv.Must(t, err)
	offsets := map[kafka.TopicPartition]int64{}
	for _, znode := range znodes {
		offsets[znode.TopicPartition] = znode.Offset
	}
	return offsets
}
