package commitlog

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

func TestSegmentsRoll(t *testing.T) {
	for setting, want := range map[string]string{
		"segment.bytes=400":      "[0 4 8]",
		"segment.ms=2":           "[0 3 6 9]",
		"segment.index.bytes=48": "[0 5]",
		"segment.jitter.ms=0":    "[0]",
	} {
		f := newFixture(t, setting, "index.interval.bytes=0")
		f.fill(10)
		equal(t, setting, f.bases(), want)
		f.wantFilled(0, 10)
	}
}

func TestSegmentWithoutTimestampsRollsByTheClock(t *testing.T) {
	f := newFixture(t, "segment.ms=1000")
	for _, wait := range []time.Duration{time.Hour, time.Second, time.Millisecond} {
		f.pass(wait)
		_, err := appendBatch(f.log, buildBatch(t, record.None, entry{time: record.NoTimestamp}), 0)
		must(t, err)
	}
	equal(t, "segments", f.bases(), "[0 2]")
}

func TestAppendIsOneWriteAndRollingSyncsNothing(t *testing.T) {
	f := newFixture(t, "segment.bytes=1000")
	equal(t, "writes", f.count(format.Log, func() { f.fill(5) })[disktest.Write], 5)
	counts := f.count("", func() { f.fill(30) })
	equal(t, "syncs", counts[disktest.Sync]+counts[disktest.SyncDir], 0)
	f.store.flushQueued()
	equal(t, "recovery point", f.log.recoveryPoint.Load(), 30)
}

func TestAppendsGoOnDuringASync(t *testing.T) {
	f := newFixture(t, "segment.bytes=300")
	f.fill(4)
	f.disk.SetFault(func(op disktest.Op, _ string) error {
		if op == disktest.Sync || op == disktest.SyncDir {
			f.fill(1) // would deadlock if the flush held a lock that appends need
		}
		return nil
	})
	must(t, f.log.Flush())
	equal(t, "recovery point", f.log.recoveryPoint.Load(), 4)
	if f.log.EndOffset() == 4 {
		t.Error("the flush synced nothing")
	}
}

func TestFlushByCount(t *testing.T) {
	f := newFixture(t, "flush.messages=3")
	f.fill(8)
	f.crash(nil)
	must(t, f.open())
	f.wantFilled(0, 6)
}

func TestSyncTouchesOnlyWhatRecoveryCannotRebuild(t *testing.T) {
	f := newFixture(t, "flush.messages=1", "index.interval.bytes=0")
	f.fill(1)
	counts := f.count("", func() { f.fill(5) })
	equal(t, "writes, syncs, and syncs of directories", [3]int{counts[disktest.Write], counts[disktest.Sync], counts[disktest.SyncDir]}, [3]int{5, 5, 0})
	equal(t, "syncs with nothing new", f.count("", func() { must(t, f.log.Sync()) })[disktest.Sync], 0)
	equal(t, "recovery point", f.log.recoveryPoint.Load(), 0)

	f.store.spillIndexes()
	f.store.flushQueued()
	equal(t, "recovery point after the background's turn", f.log.recoveryPoint.Load(), 6)
	must(t, f.log.Checkpoint())
	f.fill(2)
	f.crash(nil)
	must(t, f.open())
	f.wantFilled(0, 8)
}

func TestRecordsInThePlaceOfSyncedOnesAreNotDurable(t *testing.T) {
	f := newFixture(t, "flush.messages=1")
	f.fill(3)
	must(t, f.log.TruncateTo(1))
	batch := f.numbered(1)
	batch.Stamp(1, 0)
	_, err := f.log.AppendReplicated(batch)
	must(t, err)
	equal(t, "durable end", f.log.DurableEnd(), 1)

	must(t, f.store.unlock()) // The process is killed, and the page cache keeps the record.
	must(t, f.open())
	equal(t, "a sync is due", f.log.SyncDue(), true)
	must(t, f.log.Sync())
	equal(t, "durable end", f.log.DurableEnd(), 2)
}

func TestTopicSettingsReachTheChecks(t *testing.T) {
	for setting, want := range map[string]error{
		"max.message.bytes=99":                   kerr.MessageTooLarge,
		"segment.bytes=99":                       kerr.RecordListTooLarge,
		"message.timestamp.before.max.ms=10":     kerr.InvalidTimestamp,
		"message.timestamp.difference.max.ms=10": kerr.InvalidTimestamp,
		"message.timestamp.after.max.ms=10":      nil,
	} {
		f := newFixture(t, setting)
		batch := f.numbered(0)
		f.pass(time.Second)
		_, err := appendBatch(f.log, batch, 0)
		wantError(t, err, want)
	}
	f := newFixture(t, "compression.type=lz4", "message.timestamp.type=LogAppendTime")
	appended, err := appendBatch(f.log, buildBatch(t, record.Gzip, entry{time: 5, key: "k"}), 0)
	must(t, err)
	equal(t, "reported time", appended.LogAppendTime, startTime)
	equal(t, "stored time", f.entries()[0].time, startTime)
	equal(t, "stored codec", record.Batch(f.read(0, 1, 1)).Codec(), record.LZ4)
}

