package commitlog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

var oldCodecs = []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4}

// heldFixture is a log of a cluster that was taken over from a release.
func heldFixture(t tester, release kafka.Release, settings ...string) *fixture {
	f := &fixture{t: t, config: DefaultConfig(), topic: topicConfig(t, settings...).HeldAt(release)}
	f.nowMs.Store(startTime)
	f.disk = disktest.New(f.now)
	f.config.Dirs, f.config.MaxOpenFiles, f.config.RecoveryThreads = []string{"/"}, 4, 1
	must(t, f.open())
	return f
}

func eachOldFormat(t *testing.T, test func(*testing.T, kafka.Release, record.Codec)) {
	for _, release := range []kafka.Release{{0, 8, 2}, {0, 10, 1}} {
		for _, codec := range oldCodecs {
			t.Run(fmt.Sprint(release, "/", codec), func(t *testing.T) { test(t, release, codec) })
		}
	}
}

func (f *fixture) wantMessages(want string) {
	f.t.Helper()
	var got []string
	for _, e := range f.entries() {
		got = append(got, fmt.Sprintf("%d:%s=%s", e.offset, e.key, e.value))
	}
	equal(f.t, "the records", strings.Join(got, " "), want)
	for batch, err := range f.log.Scan(f.log.StartOffset(), noBound) {
		must(f.t, err)
		equal(f.t, "magic", batch.Magic(), f.topic.Magic())
	}
	must(f.t, f.log.audit(unpaced))
	equal(f.t, "damaged", f.log.Damaged(), false)
}

func (f *fixture) epochOfEach() string {
	var each []int32
	for offset := f.log.StartOffset(); offset < f.log.EndOffset(); offset++ {
		each = append(each, f.log.EpochAt(offset))
	}
	return fmt.Sprint(each)
}

func (f *fixture) follow(leader *fixture) {
	f.t.Helper()
	for end := f.log.EndOffset(); end < leader.log.EndOffset(); end = f.log.EndOffset() {
		_, err := f.log.AppendReplicated(leader.read(end, noBound, 1<<20), leader.log.EpochsFrom(end)...)
		must(f.t, err)
	}
}

func (f *fixture) rollAndCompact() {
	f.t.Helper()
	f.seal()
	must(f.t, f.log.compact(&f.topic))
}

func TestMessagesKeepTheirEpochsThroughCopyingTruncationAndACrash(t *testing.T) {
	eachOldFormat(t, func(t *testing.T, release kafka.Release, codec record.Codec) {
		leader, follower := heldFixture(t, release, "segment.bytes=200"), heldFixture(t, release, "segment.bytes=200", "flush.messages=1")
		leader.appendSets(codec, 1, "a=1,b=2 c=3")
		leader.appendSets(codec, 4, "d=4,e=5 f=6,g=7")
		follower.follow(leader)
		equal(t, "segments", follower.bases(), leader.bases())
		equal(t, "the same bytes", bytes.Equal(follower.allBytes(), leader.allBytes()), true)

		must(t, follower.log.TruncateTo(3))
		follower.appendSets(codec, 2, "x=8")
		follower.crash(nil)
		must(t, follower.open())
		follower.wantMessages("0:a=1 1:b=2 2:c=3 3:x=8")
		equal(t, "epochs", follower.epochOfEach(), "[1 1 1 2]")
		leader.restart()
		equal(t, "the leader's epochs", leader.epochOfEach(), "[1 1 1 4 4 4 4]")
	})
}

func TestNoCrashLeavesAMessageWithTheWrongEpoch(t *testing.T) {
	for seed := range uint64(100) {
		f := heldFixture(t, kafka.Release{0, 8, 2}, "segment.bytes=100")
		for epoch := range int32(4) {
			f.appendSets(record.None, epoch, fmt.Sprintf("k=%d k=%d", epoch, epoch))
			if uint64(epoch) == seed%4 {
				must(t, f.log.Flush())
			}
		}
		f.crash(rand.New(rand.NewPCG(seed, 0)))
		must(t, f.open())
		for _, e := range f.entries() {
			equal(t, fmt.Sprint("seed ", seed, ": the epoch of offset ", e.offset), fmt.Sprint(f.log.EpochAt(e.offset)), e.value)
		}
	}
}

