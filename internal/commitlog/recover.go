package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// recoverFrom checks every batch after the recovery point, starting in the given segment, and
// cuts the log at the first that a crash has torn or lost. The log once ended at reached.
func (l *Log) recoverFrom(first int, reached int64) error {
	synced := l.recoveryPoint.Load()
	for i := first; i < len(l.segments); i++ {
		s, last := l.segments[i], i == len(l.segments)-1
		s.unsynced, s.expect = true, expectations{recovering: true, synced: synced}
		if last && reached > l.StartOffset() { // In the others, compaction may since have left a gap around it.
			s.expect.reached = reached
		}
		l.newFiles++
		err := s.reindex(synced, wholeBatches, l.settings().IndexIntervalBytes)
		var torn *damagedRange
		if isDamage(err) || err == nil && last && s.nextOffset < synced {
			torn, err = l.recoverDamaged(s)
		}
		if s.expect = (expectations{}); err != nil {
			return err
		}
		if torn != nil {
			return l.cutInRecovery(i, torn.from, torn.to < s.size || torn.first < reached, torn.err.Error())
		}
		if last {
			break
		}
		// Segments join up, except where Kafka's compaction has been.
		if next := l.segments[i+1].base; next != s.nextOffset && next > max(l.compactedTo.Load(), l.gapsTo.Load()) {
			return l.cutInRecovery(i, s.size, false, fmt.Sprintf("offsets %d to %d never reached the disk", s.nextOffset, next-1))
		}
		s.indexMaxTime()
	}
	return nil
}

// recoverDamaged marks the damage that lies wholly before the recovery point, which no crash
// explains. It returns the first that does not, with the segment's summary ending before it.
func (l *Log) recoverDamaged(s *segment) (torn *damagedRange, err error) {
	found, err := s.survey()
	if err != nil {
		return nil, err
	}
	size := s.size
	if i := slices.IndexFunc(found, func(d damagedRange) bool { return d.to == s.size || d.next > s.expect.synced }); i >= 0 {
		found, torn = found[:i], &found[i]
		s.size = torn.from
	}
	l.mark(s, found)
	err = s.reindex(s.base, headersOnly, l.settings().IndexIntervalBytes)
	s.size = size
	return torn, err
}

// cutInRecovery ends the log at a position of the i-th segment. Only a torn tail is dropped:
// if sound batches follow, or the log had been committed further, the bytes are set aside.
func (l *Log) cutInRecovery(i int, position int64, keep bool, why string) error {
	s := l.segments[i]
	if keep || totalSize(l.segments[i+1:]) > 0 {
		// The checkpoints must show the loss before the files stop showing it.
		l.lostData.Store(true)
		if err := l.rememberLoss(s.nextOffset + 1); err != nil {
			return err
		}
		if err := l.setAsideFrom(i, position, s.size, why); err != nil {
			return err
		}
	} else {
		l.logger().Warnf("Cutting a torn tail, so the log now ends at offset %d: %s", s.nextOffset, why)
	}
	s.size = position
	return l.cutAfter(i)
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
	if err := errors.Join(s.times.sync(), s.offsets.sync()); err != nil {
		return err
	}
	return scanErr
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
	if slices.ContainsFunc(entries, func(entry disk.Entry) bool { return strings.Contains(entry.Name, format.TxnIndex) }) {
		if err := l.distrustTxnIndexes(); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		offset, suffix, ok := format.ParseFileName(entry.Name)
		replaced := base <= offset && offset < limit && (suffix == format.Log || slices.Contains(format.Indexes, suffix))
		if ok && replaced {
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
