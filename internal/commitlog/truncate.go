package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/wait"
)

func lower(value *atomic.Int64, ceiling int64) { value.Store(min(value.Load(), ceiling)) }

// TruncateTo drops every batch that ends at or after an offset, and every leader epoch that
// starts at or after the new end. It is durable when it returns.
func (l *Log) TruncateTo(offset int64) error { return l.truncateTo(offset, "") }

// SetAsideFrom is TruncateTo for records that may have been committed: their bytes are kept.
func (l *Log) SetAsideFrom(offset int64, why string) error { return l.truncateTo(offset, why) }

func (l *Log) truncateTo(offset int64, whyKept string) error {
	if offset < 0 {
		return fmt.Errorf("%s cannot be truncated to %d: %w", l.tp, offset, kerr.OffsetOutOfRange)
	}
	if l.endsBy(offset) {
		return nil
	}
	defer l.reshape()()
	defer l.exclude()()
	if err := l.writable(); err != nil {
		return err
	}
	if offset < l.StartOffset() {
		return l.abandon(l.resetKeeping(offset, whyKept))
	}
	return l.abandon(l.truncate(offset, whyKept))
}

func (l *Log) resetKeeping(offset int64, why string) error {
	if why != "" && l.active().exists {
		if err := l.disown(0); err != nil {
			return err
		}
		if err := l.setAsideFrom(-1, 0, 0, why); err != nil {
			return err
		}
	}
	return l.reset(offset)
}

// cutPosition is where the i-th segment's first batch lies that ends at or after an offset.
func (l *Log) cutPosition(i int, offset int64) (int64, error) {
	view := l.viewOf(i)
	first, found, err := view.locate(offset)
	position := view.size
	if found {
		position = int64(first.position)
	}
	if err == nil && view.size > 0 {
		_, _, err = view.check(offset, position, headersOnly)
	}
	if damage, inside := errors.AsType[*DamageError](view.damageAt(offset, first, found)); inside {
		position = damage.Position
	}
	return position, err
}

// endsBy handles the usual truncation, which finds no record to drop.
func (l *Log) endsBy(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < l.EndOffset() {
		return false
	}
	l.epochs = l.epochs.below(l.EndOffset())
	return true
}

func (l *Log) truncate(offset int64, whyKept string) error {
	i, interval := l.segmentFor(offset), l.settings().IndexIntervalBytes
	s := l.segments[i]
	size, err := l.cutPosition(i, offset)
	if callsForInspection(err) {
		if err = l.inspect(i); err == nil {
			size, err = l.cutPosition(i, offset)
		}
	}
	if err != nil {
		return err
	}
	formerSize := s.size
	if len(s.damage) > 0 {
		s.damage = slices.DeleteFunc(slices.Clone(s.damage), func(d damagedRange) bool { return d.from >= size })
		wait.Wake(l.store.damageWatcher)
	}
	// The summary of the shortened segment tells where the log will end, before any record goes.
	s.file.Withdraw()
	s.size = size
	if err := errors.Join(s.reindex(offset, headersOnly, interval), s.readFirstTime()); err != nil {
		return err
	}
	if s.nextOffset < l.StartOffset() {
		return l.resetKeeping(l.StartOffset(), whyKept)
	}
	if err := l.disown(s.nextOffset); err != nil {
		return err
	}
	if whyKept != "" {
		if err := l.setAsideFrom(i, size, formerSize, whyKept); err != nil {
			return err
		}
	}
	if err := l.cutAfter(i); err != nil {
		return err
	}
	l.epochs = l.epochs.below(s.nextOffset)
	if l.Transactional() || l.producers.wroteFrom(s.nextOffset) {
		return l.replay(replayPlan{trusted: s.nextOffset, epochsFrom: s.nextOffset})
	}
	return nil
}

// disown makes the checkpoints stop vouching for anything from an offset on.
func (l *Log) disown(offset int64) error {
	lower(&l.highWatermark, offset)
	lower(&l.recoveryPoint, offset)
	lower(&l.synced, offset)
	lower(&l.compactedTo, offset)
	l.tombstones = tombstoneClock{}
	return l.dir.checkpointIfAhead(l)
}

// cutAfter makes the i-th segment the active one, and its file as short as its size says. Later
// segments go first, newest first, so that a crash leaves a log with no hole.
func (l *Log) cutAfter(i int) error {
	s := l.segments[i]
	if err := l.removeFrom(i+1, s.nextOffset); err != nil {
		return err
	}
	l.end.Store(s.nextOffset)
	s.unsynced = true
	if err := s.file.Truncate(s.size); err != nil {
		return err
	}
	return errors.Join(s.file.Sync(), s.offsets.sync(), s.times.sync())
}

// removeFrom durably removes the i-th segment and those after it, and snapshots past an offset.
func (l *Log) removeFrom(i int, offset int64) error {
	if err := l.removeSnapshots(func(snapshot int64) bool { return snapshot > offset }); err != nil {
		return err
	}
	for _, s := range slices.Backward(l.segments[i:]) {
		if len(s.damage) > 0 {
			wait.Wake(l.store.damageWatcher)
		}
		s.file.Withdraw()
		s.retire()
		if err := l.removeFiles(s); err != nil {
			return err
		}
	}
	if err := l.store.disk.SyncDir(l.path); err != nil {
		return err
	}
	l.segments = slices.Delete(l.segments, max(i, 1), len(l.segments))
	return nil
}

// ResetTo empties the log, and makes it start at an offset.
func (l *Log) ResetTo(offset int64) error {
	if offset < 0 {
		return fmt.Errorf("%s cannot start at %d: %w", l.tp, offset, kerr.OffsetOutOfRange)
	}
	defer l.reshape()()
	defer l.exclude()()
	if err := l.writable(); err != nil {
		return err
	}
	return l.abandon(l.reset(offset))
}

func (l *Log) reset(offset int64) error {
	if err := l.disown(0); err != nil {
		return err
	}
	if l.active().exists {
		if err := l.removeFrom(0, -1); err != nil {
			return err
		}
	}
	fresh := l.newSegment(offset, "")
	l.segments, l.epochs = []*segment{fresh}, nil
	l.forgetProducers()
	l.start.Store(offset)
	l.end.Store(offset)
	l.highWatermark.Store(offset)
	if err := l.createSegment(fresh); err != nil {
		return err
	}
	return l.dir.checkpointIfAhead(l)
}

// AdvanceStartOffset hides the records below an offset; retention later removes their segments.
// The change outlives a crash after the next Checkpoint.
func (l *Log) AdvanceStartOffset(offset int64) error {
	if offset <= l.StartOffset() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unusable != nil {
		return l.unusable
	}
	if offset > l.HighWatermark() {
		return fmt.Errorf("%s is committed up to %d, not %d: %w", l.tp, l.HighWatermark(), offset, kerr.OffsetOutOfRange)
	}
	l.advanceStart(offset)
	return nil
}

// advanceStart needs mu.
func (l *Log) advanceStart(offset int64) {
	if offset > l.StartOffset() {
		l.start.Store(offset)
		l.epochs.trimStart(offset)
	}
}