func TestLargeDecompressionIsAllowedUpToTheLimit(t *testing.T) {
	f := newFixture(t)
	batch := buildBatch(t, record.Zstd, entry{value: strings.Repeat("x", 3<<20)})
	_, err := appendBatch(f.log, batch, 0)
	must(t, err)
	f.store.config.MaxDecompressedBytes = 3 << 20
	_, err = appendBatch(f.log, batch, 0)
	wantError(t, err, kerr.MessageTooLarge)
}

func TestFollowerCopiesTheLeaderByteForByte(t *testing.T) {
	leader, follower := newFixture(t), newFixture(t, "segment.bytes=500")
	leader.fill(23)
	for follower.log.EndOffset() < 23 {
		appended, err := follower.log.AppendReplicated(leader.read(follower.log.EndOffset(), noBound, 750))
		must(t, err)
		equal(t, "last offset", appended.LastOffset, follower.log.EndOffset()-1)
	}
	equal(t, "segments", follower.bases(), "[0 5 10 15 20]")
	var copied []byte
	for _, s := range follower.log.segments {
		copied = append(copied, follower.file(s.file.Path())...)
	}
	if !bytes.Equal(copied, leader.read(0, noBound, 1<<20)) {
		t.Error("the follower's bytes differ")
	}
}

func TestFollowerRefusesBadBatches(t *testing.T) {
	f := newFixture(t)
	f.fill(2)
	at := func(offset int64) []byte {
		batch := f.numbered(offset)
		batch.Stamp(offset, 0)
		return batch
	}
	damaged := at(3)
	damaged[batchSize-2]++
	for want, inputs := range map[error][][]byte{
		kerr.OffsetOutOfRange: {at(1)},
		kerr.CorruptMessage:   {slices.Concat(at(2), damaged), slices.Concat(at(3), at(2))},
		nil:                   {at(2)[:batchSize-1], nil},
	} {
		for _, data := range inputs {
			_, err := f.log.AppendReplicated(data)
			wantError(t, err, want)
			f.wantFilled(0, 2)
		}
	}
	const far = 2 + math.MaxInt32 + 5
	_, err := f.log.AppendReplicated(slices.Concat(at(2), at(far)))
	must(t, err)
	f.restart()
	equal(t, "the offset after a wide gap", record.Batch(f.read(3, noBound, 1)).BaseOffset(), far)
}

func TestFollowerMayStartInsideABatch(t *testing.T) {
	f := newFixture(t)
	must(t, f.log.ResetTo(11))
	batch := buildBatch(t, record.None, entry{}, entry{}, entry{})
	batch.Stamp(10, 0)
	_, err := f.log.AppendReplicated(batch)
	must(t, err)
	equal(t, "end", f.log.EndOffset(), 13)
}

// send appends two records as a producer, and describes the outcome.
func (f *fixture) send(id int64, epoch int16, sequence int32) string {
	batch := buildBatch(f.t, record.None, entry{time: 1, key: "a", value: "v"}, entry{time: 1, key: "b", value: "v"})
	batch.SetProducer(id, epoch, sequence)
	appended, err := appendBatch(f.log, batch, 0)
	switch {
	case err != nil:
		return strings.Split(err.Error(), ": ")[1]
	case appended.Duplicate:
		return fmt.Sprint("duplicate of ", appended.FirstOffset)
	}
	return fmt.Sprint(appended.FirstOffset)
}

func TestSequences(t *testing.T) {
	f := newFixture(t)
	for i, step := range []struct {
		id       int64
		epoch    int16
		sequence int32
		want     string
	}{
		{1, 0, 7, "0"}, // an unknown producer may start anywhere
		{1, 0, 9, "2"},
		{1, 0, 7, "duplicate of 0"},
		{1, 0, 12, "OUT_OF_ORDER_SEQUENCE_NUMBER"},
		{1, 0, 8, "OUT_OF_ORDER_SEQUENCE_NUMBER"},
		{1, 1, 11, "OUT_OF_ORDER_SEQUENCE_NUMBER"},
		{1, 1, 0, "4"},
		{1, 0, 11, "INVALID_PRODUCER_EPOCH"},
		{2, 0, math.MaxInt32, "6"},
		{2, 0, 1, "8"},
		{2, 0, math.MaxInt32, "duplicate of 6"},
	} {
		equal(t, fmt.Sprint("step ", i), f.send(step.id, step.epoch, step.sequence), step.want)
	}
}

func TestEveryBatchInFlightIsStillKnownAfter(t *testing.T) {
	for name, event := range map[string]func(*fixture){
		"a restart": (*fixture).restart,
		"a crash":   func(f *fixture) { must(t, f.log.Flush()); f.crash(nil); must(t, f.open()) },
		"a truncation": func(f *fixture) {
			equal(t, "next batch", f.send(1, 0, 14), "14")
			must(t, f.log.TruncateTo(14))
		},
		"a damaged snapshot": func(f *fixture) {
			must(t, f.store.Close())
			f.edit(f.log.pathOf(14, format.Snapshot), func(data []byte) []byte { return data[:20] })
			must(t, f.open())
		},
	} {
		f := newFixture(t, "segment.bytes=250")
		for sequence := int32(0); sequence < 14; sequence += 2 {
			f.send(1, 0, sequence)
		}
		event(f)
		equal(t, name, f.send(1, 0, 4), "duplicate of 4")
		equal(t, name, f.send(1, 0, 2), "OUT_OF_ORDER_SEQUENCE_NUMBER")
		equal(t, name, f.send(1, 0, 14), "14")
	}
}

