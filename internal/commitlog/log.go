// Package commitlog keeps partitions' records on disk, in Kafka's own files. It knows nothing
// of a cluster: callers decide who leads and what is committed.
//
// A Store owns the log directories and runs the background work. A Log is one partition: a run
// of segments, of which only the last, the active one, is appended to.
//
//	start offset ≤ high watermark ≤ end offset;   recovery point ≤ synced ≤ end offset
//
// Appends go to the page cache. All below the recovery point is synced, indexes and leader
// epochs included, so after a crash only what follows it is checked. From there to synced, only
// the records are. Whatever lowers one of these offsets first makes sure that the checkpoint
// files do not claim more.
package commitlog

import (
	"fmt"
	"math"
	"path/filepath"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Log is one partition's records. It is safe for concurrent use.
type Log struct {
	store *Store
	dir   *logDir
	tp    kafka.TopicPartition
	path  string

	config atomic.Pointer[topicconfig.Config] // nil until the topic's settings are known

	start         atomic.Int64
	end           atomic.Int64
	highWatermark atomic.Int64
	recoveryPoint atomic.Int64
	synced        atomic.Int64
	compactedTo   atomic.Int64
	joinedFrom    atomic.Int64
	gapsTo        atomic.Int64
	lostData      atomic.Bool
	transactional atomic.Bool
	// syncWanted is where the last batch ends that has asked for a sync.
	syncWanted atomic.Int64
	// doubtedTo, unless 0, is how far the next pass of retention must get before it is trusted to delete.
	doubtedTo atomic.Int64
	// replicatedTo is an offset that every replica has reached, in sync or not.
	replicatedTo     atomic.Int64
	replacementEpoch atomic.Int32

	// The locks, in the order that they are taken. Appends and reads take only the last two.
	reshaping sync.Mutex   // held by whatever removes or replaces segments, from start to finish
	waiting   atomic.Int32 // how many want reshaping; compaction gives way to them
	syncing   sync.Mutex   // held during a flush
	layout    sync.RWMutex // held shared while a view of a segment is in use
	mu        sync.Mutex   // guards the segments' fields and those below

	segments []*segment // never empty
	ceilings []int64    // for the first few segments, the latest time in each and all before it
	epochs   epochs
	producerState
	snapshots  []int64 // the offsets of the .snapshot files, rising
	rolledAt   int64   // the offset of a snapshot that the next flush should sync, or 0
	topicID    kafka.ID
	idFile     string // the name of the file that holds topicID, or "" if none is to
	idState    fileState
	legacy     legacyState
	flushTimer *time.Timer
	// producersSwept is when silent producers were last looked for, to make room for a new one.
	producersSwept time.Time
	// uncleanEpoch is what DoubtTransactions was last told.
	uncleanEpoch int32
	// txnSumsDue is set when the transaction index of a sealed segment may differ from format.TxnSumsFile.
	txnSumsDue bool
	// epochsDisordered is set for a log whose batches' epochs fall, so that no table can describe them.
	epochsDisordered bool
	// reached is where a log that has lost data once ended.
	reached int64
	// unusable is ErrClosed, or a failure after which memory and disk may disagree until a reload.
	unusable error

	storedEpochs  epochs // guarded by syncing: what leader-epoch-checkpoint holds
	storedTxnSums []byte // guarded by syncing
	syncedFiles   int    // guarded by syncing: the value of newFiles at the last sync of the directory
	newFiles      int    // guarded by mu: counts the files made in the directory
	nextHorizon   int64  // guarded by reshaping: when the first tombstone is due to go, or 0
	heldUntil     int64  // guarded by reshaping: the replicatedTo that frees the first overdue tombstone, or 0

	tombstones tombstoneClock // guarded by reshaping
}

var defaultTopicConfig = topicconfig.Default()

func newLog(store *Store, dir *logDir, tp kafka.TopicPartition) *Log {
	l := &Log{store: store, dir: dir, tp: tp, path: filepath.Join(dir.path, tp.String())}
	l.segments = []*segment{l.newSegment(0, "")}
	return l
}

// TopicPartition names the log.
func (l *Log) TopicPartition() kafka.TopicPartition { return l.tp }

// Dir is the entry of log.dirs that holds the log.
func (l *Log) Dir() string { return l.dir.path }

// Config returns the topic's settings, or the defaults if none were set.
func (l *Log) Config() topicconfig.Config { return *l.settings() }

// SetConfig sets the topic's settings. Until then, nothing is deleted or compacted.
func (l *Log) SetConfig(config topicconfig.Config) {
	// Whoever changes retention is often short of room, and cannot wait for the next check.
	if old := l.config.Swap(&config); old != nil && (old.Retention != config.Retention || old.RetentionBytes != config.RetentionBytes) {
		wait.Wake(l.store.retention)
	}
}

// ReplicatedTo is what SetReplicatedTo last set.
func (l *Log) ReplicatedTo() int64 { return l.replicatedTo.Load() }

// SetReplicatedTo tells compaction how far every replica has come. Tombstones from there on stay,
// or a replica that was away would keep the values that they delete.
func (l *Log) SetReplicatedTo(offset int64) { l.replicatedTo.Store(offset) }

func (l *Log) settings() *topicconfig.Config {
	if config := l.config.Load(); config != nil {
		return config
	}
	return &defaultTopicConfig
}

// StartOffset is the least offset that can be read.
func (l *Log) StartOffset() int64 { return l.start.Load() }

// EndOffset is the offset that the next record will get.
func (l *Log) EndOffset() int64 { return l.end.Load() }

// HighWatermark is the offset below which the caller has declared records committed.
func (l *Log) HighWatermark() int64 { return l.highWatermark.Load() }

// SetHighWatermark sets it, within the log's bounds. Retention and compaction stay below it.
func (l *Log) SetHighWatermark(offset int64) {
	l.highWatermark.Store(max(l.StartOffset(), min(offset, l.EndOffset())))
}

// LostData reports whether the log was found to end below where it once did. That holds across
// restarts, and the log takes no writes, until Store.Create accepts it as it is.
func (l *Log) LostData() bool { return l.lostData.Load() }

// acceptLoss makes the checkpoints forget what was lost, before other records take its offsets.
func (l *Log) acceptLoss() error {
	if !l.lostData.Swap(false) {
		return nil
	}
	if err := l.dir.checkpointIfAhead(l); err != nil {
		l.lostData.Store(true)
		return l.dir.writeFailed(err)
	}
	return nil
}

// SkipLostOffsets is for a log that has lost its end, and is to lead all the same. If new records took
// the lost offsets, the groups that had read those would skip them.
func (l *Log) SkipLostOffsets(leaderEpoch int32) error {
	l.mu.Lock()
	end, reached := l.EndOffset(), l.reached
	l.mu.Unlock()
	if reached <= end {
		return nil
	}
	l.logger().Errorf("Offsets %d to %d are lost, and stay empty", end, reached-1)
	reached = min(reached, end+math.MaxInt32/2)
	if l.settings().Magic() < 2 {
		return l.RaiseResumeAt(reached)
	}
	_, err := l.AppendReplicated(record.EmptyBatch(end, reached-1, leaderEpoch))
	return err
}

// WrittenAt is when the last segment was last changed.
func (l *Log) WrittenAt() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active().modTime
}

