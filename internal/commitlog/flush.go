package commitlog

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// flushScope is how much of a log a flush covers.
type flushScope int8

const (
	// recordsOnly leaves out the indexes, which recovery rebuilds from the recovery point on.
	recordsOnly flushScope = iota
	sealedSegments
	wholeLog
)

// concurrentSyncs bounds the threads that wait in Sync. A disk serves many syncs with one flush of its cache.
const concurrentSyncs = 64

// Flush makes all that was appended so far durable, and moves the recovery point there.
func (l *Log) Flush() error { return l.flush(wholeLog) }

// Sync makes all that was appended so far durable, with the least work. Appends and reads go on meanwhile.
func (l *Log) Sync() error {
	l.store.syncSlots <- struct{}{}
	defer func() { <-l.store.syncSlots }()
	return l.flush(recordsOnly)
}

// DurableEnd is how far the log is as durable as its topic asks. That is its end, unless flush.ms
// is 0, or flush.messages or a SyncHeader are unsynced. No append syncs: whoever would vouch for more must call Sync.
func (l *Log) DurableEnd() int64 {
	config, end, synced := l.settings(), l.EndOffset(), max(l.synced.Load(), l.StartOffset())
	if config.FlushInterval > 0 && end-synced < config.FlushMessages && synced >= l.syncWanted.Load() {
		return end
	}
	return min(synced, end)
}

// SyncDue reports whether DurableEnd is short of the end.
func (l *Log) SyncDue() bool { return l.DurableEnd() < l.EndOffset() }

// startFlushTimer needs mu. Only a log with unsynced records has a timer.
func (l *Log) startFlushTimer(interval time.Duration) {
	if l.flushTimer == nil && interval != forever {
		l.flushTimer = time.AfterFunc(interval, func() { l.report("sync", l.Sync()) })
	}
}

func (l *Log) stopFlushTimer() {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
}

// flushPlan is what a flush has to do once it has let go of the log.
type flushPlan struct {
	upTo     int64
	files    []*disk.Handle
	idFile   string // if it needs a sync
	snapshot int64
	newFiles int
	epochs   epochs
}

// flush holds the lock that appends need only while it writes index entries, never during a sync.
func (l *Log) flush(scope flushScope) error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	plan, err := l.planFlush(scope)
	if err != nil {
		return err
	}
	if err := l.carryOut(plan, scope); err != nil {
		// After a failed sync the kernel may drop the pages and report success next time.
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.abandon(err)
	}
	l.synced.Store(max(plan.upTo, l.synced.Load()))
	if scope != recordsOnly {
		l.recoveryPoint.Store(max(plan.upTo, l.recoveryPoint.Load()))
	}
	return nil
}

func (l *Log) planFlush(scope flushScope) (plan flushPlan, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if scope != sealedSegments {
		l.stopFlushTimer()
	}
	if l.unusable != nil {
		return plan, l.unusable
	}
	segments := l.segments[l.segmentFor(l.recoveryPoint.Load()-1):]
	plan.upTo = l.EndOffset()
	if scope == sealedSegments {
		segments, plan.upTo = segments[:len(segments)-1], l.active().base
	}
	for _, s := range segments {
		if !s.exists || scope == recordsOnly {
			continue
		}
		if err := l.spill(s); err != nil {
			return plan, err
		}
	}
	for _, s := range segments {
		if scope != recordsOnly {
			plan.files = s.takeUnsynced(plan.files)
		} else if s.unsynced {
			plan.files, s.unsynced = append(plan.files, s.file), false
		}
	}
	if len(plan.files) == 0 {
		return plan, nil
	}
	if l.idState == fileUnsynced {
		plan.idFile, l.idState = l.idFile, fileSynced
	}
	plan.snapshot, l.rolledAt = l.rolledAt, 0
	plan.newFiles, plan.epochs = l.newFiles, slices.Clone(l.epochs.below(l.EndOffset()))
	if l.legacy.atEnd && l.legacy.hasEpochs { // An old Kafka would let a checkpoint go stale.
		plan.epochs = l.storedEpochs
	}
	return plan, nil
}

// takeUnsynced appends the files that need a sync, which is now the caller's duty.
func (s *segment) takeUnsynced(files []*disk.Handle) []*disk.Handle {
	for i, unsynced := range [...]*bool{&s.offsets.unsynced, &s.times.unsynced, &s.aborts.unsynced, &s.unsynced} {
		if *unsynced {
			files, *unsynced = append(files, s.handles()[i]), false
		}
	}
	return files
}

func (l *Log) carryOut(plan flushPlan, scope flushScope) error {
	if len(plan.files) == 0 {
		return nil
	}
	d := l.store.disk
	if plan.idFile != "" {
		if err := disk.SyncFile(d, filepath.Join(l.path, plan.idFile)); err != nil {
			return err
		}
	}
	// A lost snapshot costs only a longer recovery, and a spare one may have been removed.
	if plan.snapshot > 0 {
		if err := disk.SyncFile(d, l.pathOf(plan.snapshot, format.Snapshot)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	sync := (*disk.Handle).Sync
	if scope == recordsOnly {
		sync = (*disk.Handle).SyncData
	}
	for _, file := range plan.files {
		if err := sync(file); err != nil {
			return err
		}
	}
	if !slices.Equal(plan.epochs, l.storedEpochs) {
		if err := disk.Replace(d, filepath.Join(l.path, format.EpochsFile), format.EncodeEpochs(plan.epochs)); err != nil {
			return err
		}
	} else if plan.newFiles != l.syncedFiles {
		if err := d.SyncDir(l.path); err != nil {
			return err
		}
	}
	l.storedEpochs, l.syncedFiles = plan.epochs, plan.newFiles
	return l.dir.syncNames()
}

// spillIndexes writes the active segment's newest index entries, for those who look at the files.
func (l *Log) spillIndexes() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.active().offsets.pending)+l.active().aborts.unwritten() == 0 || l.writable() != nil {
		return nil
	}
	return l.spill(l.active())
}

// spill writes a segment's index entries, and counts the files that this makes. It needs mu.
func (l *Log) spill(s *segment) error {
	if s.offsets.needsFile() || s.times.needsFile() || s.aborts.needsFile() {
		l.newFiles++
	}
	return l.dir.writeFailed(s.spill())
}

// close leaves the files such that the next start needs to read no records.
func (l *Log) close() error {
	defer l.shut()
	if err := l.prepareToClose(); err != nil {
		return err
	}
	if err := l.Flush(); err != nil {
		return err
	}
	return l.saveTxnSums()
}

func (l *Log) prepareToClose() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unusable != nil || !l.active().exists {
		return l.unusable
	}
	l.unreserve()
	l.active().indexMaxTime()
	if err := l.active().offsets.unpad(); err != nil {
		return err
	}
	if err := l.writeSnapshot(len(l.producers) > 0 || l.Transactional()); err != nil {
		return err
	}
	return l.removeSnapshots(l.snapshotIsSpare)
}
