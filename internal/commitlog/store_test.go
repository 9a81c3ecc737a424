package commitlog

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
)

func wantPhrase(t tester, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got %v, want an error that says %q", err, phrase)
	}
}

func TestDirectoriesBelongToOneBrokerAndCluster(t *testing.T) {
	config := DefaultConfig()
	config.Dirs = []string{t.TempDir(), t.TempDir()}
	store, err := Open(config, Options{BrokerID: 3})
	must(t, err)
	must(t, store.BindCluster("first"))
	_, err = Open(config, Options{BrokerID: 3})
	wantError(t, err, disk.ErrLocked)
	must(t, store.Close())

	_, err = Open(config, Options{BrokerID: 4})
	wantPhrase(t, err, "belongs to broker 3")
	store, err = Open(config, Options{BrokerID: -1})
	must(t, err)
	equal(t, "identity", fmt.Sprint(store.BrokerID(), " ", store.ClusterID()), "3 first")
	wantPhrase(t, store.BindCluster("second"), "belong to cluster first")
	must(t, store.Close())
}

func TestLogsAreSpreadOverDirectories(t *testing.T) {
	f := newFixture(t)
	must(t, f.store.Close())
	f.config.Dirs = []string{"/a", "/b"}
	must(t, f.open())
	create := func(partition int32) string {
		l, err := f.store.Create(kafka.TopicPartition{Topic: "haha", Partition: partition}, hahaID, f.topic)
		must(t, err)
		return l.Dir()
	}
	equal(t, "directories", create(0)+create(1)+create(2)+create(3), "/a/b/a/b")
	f.store.dirs[0].fail(syscall.EIO)
	equal(t, "with one failed", create(4)+create(5), "/b/b")
	logs := f.store.Logs()
	wantError(t, logs[0].Checkpoint(), kerr.KafkaStorageError)
	must(t, logs[1].Checkpoint())
	must(t, f.store.Close())
	must(t, f.disk.MkdirAll("/b/haha-0"))
	wantPhrase(t, f.open(), "same partition")
}

func TestCreateIsOneMkdirAndIdleLogsCostNothing(t *testing.T) {
	f := newFixture(t)
	f.fill(1)
	idle := func() {
		f.store.enforceRetention()
		f.store.compact()
		f.store.spillIndexes()
		f.store.checkpointWorkingDirs()
	}
	idle()
	counts := f.count("", func() {
		for partition := range int32(100) {
			l, err := f.store.Create(kafka.TopicPartition{Topic: "idle", Partition: partition}, kafka.NewID(), f.topic)
			must(t, err)
			l.BeginEpoch(1)
			must(t, l.TruncateTo(0))
		}
		idle()
	})
	equal(t, "operations", fmt.Sprint(counts), "map[mkdir:100]")
	for _, tp := range []kafka.TopicPartition{{Topic: "../x"}, {Topic: ""}, {Topic: "x", Partition: -1}} {
		_, err := f.store.Create(tp, hahaID, f.topic)
		wantError(t, err, kerr.InvalidTopicException)
	}
}

func TestOpenFilesAreBounded(t *testing.T) {
	f := newFixture(t)
	var ranges []Range
	for partition := range int32(50) {
		l, err := f.store.Create(kafka.TopicPartition{Topic: "many", Partition: partition}, hahaID, f.topic)
		must(t, err)
		_, err = appendBatch(l, f.numbered(0), 0)
		must(t, err)
		r, err := l.Read(0, 1, 1000, true)
		must(t, err)
		ranges = append(ranges, r)
	}
	for _, r := range ranges {
		data, err := bytesOf(r)
		must(t, err)
		equal(t, "bytes", len(data), batchSize)
		equal(t, "open files", f.disk.OpenFiles(), f.config.MaxOpenFiles)
	}
}

func TestLogOfAnEarlierTopicIsSetAside(t *testing.T) {
	f := newFixture(t)
	f.fill(3)
	f.restart()
	_, err := f.store.Create(haha0, kafka.ID{2}, f.topic)
	wantError(t, err, ErrTopicIDMismatch)
	must(t, f.store.SetAside(haha0, "it is of an earlier topic"))
	path := f.store.Health().LatestSetAsides[0].Path
	_, err = appendBatch(f.log, f.numbered(3), 0)
	wantError(t, err, ErrClosed)
	f.restart()
	f.wantFilled(0, 0)
	equal(t, path, len(f.file(path+"/"+format.FileName(0, format.Log))), 3*batchSize)
}

