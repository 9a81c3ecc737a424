package commitlog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// recoverFrom checks every batch after the recovery point, starting in the given segment, and
// cuts the log at the first that a crash has torn or lost.
func (l *Log) recoverFrom(first int) error {
	synced := l.recoveryPoint.Load()
	for i := first; i < len(l.segments); i++ {
		s := l.segments[i]
		s.unsynced = true
		l.newFiles++
		err := s.reindex(synced, wholeBatches, l.settings().IndexIntervalBytes)
		if damage, torn := errors.AsType[*DamageError](err); torn {
			if s.nextOffset < synced {
				return fmt.Errorf("%w; that is before the recovery point, offset %d, so no crash explains it: move the "+
					"directory out of log.dirs to copy it from another replica, or cut the file there to give up what follows", err, synced)
			}
			l.logger().WithError(err).Warnf("Cutting a torn tail; the log now ends at offset %d", s.nextOffset)
			s.size = damage.Position
			return l.cutAfter(i)
		} else if err != nil {
			return err
		}
		if i == len(l.segments)-1 {
			break
		}
		// Segments join up, except where Kafka's compaction has been.
		if next := l.segments[i+1].base; next != s.nextOffset && next > l.compactedTo.Load() {
			l.logger().Warnf("Offsets %d to %d never reached the disk; the log now ends before them", s.nextOffset, next-1)
			return l.cutAfter(i)
		}
		s.indexMaxTime()
	}
	return nil
}

// rebuild makes a segment's indexes anew. If the segment is damaged, they cover what precedes
// the damage. The log must be excluded.
func (l *Log) rebuild(s *segment) error {
	l.logger().Warnf("Rebuilding the indexes of %s", s.file.Path())
	scanErr := s.reindex(s.base, headersOnly, l.settings().IndexIntervalBytes)
	if scanErr != nil && !isDamage(scanErr) {
		return scanErr
	}
	s.indexMaxTime()
	s.summarized = scanErr == nil
	if err := s.spill(); err != nil {
		return err
	}
	if err := errors.Join(s.times.file.Sync(), s.offsets.file.Sync()); err != nil {
		return err
	}
	return scanErr
}

// rebuildIndexes mends the indexes of a segment that is in use.
func (l *Log) rebuildIndexes(s *segment) error {
	defer l.exclude()()
	if l.unusable != nil || s.rebuilt || !slices.Contains(l.segments, s) {
		return l.unusable
	}
	before := *s
	err := l.rebuild(s)
	if !isDamage(err) {
		return l.abandon(err)
	}
	l.logger().WithError(err).Error("A segment is damaged; reads that reach the damage will fail")
	if s == l.active() { // appends go on after the damage
		s.summary = before.summary
	}
	return nil
}

// finishSwap puts a compacted segment, which was complete when the crash came, in the place of
// those that it was made from. Its indexes are left to be rebuilt.
func (l *Log) finishSwap(base, size int64, entries []disk.Entry) error {
	swap := l.newSegment(base, format.Swap)
	defer swap.retire()
	swap.size = size
	scanner := swap.scan(0, wholeBatches)
	defer scanner.close()
	limit := base + 1
	for scanner.next() {
		limit = scanner.batch.LastOffset() + 1
	}
	if scanner.err != nil {
		return scanner.err
	}
	for _, entry := range entries {
		offset, suffix, ok := format.ParseFileName(entry.Name)
		replaced := suffix == format.Log || suffix == format.OffsetIndex || suffix == format.TimeIndex
		if ok && replaced && base <= offset && offset < limit {
			if err := l.store.disk.Remove(l.pathOf(offset, suffix)); err != nil {
				return err
			}
		}
	}
	if err := l.store.disk.SyncDir(l.path); err != nil {
		return err
	}
	return swap.file.Rename(l.pathOf(base, format.Log))
}

// reload makes a log usable again after a failure left memory and disk at odds.
func (l *Log) reload() error {
	defer l.reshape()()
	defer l.exclude()()
	if l.unusable == nil || errors.Is(l.unusable, ErrClosed) {
		return nil
	}
	for _, s := range l.segments {
		s.file.Withdraw()
		s.retire()
	}
	if err := l.load(false); err != nil {
		return err
	}
	if err := l.rewriteUnsynced(); err != nil {
		return err
	}
	if err := l.dir.checkpointIfAhead(l); err != nil {
		return err
	}
	l.unusable = nil
	return nil
}

// rewriteUnsynced writes what follows the recovery point over itself. After a failed sync, pages
// can be right in the cache and wrong on the disk, and no later sync would write them.
func (l *Log) rewriteUnsynced() error {
	synced := l.recoveryPoint.Load()
	buffer := takeBuffer(batchWindow)
	defer giveBuffer(buffer)
	for _, s := range l.segments[l.segmentFor(synced):] {
		first, found, err := s.locate(synced)
		if err != nil {
			return err
		}
		for position := int64(first.position); found && position < s.size; position += batchWindow {
			data := (*buffer)[:min(batchWindow, s.size-position)]
			if _, err := s.file.ReadAt(data, position); err != nil {
				return err
			}
			if err := s.file.Write(data, position); err != nil {
				return err
			}
		}
	}
	if l.idState == fileUnsynced || l.idState == fileMissing && l.active().exists {
		l.idState = fileMissing
		return l.createSegment(l.active())
	}
	return nil
}
