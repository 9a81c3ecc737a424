package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// setAside returns the bytes of the segments that have been set aside.
func (f *fixture) setAside() (data []byte) {
	if !slices.Contains(f.names("/"), format.NestDir) {
		return nil
	}
	const nest = "/" + format.NestDir + "/"
	for _, dir := range f.names(nest) {
		if _, isStray := format.ParseStrayDirName(dir); isStray {
			for _, name := range f.names(nest + dir) {
				if strings.HasSuffix(name, format.Log) {
					data = append(data, f.file(nest+dir+"/"+name)...)
				}
			}
		}
	}
	return data
}

func flipBit(bit int) func([]byte) []byte {
	return func(data []byte) []byte { data[bit/8] ^= 1 << (bit % 8); return data }
}

// threeEpochs is a closed log of 28 batches in three segments, whose epochs are 2, 4 from offset 8 and 5 from 16.
func threeEpochs(t *testing.T) *fixture {
	f := newFixture(t, "segment.bytes=1000", "index.interval.bytes=150")
	for offset := range int64(28) {
		_, err := appendBatch(f.log, f.numbered(offset), []int32{2, 4, 5, 5}[offset/8])
		must(t, err)
		f.pass(time.Millisecond)
	}
	f.log.SetHighWatermark(noBound)
	f.restart()
	return f
}

func (f *fixture) allBytes() (data []byte) {
	for _, s := range f.log.segments {
		data = append(data, f.file(s.file.Path())...)
	}
	return data
}

// copierOf serves the batches of a good copy, and counts them.
func copierOf(good []byte, copied *int) Copier {
	return func(_ context.Context, first, next int64, add func(record.Batch) error) error {
		for batch := range record.Batches(good) {
			if first <= batch.LastOffset() && batch.LastOffset() < next {
				if err := add(batch); err != nil {
					return err
				}
				*copied++
			}
		}
		return nil
	}
}

func noGoodCopy(context.Context, int64, int64, func(record.Batch) error) error { return ErrNoGoodCopy }

func unpaced(int) bool { return true }

// wantOnlyGood reads from every offset, and returns those that are refused. All else must be as in the good copy.
func (f *fixture) wantOnlyGood(good []byte) (refused []int64) {
	f.t.Helper()
	for offset := range f.log.EndOffset() {
		r, err := f.log.Read(offset, noBound, 3*batchSize, true)
		if isDamage(err) {
			refused = append(refused, offset)
			continue
		}
		must(f.t, err)
		data, err := bytesOf(r)
		r.Release()
		if must(f.t, err); len(data) == 0 || !bytes.HasPrefix(good[offset*batchSize:], data) {
			f.t.Fatalf("a read from offset %d gave %x", offset, data)
		}
	}
	return refused
}

// bitStride spares the race detector, which has nothing to find here, most of the bits.
func bitStride() int {
	if testing.Short() {
		return 13
	}
	return 1
}

func TestEveryFlippedBitOfABatchIsFoundAndMended(t *testing.T) {
	// The first and last of a segment, of an epoch and of the log, and one with and one without an index entry.
	for _, offset := range []int{0, 7, 8, 9, 10, 12, 13, 27} {
		t.Run(fmt.Sprint(offset), func(t *testing.T) {
			t.Parallel()
			for bit := range 8 * batchSize {
				if bit >= 8*(record.BatchHeaderSize+2) && bit%37 != 0 || bit%bitStride() != 0 {
					continue
				}
				f := threeEpochs(t)
				good := f.allBytes()
				f.edit(f.log.pathOf(int64(offset/10*10), format.Log), flipBit(offset%10*batchSize*8+bit))
				if bit%2 == 0 {
					must(t, f.log.audit(unpaced))
					equal(t, fmt.Sprint("bit ", bit, " found by the background check"), f.log.Damaged(), true)
				}
				refused := f.wantOnlyGood(good)
				if !slices.Contains(refused, int64(offset)) || len(refused) > 2 {
					t.Fatalf("bit %d: refused %v", bit, refused)
				}
				copied := 0
				must(t, f.log.Mend(t.Context(), copierOf(good, &copied), false))
				equal(t, "batches copied", copied, len(refused))
				f.restart()
				if f.lostData || !bytes.Equal(f.allBytes(), good) || len(f.wantOnlyGood(good)) > 0 || len(f.setAside()) > 0 {
					t.Fatalf("bit %d was not mended", bit)
				}
			}
		})
	}
}

