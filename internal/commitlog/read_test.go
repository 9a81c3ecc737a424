package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/record"
)

func TestReadBounds(t *testing.T) {
	f := newFixture(t, "segment.bytes=500", "index.interval.bytes=150")
	f.fill(9)
	for _, state := range []string{"as written", "after a restart"} {
		for _, c := range []struct {
			offset, upTo int64
			maxBytes     int
			atLeastOne   bool
			want         string // position, size, first cut, more
		}{
			{1, 4, 1000, false, "100 300 false false"},
			{1, 9, 1000, false, "100 400 false true"},
			{1, 5, 1000, false, "100 400 false false"},
			{6, 99, 250, false, "100 250 false true"},
			{6, 8, 40, false, "100 40 true true"},
			{7, 8, 0, true, "200 100 false false"},
			{8, 8, 1000, true, "0 0 false false"},
			{9, 99, 1000, true, "0 0 false false"},
		} {
			r, err := f.log.Read(c.offset, c.upTo, c.maxBytes, c.atLeastOne)
			must(t, err)
			equal(t, fmt.Sprint(state, c), fmt.Sprint(r.Position, r.Size, r.FirstCut, r.More), c.want)
			r.Release()
		}
		f.restart()
	}
	must(t, f.log.AdvanceStartOffset(2))
	wantError(t, f.log.AdvanceStartOffset(10), kerr.OffsetOutOfRange)
	for _, offset := range []int64{-1, 1, 10} {
		_, err := f.log.Read(offset, noBound, 1000, true)
		wantError(t, err, kerr.OffsetOutOfRange)
	}
}

func TestTailReadTouchesNoFileAndAllocatesNothing(t *testing.T) {
	f := newFixture(t)
	f.fill(1000)
	read := func() {
		r, err := f.log.Read(990, 995, 1<<20, true)
		must(t, err)
		r.Release()
	}
	equal(t, "operations", len(f.count("", read)), 0)
	equal(t, "allocations", testing.AllocsPerRun(10, read), 0)
}

func TestLookupInAnIndexOfManyPages(t *testing.T) {
	f := newFixture(t, "index.interval.bytes=0")
	f.fill(2100)
	f.wantFilled(0, 2100)
	for offset := int64(0); offset < 2100; offset += 7 {
		found, _, err := f.log.OffsetForTime(startTime+offset, noBound)
		must(t, err)
		equal(t, "offset by time", found.Offset, offset)
	}
}

func TestLookupsByTimeDecompressOneLargeBatchAtATime(t *testing.T) {
	batch := buildBatch(t, record.Snappy, entry{time: 5, value: strings.Repeat("x", 3<<20)})
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		_, err := appendBatch(f.log, batch, 0)
		must(t, err)
		f.store.largeBatch <- struct{}{}
		began := time.Now()
		time.AfterFunc(time.Second, func() { <-f.store.largeBatch })
		found, _, err := f.log.OffsetForTime(1, noBound)
		must(t, err)
		equal(t, "time found", found.Timestamp, 5)
		equal(t, "wait", time.Since(began), time.Second)
	})
}

func TestRangeOutlivesItsSegment(t *testing.T) {
	for name, remove := range map[string]func(*fixture){
		"retention":  func(f *fixture) { f.pass(time.Hour); f.store.enforceRetention() },
		"compaction": func(f *fixture) { f.store.compact() },
		"deletion":   func(f *fixture) { must(t, f.store.Delete(haha0)); f.store.emptyTrash() },
	} {
		f := newFixture(t, "segment.bytes=300", "retention.ms=1000", "cleanup.policy=compact,delete")
		f.fill(3)
		want := f.read(0, noBound, 1000)
		r, err := f.log.Read(0, noBound, 1000, true)
		must(t, err)
		f.fill(30) // pushes the file out of the cache
		remove(f)
		if bytes.Equal(f.file(logPath+"/00000000000000000000.log"), want) {
			t.Fatalf("%s left the file as it was", name)
		}
		if got, err := bytesOf(r); err != nil || !r.Valid() || !bytes.Equal(got, want) {
			t.Errorf("%s: read %d bytes, %v", name, len(got), err)
		}
		r.Release()
		must(t, f.store.Close())
		equal(t, "open files", f.disk.OpenFiles(), 0)
	}
}

func TestTruncationInvalidatesRanges(t *testing.T) {
	f := newFixture(t, "segment.bytes=300")
	f.fill(9)
	var ranges []Range
	for _, offset := range []int64{0, 3, 6} {
		r, err := f.log.Read(offset, noBound, 1000, true)
		must(t, err)
		defer r.Release()
		ranges = append(ranges, r)
	}
	must(t, f.log.TruncateTo(4))
	f.fill(5)
	equal(t, "valid", fmt.Sprint(ranges[0].Valid(), ranges[1].Valid(), ranges[2].Valid()), "true false false")
	_, err := bytesOf(ranges[1])
	wantError(t, err, errTruncated)
}