func TestAHeldLogHasNoFileThatAnOldKafkaWouldLetGoStale(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2}, "segment.bytes=60")
	f.appendSets(record.None, 3, "a=1,b=2 c=3,d=4")
	must(t, f.log.AdvanceStartOffset(3))
	f.restart()
	equal(t, "start", f.log.StartOffset(), 3)
	must(t, f.store.Close())
	for _, name := range f.names(logPath) {
		if strings.HasSuffix(name, format.Deleted) { // as Kafka does
			f.edit(logPath+"/"+name, func([]byte) []byte { return nil })
		} else if !strings.HasSuffix(name, format.Log) && !strings.HasSuffix(name, format.OffsetIndex) {
			t.Errorf("it has %s", name)
		}
	}
	// Kafka may have made the topic anew, and then our start offset would hide its records.
	must(t, f.open())
	f.wantMessages("0:a=1 1:b=2 2:c=3 3:d=4")
	equal(t, "epochs", f.epochOfEach(), "[-1 -1 -1 -1]")
}

func TestARaisedLogKeepsItsEpochsAndGetsKafkasFiles(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2}, "flush.messages=1")
	f.appendSets(record.Gzip, 1, "a=1,b=2")
	f.topic = topicConfig(t, "flush.messages=1")
	f.log.SetConfig(f.topic)
	f.appendSets(record.None, 2, "c=3")
	f.crash(nil)
	must(t, f.open())
	equal(t, "epochs after a crash", f.epochOfEach(), "[1 1 2]")
	f.appendSets(record.None, 3, "d=4")
	f.restart()
	equal(t, "epochs", f.epochOfEach(), "[1 1 2 3]")
	names := f.names(logPath)
	equal(t, fmt.Sprint("files of our own in ", names), slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "gregor") }), false)
	equal(t, "topic id", f.log.TopicID(), hahaID)
}

func TestCompactionKeepsTheOldFormat(t *testing.T) {
	eachOldFormat(t, func(t *testing.T, release kafka.Release, codec record.Codec) {
		settings := []string{"cleanup.policy=compact", "segment.bytes=150", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0"}
		f := heldFixture(t, release, settings...)
		f.appendSets(codec, 1, "a=1,b=2 c=3,a=4 c=5,d=6 d=7 b=,c=8 d=")
		f.rollAndCompact()
		const withTombstones = "3:a=4 7:b= 8:c=8 9:d="
		f.wantMessages(withTombstones)
		f.crash(nil)
		must(t, f.open())
		f.log.SetHighWatermark(noBound)
		f.wantMessages(withTombstones)

		for _, want := range []string{withTombstones, "3:a=4 8:c=8 9:d="} {
			must(t, f.log.compact(&f.topic))
			f.wantMessages(want)
			f.pass(time.Second)
		}
		follower := heldFixture(t, release, settings...)
		follower.follow(f)
		follower.wantMessages("3:a=4 8:c=8 9:d=")
	})
}

func TestAnOffsetThatKafka08CommittedIsCompactedWithLaterOnes(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	var err error
	f.log, err = f.store.Create(kafka.TopicPartition{Topic: kafka.OffsetsTopic}, hahaID, f.topic)
	must(t, err)
	f.appendSets(record.None, 0, "\x00\x00g=old \x00\x01g=new")
	f.rollAndCompact()
	f.wantMessages("1:\x00\x01g=new")
}

func TestEveryFlippedBitOfAMessageIsFoundAndMended(t *testing.T) {
	eachOldFormat(t, func(t *testing.T, release kafka.Release, codec record.Codec) {
		if codec != record.None && codec != record.Snappy {
			return
		}
		build := func(t tester) *fixture {
			f := heldFixture(t, release)
			f.appendSets(codec, 1, "a=1,b=2 c=3,d=4 e=5,f=6 g=7,h=8")
			f.pass(time.Minute)
			return f
		}
		good := build(t).allBytes()
		for bit := 0; bit < 8*len(good)/2; bit += bitStride() {
			f := build(labelled{t, new(fmt.Sprint("bit ", bit))})
			f.edit(f.log.pathOf(0, format.Log), flipBit(bit))
			must(f.t, f.log.audit(unpaced))
			equal(f.t, "damaged", f.log.Damaged(), true)
			must(f.t, f.log.Mend(t.Context(), copierOf(good, new(int)), false))
			equal(f.t, "mended", bytes.Equal(f.allBytes(), good), true)
		}
	})
}

func TestAReadChecksTheOffsetOfEveryMessage(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2})
	f.appendSets(record.None, 1, "a=1,b=2,c=3,d=4,e=5")
	f.pass(time.Minute)
	const size = 28
	f.edit(f.log.pathOf(0, format.Log), func(data []byte) []byte {
		data[2*size+7] = 3
		return data
	})
	if got := len(f.read(0, noBound, 1<<20)); got > 2*size {
		t.Errorf("a read has %d bytes, and with them the wrong offset", got)
	}
}