func TestAnOldConsumerIsSentNoWrongOffsetThoughItsRangeIsNotChecked(t *testing.T) {
	const damaged, offsetBits = 5, 64
	convert := func(f *fixture, from int64) ([]byte, error) {
		return f.log.AppendLegacy(nil, noBound, record.Conversion{From: from, MaxBytes: 1 << 20})
	}
	good, err := convert(threeEpochs(t), 0)
	must(t, err)
	for bit := 0; bit < offsetBits; bit += bitStride() {
		f := threeEpochs(t)
		f.edit(f.log.segments[0].file.Path(), flipBit(8*damaged*batchSize+bit))
		r, err := f.log.ReadForOldConsumer(0, noBound, 1<<20, true)
		must(t, err)
		if r.Release(); r.Magics.AtMost(1) {
			t.Fatalf("bit %d: the range would be sent as it is", bit)
		}
		sent, err := convert(f, 0)
		if err != nil || !bytes.HasPrefix(good, sent) || len(sent) == len(good) || len(sent) == 0 {
			t.Fatalf("bit %d: got %x, %v", bit, sent, err)
		}
		if _, err := f.log.ReadForOldConsumer(damaged, noBound, 1<<20, true); !isDamage(err) {
			t.Fatalf("bit %d: a read of the damaged offset gave %v", bit, err)
		}
	}
}

func TestABadChecksumThatOnlyConversionMeetsIsReportedByTheNextRead(t *testing.T) {
	f := newFixture(t)
	_, err := appendBatch(f.log, buildBatch(t, record.None, entry{value: strings.Repeat("v", 2*headerWindow)}), 0)
	must(t, err)
	f.edit(f.log.segments[0].file.Path(), flipBit(8*headerWindow))
	sent, err := f.log.AppendLegacy(nil, noBound, record.Conversion{MaxBytes: 1 << 20})
	if must(t, err); len(sent) > 0 {
		t.Fatalf("%d bytes of a damaged batch were converted", len(sent))
	}
	if _, err := f.log.ReadForOldConsumer(0, noBound, 1<<20, true); !isDamage(err) {
		t.Fatalf("the next read gave %v", err)
	}
}

func TestABitThatFlipsWhileTheBrokerIsDownCostsNoOtherBatch(t *testing.T) {
	for _, killed := range []bool{false, true} {
		for _, offset := range []int{5, 20, 24, 26, 27} {
			for bit := 0; bit < 8*batchSize; bit += bitStride() + bit/150*6 {
				f := threeEpochs(t)
				good := f.allBytes()
				if killed {
					f.crash(nil)
				} else {
					must(t, f.store.Close())
				}
				f.edit(f.log.pathOf(int64(offset/10*10), format.Log), flipBit(offset%10*batchSize*8+bit))
				must(t, f.open())
				refused, kept := f.wantOnlyGood(good), len(f.allBytes())+len(f.setAside())
				if len(refused) > 2 || kept != len(good) || f.lostData != (f.log.EndOffset() < 28) || f.log.EndOffset() < 26 {
					t.Fatalf("offset %d, bit %d: refused %v, kept %d bytes, the end is %d", offset, bit, refused, kept, f.log.EndOffset())
				}
			}
		}
	}
}

func TestGoodBatchesAfterDamageInTheUnsyncedPartAreSetAside(t *testing.T) {
	f := newFixture(t, "segment.bytes=60000")
	f.fill(1000)
	for _, s := range f.log.segments { // as after kill -9: the bytes are there, and no checkpoint knows of them
		must(t, s.file.Sync())
	}
	must(t, errors.Join(f.disk.SyncDir("/"), f.disk.SyncDir(logPath)))
	f.crash(nil)
	f.edit(f.log.pathOf(0, format.Log), flip(10*batchSize+90))
	damaged := f.allBytes()
	store, err := open(f.config, Options{BrokerID: 1, Disk: f.disk, Now: f.now})
	must(t, err)
	must(t, store.Close())
	must(t, f.open())
	equal(t, "lost data, even at the second start", f.lostData, true)
	f.wantFilled(0, 10)
	equal(t, "set aside", string(f.setAside()), string(damaged[10*batchSize:]))
}