func TestTruncationEndsAScan(t *testing.T) {
	f := newFixture(t)
	f.fill(5)
	next, stop := iter.Pull2(f.log.Scan(0, noBound))
	defer stop()
	_, err, _ := next()
	must(t, err)
	must(t, f.log.TruncateTo(1))
	f.fill(4)
	_, err, _ = next()
	wantError(t, err, errTruncated)
}

func TestOldClientGetsPastWhatCompactionEmptied(t *testing.T) {
	f := newFixture(t, "segment.bytes=300", "cleanup.policy=compact")
	f.fill(10)
	f.store.compact()
	data, err := f.log.AppendLegacy(nil, noBound, record.Conversion{MaxBytes: 1000})
	must(t, err)
	message, _, err := record.Next(data)
	must(t, err)
	equal(t, "magic and offset", fmt.Sprint(message.Magic(), message.LastOffset()), "0 8")
}

func TestOldClientReadsAcrossWindowsAndSegments(t *testing.T) {
	const count, messageSize = 4000, 26 + 1 + 31
	f := newFixture(t, "segment.bytes=300000")
	f.fill(count)
	for _, wanted := range []int{1, 1500, count - 7} {
		data, err := f.log.AppendLegacy(nil, noBound, record.Conversion{From: 7, MaxBytes: (wanted+1)*messageSize - 1})
		must(t, err)
		next := int64(7)
		for message, err := range record.Batches(data) {
			must(t, err)
			equal(t, "offset", message.LastOffset(), next)
			next++
		}
		equal(t, "bytes", len(data), wanted*messageSize)
	}
}

func TestDamagedBytesGetNoNewChecksums(t *testing.T) {
	f := newFixture(t)
	f.fill(3)
	must(t, f.log.active().file.Write([]byte("x"), 2*batchSize-3))
	sent, err := f.log.AppendLegacy(nil, noBound, record.Conversion{MaxBytes: 1000})
	must(t, err)
	message, rest, err := record.Next(sent)
	must(t, err)
	equal(t, "the first offset", message.LastOffset(), 0)
	equal(t, "bytes after it", len(rest), 0)
	_, err = f.log.ReadForOldConsumer(1, noBound, 1000, true)
	wantError(t, err, kerr.CorruptMessage)
}

func TestOffsetsBefore(t *testing.T) {
	f := newFixture(t, "segment.bytes=300")
	before := func(ms int64, limit int) string {
		offsets, err := f.log.OffsetsBefore(ms, limit, 7)
		must(t, err)
		return fmt.Sprint(offsets)
	}
	equal(t, "an empty log", before(latestTime, 9)+before(earliestTime, 9), "[0][0]")
	f.fill(8)
	must(t, f.log.AdvanceStartOffset(1))
	for range 2 {
		equal(t, "latest", before(latestTime, 9), "[7 6 3 1]")
		equal(t, "latest, one", before(latestTime, 1), "[7]")
		equal(t, "earliest", before(earliestTime, 9), "[1]")
		equal(t, "a time", before(startTime+5, 9), "[3 1]")
		equal(t, "too early", before(startTime, 9), "[]")
		f.restart()
	}
}

// Run with -race. Every record's value is its offset, so any batch can be checked on its own.
func TestReadersNeverSeeWrongBytes(t *testing.T) {
	f := newFixture(t, "segment.bytes=1000", "index.interval.bytes=150", "retention.bytes=4000", "cleanup.policy=compact,delete")
	var done atomic.Bool
	var checked atomic.Int64
	var running sync.WaitGroup
	repeat := func(work func()) {
		running.Go(func() {
			for !done.Load() {
				work()
			}
		})
	}
	repeat(func() { f.store.flushQueued(); f.store.enforceRetention() })
	repeat(f.store.compact)
	repeat(func() {
		_, _, timeErr := f.log.OffsetForTime(f.nowMs.Load()-20, noBound)
		entries, err := readAll(f.log)
		if err = errors.Join(err, timeErr); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, errTruncated) {
			t.Error(err)
		}
		for _, e := range entries {
			if checked.Add(1); e.value != fmt.Sprintf("%031d", e.offset) {
				t.Errorf("read %v", e)
			}
		}
	})
	for round := 0; (round < 100 || checked.Load() < 1000) && !t.Failed(); round++ {
		f.fill(17)
		must(t, f.log.TruncateTo(f.log.EndOffset()-3))
	}
	done.Store(true)
	running.Wait()
	f.restart()
}
