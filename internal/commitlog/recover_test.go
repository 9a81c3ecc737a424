package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// closedLog has segments at 0, 10 and 20, and ends at 28.
func closedLog(t tester) *fixture {
	f := newFixture(t, "segment.bytes=1000", "index.interval.bytes=150")
	f.fill(28)
	must(t, f.store.Close())
	return f
}

func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte { data[at] ^= 0x55; return data }
}

func wantDamage(t tester, err error, path string, position int64) {
	t.Helper()
	if damage, _ := errors.AsType[*DamageError](err); damage == nil || damage.Path != path || damage.Position != position {
		t.Fatalf("got %v, want damage in %s at %d", err, path, position)
	}
}

func TestStartReadsOnlyTheEndOfTheLog(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		f := closedLog(t)
		if crashed {
			must(t, f.open())
			f.fill(1)
			f.crash(nil)
		}
		var read []string
		f.disk.SetFault(func(op disktest.Op, path string) error {
			if op == disktest.Read && strings.HasSuffix(path, format.Log) {
				read = append(read, path)
			}
			return nil
		})
		// Were any record checked below the last index entry, this would be noticed.
		f.edit(f.log.pathOf(20, format.Log), flip(batchSize-2))
		must(t, f.open())
		equal(t, "segments read", fmt.Sprint(slices.Compact(read)), "["+f.log.pathOf(20, format.Log)+"]")
		equal(t, "clean start", f.store.dirs[0].clean, !crashed)
		equal(t, "end", f.log.EndOffset(), 28)
	}
}

func TestTornTailIsCut(t *testing.T) {
	for name, tear := range map[string]func([]byte) []byte{
		"half a batch": func(data []byte) []byte { return data[:len(data)-30] },
		"a bad CRC":    flip(10*batchSize - 2),
		"zeros":        func(data []byte) []byte { return append(data[:9*batchSize], make([]byte, 500)...) },
		"an old batch": func(data []byte) []byte { return append(data[:9*batchSize], data[:batchSize]...) },
		"lost":         func(data []byte) []byte { return data[:9*batchSize] },
	} {
		t.Run(name, func(t *testing.T) {
			f := closedLog(t)
			must(t, f.open())
			f.fill(5)
			must(t, f.log.Flush())
			f.crash(nil)
			f.edit(f.log.pathOf(20, format.Log), tear)
			must(t, f.open())
			f.wantFilled(0, 29)
			f.fill(3)
			f.restart()
			f.wantFilled(0, 32)
		})
	}
}

func TestOffsetsNeverFallBelowTheStart(t *testing.T) {
	f := newFixture(t)
	f.fill(2)
	must(t, f.log.Flush())
	f.fill(5)
	must(t, f.log.AdvanceStartOffset(6))
	must(t, f.log.Checkpoint())
	for range 2 {
		f.crash(nil)
		must(t, f.open())
		f.wantFilled(6, 6)
	}
}

func TestDamageAtTheEndOfAClosedLogIsSetAside(t *testing.T) {
	const magicAt = 16
	f := closedLog(t)
	path := f.log.pathOf(20, format.Log)
	f.edit(path, flip(7*batchSize+magicAt))
	damaged := f.file(path)[7*batchSize:]
	must(t, f.open())
	f.wantFilled(0, 27)
	equal(t, "lost data", f.lostData, true)
	equal(t, "set aside", string(f.setAside()), string(damaged))
}

func TestLossIsRememberedUntilItIsAccepted(t *testing.T) {
	f := newFixture(t)
	f.fill(2)
	must(t, f.log.Flush())
	f.fill(3)
	must(t, f.log.Checkpoint())
	f.crash(nil)
	for range 2 { // as when ZooKeeper is not back yet after the power cut
		store, err := open(f.config, Options{BrokerID: 1, Disk: f.disk, Now: f.now})
		must(t, err)
		l := store.Logs()[0]
		equal(t, "lost data", l.LostData(), true)
		_, err = appendBatch(l, f.numbered(2), 0)
		wantError(t, err, ErrLostData)
		must(t, store.Close())
	}
	must(t, f.open())
	f.crash(nil)
	must(t, f.open())
	equal(t, "lost data, once accepted", f.lostData, false)
	f.wantFilled(0, 2)
}

func TestDamageInAnOldSegmentFailsOnlyReadsThatReachIt(t *testing.T) {
	for _, at := range []int{16, batchSize - 2} {
		f := closedLog(t)
		path := f.log.pathOf(10, format.Log)
		f.edit(path, flip(4*batchSize+at))
		must(t, f.open())
		_, err := readAll(f.log)
		wantDamage(t, err, path, 4*batchSize)
		equal(t, "size", len(f.file(path)), 10*batchSize)
		for _, offset := range []int64{13, 20} {
			equal(t, "offset read", record.Batch(f.read(offset, noBound, 1)).BaseOffset(), offset)
		}
	}
}

func TestBadIndexIsRebuilt(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"missing":    func([]byte) []byte { return nil },
		"ragged":     func(data []byte) []byte { return data[:len(data)-3] },
		"garbage":    func(data []byte) []byte { return bytes.Repeat([]byte{0x7f}, len(data)) },
		"padded":     func(data []byte) []byte { return append(data, make([]byte, 48)...) },
		"last field": func(data []byte) []byte { data[len(data)-1]--; return data },
	}
	for name, damage := range damages {
		for _, suffix := range []string{format.OffsetIndex, format.TimeIndex} {
			for _, base := range []int64{10, 20} {
				t.Run(fmt.Sprint(name, base, suffix), func(t *testing.T) {
					f := closedLog(t)
					path := f.log.pathOf(base, suffix)
					f.edit(path, damage)
					damaged := f.file(path)
					must(t, f.open())
					f.wantFilled(0, 28)
					for offset := range int64(28) {
						found, _, err := f.log.OffsetForTime(startTime+offset, noBound)
						must(t, err)
						equal(t, "offset by time", found.Offset, offset)
					}
					if after := f.file(path); after == nil || damaged != nil && bytes.Equal(after, damaged) {
						t.Error("the file was left as it was")
					}
				})
			}
		}
	}
}

// FuzzOpen puts any bytes in the place of one of a log's files. The log must then be refused,
// or give errors, or give the right records.
func FuzzOpen(f *testing.F) {
	original := closedLog(f)
	names := original.names(logPath)
	for i, name := range names {
		f.Add(uint8(i), i%2 == 0, original.file(logPath+"/"+name))
	}
	f.Fuzz(func(t *testing.T, which uint8, crashed bool, content []byte) {
		log := &fixture{t: t, disk: original.disk.Crash(nil), config: original.config, topic: original.topic}
		name := names[int(which)%len(names)]
		log.edit(logPath+"/"+name, func([]byte) []byte { return content })
		if crashed {
			log.edit("/"+format.CleanShutdownFile, func([]byte) []byte { return nil })
		}
		if log.open() != nil {
			return
		}
		if !strings.HasSuffix(name, format.Log) {
			log.wantFilled(0, 28)
		}
		_, _, timeErr := log.log.OffsetForTime(startTime+15, noBound)
		if _, err := readAll(log.log); err == nil && timeErr == nil {
			log.fill(3)
			log.restart()
		}
	})
}
