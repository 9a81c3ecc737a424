package commitlog

import (
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
)

// listing is a partition's directory, by file name.
type listing map[string]disk.Entry

// load reads the log's state from its directory. The log's offsets must hold what the
// checkpoints say, and the log must be excluded or not yet shared.
func (l *Log) load(clean bool) error {
	files, err := l.tidy()
	if err != nil {
		return err
	}
	l.findSegments(files)
	if err := l.forgetStaleStart(files); err != nil {
		return err
	}
	headless, err := l.standInForLostHead(files)
	if err != nil {
		return err
	}
	l.epochs = nil
	if err := errors.Join(l.loadTopicID(files), l.loadReplacementEpoch(files), l.loadJoinedFrom(files), l.loadResumeAt(files)); err != nil {
		return err
	}
	synced := l.recoveryPoint.Load()
	reached := max(synced, l.HighWatermark(), l.EndOffset()) // only a reload knows the end
	if l.active().exists {
		if clean, err = l.loadSegments(files, clean, reached); err != nil {
			return err
		}
	}
	end := l.active().nextOffset
	if end < reached {
		l.lostData.Store(true)
		l.reached = reached
		l.logger().Errorf("The log ends at offset %d, but once reached %d", end, reached)
	}
	l.end.Store(end)
	l.start.Store(max(l.StartOffset(), l.segments[0].base))
	if end < l.StartOffset() {
		return l.reset(l.StartOffset())
	}
	if clean {
		synced = end
	}
	l.recoveryPoint.Store(min(synced, end))
	l.synced.Store(min(synced, end))
	if kafka.IsInternal(l.tp.Topic) { // A recovery reads no SyncHeader.
		l.syncWanted.Store(end)
	}
	lower(&l.compactedTo, end)
	l.SetHighWatermark(l.HighWatermark())
	if headless {
		if err := l.inspect(0); err != nil {
			return err
		}
	}
	return l.loadHistory(files, clean)
}

// standInForLostHead puts an empty segment in the place of first ones that are gone, so that they count as damage.
// A log that just started later would have its followers delete their copies. Whoever removes
// segments by right, Kafka too, moves up either the start offset or the first leader epoch.
func (l *Log) standInForLostHead(files listing) (bool, error) {
	first := l.segments[0]
	if l.StartOffset() >= first.base || l.recoveryPoint.Load() < first.base {
		return false, nil
	}
	stored, found, err := l.readLegacyEpochs(files)
	if !found && err == nil {
		var data []byte
		data, err = disk.ReadFile(l.store.disk, filepath.Join(l.path, format.EpochsFile))
		stored, _ = format.DecodeEpochs(data) // loadEpochs reports a malformed one.
	}
	if err != nil || len(stored) == 0 || stored[0].Offset >= first.base {
		return false, err
	}
	standIn := l.newSegment(max(l.StartOffset(), stored[0].Offset, first.base-math.MaxInt32), "")
	defer standIn.retire()
	if err := errors.Join(standIn.create(false), l.store.disk.SetModTime(standIn.file.Path(), first.modTime)); err != nil {
		return false, err
	}
	files[format.FileName(standIn.base, format.Log)] = disk.Entry{ModTime: first.modTime}
	l.findSegments(files)
	return true, nil
}

// tidy finishes or undoes what a crash interrupted, and lists the files that remain.
func (l *Log) tidy() (listing, error) {
	entries, err := l.store.disk.List(l.path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if base, suffix, ok := format.ParseFileName(entry.Name); ok && suffix == format.Log+format.Swap {
			if err := l.finishSwap(base, entry.Size, entries); err != nil {
				return nil, err
			}
			return l.tidy()
		}
	}
	files := make(listing, len(entries))
	for _, entry := range entries {
		files[entry.Name] = entry
	}
	for name := range files {
		if files.isLeftover(name) {
			if err := l.store.disk.Remove(filepath.Join(l.path, name)); err != nil {
				return nil, err
			}
			delete(files, name)
		}
	}
	return files, nil
}

func (files listing) isLeftover(name string) bool {
	base, suffix, ok := format.ParseFileName(name)
	if !ok {
		name, isTemp := strings.CutSuffix(name, disk.TempSuffix)
		return isTemp && slices.Contains([]string{format.EpochsFile, format.PartitionFile, format.ReplacementFile, format.JoinedFile, format.LegacyEpochsFile, format.LegacyPartitionFile, format.ResumeFile, format.TxnSumsFile}, name)
	}
	if slices.Contains(format.Indexes, suffix) {
		_, hasLog := files[format.FileName(base, format.Log)]
		return !hasLog
	}
	return slices.Contains([]string{format.Cleaned, format.Swap, format.Deleted}, filepath.Ext(name))
}

func (l *Log) findSegments(files listing) {
	var bases []int64
	l.snapshots = nil
	for name := range files {
		if offset, suffix, ok := format.ParseFileName(name); ok && suffix == format.Log {
			bases = append(bases, offset)
		} else if ok && suffix == format.Snapshot {
			l.snapshots = append(l.snapshots, offset)
		}
	}
	slices.Sort(bases)
	slices.Sort(l.snapshots)
	l.segments = nil
	for _, base := range bases {
		s, file := l.newSegment(base, ""), files[format.FileName(base, format.Log)]
		s.exists, s.summarized, s.size, s.modTime = true, false, file.Size, file.ModTime
		s.unchecked = s.size
		s.offsets.describe(files, format.OffsetIndex)
		s.times.describe(files, format.TimeIndex)
		l.segments = append(l.segments, s)
	}
	if len(bases) == 0 {
		l.segments = append(l.segments, l.newSegment(0, ""))
	}
}

