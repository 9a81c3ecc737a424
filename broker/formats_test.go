package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// storedMagics lists the formats in the segments of the partitions that match a pattern.
func storedMagics(t *testing.T, logDir, pattern string) (magics []int8) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(logDir, pattern, "*.log"))
	testenv.Must(t, err)
	for _, path := range segments {
		for batch, err := range commitlog.SoundBatches(path) {
			testenv.Must(t, err)
			magics = append(magics, batch.Magic())
		}
	}
	slices.Sort(magics)
	return slices.Compact(magics)
}

func idempotentBatch(content string) []byte {
	return batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 0, 0 }, content)
}

func TestEveryClientWritesAndReadsEachStoredFormat(t *testing.T) {
	for magic, release := range []string{"0.8.2", "0.10.2", "0.11.0"} {
		b := startLone(t, values{"log.message.format.version": release})
		r := dialRaw(t, b.Addr()).create("t")
		var want []string
		for _, version := range r.versionsOf(kmsg.Produce) {
			want = append(want, fmt.Sprint("a", version), fmt.Sprint("b", version))
			r.produce("t", version, want[len(want)-2:]...)
		}
		for _, version := range r.versionsOf(kmsg.Fetch) {
			if version <= 12 { // Later ones name topics by id.
				testenv.WantEqual(t, fmt.Sprintf("%s, Fetch v%d", release, version), contentsOf(t, r.fetch(fetchRequest("t", 1, 0, 1<<20), version).RecordBatches), want)
			}
		}
		testenv.WantEqual(t, "the formats stored for "+release, storedMagics(t, b.settings["log.dirs"], "t-0"), []int8{int8(magic)})
	}
}

func TestAnOldClientIsSentItsOwnFormatAsItIsStored(t *testing.T) {
	b := startLone(t, values{"log.message.format.version": "0.8.2", "log.message.downconversion.enable": "false", "log.segment.bytes": "1000"})
	r := dialRaw(t, b.Addr()).create("t")
	for range 100 {
		r.produce("t", 0, "0123456789")
	}
	segments, err := filepath.Glob(filepath.Join(b.settings["log.dirs"], "t-0", "*.log"))
	testenv.Must(t, err)
	testenv.WantEqual(t, "the second of four segments", []string{fmt.Sprint(len(segments)), filepath.Base(segments[1])}, []string{"4", "00000000000000000027.log"})
	first, err := os.ReadFile(segments[0])
	testenv.Must(t, err)
	testenv.WantEqual(t, "a fetch", r.fetch(fetchRequest("t", 1, 0, 1<<20), 0).RecordBatches, first)
	testenv.WantEqual(t, "a fetch of 40 bytes", r.fetch(fetchRequest("t", 1, 0, 40), 0).RecordBatches, first[:40])
	testenv.WantEqual(t, "a fetch of 20 bytes", r.fetch(fetchRequest("t", 1, 0, 20), 0).RecordBatches, first[:20])
}

func TestEachCodecIsStoredAsOneOldMessage(t *testing.T) {
	b := startLone(t, values{"log.message.format.version": "0.8.2"})
	r := dialRaw(t, b.Addr()).create("t")
	for i, c := range [][2]record.Codec{{record.Gzip, record.Gzip}, {record.Snappy, record.Snappy}, {record.LZ4, record.Snappy}, {record.Zstd, record.Gzip}} {
		var builder record.Builder
		builder.Add(1, nil, []byte("x"), nil)
		builder.Add(2, nil, []byte("y"), nil)
		batch, err := builder.Finish(c[0])
		testenv.Must(t, err)
		expectCode(t, c[0].String(), r.tryProduce(produceRequest("t", 0, 1, batch), 7).ErrorCode, nil)
		wrapper := record.Batch(r.fetch(fetchRequest("t", 1, int64(2*i+1), 1<<20), 0).RecordBatches)
		inner, err := wrapper.Decode(1 << 10)
		testenv.Must(t, err)
		testenv.WantEqual(t, "codec and inner offsets", []int64{int64(wrapper.Codec()), inner[0].Offset, inner[1].Offset}, []int64{int64(c[1]), int64(2 * i), int64(2*i + 1)})
	}
}

func TestWhatAnOldFormatCannotHoldIsRefusedWithTheWayToRaiseIt(t *testing.T) {
	b := startLone(t, values{"inter.broker.protocol.version": "0.10.2"})
	r := dialRaw(t, b.Addr()).create("t")
	var builder record.Builder
	builder.Add(1, nil, []byte("x"), []record.Header{{Key: []byte("h")}})
	withHeader, err := builder.Finish(record.Gzip)
	testenv.Must(t, err)
	for _, batch := range [][]byte{withHeader, idempotentBatch("x")} {
		answer := r.tryProduce(produceRequest("t", 0, -1, batch), 9)
		expectCode(t, "the answer", answer.ErrorCode, kerr.UnsupportedForMessageFormat)
		testenv.WantPhrases(t, *answer.ErrorMessage, "gregor formats --raise")
	}
	testenv.WantEqual(t, "lines in the log", strings.Count(b.log.String(), "gregor formats --raise"), 1)
	r.expectContents("t")
}

