package commitlog

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// openOnDisk runs no background work, which would disturb the measurement.
func openOnDisk(b *testing.B, dir string, settings ...string) (*Store, *Log) {
	config := DefaultConfig()
	config.Dirs = []string{dir}
	store, err := open(config, Options{})
	must(b, err)
	b.Cleanup(func() { must(b, store.Close()) })
	l, err := store.Create(haha0, hahaID, topicConfig(b, settings...))
	must(b, err)
	return store, l
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// cpuTime is steadier than the clock on a busy machine.
func cpuTime(b *testing.B) int64 {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkLookup finds random offsets and times in logs of 1 kB batches and 1 MB segments. The
// heap is what the open log holds once every segment has been looked into.
func BenchmarkLookup(b *testing.B) {
	for _, megabytes := range []int64{100, 1000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			dir, count := b.TempDir(), megabytes*1000
			store, l := openOnDisk(b, dir, "segment.bytes=1000000")
			for offset := range count {
				_, err := appendBatch(l, buildBatch(b, record.None, entry{time: offset, value: strings.Repeat("x", 930)}), 0)
				must(b, err)
			}
			must(b, store.Close())
			before := heapInUse()
			_, l = openOnDisk(b, dir)
			for i, lookUp := range []func(*Log, int64) (int64, error){lookUpOffset, lookUpTime} {
				b.Run([]string{"offset", "time"}[i], func(b *testing.B) {
					for offset := int64(0); offset < count; offset += 5 { // opens the files, and fills the page cache
						_, err := lookUp(l, offset)
						must(b, err)
					}
					random := rand.New(rand.NewPCG(1, 2))
					spent := cpuTime(b)
					for b.Loop() {
						want := random.Int64N(count)
						if got, err := lookUp(l, want); got != want || err != nil {
							b.Fatalf("looked for %d and found %d: %v", want, got, err)
						}
					}
					b.ReportMetric(float64(cpuTime(b)-spent)/float64(b.N), "cpu-ns/op")
					b.ReportMetric((heapInUse()-before)/1024, "heap-KiB")
				})
			}
		})
	}
}

func lookUpOffset(l *Log, offset int64) (int64, error) {
	const batchBytes, batchesPerSegment = 1000, 1000
	r, err := l.Read(offset, noBound, 1<<20, true)
	defer r.Release()
	return offset - offset%batchesPerSegment + r.Position/batchBytes, err
}

func lookUpTime(l *Log, ms int64) (int64, error) {
	found, _, err := l.OffsetForTime(ms, noBound)
	return found.Offset, err
}

// BenchmarkAppendAndTailRead is what a leader does for each 16 KiB batch that one reader follows.
func BenchmarkAppendAndTailRead(b *testing.B) {
	_, l := openOnDisk(b, b.TempDir())
	entries := make([]entry, 16)
	for i := range entries {
		entries[i].value = strings.Repeat("x", 1000)
	}
	batch := buildBatch(b, record.None, entries...)
	b.SetBytes(int64(len(batch)))
	b.ReportAllocs()
	for b.Loop() {
		admitted, err := l.Admit(batch, 9)
		must(b, err)
		appended, err := l.Append(admitted, 0, Origin{})
		must(b, err)
		r, err := l.Read(appended.FirstOffset, noBound, 1<<20, true)
		must(b, err)
		r.Release()
	}
}

// BenchmarkCompact cleans a log in which every second one of its keys was written twice.
func BenchmarkCompact(b *testing.B) {
	const keys, perBatch = 1_600_000, 400
	var spent int64
	for b.Loop() {
		store, l := openOnDisk(b, b.TempDir(), "cleanup.policy=compact")
		entries := make([]entry, perBatch)
		for first := 0; first < keys*3/2; first += perBatch {
			for i := range entries {
				key := first + i
				if key >= keys {
					key = 2 * (key - keys)
				}
				entries[i] = entry{key: strconv.Itoa(key), value: "twenty bytes of data"}
			}
			_, err := appendBatch(l, buildBatch(b, record.None, entries...), 0)
			must(b, err)
		}
		l.SetHighWatermark(l.EndOffset())
		must(b, l.roll(l.EndOffset()))
		before, size := cpuTime(b), l.segments[0].size
		must(b, l.compact(l.settings()))
		spent += cpuTime(b) - before
		if l.segments[0].size >= size {
			b.Fatal("nothing was removed")
		}
		must(b, store.Close())
	}
	b.ReportMetric(float64(spent)/float64(b.N)/keys, "cpu-ns/key")
}

// BenchmarkRestart stops and starts a store of 1,000 logs that were all just written to.
func BenchmarkRestart(b *testing.B) {
	dir, batch := b.TempDir(), buildBatch(b, record.None, entry{value: "x"})
	store, first := openOnDisk(b, dir)
	var closing time.Duration
	for epoch := int32(0); b.Loop(); epoch++ {
		for partition := range int32(1000) {
			l, err := store.Create(kafka.TopicPartition{Topic: "haha", Partition: partition}, hahaID, first.Config())
			must(b, err)
			_, err = appendBatch(l, batch, epoch)
			must(b, err)
		}
		start := time.Now()
		must(b, store.Close())
		closing += time.Since(start)
		store, _ = openOnDisk(b, dir)
	}
	b.ReportMetric(closing.Seconds()/float64(b.N), "s/close")
}

func BenchmarkCreate(b *testing.B) {
	store, l := openOnDisk(b, b.TempDir())
	for tp := (kafka.TopicPartition{Topic: "new"}); b.Loop(); tp.Partition++ {
		_, err := store.Create(tp, hahaID, l.Config())
		must(b, err)
	}
}