// describe takes an index's size from the listing.
func (x *index) describe(files listing, suffix string) {
	file, exists := files[format.FileName(x.BaseOffset, suffix)]
	x.exists, x.written = exists, int(file.Size)/x.EntrySize()
}

// ragged reports whether an index's file ends inside an entry.
func (x *index) ragged(files listing, suffix string) bool {
	return files[format.FileName(x.BaseOffset, suffix)].Size%int64(x.EntrySize()) != 0
}

// loadSegments finds where the log ends, and reports whether it was indeed closed cleanly.
func (l *Log) loadSegments(files listing, clean bool, reached int64) (bool, error) {
	if clean {
		err := l.checkIndexes(l.active(), files)
		if err == nil && !l.active().summarized {
			err = l.summarizeOrRebuild(l.active())
		}
		if err != nil && !isDamage(err) {
			return false, err
		}
		clean = err == nil && (reached == 0 || reached == l.active().nextOffset)
	}
	trusted := len(l.segments) - 1
	if !clean {
		trusted = l.segmentFor(max(l.recoveryPoint.Load(), l.StartOffset()))
		if err := l.recoverFrom(trusted, reached); err != nil {
			return false, err
		}
	}
	for i, s := range l.segments[:trusted] {
		err := l.checkIndexes(s, files)
		if isDamage(err) {
			err = l.inspect(i)
		}
		if err != nil {
			return false, err
		}
	}
	return clean, l.active().readFirstTime()
}

// checkIndexes rebuilds indexes that the listing alone shows to be wrong. Other damage to them
// is found when they are used.
func (l *Log) checkIndexes(s *segment, files listing) error {
	switch {
	case !s.offsets.exists || s.offsets.ragged(files, format.OffsetIndex) || s.times.ragged(files, format.TimeIndex):
		return l.rebuild(s)
	case !s.times.exists: // as it should be, if the records are from before 0.10
		return l.summarizeOrRebuild(s)
	}
	return nil
}

func (l *Log) summarizeOrRebuild(s *segment) error {
	err := s.summarize()
	if errors.Is(err, errBadIndex) {
		return l.rebuild(s)
	}
	s.summarized = err == nil
	return err
}

// loadHistory restores the leader epochs and the producers.
func (l *Log) loadHistory(files listing, clean bool) (err error) {
	end, synced := l.EndOffset(), l.recoveryPoint.Load()
	if err := l.removeSnapshotsAfter(end); err != nil {
		return err
	}
	trusted, err := l.loadTxnIndexes(files, clean)
	if err != nil {
		return err
	}
	syncedIsLegacy, err := l.findLegacy(files)
	if err != nil {
		return err
	}
	plan := replayPlan{trusted: min(trusted, max(synced, l.segments[0].base))}
	plan.epochsFrom, err = l.loadEpochs(files, clean, syncedIsLegacy)
	switch {
	case err != nil:
		return err
	case len(l.snapshots) > 0 || end == 0 || l.Transactional():
	case clean:
		// Its Kafka had no idempotent producers. Saying so spares a later recovery reading it all.
		plan.noProducersBelow = end
		return errors.Join(l.replay(plan), l.writeSnapshot(false))
	case syncedIsLegacy:
		plan.noProducersBelow = synced
	}
	return l.replay(plan)
}

// findLegacy finds whether the log, and its synced part, end in the old formats. Where the files show
// that nothing depends on that, it reads nothing.
func (l *Log) findLegacy(files listing) (syncedIsLegacy bool, err error) {
	_, checkpointed := files[format.EpochsFile]
	_, hasEpochs := files[format.LegacyEpochsFile]
	l.legacy.atEnd = false
	if !l.active().exists || checkpointed && !hasEpochs && len(l.snapshots) > 0 {
		return false, nil
	}
	if l.legacy.atEnd, err = l.isLegacyBefore(l.EndOffset()); err != nil {
		return false, err
	}
	if synced := l.recoveryPoint.Load(); synced > l.segments[0].base {
		return l.isLegacyBefore(synced)
	}
	return false, nil
}

// loadEpochs reads leader-epoch-checkpoint, and returns the offset from which it cannot be trusted.
func (l *Log) loadEpochs(files listing, clean, syncedIsLegacy bool) (int64, error) {
	l.epochs, l.storedEpochs = nil, nil
	if loaded, err := l.loadLegacyEpochs(files, clean); loaded || err != nil {
		return l.EndOffset(), err
	}
	if _, exists := files[format.EpochsFile]; !exists && syncedIsLegacy { // It was not lost: there never was one.
		return l.recoveryPoint.Load(), nil
	} else if !exists {
		return 0, nil
	}
	path := filepath.Join(l.path, format.EpochsFile)
	data, err := disk.ReadFile(l.store.disk, path)
	if err != nil {
		return 0, err
	}
	if l.storedEpochs, err = format.DecodeEpochs(data); err != nil {
		l.logger().WithError(err).Warnf("Removing %s, and reading the log instead", path)
		return 0, l.store.disk.Remove(path)
	}
	l.epochs = slices.Clone(l.storedEpochs.below(l.recoveryPoint.Load()))
	l.epochs.trimStart(l.StartOffset())
	return l.recoveryPoint.Load(), nil
}
