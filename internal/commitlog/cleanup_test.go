package commitlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

func TestRetention(t *testing.T) {
	for _, c := range []struct {
		setting   string
		committed int64
		want      string
	}{
		{"retention.bytes=400", 10, "[6 9]"},
		{"retention.bytes=401", 10, "[3 6 9]"},
		{"retention.ms=6", 10, "[3 6 9]"},
		{"retention.ms=0", 10, "[10]"},
		{"retention.ms=0", 8, "[6 9]"},
		{"retention.ms=-1", 10, "[0 3 6 9]"},
	} {
		f := newFixture(t, "segment.bytes=300", c.setting)
		f.fill(10)
		f.log.SetHighWatermark(c.committed)
		f.store.enforceRetention()
		equal(t, fmt.Sprint(c), f.bases(), c.want)
		f.restart()
		f.wantFilled(f.log.segments[0].base, 10)
		if first := f.names(logPath)[0]; !strings.HasPrefix(first, format.FileName(f.log.StartOffset(), ".")) {
			t.Errorf("%v left %s", c, first)
		}
	}
}

func TestRetentionSparesWhatItKnowsNothingOf(t *testing.T) {
	f := newFixture(t)
	f.fill(3)
	must(t, f.store.Close())
	f.pass(30 * 24 * time.Hour)
	store, err := open(f.config, Options{BrokerID: 1, Disk: f.disk, Now: f.now})
	must(t, err)
	store.enforceRetention()
	equal(t, "start of a log with no settings", store.Logs()[0].StartOffset(), 0)
}

func TestOldTimestampDoesNotExpireNewerRecordsThatHaveNone(t *testing.T) {
	f := newFixture(t, "retention.ms=1000")
	f.fill(1)
	f.pass(time.Minute)
	_, err := appendBatch(f.log, buildBatch(t, record.None, entry{time: record.NoTimestamp}), 0)
	must(t, err)
	f.log.SetHighWatermark(2)
	f.restart()
	f.store.enforceRetention()
	equal(t, "start", f.log.StartOffset(), 0)
	f.pass(time.Minute)
	f.store.enforceRetention()
	equal(t, "start a minute later", f.log.StartOffset(), 2)
}

// put appends and commits one batch for each word, such as "a=1,b=".
func (f *fixture) put(words string) { f.appendSets(record.None, 0, words) }

func (f *fixture) appendSets(codec record.Codec, epoch int32, words string) {
	for word := range strings.FieldsSeq(words) {
		var entries []entry
		for pair := range strings.SplitSeq(word, ",") {
			key, value, _ := strings.Cut(pair, "=")
			entries = append(entries, entry{time: f.nowMs.Load(), key: key, value: value})
		}
		_, err := appendBatch(f.log, buildBatch(f.t, codec, entries...), epoch)
		must(f.t, err)
	}
	f.log.SetHighWatermark(noBound)
}

func (f *fixture) seal() {
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	must(f.t, f.log.roll(f.log.EndOffset()))
}

func (f *fixture) compacted() string {
	must(f.t, f.log.compact(&f.topic))
	var words []string
	for _, e := range f.entries() {
		words = append(words, fmt.Sprintf("%d:%s=%s", e.offset, e.key, e.value))
	}
	return strings.Join(words, " ")
}

func TestTombstoneStaysForItsTime(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "delete.retention.ms=1000")
	f.put("a=1,b=1 c=1 a=2,b=")
	f.seal()
	f.put("a=3")
	f.pass(time.Hour)
	equal(t, "at first", f.compacted(), "2:c=1 3:a=2 4:b= 5:a=3")
	f.pass(999 * time.Millisecond)
	equal(t, "just before the horizon", f.compacted(), "2:c=1 3:a=2 4:b= 5:a=3")
	f.pass(time.Millisecond)
	equal(t, "at the horizon", f.compacted(), "2:c=1 3:a=2 5:a=3")
	equal(t, "operations once all is done", len(f.count("", func() { f.store.compact() })), 0)
}