// leftByKafka has the znodes of an old release, with one topic that it never deleted.
func leftByKafka(t *testing.T, added ...string) (*zkmeta.Conn, string) {
	connect := zktest.Connect(t)
	zk := zktest.Dial(t, zkmeta.Config{Connect: connect, CreateChroot: true})
	for _, path := range append(added, "/admin/delete_topics/t", "/brokers/ids", "/config/changes", "/consumers") {
		zktest.Put(t, zk, path, `{"version":"1","id":"AAAAAAAAAAAAAAAAAAAAAQ"}`)
	}
	zktest.Put(t, zk, "/controller_epoch", "1")
	zktest.Put(t, zk, "/brokers/topics/t", `{"version":1,"partitions":{"0":[1]}}`)
	return zk, connect
}

func TestATakeoverKeepsTheFormatsOfTheReleaseThatItFinds(t *testing.T) {
	for _, c := range []struct {
		znodes  []string
		release kafka.Release
		// The first bytes of a commit's key and value are their versions.
		keyVersion, valueVersion byte
	}{
		{nil, hold.Kafka08, 0, 0},
		{[]string{"/isr_change_notification"}, hold.Kafka09, 1, 0},
		{[]string{"/isr_change_notification", "/cluster/id"}, hold.Kafka0101, 1, 0},
		{[]string{"/isr_change_notification", "/cluster/id", "/latest_producer_id_block"}, kafka.LatestRelease, 1, 3},
	} {
		t.Run(c.release.String(), func(t *testing.T) {
			ctx := testenv.Context(t)
			zk, connect := leftByKafka(t, c.znodes...)
			b := startLone(t, values{"zookeeper.connect": connect, "offsets.topic.num.partitions": "1"})
			held, err := hold.Read(ctx, zk.Reader)
			testenv.Must(t, err)
			testenv.WantEqual(t, "the hold", held.Release, c.release)

			r := dialRaw(t, b.Addr()).create("t")
			r.produce("t", 9, "x")
			commits := kadm.Offsets{}
			commits.AddOffset("t", 0, 1, -1)
			testenv.Must(t, kadm.NewClient(testenv.NewClient(t, []string{b.Addr()})).CommitAllOffsets(ctx, "g", commits))
			testenv.WantEqual(t, "the formats", storedMagics(t, b.settings["log.dirs"], "*-0"), []int8{c.release.Magic()})
			commit, err := record.Batch(r.fetch(fetchRequest(kafka.OffsetsTopic, 1, 0, 1<<20), 12).RecordBatches).Decode(1 << 10)
			testenv.Must(t, err)
			testenv.WantEqual(t, "the commit's versions", []byte{commit[0].Key[1], commit[0].Value[1]}, []byte{c.keyVersion, c.valueVersion})
		})
	}
}

func TestAHeldClusterRefusesWhatTheOldReleaseWouldMisreadUntilItIsRaised(t *testing.T) {
	ctx := testenv.Context(t)
	zk, connect := leftByKafka(t)
	b := startLone(t, values{"zookeeper.connect": connect, "group.initial.rebalance.delay.ms": "0"})
	r := dialRaw(t, b.Addr()).create("t").create("new")
	r.produce("t", 0, "old")
	large := recordsFor(0, strings.Repeat("x", 1_000_100))
	expectCode(t, "a message that Kafka 0.8 would cut", r.tryProduce(produceRequest("t", 0, 1, large), 0).ErrorCode, kerr.MessageTooLarge)
	testenv.WantErrorIs(t, topics.AlterConfig(ctx, zk, zkmeta.TopicEntity("t"), values{"retention.ms": "-1"}, nil), kerr.InvalidConfig, "--raise")
	testenv.WantErrorIs(t, topics.AlterConfig(ctx, zk, zkmeta.BrokerEntity(-1), values{"log.retention.ms": "1"}, nil), kerr.InvalidConfig, "--raise")
	testenv.WantErrorIs(t, clients.Edit(ctx, zk, clients.User("alice"), nil), kerr.InvalidRequest, "--raise")
	testenv.WantPhrases(t, zktest.Get(t, zk, "/brokers/topics/new"), `"version":1`, `"topic_id"`)

	// A group of the new consumer works, though Kafka 0.8 has no record for its members.
	member := testenv.NewClient(t, []string{b.Addr()}, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))
	testenv.Must(t, member.CommitRecords(ctx, member.PollFetches(ctx).Records()...))
	member.Close()
	testenv.WantEqual(t, "the formats", storedMagics(t, b.settings["log.dirs"], "*-?"), []int8{0})

	testenv.Must(t, hold.Raise(ctx, zk))
	testenv.Eventually(t, "an idempotent batch to be taken", func() error {
		return kerr.ErrorForCode(r.tryProduce(produceRequest("t", 0, -1, idempotentBatch("new")), 9).ErrorCode)
	})
	testenv.Must(t, b.Stop(ctx))
	b = startLone(t, b.settings)
	r = dialRaw(t, b.Addr()).create("t")
	r.produce("t", 0, "newer")
	r.expectContents("t", "old", "new", "newer")
	testenv.WantEqual(t, "the formats", storedMagics(t, b.settings["log.dirs"], "t-0"), []int8{0, 2})
}