func TestRecreatedLogInheritsNoCheckpoint(t *testing.T) {
	f := newFixture(t)
	f.fill(9)
	must(t, f.log.AdvanceStartOffset(5))
	f.restart()
	must(t, f.store.Delete(haha0))
	must(t, f.create())
	f.fill(2)
	must(t, f.log.Flush())
	f.crash(nil)
	must(t, f.open())
	f.wantFilled(0, 2)
	equal(t, "lost data", f.lostData, false)
	f.store.emptyTrash()
	if names := fmt.Sprint(f.names("/")); strings.Contains(names, format.DeletedDir) {
		t.Errorf("the deleted log is still among %s", names)
	}
}

func TestOnlyDirectoriesThatABrokerMarkedAreRemoved(t *testing.T) {
	f := newFixture(t)
	must(t, f.disk.MkdirAll("/haha-1.do-not-delete"))
	must(t, f.disk.MkdirAll("/haha-2.4f1c9be07d3a4e5f8a6b2c1d0e9f8a7b-delete"))
	f.restart()
	f.store.emptyTrash()
	equal(t, "directories", fmt.Sprint(f.names("/")), "[haha-0 haha-1.do-not-delete]")
}

// running is a fixture whose store does its background work, on a fake clock.
func running(t *testing.T, test func(t *testing.T, f *fixture, changes <-chan error), settings ...string) {
	synctest.Test(t, func(t *testing.T) {
		f, changes := newFixture(t, settings...), make(chan error, 10)
		f.nowMs.Store(time.Now().UnixMilli())
		f.store.now, f.store.onDirChange = time.Now, func(_ string, failure error) { changes <- failure }
		store := f.store
		store.startBackground(nil)
		defer func() { must(t, store.Close()) }()
		test(t, f, changes)
	})
}

func TestBackgroundFlushesAndCheckpoints(t *testing.T) {
	running(t, func(t *testing.T, f *fixture, _ <-chan error) {
		f.fill(3)
		time.Sleep(999 * time.Millisecond)
		synctest.Wait()
		equal(t, "synced before flush.ms", f.log.synced.Load(), 0)
		time.Sleep(5 * time.Second)
		f.fill(1)
		f.crash(nil)
		must(t, f.open())
		f.wantFilled(0, 3)
		equal(t, "high watermark", f.log.HighWatermark(), 3)
	}, "flush.ms=1000")
}

func TestIndexesOfALiveLogCanBeLookedAt(t *testing.T) {
	running(t, func(t *testing.T, f *fixture, _ <-chan error) {
		f.fill(3)
		equal(t, "files", strings.ReplaceAll(fmt.Sprint(f.names(logPath)), "0", ""), "[.index .log .timeindex partition.metadata]")
		time.Sleep(6 * time.Second)
		equal(t, "bytes of index", len(f.file(f.log.pathOf(0, format.OffsetIndex))), 2*8)
	}, "index.interval.bytes=0")
}

func TestBackgroundCompactsAndDeletes(t *testing.T) {
	running(t, func(t *testing.T, f *fixture, _ <-chan error) {
		f.fill(7)
		time.Sleep(time.Minute)
		equal(t, "records after a minute", len(f.entries()), 2)
		time.Sleep(10 * time.Minute)
		f.wantFilled(7, 7)
	}, "cleanup.policy=compact,delete", "segment.bytes=300", "retention.ms=120000")
}

func TestAFullDiskFailsAppendsUntilThereIsRoom(t *testing.T) {
	running(t, func(t *testing.T, f *fixture, changes <-chan error) {
		f.fill(3)
		f.disk.SetRoom(batchSize + 30)
		f.fill(1)
		for range 2 {
			_, err := appendBatch(f.log, f.numbered(4), 0)
			wantError(t, err, kerr.KafkaStorageError)
		}
		wantPhrase(t, <-changes, "no space")
		time.Sleep(time.Minute)
		equal(t, "changes while it is full", len(changes), 0)
		f.wantFilled(0, 4)

		f.disk.SetRoom(-1)
		must(t, <-changes)
		f.fill(2)
		f.wantFilled(0, 6)
		equal(t, "file size", len(f.file(f.log.pathOf(0, format.Log))), 6*batchSize)
	})
}

func TestFailedSyncIsNeverAcknowledgedAndIsMadeGood(t *testing.T) {
	running(t, func(t *testing.T, f *fixture, changes <-chan error) {
		f.fill(2)
		f.disk.SetFault(func(op disktest.Op, path string) error {
			if op == disktest.Sync && strings.HasSuffix(path, format.Log) {
				return syscall.EIO
			}
			return nil
		})
		_, err := appendBatch(f.log, f.numbered(2), 0)
		wantError(t, err, kerr.KafkaStorageError)
		wantError(t, <-changes, kerr.KafkaStorageError)
		f.disk.SetFault(nil)
		must(t, <-changes)
		must(t, f.log.Flush())
		f.crash(nil)
		must(t, f.open())
		f.wantFilled(0, 3)
	}, "flush.messages=3")
}