func TestProducersAreForgotten(t *testing.T) {
	f := newFixture(t, "retention.ms=-1")
	f.send(1, 0, 0)
	f.pass(23 * time.Hour)
	f.store.enforceRetention()
	equal(t, "within a day", f.send(1, 0, 50), "OUT_OF_ORDER_SEQUENCE_NUMBER")
	f.pass(2 * time.Hour)
	f.store.enforceRetention()
	equal(t, "after a day", f.send(1, 0, 50), "2")

	var crowd producers
	for id := range int64(mostRemembered + 1) {
		crowd.add(format.SnapshotEntry{ProducerID: id, LastOffset: id})
	}
	if len(crowd) > mostRemembered || crowd[0] != nil || crowd[mostRemembered-maxProducers] == nil {
		t.Errorf("%d producers are left; the first is %v", len(crowd), crowd[0])
	}
}

func TestEndOffsetForEpoch(t *testing.T) {
	f := newFixture(t)
	for _, epoch := range []int32{2, 2, 4, 7} {
		_, err := appendBatch(f.log, f.numbered(0), epoch)
		must(t, err)
	}
	f.log.BeginEpoch(8)
	f.log.BeginEpoch(9)
	for asked, want := range map[int32]string{-1: "-1 -1", 1: "1 0", 2: "2 2", 3: "2 2", 4: "4 3", 8: "7 4", 9: "9 4", 10: "-1 -1"} {
		equal(t, fmt.Sprint("epoch ", asked), fmt.Sprint(f.log.EndOffsetForEpoch(asked)), want)
	}
	must(t, f.log.TruncateTo(4))
	equal(t, "latest epoch after truncating to the end", f.log.LatestEpoch(), 7)
	f.restart()
	const path = logPath + "/" + format.EpochsFile
	equal(t, "the file", string(f.file(path)), "0\n3\n2 0\n4 2\n7 3\n")
	for _, content := range [][]byte{nil, []byte("0\n3\n2 0\n")} {
		must(t, f.store.Close())
		f.edit(path, func([]byte) []byte { return content })
		must(t, f.open())
		equal(t, "epoch 2, from the log alone", fmt.Sprint(f.log.EndOffsetForEpoch(2)), "2 2")
	}
}

func TestARetryIsRecognisedHoweverManyProducersCameSince(t *testing.T) {
	f := newFixture(t)
	equal(t, "the first", f.send(1, 0, 0), "0")
	for id := range int64(maxProducers - 1) {
		f.log.producers.add(format.SnapshotEntry{ProducerID: id + 2, LastOffset: 1, Timestamp: startTime})
	}
	equal(t, "one too many", f.send(0, 0, 0), "THROTTLING_QUOTA_EXCEEDED")
	end := f.log.EndOffset()
	f.send(1, 0, 0)
	equal(t, "the end after a retry", f.log.EndOffset(), end)
	f.pass(retryHorizon + time.Second)
	equal(t, "once the others have long been silent", f.send(0, 0, 0), fmt.Sprint(end))
}

func TestAMirroredLogTakesOnlyAMirrorsBatchesAtTheirOffsets(t *testing.T) {
	f := newFixture(t, "gregor.mirrored=true")
	mirrored := func(base int64, offsets int32, deltas ...int64) error {
		var builder record.Builder
		for _, delta := range deltas {
			builder.AddAt(delta, startTime, nil, []byte("v"), nil)
		}
		batch, err := builder.FinishOver(offsets, record.None)
		must(t, err)
		batch.Stamp(base, -1)
		batch.SetProducer(record.MirrorProducerID, 0, int32(f.log.EndOffset()))
		_, err = appendBatch(f.log, batch, 0)
		return err
	}
	_, err := appendBatch(f.log, f.numbered(0), 0)
	wantError(t, err, kerr.PolicyViolation)
	must(t, mirrored(0, 100))
	wantError(t, mirrored(99, 2, 0, 1), kerr.OutOfOrderSequenceNumber)
	wantError(t, mirrored(100, 9, 3, 3), kerr.InvalidRecord)
	wantError(t, mirrored(100, 9, 3, 9), kerr.InvalidRecord)
	must(t, mirrored(100, 9, 3, 7))
	f.log.SetHighWatermark(noBound)
	f.restart()
	equal(t, "records", fmt.Sprint(f.entries(), f.log.EndOffset()), fmt.Sprint([]entry{{103, startTime, "", "v"}, {107, startTime, "", "v"}}, 109))

	f.log.SetConfig(topicConfig(t))
	wantError(t, mirrored(109, 9, 3), kerr.InvalidRecord)
}