func TestAKafkaThatHasTakenItsClusterBackIsNotJoined(t *testing.T) {
	ctx := testenv.Context(t)
	zk, connect := leftByKafka(t, "/isr_change_notification")
	testenv.Must(t, startLone(t, values{"zookeeper.connect": connect}).Stop(ctx))
	zktest.Put(t, zk, "/brokers/ids/1", `{"version":2,"host":"localhost","port":1,"endpoints":["PLAINTEXT://localhost:1"]}`)
	testenv.WantError(t, hold.RefuseLiveKafka(ctx, zk), "broker 1 of this cluster is Apache Kafka")
	testenv.WantError(t, hold.Raise(ctx, zk), "Apache Kafka", "Nothing was changed")
}

func TestAFormerLeaderCutsJustItsUncommittedMessages(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.createWith("t", values{"message.format.version": "0.8.2"}, []int32{1, 2})
	produce := func(acks int16, contents ...string) {
		s.atLeader(tp, func(r *raw) error {
			return kerr.ErrorForCode(r.tryProduce(produceRequest("t", 0, acks, recordsFor(0, contents...)), 0).ErrorCode)
		})
	}
	produce(-1, "a")
	s.kill(2, 1)
	// Broker 1 had taken one more message, which broker 2 never got.
	segment := filepath.Join(s.dirs[1], "t-0", "00000000000000000000.log")
	stored, err := os.ReadFile(segment)
	testenv.Must(t, err)
	extra := recordsFor(0, "-", "lost")[len(stored):]
	testenv.Must(t, os.WriteFile(segment, append(stored, extra...), 0o600))
	zktest.Put(t, s.zk, "/brokers/topics/t/partitions/0/state", `{"controller_epoch":1,"leader":-1,"version":1,"leader_epoch":9,"isr":[2]}`)

	s.start(2)
	produce(-1, "b", "c")
	s.start(1)
	s.awaitISR(tp, 1, 2)
	if got, want := s.bytesOf(1, "t-0"), s.bytesOf(2, "t-0"); got != want || strings.Contains(got, "lost") {
		t.Errorf("broker 1 has %q, and the leader %q", got, want)
	}
	s.expectNoStrays()
}

func TestASettingThatWouldChangeSomethingInKafkaIsNotIgnoredInSilence(t *testing.T) {
	for name, value := range (values{
		"log.preallocate": "true", "log.segment.delete.delay.ms": "5", "compression.zstd.level": "9", "offsets.commit.required.acks": "1",
		"metric.reporters": "a.Reporter", "log.cleaner.io.max.bytes.per.second": "5", "offsets.topic.compression.codec": "1", "quota.producer.default": "5",
	}) {
		config, err := broker.NewConfig(values{"zookeeper.connect": "zk:1", "log.dirs": "d", name: value})
		testenv.Must(t, err)
		testenv.WantPhrases(t, strings.Join(config.Warnings(), "\n"), name)
	}
	b := startLone(t, nil)
	zk := zktest.Dial(t, zkmeta.Config{Connect: b.settings["zookeeper.connect"]})
	_, err := topics.Create(testenv.Context(t), zk, topics.Spec{Name: "t", Partitions: 1, ReplicationFactor: 1, Config: values{"preallocate": "true"}})
	testenv.Must(t, err)
	b.awaitLog(t, "preallocate=true has no effect")
}

func TestOffsetsThatALeaderLostAreNotUsedAgainByItsSuccessor(t *testing.T) {
	s, tp := startSite(t, 1, 2), part("t", 0)
	s.createWith("t", values{"message.format.version": "0.8.2"}, []int32{1, 2})
	produce := func(contents ...string) (offset int64) {
		s.atLeader(tp, func(r *raw) error {
			answer := r.tryProduce(produceRequest("t", 0, -1, recordsFor(0, contents...)), 0)
			offset = answer.BaseOffset
			return kerr.ErrorForCode(answer.ErrorCode)
		})
		return offset
	}
	produce("a")
	s.stopCleanly(2)
	produce("b", "c")
	s.stopCleanly(1)
	testenv.Must(t, os.Truncate(filepath.Join(s.dirs[1], "t-0"+firstSegment+".log"), int64(len(recordsFor(0, "a")))))
	s.start(1, 2)
	s.kill(s.awaitISR(tp, 1, 2).Leader)
	testenv.WantEqual(t, "the next offset", produce("d"), 3)
}
