package commitlog

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

func (f *fixture) admitAll(batches []record.Batch) (admitted []record.Admitted) {
	for _, batch := range batches {
		a, err := f.log.Admit(slices.Clone(batch), 9)
		must(f.t, err)
		admitted = append(admitted, a)
	}
	return admitted
}

// appendAll gives each batch's first offset or error. With shared, it offers each append all that follow.
func (f *fixture) appendAll(batches []record.Batch, shared bool) (results []string) {
	for admitted := f.admitAll(batches); len(admitted) > 0; {
		var following []record.Admitted
		if shared {
			following = admitted[1:]
		}
		appended, err := f.log.Append(admitted[0], 1, Origin{}, following...)
		for _, a := range admitted[:1+appended.Joined] {
			results = append(results, fmt.Sprint(appended.FirstOffset, appended.Duplicate, appended.LogAppendTime, err))
			appended.FirstOffset += int64(a.Records)
		}
		admitted = admitted[1+appended.Joined:]
	}
	return results
}

func TestSharedWritesLeaveTheSameLogAsSingleOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := []string{
			fmt.Sprint("segment.bytes=", rapid.IntRange(300, 3000).Draw(t, "segment.bytes")), "segment.ms=5000",
			"message.timestamp.type=" + rapid.SampledFrom([]string{"CreateTime", "LogAppendTime"}).Draw(t, "time"),
		}
		single, shared := newFixture(t, settings...), newFixture(t, settings...)
		var batches []record.Batch
		var sequences [2]int32
		var epochs [2]int16
		time, producer := int64(startTime), -1
		for range rapid.IntRange(2, 40).Draw(t, "batches") {
			count := rapid.IntRange(1, 3).Draw(t, "records")
			switch twist := rapid.IntRange(0, 20).Draw(t, "twist"); {
			case twist == 1 && len(batches) > 0:
				batches = append(batches, rapid.SampledFrom(batches).Draw(t, "repeated"))
			case twist == 2:
				time += 3000
			case twist == 3 && producer >= 0:
				sequences[producer]++
			case twist == 4 && producer >= 0:
				epochs[producer]++
			case twist == 5 && producer >= 0:
				epochs[producer], sequences[producer] = epochs[producer]+1, 0
			case twist > 16:
				producer = rapid.IntRange(-1, 1).Draw(t, "producer")
			}
			batch := buildBatch(t, record.None, slices.Repeat([]entry{{time: time, key: "k", value: fmt.Sprint(len(batches))}}, count)...)
			if producer >= 0 {
				batch.SetProducer(int64(producer), epochs[producer], sequences[producer])
				sequences[producer] += int32(count)
			}
			batches = append(batches, batch)
		}
		equal(t, "results", strings.Join(shared.appendAll(batches, true), "\n"), strings.Join(single.appendAll(batches, false), "\n"))
		single.restart()
		shared.restart()
		equal(t, "segments", shared.bases(), single.bases())
		for _, name := range single.names(logPath) {
			if path := filepath.Join(logPath, name); !bytes.Equal(shared.file(path), single.file(path)) {
				t.Fatalf("%s differs", name)
			}
		}
	})
}

func TestASharedWriteIsOneCallAndFailsWhole(t *testing.T) {
	f := newFixture(t)
	f.fill(1)
	batches := []record.Batch{f.numbered(1), f.numbered(2), f.numbered(3)}
	equal(t, "writes", f.count(format.Log, func() { f.appendAll(batches, true) })[disktest.Write], 1)
	f.disk.SetFault(func(op disktest.Op, _ string) error {
		if op == disktest.Write {
			return syscall.ENOSPC
		}
		return nil
	})
	admitted := f.admitAll([]record.Batch{f.numbered(4), f.numbered(5)})
	if appended, err := f.log.Append(admitted[0], 1, Origin{}, admitted[1:]...); err == nil || appended.Joined > 0 {
		t.Fatalf("on a full disk got %+v, %v", appended, err)
	}
	f.wantFilled(0, 4)
}
