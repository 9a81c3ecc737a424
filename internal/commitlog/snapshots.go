package commitlog

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// writeSnapshot stores the producers' state at the log's end. A snapshot has a checksum and
// can be made again from the log, so it need not be synced at once. Messages need none. It needs mu.
func (l *Log) writeSnapshot(sync bool) error {
	end := l.EndOffset()
	if slices.Contains(l.snapshots, end) && !sync || l.legacy.atEnd && len(l.snapshots)+len(l.producers) == 0 {
		return nil
	}
	data, err := format.EncodeSnapshot(l.producers.entries())
	if err != nil {
		return err
	}
	if !slices.Contains(l.snapshots, end) {
		l.snapshots = append(l.snapshots, end) // even if the write fails, truncation must know of the file
		l.newFiles++
	}
	return disk.WriteFile(l.store.disk, l.pathOf(end, format.Snapshot), data, sync)
}

// snapshotIsSpare picks the snapshots that are neither the newest nor at the start of a segment.
func (l *Log) snapshotIsSpare(offset int64) bool {
	return offset != l.snapshots[len(l.snapshots)-1] && offset != l.segments[l.segmentFor(offset)].base
}

// removeSnapshots needs mu.
func (l *Log) removeSnapshots(unwanted func(offset int64) bool) error {
	kept := make([]int64, 0, len(l.snapshots))
	for _, offset := range l.snapshots {
		if !unwanted(offset) {
			kept = append(kept, offset)
		} else if err := l.store.disk.Remove(l.pathOf(offset, format.Snapshot)); err != nil {
			return err
		}
	}
	l.snapshots = kept
	return nil
}

// loadSnapshot sets the producers from the newest sound snapshot, and returns its offset, or 0.
func (l *Log) loadSnapshot() (int64, error) {
	l.producers = nil
	for _, offset := range slices.Backward(l.snapshots) {
		path := l.pathOf(offset, format.Snapshot)
		data, err := disk.ReadFile(l.store.disk, path)
		if err != nil {
			return 0, err
		}
		entries, err := format.DecodeSnapshot(data)
		if err != nil {
			l.logger().WithError(err).Warnf("Removing %s, and reading the log instead", path)
			if err := l.removeSnapshots(func(other int64) bool { return other == offset }); err != nil {
				return 0, err
			}
			continue
		}
		for _, entry := range entries {
			if entry.CoordinatorEpoch >= 0 || entry.TxnFirstOffset >= 0 {
				return 0, fmt.Errorf("%s: %w", l.path, ErrTransactional)
			}
			l.producers.add(entry)
		}
		return offset, nil
	}
	return 0, nil
}

// replay rebuilds the producers from the newest snapshot and the batch headers after it, and
// the leader epochs from those at or after epochsFrom. The log must be excluded.
func (l *Log) replay(epochsFrom int64) error {
	producersFrom, err := l.loadSnapshot()
	if err != nil {
		return err
	}
	return l.replayFrom(producersFrom, epochsFrom)
}

func (l *Log) replayFrom(producersFrom, epochsFrom int64) error {
	from, now := min(producersFrom, epochsFrom), l.store.now().UnixMilli()
	if from >= l.EndOffset() {
		return nil
	}
	visit := func(batch record.Batch) error {
		if batch.Transactional() {
			return fmt.Errorf("%s: %w", l.path, ErrTransactional)
		}
		if batch.LastOffset() >= producersFrom {
			l.producers.observe(batch, now)
		}
		if batch.LastOffset() >= epochsFrom {
			l.epochs.assign(batch.LeaderEpoch(), batch.BaseOffset())
		}
		return nil
	}
	for i := l.segmentFor(from); i < len(l.segments); i++ {
		s := l.segments[i]
		err := s.eachHeader(from, visit)
		if isDamage(err) || errors.Is(err, ErrTransactional) { // One flipped bit makes a batch transactional.
			view := *s
			view.expect.limit = l.limitOf(i)
			found, surveyErr := view.survey()
			if surveyErr != nil {
				return surveyErr
			}
			l.mark(s, found)
			err = s.eachHeader(s.base-1, func(batch record.Batch) error {
				if batch.LastOffset() < from {
					return nil
				}
				return visit(batch)
			})
		}
		if err != nil {
			return err
		}
	}
	l.epochs.trimStart(l.StartOffset())
	return nil
}
