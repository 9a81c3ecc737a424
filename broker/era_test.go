package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// era08Settings are understood by Gregor and by Kafka 0.8.2.2.
var era08Settings = values{
	"broker.id": "1", "message.max.bytes": "1000", "num.partitions": "1",
	"offsets.topic.num.partitions": "1", "offsets.topic.replication.factor": "1",
}

// era08Transcript is what Kafka 0.8.2.2 answers to the requests of expectEra08. An interoperability test keeps it true.
const era08Transcript = `
ApiVersions: closed
ListGroups: closed
CreateTopics: closed
metadata of a new topic: error 5
metadata of a bad name: error 17
metadata: error 0, leader 1, replicas [1], ISR [1]
produce: error 0, offset 0
produce again: error 0, offset 2
produce with a bad CRC: error 2, offset -1
produce too much: error 10, offset -1
produce to no partition: error 3, offset -1
produce to the offsets topic: error 17, offset -1
fetch: error 0, high watermark 3, 00000000000000010000000fc8d66b880000ffffffff000000016200000000000000020000000fbfd15b1e0000ffffffff0000000163
fetch with a low limit: error 0, high watermark 3, 00000000000000000000000f51df3a320000ffff
fetch at the end: error 0, high watermark 3, 
fetch past the end: error 1, high watermark -1, 
fetch from no topic: error 3, high watermark -1, 
offsets before -1: error 0, [3 0]
offsets before -2: error 0, [0]
offsets before 1000: error 0, []
first coordinator lookup: error 15
OffsetFetch v0 before a commit: error 3, offset -1, metadata ""
OffsetCommit v0 with long metadata: error 12
OffsetCommit v0: error 0
OffsetFetch v0: error 0, offset 1, metadata ""
OffsetFetch v1 before a commit: error 0, offset -1, metadata ""
OffsetCommit v1 with long metadata: error 12
OffsetCommit v1: error 0
OffsetFetch v1: error 0, offset 2, metadata "note"
`

type era08Replay struct {
	*raw
	transcript strings.Builder
}

func (r *era08Replay) note(format string, args ...any) {
	fmt.Fprintf(&r.transcript, format+"\n", args...)
}

func expectEra08(t *testing.T, addr string) {
	t.Helper()
	r := &era08Replay{raw: dialRaw(t, addr)}
	r.note("")
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.ListGroups, kmsg.CreateTopics} {
		later := dialRaw(t, addr)
		later.send(key.Request(), 0)
		later.expectHangUp()
		r.note("%s: closed", key.Name())
	}
	r.replayMetadata()
	r.replayRecords()
	r.replayOffsets()
	if diff := cmp.Diff(strings.Split(era08Transcript, "\n"), strings.Split(r.transcript.String(), "\n")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func (r *era08Replay) replayMetadata() {
	describe := func(topic string) kmsg.MetadataResponseTopic {
		return ask[*kmsg.MetadataResponse](r.raw, metadataRequest(topic), 0).Topics[0]
	}
	var first int16
	testenv.Eventually(r.t, "the broker's registration", func() error { // Kafka 0.8 listens before that.
		if first = describe("t").ErrorCode; first == kerr.UnknownServerError.Code {
			return kerr.UnknownServerError
		}
		return nil
	})
	r.note("metadata of a new topic: error %d", first)
	r.note("metadata of a bad name: error %d", describe("a b").ErrorCode)
	r.create("t")
	testenv.Eventually(r.t, "the leader", func() error { return kerr.ErrorForCode(r.listOffsets("t", -1, 0).ErrorCode) })
	p := describe("t").Partitions[0]
	r.note("metadata: error %d, leader %d, replicas %v, ISR %v", p.ErrorCode, p.Leader, p.Replicas, p.ISR)
}

func (r *era08Replay) replayRecords() {
	produce := func(what, topic string, partition int32, records []byte) {
		answer := r.tryProduce(produceRequest(topic, partition, 1, records), 0)
		r.note("%s: error %d, offset %d", what, answer.ErrorCode, answer.BaseOffset)
	}
	damaged := recordsFor(0, "x")
	damaged[len(damaged)-1]++
	produce("produce", "t", 0, recordsFor(0, "a", "b"))
	produce("produce again", "t", 0, recordsFor(0, "c"))
	produce("produce with a bad CRC", "t", 0, damaged)
	produce("produce too much", "t", 0, recordsFor(0, strings.Repeat("x", 2000)))
	produce("produce to no partition", "t", 7, recordsFor(0, "x"))
	produce("produce to the offsets topic", "__consumer_offsets", 0, recordsFor(0, "x"))

	fetch := func(what, topic string, offset int64, maxBytes int32) {
		answer := r.fetch(fetchRequest(topic, 1, offset, maxBytes), 0)
		r.note("%s: error %d, high watermark %d, %x", what, answer.ErrorCode, answer.HighWatermark, answer.RecordBatches)
	}
	fetch("fetch", "t", 1, 1000)
	fetch("fetch with a low limit", "t", 0, 20)
	fetch("fetch at the end", "t", 3, 1000)
	fetch("fetch past the end", "t", 4, 1000)
	fetch("fetch from no topic", "missing", 0, 1000)
	for _, timestamp := range []int64{-1, -2, 1000} {
		answer := r.listOffsets("t", timestamp, 0)
		r.note("offsets before %d: error %d, %v", timestamp, answer.ErrorCode, answer.OldStyleOffsets)
	}
}

func (r *era08Replay) replayOffsets() {
	locate := func() int16 {
		return ask[*kmsg.FindCoordinatorResponse](r.raw, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}, 0).ErrorCode
	}
	fetch := func(version int16) kmsg.OffsetFetchResponseTopicPartition {
		request := &kmsg.OffsetFetchRequest{Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
		return ask[*kmsg.OffsetFetchResponse](r.raw, request, version).Topics[0].Partitions[0]
	}
	commit := func(version int16, metadata string) int16 {
		request := &kmsg.OffsetCommitRequest{Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
			{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: int64(version) + 1, Timestamp: -1, Metadata: &metadata}}},
		}}
		return ask[*kmsg.OffsetCommitResponse](r.raw, request, version).Topics[0].Partitions[0].ErrorCode
	}
	r.note("first coordinator lookup: error %d", locate())
	testenv.Eventually(r.t, "the coordinator", func() error { return kerr.ErrorForCode(max(locate(), fetch(1).ErrorCode)) })
	for version := range int16(2) {
		before := fetch(version)
		r.note("OffsetFetch v%d before a commit: error %d, offset %d, metadata %q", version, before.ErrorCode, before.Offset, *before.Metadata)
		r.note("OffsetCommit v%d with long metadata: error %d", version, commit(version, strings.Repeat("x", 5000)))
		r.note("OffsetCommit v%d: error %d", version, commit(version, "note"))
		after := fetch(version)
		r.note("OffsetFetch v%d: error %d, offset %d, metadata %q", version, after.ErrorCode, after.Offset, *after.Metadata)
	}
}

