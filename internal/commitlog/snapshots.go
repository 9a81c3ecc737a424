package commitlog

import (
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// writeSnapshot stores the producers' state at the log's end. A snapshot has a checksum and
// can be made again from the log, so it need not be synced at once. Messages need none. It needs mu.
func (l *Log) writeSnapshot(sync bool) error {
	if l.legacy.atEnd && len(l.snapshots)+len(l.producers) == 0 {
		return nil
	}
	return l.writeSnapshotAt(l.EndOffset(), sync)
}

func (l *Log) writeSnapshotAt(offset int64, sync bool) error {
	known := slices.Contains(l.snapshots, offset)
	if known && !sync || l.isHeld() {
		return nil
	}
	var entries []format.SnapshotEntry
	for _, id := range l.producerIDs() {
		// Kafka lists only each producer's last batch. With them all, a restarted broker recognises every retry.
		entries = append(entries, l.transactions.describe(id, l.producers[id])...)
	}
	data, err := format.EncodeSnapshot(entries)
	if err != nil {
		return err
	}
	if !known {
		l.snapshots = append(l.snapshots, offset) // even if the write fails, truncation must know of the file
		l.newFiles++
	}
	return disk.WriteFile(l.store.disk, l.pathOf(offset, format.Snapshot), data, sync)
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

// removeSnapshotsAfter is durable when it returns. It needs mu.
func (l *Log) removeSnapshotsAfter(offset int64) error {
	if len(l.snapshots) == 0 || l.snapshots[len(l.snapshots)-1] <= offset {
		return nil
	}
	if err := l.removeSnapshots(func(snapshot int64) bool { return snapshot > offset }); err != nil {
		return err
	}
	return l.store.disk.SyncDir(l.path)
}

// loadSnapshot sets the producers from the newest sound snapshot at or before an offset, and returns its own, or 0.
func (l *Log) loadSnapshot(latest int64) (int64, error) {
	l.forgetProducers()
	offset, entries, err := l.readSnapshot(latest)
	for _, entry := range entries {
		l.restoreProducer(entry)
	}
	return offset, err
}

// readSnapshot finds that snapshot. The log must be excluded.
func (l *Log) readSnapshot(latest int64) (int64, []format.SnapshotEntry, error) {
	for _, offset := range slices.Backward(l.snapshots) {
		if offset > latest {
			continue
		}
		path := l.pathOf(offset, format.Snapshot)
		data, err := disk.ReadFile(l.store.disk, path)
		if err != nil {
			return 0, nil, err
		}
		entries, err := format.DecodeSnapshot(data)
		if err != nil {
			l.logger().WithError(err).Warnf("Removing %s, and reading the log instead", path)
			if err := l.removeSnapshots(func(other int64) bool { return other == offset }); err != nil {
				return 0, nil, err
			}
			continue
		}
		// Retention or compaction may since have taken the marker of a transaction that was open then.
		if offset < max(l.segments[0].base, l.compactedTo.Load()) && slices.ContainsFunc(entries, format.SnapshotEntry.InTransaction) {
			continue
		}
		return offset, entries, nil
	}
	return 0, nil, nil
}

func (l *Log) restoreProducer(entry format.SnapshotEntry) {
	if entry.CoordinatorEpoch >= 0 || entry.InTransaction() || entry.LastOffset < 0 {
		l.transactional.Store(true)
		l.transactions.restore(entry)
	}
	if entry.LastOffset >= 0 {
		entry.CoordinatorEpoch, entry.TxnFirstOffset = -1, -1
		l.producers.add(entry)
	}
}