func TestCompactionLeavesKafkaNoEmptyBatchAmongTransactions(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "delete.retention.ms=0")
	open := func() {
		var err error
		f.log, err = f.store.Create(kafka.TopicPartition{Topic: kafka.TransactionsTopic}, kafka.ID{2}, f.topic)
		must(t, err)
		f.log.SetReplicatedTo(noBound)
	}
	open()
	f.put("a=1 b=1")
	f.seal()
	f.put("b=2 a=")
	f.seal()
	f.topic.SegmentBytes = int32(f.log.segments[0].size) // So the two are not merged.
	for range 2 {
		f.pass(time.Hour)
		equal(t, "records", f.compacted(), "2:b=2 3:a=") // A follower needs the last to reach the end.
	}
	f.restart()
	open()
	must(t, f.log.audit(unpaced))
	equal(t, "damaged", f.log.Damaged(), false)
	for batch, err := range f.log.Scan(0, noBound) {
		if must(t, err); batch.Count() == 0 {
			t.Errorf("the batch at offset %d is empty", batch.BaseOffset())
		}
	}
}

func TestWhenCompactionRuns(t *testing.T) {
	const untouched, compacted = "0:a=1 1:a=2", "1:a=2"
	f := newFixture(t, "cleanup.policy=compact", "min.compaction.lag.ms=1000")
	f.put("a=1 a=2")
	f.seal()
	equal(t, "within the least lag", f.compacted(), untouched)
	f.pass(time.Second)
	f.log.SetHighWatermark(1)
	equal(t, "uncommitted", f.compacted(), untouched)
	f.log.SetHighWatermark(2)
	equal(t, "after the least lag", f.compacted(), compacted)

	f = newFixture(t, "cleanup.policy=compact", "max.compaction.lag.ms=1000")
	f.put("a=1 b=1 c=1")
	f.seal()
	f.compacted()
	f.put("a=2")
	f.seal()
	f.put("b=2")
	equal(t, "too little is dirty", f.compacted(), "0:a=1 1:b=1 2:c=1 3:a=2 4:b=2")
	f.pass(2 * time.Second)
	equal(t, "after the greatest lag", f.compacted(), "2:c=1 3:a=2 4:b=2")
	equal(t, "segments", f.bases(), "[0 5]")
}

func TestCompactionWithRoomForTwoKeys(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0")
	f.store.config.CleanerBufferBytes = 2 * bytesPerKey
	f.put("a=1,b=1,c=1,a=2,b=2,c=2,d=")
	f.seal()
	var reached []int64
	for range 4 {
		f.compacted()
		reached = append(reached, f.log.compactedTo.Load())
	}
	equal(t, "progress", fmt.Sprint(reached), "[2 4 6 7]")
	equal(t, "records", f.compacted(), "3:a=2 4:b=2 5:c=2 6:d=")
}

func TestCleanerThreadsShareTheLogsAndTheMemory(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact")
	f.store.config.CleanerThreads, f.store.config.CleanerBufferBytes = 2, 4*bytesPerKey
	for partition := range int32(5) {
		var err error
		f.log, err = f.store.Create(kafka.TopicPartition{Topic: haha0.Topic, Partition: partition}, hahaID, f.topic)
		must(t, err)
		f.put("a=1,a=2,b=1,c=1")
		f.seal()
	}
	f.store.compact()
	for _, f.log = range f.store.Logs() {
		equal(t, "the first offset left", f.entries()[0].offset, 1)
		equal(t, "the offset after two keys", f.log.compactedTo.Load(), 3)
	}
}

func TestCompactionKeepsAProducersLastSequence(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact")
	f.send(1, 0, 0)
	f.put("a=2,b=2")
	f.seal()
	equal(t, "records", f.compacted(), "2:a=2 3:b=2")
	follower := newFixture(t)
	_, err := follower.log.AppendReplicated(f.read(0, noBound, 1000))
	must(t, err)
	equal(t, "at a new follower", follower.send(1, 0, 0), "duplicate of 0")
}

func TestCompactionSkipsSegmentsBelowTheStart(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "segment.bytes=300")
	f.fill(7)
	must(t, f.log.AdvanceStartOffset(3))
	f.edit(f.log.pathOf(0, format.Log), flip(batchSize-2)) // recovery does not check those
	equal(t, "records", strings.Count(f.compacted(), "k="), 2)
}

func TestCompactionGivesWayToTruncation(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "segment.bytes=300")
	f.fill(7)
	f.disk.SetFault(func(op disktest.Op, path string) error {
		if op == disktest.Open && strings.HasSuffix(path, format.Cleaned) {
			f.log.waiting.Store(1)
		}
		return nil
	})
	wantError(t, f.log.compact(&f.topic), errInterrupted)
	f.wantFilled(0, 7)
	if names := f.names(logPath); slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, format.Cleaned) }) {
		t.Errorf("left behind: %v", names)
	}
}