// Size is the total size of the .log files.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return totalSize(l.segments)
}

func totalSize(segments []*segment) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentFor returns the place of the segment that would hold an offset.
func (l *Log) segmentFor(offset int64) int {
	return max(0, sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })-1)
}

// limitOf returns the offset where the i-th segment's range ends.
func (l *Log) limitOf(i int) int64 {
	if i+1 < len(l.segments) {
		return l.segments[i+1].base
	}
	return l.EndOffset()
}

// reshape takes the reshaping lock, and makes a compaction that holds it give up.
func (l *Log) reshape() (done func()) {
	l.waiting.Add(1)
	l.reshaping.Lock()
	l.waiting.Add(-1)
	return l.reshaping.Unlock
}

// exclude waits for flushes, appends and lookups to finish, and keeps new ones out.
func (l *Log) exclude() (done func()) {
	l.syncing.Lock()
	l.layout.Lock()
	l.mu.Lock()
	return func() {
		l.ceilings = nil
		l.mu.Unlock()
		l.layout.Unlock()
		l.syncing.Unlock()
	}
}

// writable needs mu.
func (l *Log) writable() error {
	switch {
	case l.unusable != nil:
		return l.unusable
	case l.LostData():
		return ErrLostData
	}
	return l.dir.failure()
}

// abandon gives up on the state in memory, until the store has reloaded it from the disk. It needs mu.
func (l *Log) abandon(cause error) error {
	if cause == nil {
		return nil
	}
	if l.unusable == nil {
		l.unusable = storageError(fmt.Errorf("%s: %w", l.tp, cause))
		l.dir.fail(l.unusable)
	}
	return l.unusable
}

func (l *Log) logger() logrus.FieldLogger {
	return l.store.logger.WithField("partition", l.tp.String())
}

// createSegment makes a segment's file, and with the first of them, partition.metadata. A log
// that was never written to is thus an empty directory. It needs mu.
func (l *Log) createSegment(s *segment) error {
	l.newFiles++
	if l.idState == fileMissing && !l.topicID.IsZero() && l.idFile != "" {
		if err := disk.WriteFile(l.store.disk, filepath.Join(l.path, l.idFile), format.EncodeTopicID(l.topicID), false); err != nil {
			return err
		}
		l.idState = fileUnsynced
	}
	return s.create(l.settings().Magic() > 0)
}

// removeFiles removes the files of retired segments.
func (l *Log) removeFiles(segments ...*segment) error {
	for _, s := range segments {
		for _, handle := range s.handles() {
			if err := l.store.disk.Remove(handle.Path()); err != nil {
				return err
			}
		}
	}
	return nil
}

// shut ends all use of the log. Ranges that were already handed out stay readable.
func (l *Log) shut() {
	defer l.reshape()()
	defer l.exclude()()
	l.unusable = ErrClosed
	l.stopFlushTimer()
	for _, s := range l.segments {
		s.retire()
	}
}