func TestGivingUpTheEndOfASegmentWritesNoBatch(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2}, "segment.bytes=60")
	f.appendSets(record.None, 1, "a=1,b=2 c=3,d=4")
	f.edit(f.log.pathOf(0, format.Log), flipBit(8*55))
	must(t, f.log.audit(unpaced))
	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	f.restart()
	f.wantMessages("0:a=1 2:c=3 3:d=4")
}

func TestLostOffsetsAreNotUsedAgainInAnOldFormat(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2})
	f.appendSets(record.None, 1, "a=1 b=2 c=3")
	must(t, f.store.Close())
	f.edit(f.log.pathOf(0, format.Log), func(data []byte) []byte { return data[:28] })
	must(t, f.open())
	must(t, f.log.SkipLostOffsets(2))
	f.restart()
	f.appendSets(record.Gzip, 2, "d=4")
	f.restart()
	f.wantMessages("0:a=1 3:d=4")
}

func TestASetThatGrowsPastTheLimitIsRefusedWhole(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 8, 2}, "max.message.bytes=200", "compression.type=uncompressed")
	_, err := appendBatch(f.log, buildBatch(t, record.Gzip, entry{key: "a", value: "1"}, entry{key: "b", value: strings.Repeat("x", 300)}), 0)
	wantError(t, err, kerr.MessageTooLarge)
	f.wantMessages("")
}

func TestRaisingDuringAnAppendChangesNoMessage(t *testing.T) {
	for _, value := range []string{strings.Repeat("v", 20), ""} {
		source := heldFixture(t, kafka.Release{0, 8, 2})
		source.appendSets(record.None, 1, "a="+value)
		f := heldFixture(t, kafka.Release{0, 8, 2}, "message.timestamp.type=LogAppendTime")
		admitted, err := f.log.Admit(source.allBytes(), 0)
		must(t, err)
		f.log.SetConfig(topicConfig(t, "message.timestamp.type=LogAppendTime"))
		_, err = f.log.Append(admitted, 1, Origin{})
		must(t, err)
		f.log.SetHighWatermark(noBound)
		if entries, err := readAll(f.log); err != nil || entries[0].key != "a" || entries[0].value != value {
			t.Errorf("the log has %v: %v; its CRC: %v", entries, err, record.Batch(f.allBytes()).Verify())
		}
	}
}

func TestALogHeldForKafka0100ExpiresByTheFilesTime(t *testing.T) {
	f := heldFixture(t, kafka.Release{0, 10})
	const month = 30 * 24 * 3600 * 1000
	_, err := appendBatch(f.log, buildBatch(t, record.None, entry{time: f.nowMs.Load() - month, key: "a", value: "backfill"}), 1)
	must(t, err)
	f.log.SetHighWatermark(noBound)
	must(t, f.log.expire(&f.topic))
	equal(t, "start", f.log.StartOffset(), 0)
}