func TestNoCrashLosesWhatIsBeingSetAside(t *testing.T) {
	for failAt, done := 0, false; !done; failAt++ {
		f := threeEpochs(t)
		good, operations := f.allBytes(), 0
		f.disk.SetFault(func(disktest.Op, string) error {
			if operations++; operations > failAt {
				return syscall.EIO
			}
			return nil
		})
		done = f.log.SetAsideFrom(5, "a test") == nil
		f.crash(rand.New(rand.NewPCG(uint64(failAt), 0)))
		must(t, f.open())
		kept := slices.Concat(f.allBytes(), f.setAside())
		for batch := range record.Batches(good) {
			if !bytes.Contains(kept, batch) {
				t.Fatalf("a crash at operation %d destroyed offset %d", failAt, batch.BaseOffset())
			}
		}
	}
}

func TestDamageWithNoGoodCopyStaysUntilItIsGivenUp(t *testing.T) {
	f := threeEpochs(t)
	good, path := f.allBytes(), f.log.pathOf(10, format.Log)
	f.edit(path, flip(3*batchSize+90))
	damaged := f.file(path)
	f.wantOnlyGood(good)
	wantError(t, f.log.Mend(t.Context(), noGoodCopy, false), ErrNoGoodCopy)
	equal(t, "refused", fmt.Sprint(f.wantOnlyGood(good)), "[13]")
	_, _, err := f.log.OffsetForTime(startTime+13, noBound)
	wantDamage(t, err, path, 3*batchSize)

	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	f.restart()
	equal(t, "records", len(f.entries()), 27)
	equal(t, "set aside", string(f.setAside()), string(damaged[3*batchSize:4*batchSize]))
}

func TestALoneReplicaMendsALeaderEpochByItself(t *testing.T) {
	f := threeEpochs(t)
	good := f.allBytes()
	f.edit(f.log.pathOf(10, format.Log), flip(3*batchSize+14))
	must(t, f.log.audit(unpaced))
	must(t, f.log.Mend(t.Context(), noGoodCopy, false))
	equal(t, "the log", string(f.allBytes()), string(good))
}

func TestTruncationAndCompactionMeetDamage(t *testing.T) {
	for cut := int64(11); cut < 16; cut++ {
		f := threeEpochs(t)
		good := f.allBytes()
		f.edit(f.log.pathOf(10, format.Log), flip(3*batchSize+6))
		must(t, f.log.TruncateTo(cut))
		equal(t, "the end", f.log.EndOffset(), cut)
		equal(t, "offsets refused", len(f.wantOnlyGood(good)), int(min(1, cut/14)))
	}
	f := threeEpochs(t)
	f.edit(f.log.pathOf(10, format.Log), flip(3*batchSize+90))
	before, config := f.allBytes(), topicConfig(t, "cleanup.policy=compact")
	wantError(t, f.log.compact(&config), kerr.CorruptMessage)
	must(t, f.log.compact(&config))
	equal(t, "marked", f.log.Damaged(), true)
	equal(t, "the log", string(f.allBytes()), string(before))
}

func TestAFlippedBitInAnyOtherFileChangesNoAnswer(t *testing.T) {
	prepare := func() *fixture {
		f := threeEpochs(t)
		must(t, errors.Join(f.log.AdvanceStartOffset(3), f.log.SetReplacementEpoch(1), f.store.Close()))
		return f
	}
	answers := func(f *fixture) (all []string) {
		for offset := f.log.StartOffset(); offset < f.log.EndOffset(); offset++ {
			timed, _, err := f.log.OffsetForTime(startTime+offset, noBound)
			all = append(all, fmt.Sprint(timed, err, string(f.read(offset, noBound, 1))))
		}
		for epoch := range int32(6) { // Followers are told these. An epoch before the first has no records.
			_, end := f.log.EndOffsetForEpoch(max(epoch, 2))
			all = append(all, fmt.Sprint(end))
		}
		return all
	}
	sound := prepare()
	paths := sound.names("/")
	for _, name := range sound.names(logPath) {
		paths = append(paths, logPath[1:]+"/"+name)
	}
	must(t, sound.open())
	want, good := answers(sound), sound.allBytes()
	for _, path := range paths {
		// A changed topic id is another topic's to the log, and is the controller's business.
		if path == logPath[1:] || strings.HasSuffix(path, format.Log) || strings.HasSuffix(path, format.PartitionFile) {
			continue
		}
		for bit := 0; bit < 8*len(sound.file("/"+path)); bit += bitStride() {
			f := prepare()
			f.edit("/"+path, flipBit(bit))
			must(t, f.open())
			must(t, f.log.audit(unpaced))
			must(t, f.log.Mend(t.Context(), copierOf(good, new(int)), false))
			if got := answers(f); !slices.Equal(got, want) || len(f.setAside()) > 0 {
				t.Fatalf("bit %d of %s changed the answers:\n%v\n%v", bit, path, got, want)
			}
		}
	}
}

