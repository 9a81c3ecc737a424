package commitlog

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	noBound   = math.MaxInt64
	startTime = 1_700_000_000_000
	logPath   = "/haha-0"
)

var (
	haha0  = kafka.TopicPartition{Topic: "haha"}
	hahaID = kafka.ID{1}
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t tester, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func equal[T comparable](t tester, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// fixture is one log on a disk in memory. Its store runs no background work: tests call that.
type fixture struct {
	t      tester
	nowMs  atomic.Int64
	disk   *disktest.Memory
	config Config
	topic  topicconfig.Config
	store  *Store
	log    *Log
	// lostData is what the log reported when it was last opened, before Create accepted it.
	lostData bool
}

// newFixture takes topic settings as key=value.
func newFixture(t tester, settings ...string) *fixture {
	f := &fixture{t: t, config: DefaultConfig(), topic: topicConfig(t, settings...)}
	f.nowMs.Store(startTime)
	f.disk = disktest.New(f.now)
	f.config.Dirs, f.config.MaxOpenFiles, f.config.RecoveryThreads = []string{"/"}, 4, 1
	must(t, f.open())
	return f
}

func topicConfig(t tester, settings ...string) topicconfig.Config {
	overrides := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		overrides[key] = value
	}
	overrides, err := topicconfig.Normalize(overrides)
	must(t, err)
	config, err := topicconfig.Default().With(overrides)
	must(t, err)
	return config
}

func (f *fixture) now() time.Time { return time.UnixMilli(f.nowMs.Load()) }

func (f *fixture) pass(d time.Duration) { f.nowMs.Add(d.Milliseconds()) }

func (f *fixture) open() error {
	store, err := open(f.config, Options{BrokerID: 1, Disk: f.disk, Now: f.now})
	if err != nil {
		return err
	}
	f.store = store
	return f.create()
}

func (f *fixture) create() (err error) {
	found, exists := f.store.Log(haha0)
	f.lostData = exists && found.LostData()
	if f.log, err = f.store.Create(haha0, hahaID, f.topic); err == nil {
		f.log.SetReplicatedTo(noBound)
	}
	return err
}

func (f *fixture) restart() {
	f.t.Helper()
	must(f.t, f.store.Close())
	equal(f.t, "files open after Close", f.disk.OpenFiles(), 0)
	must(f.t, f.open())
}

// crash cuts the power. With a nil random, only what was synced is left.
func (f *fixture) crash(random *rand.Rand) { f.disk = f.disk.Crash(random) }

// entry is a record in a form that compares with ==.
type entry struct {
	offset, time int64
	key, value   string // an empty value is a tombstone
}

func buildBatch(t tester, codec record.Codec, entries ...entry) record.Batch {
	var builder record.Builder
	for _, e := range entries {
		var value []byte
		if e.value != "" {
			value = []byte(e.value)
		}
		builder.Add(e.time, []byte(e.key), value, nil)
	}
	batch, err := builder.Finish(codec)
	must(t, err)
	return batch
}

func appendBatch(l *Log, batch record.Batch, epoch int32) (Appended, error) {
	admitted, err := l.Admit(slices.Clone(batch), 9)
	if err != nil {
		return Appended{}, err
	}
	defer admitted.Release()
	appended, err := l.Append(admitted, epoch, Origin{})
	if err == nil && l.SyncDue() { // as a leader does before it answers
		err = l.Sync()
	}
	return appended, err
}

// batchSize is the size of the batches that fill appends.
const batchSize = 100

func (f *fixture) numbered(offset int64) record.Batch {
	return buildBatch(f.t, record.None, entry{time: f.nowMs.Load(), key: "k", value: fmt.Sprintf("%031d", offset)})
}

// fill appends and commits batches of one record, a millisecond apart.
func (f *fixture) fill(count int) {
	f.t.Helper()
	for range count {
		_, err := appendBatch(f.log, f.numbered(f.log.EndOffset()), 0)
		must(f.t, err)
		f.pass(time.Millisecond)
	}
	f.log.SetHighWatermark(noBound)
}

func readAll(l *Log) (entries []entry, err error) {
	start := l.StartOffset()
	for batch, err := range l.Scan(start, noBound) {
		if err != nil {
			return nil, err
		}
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil {
				return nil, err
			}
			if r.Offset >= start {
				entries = append(entries, entry{r.Offset, r.Timestamp, string(r.Key), string(r.Value)})
			}
		}
	}
	return entries, nil
}

func (f *fixture) entries() []entry {
	f.t.Helper()
	entries, err := readAll(f.log)
	must(f.t, err)
	return entries
}

// wantFilled checks that the log holds just what fill appended at these offsets, and finds each.
func (f *fixture) wantFilled(start, end int64) {
	f.t.Helper()
	equal(f.t, "bounds", [2]int64{f.log.StartOffset(), f.log.EndOffset()}, [2]int64{start, end})
	for offset := start; offset < end; offset++ {
		records, err := record.Batch(f.read(offset, noBound, 1)).Decode(batchSize)
		must(f.t, err)
		equal(f.t, "value", string(records[0].Value), fmt.Sprintf("%031d", offset))
	}
}

func (f *fixture) read(offset, upTo int64, maxBytes int) []byte {
	f.t.Helper()
	r, err := f.log.Read(offset, upTo, maxBytes, true)
	must(f.t, err)
	defer r.Release()
	data, err := bytesOf(r)
	must(f.t, err)
	return data
}

func (f *fixture) bases() string {
	var bases []int64
	for _, s := range f.log.segments {
		bases = append(bases, s.base)
	}
	return fmt.Sprint(bases)
}

func (f *fixture) names(dir string) (names []string) {
	entries, err := f.disk.List(dir)
	must(f.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func (f *fixture) file(path string) []byte {
	data, err := disk.ReadFile(f.disk, path)
	must(f.t, err)
	return data
}

// edit changes a file durably, or removes it if change returns nil.
func (f *fixture) edit(path string, change func([]byte) []byte) {
	if data := change(f.file(path)); data != nil {
		must(f.t, disk.WriteFile(f.disk, path, data, true))
	} else {
		must(f.t, f.disk.Remove(path))
	}
	must(f.t, f.disk.SyncDir(filepath.Dir(path)))
}

// count counts the operations of each kind that work causes on files with a suffix.
func (f *fixture) count(suffix string, work func()) map[disktest.Op]int {
	counts := map[disktest.Op]int{}
	f.disk.SetFault(func(op disktest.Op, path string) error {
		if strings.HasSuffix(path, suffix) {
			counts[op]++
		}
		return nil
	})
	defer f.disk.SetFault(nil)
	work()
	return counts
}

func bytesOf(r Range) ([]byte, error) { return io.ReadAll(io.NewSectionReader(r, 0, int64(r.Size))) }