func TestEra08AnswersAsKafka08Did(t *testing.T) {
	expectEra08(t, startLone(t, with(era08Settings, values{"gregor.era": "0.8"})).Addr())
}

func TestEra08ReplicatesInTodaysProtocolAndServesClientsNoneOfIt(t *testing.T) {
	first := startLone(t, values{"gregor.era": "0.8", "default.replication.factor": "2", "min.insync.replicas": "2"})
	second := startLone(t, with(first.settings, values{"broker.id": "2", "log.dirs": t.TempDir()}))
	leader := ask[*kmsg.MetadataResponse](dialRaw(t, second.Addr()).create("t"), metadataRequest("t"), 0).Topics[0].Partitions[0].Leader
	dialRaw(t, map[int32]lone{1: first, 2: second}[leader].Addr()).create("t").produce("t", 0, "replicated")

	for key, version := range map[kmsg.Key]int16{kmsg.Produce: 1, kmsg.Fetch: 1, kmsg.Metadata: 1, kmsg.OffsetCommit: 2, kmsg.JoinGroup: 0} {
		r := dialRaw(t, first.Addr())
		r.send(key.Request(), version)
		r.expectHangUp()
	}
	first.awaitLog(t, "can lose acknowledged records")
}

func TestEra08HasTheFilesZnodesAndDefaultsOfKafka08(t *testing.T) {
	ctx := testenv.Context(t)
	b := startLone(t, values{"gregor.era": "0.8", "log.cleanup.policy": "compact", "offsets.topic.replication.factor": "3"})
	zk := zktest.Dial(t, zkmeta.Config{Connect: b.settings["zookeeper.connect"]})
	r := dialRaw(t, b.Addr()).create("t").create(kafka.OffsetsTopic)
	r.produce("t", 0, "no key")
	expectCode(t, "1,000,100 bytes", r.tryProduce(produceRequest("t", 0, 1, recordsFor(0, strings.Repeat("x", 1_000_100))), 0).ErrorCode, kerr.MessageTooLarge)
	twoAcks := produceRequest("t", 0, 2, recordsFor(0, "stored, but by one replica only"))
	twoAcks.TimeoutMillis = 1
	expectCode(t, "acks=2", r.tryProduce(twoAcks, 0).ErrorCode, kerr.RequestTimedOut)

	files := func() (listed []string) {
		entries, err := os.ReadDir(filepath.Join(b.settings["log.dirs"], "t-0"))
		testenv.Must(t, err)
		for _, entry := range entries {
			info, err := entry.Info()
			testenv.Must(t, err)
			listed = append(listed, fmt.Sprint(filepath.Ext(entry.Name()), " ", info.Size()))
		}
		return listed
	}
	testenv.WantEqual(t, "the files", files(), []string{".index 10485760", ".log 89"})
	root, err := zk.Children(ctx, "/")
	testenv.Must(t, err)
	root = slices.DeleteFunc(root, func(name string) bool { return name == "zookeeper" })
	testenv.WantEqual(t, "the root", strings.Join(root, " "), "admin brokers config consumers controller controller_epoch")
	testenv.WantEqual(t, "the topic", zktest.Get(t, zk, "/brokers/topics/t"), `{"version":1,"partitions":{"0":[1]}}`)
	testenv.WantPhrases(t, zktest.Get(t, zk, "/brokers/ids/1"), `"version":1`)

	testenv.Must(t, zk.RequestDelete(ctx, "t"))
	r.create("after") // The controller has seen the request by now.
	testenv.Must(t, b.Stop(ctx))
	testenv.WantEqual(t, "the files after a stop", files(), []string{".index 0", ".log 89"})

	// In today's era it is the same cluster, and keeps its formats until they are raised.
	b = startLone(t, with(b.settings, values{"gregor.era": "current", "log.cleanup.policy": "delete", "delete.topic.enable": "false"}))
	r = dialRaw(t, b.Addr()).create("t")
	testenv.Must(t, hold.Raise(ctx, zk))
	r.produce("t", 9, "later")
	r.expectContents("t", "no key", "stored, but by one replica only", "later")
}