func TestATombstoneStaysUntilEveryReplicaHasIt(t *testing.T) {
	f := newFixture(t, "cleanup.policy=compact", "segment.bytes=100", "delete.retention.ms=1000", "min.cleanable.dirty.ratio=0")
	for _, e := range []entry{{key: "k", value: "v"}, {key: "k"}, {key: "other", value: "v"}, {key: "last", value: "v"}} {
		_, err := appendBatch(f.log, buildBatch(t, record.None, e), 0)
		must(t, err)
	}
	f.log.SetHighWatermark(noBound)
	for _, step := range []struct{ replicatedTo, first int64 }{{1, 1}, {1, 1}, {2, 2}} {
		f.log.SetReplicatedTo(step.replicatedTo)
		must(t, f.log.compact(&f.topic))
		f.pass(time.Hour)
		equal(t, "the first offset", f.entries()[0].offset, step.first)
	}
}

// compactedInPlace has three sealed segments that compaction has been through, and every other offset left.
func compactedInPlace(t *testing.T) *fixture {
	f := newFixture(t, "cleanup.policy=compact", "segment.bytes=500", "min.cleanable.dirty.ratio=0")
	for offset := range 19 {
		_, err := appendBatch(f.log, buildBatch(t, record.None, entry{key: fmt.Sprint(offset / 2), value: "0123456789"}), 0)
		must(t, err)
	}
	f.log.SetHighWatermark(noBound)
	must(t, f.log.compact(&f.topic))
	equal(t, "segments", f.bases(), "[0 6 12 18]")
	return f
}

func TestASegmentThatIsMissingFromTheCompactedPartIsDamage(t *testing.T) {
	for _, base := range []int64{0, 6, 12} {
		f := compactedInPlace(t)
		good, entries := f.allBytes(), f.entries()
		must(t, f.store.Close())
		f.edit(f.log.pathOf(base, format.Log), func([]byte) []byte { return nil })
		must(t, f.open())
		_, err := readAll(f.log)
		wantError(t, err, kerr.CorruptMessage)
		must(t, f.log.Mend(t.Context(), copierOf(good, new(int)), false))
		equal(t, "records", fmt.Sprint(f.entries()), fmt.Sprint(entries))
	}
}

// Kafka's cleaner drops a segment's last batch too, and leaves our file as it was.
func TestASegmentThatKafkaHasSinceCompactedMayEndEarly(t *testing.T) {
	f := compactedInPlace(t)
	f.fill(12)
	must(t, f.store.Close())
	f.edit(f.log.pathOf(6, format.Log), func(data []byte) []byte { return data[:len(data)/3] })
	f.edit("/"+format.CleanerFile, func([]byte) []byte { return []byte("0\n1\nhaha 0 23\n") })
	must(t, f.open())
	for range 2 {
		must(t, f.log.audit(unpaced))
		equal(t, "damaged", f.log.Damaged(), false)
		f.fill(6)
		must(t, f.log.compact(&f.topic))
		f.restart()
	}
}

func TestAFlippedBitInTheRecordOfJoinsMakesNoDamage(t *testing.T) {
	path := logPath + "/" + format.JoinedFile
	for bit := 0; bit < 8*len(compactedInPlace(t).file(path)); bit += bitStride() {
		f := compactedInPlace(t)
		want := f.entries()
		must(t, f.store.Close())
		f.edit(path, flipBit(bit))
		must(t, f.open())
		equal(t, "records", fmt.Sprint(f.entries()), fmt.Sprint(want))
	}
}
