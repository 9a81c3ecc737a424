package commitlog

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// replace turns a group of segments into one. That is written as .cleaned, which a start
// discards, and then renamed to .swap, which a start puts in the group's place.
func (l *Log) replace(group []source, fill func(*segmentWriter) error) error {
	aborted, err := l.abortsBetween(group[0].base, group[len(group)-1].limit)
	if err != nil {
		return err
	}
	cleaned := l.newSegment(group[0].base, format.Cleaned)
	w := &segmentWriter{segment: cleaned, indexInterval: l.settings().IndexIntervalBytes, aborted: aborted}
	if err := l.writeSegment(w, group[len(group)-1].modTime, fill); err != nil {
		cleaned.retire()
		if removeErr := l.removeFiles(cleaned); removeErr != nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.abandon(removeErr)
		}
		return err
	}
	if err := l.swapIn(cleaned, len(group)); err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		cleaned.retire()
		return l.abandon(err)
	}
	return nil
}

func (l *Log) swapIn(cleaned *segment, count int) error {
	d := l.store.disk
	if err := cleaned.file.Rename(l.pathOf(cleaned.base, format.Log+format.Swap)); err != nil {
		return err
	}
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	handles, exists := cleaned.handles(), [...]bool{true, cleaned.times.exists, cleaned.aborts.exists, true}
	if !cleaned.aborts.exists { // A replay may yet make it.
		cleaned.aborts.file = l.store.files.Handle(l.pathOf(cleaned.base, format.TxnIndex))
	}
	if err := l.removeFiles(l.substitute(cleaned, count)...); err != nil {
		return err
	}
	// The .swap name must outlast the old segments, or a crash could leave both old and new.
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	for i, suffix := range [...]string{format.OffsetIndex, format.TimeIndex, format.TxnIndex, format.Log} {
		if !exists[i] {
			continue
		}
		if err := handles[i].Rename(l.pathOf(cleaned.base, suffix)); err != nil {
			return err
		}
	}
	if err := d.SyncDir(l.path); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txnSumsDue = true
	return l.removeSnapshots(l.snapshotIsSpare)
}

// substitute makes readers see the cleaned segment, and returns the retired ones that it replaces.
func (l *Log) substitute(cleaned *segment, count int) []*segment {
	defer l.exclude()()
	first := l.segmentFor(cleaned.base)
	old := slices.Clone(l.segments[first : first+count])
	l.segments = slices.Replace(l.segments, first, first+count, cleaned)
	for _, s := range old {
		s.retire()
	}
	return old
}

// segmentWriter gathers the batches of a new segment into large writes.
type segmentWriter struct {
	segment       *segment
	indexInterval int32
	pending       []byte
	// aborted are the transactions that have offsets in the segments that it replaces.
	aborted abortSet
}

func (w *segmentWriter) add(batch record.Batch) error {
	if w.segment.size+int64(len(w.pending)+len(batch)) > math.MaxInt32 {
		return errors.New("too much is missing for one segment; stop the broker, and move the partition's directory away")
	}
	if w.pending = append(w.pending, batch...); len(w.pending) < batchWindow {
		return nil
	}
	return w.flush()
}

func (w *segmentWriter) flush() error {
	if err := w.segment.write(w.pending); err != nil {
		return err
	}
	for batch := range record.Batches(w.pending) {
		w.segment.advance(batch, w.indexInterval)
		if txn, aborted := w.aborted.of(batch); aborted && batch.IsMarker() {
			w.segment.aborts.add(txn)
		}
	}
	w.pending = w.pending[:0]
	return nil
}

// writeSegment fills and syncs a segment. It gets its sources' time, which retention and ListOffsets v0 go by.
func (l *Log) writeSegment(w *segmentWriter, modTime time.Time, fill func(*segmentWriter) error) error {
	s := w.segment
	if err := s.create(l.settings().Magic() > 0); err != nil {
		return err
	}
	if err := fill(w); err != nil {
		return err
	}
	if err := w.flush(); err != nil {
		return err
	}
	s.indexMaxTime()
	s.recent, s.modTime = nil, modTime
	if err := s.spill(); err != nil {
		return err
	}
	if err := l.store.disk.SetModTime(s.file.Path(), modTime); err != nil {
		return err
	}
	for _, file := range s.takeUnsynced(nil) {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}
