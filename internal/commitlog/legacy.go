package commitlog

import (
	"errors"
	"math"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Messages of magic 0 and 1 carry no leader epoch, so recovery cannot learn the epochs from the log.
// They are kept in format.LegacyEpochsFile, which is made durable before the first record of an epoch
// is written, and a leader sends them to its followers beside the records.

// legacyState is what a log keeps for the old formats. It is guarded by the log's mu.
type legacyState struct {
	// atEnd is set unless the log is known to end in a magic 2 batch.
	atEnd bool
	// hasEpochs is set while there is a format.LegacyEpochsFile, of which lastEpoch is the last entry.
	hasEpochs bool
	lastEpoch format.EpochStart
	// resumeAt is the least offset of the next record. It stands in for an empty batch over lost offsets.
	resumeAt int64
}

// appendMessages is appendAsLeader for a log in an old format. It compresses with the log unlocked.
func (l *Log) appendMessages(admitted *record.Admitted, leaderEpoch int32, config *topicconfig.Config) (appended Appended, err error) {
	errMoved := errors.New("another append came first")
	for err = errMoved; errors.Is(err, errMoved); {
		now := l.store.now()
		numbering := record.Numbering{AppendTime: record.NoTimestamp}
		if config.LogAppendTime && admitted.Magic() > 0 {
			numbering.AppendTime = now.UnixMilli()
		}
		l.mu.Lock()
		numbering.FirstOffset = l.nextOffset()
		l.mu.Unlock()
		err = l.store.decompressing(func(limit int) error {
			numbering.MaxDecompressed = limit
			set, err := admitted.Number(numbering)
			if err != nil {
				return err
			}
			defer set.Release()
			appended = Appended{
				FirstOffset: numbering.FirstOffset, LastOffset: numbering.FirstOffset + int64(set.Records) - 1,
				LogAppendTime: numbering.AppendTime, Bytes: len(set.Batches),
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			if err := l.writable(); err != nil {
				return err
			} else if l.nextOffset() != appended.FirstOffset {
				return errMoved
			}
			return l.rollAndWrite(set.Batches, appended.LastOffset, epochs{{Epoch: leaderEpoch, Offset: l.EndOffset()}}, now, config)
		})
	}
	return appended, err
}

// nextOffset is the offset that a leader gives its next record. It needs mu.
func (l *Log) nextOffset() int64 { return max(l.EndOffset(), l.legacy.resumeAt) }

// ResumeAt is the least offset that a message may get, or 0 if the log has never lost its end.
func (l *Log) ResumeAt() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.legacy.resumeAt
}

// RaiseResumeAt keeps the offsets below one from being given to messages. It is durable when it returns.
func (l *Log) RaiseResumeAt(offset int64) error {
	if offset <= max(l.EndOffset(), l.ResumeAt()) {
		return nil
	}
	if err := l.writeNumber(format.ResumeFile, offset); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.legacy.resumeAt = offset
	return nil
}

func (l *Log) loadResumeAt(files listing) (err error) {
	l.legacy.resumeAt, err = l.readNumber(files, format.ResumeFile, 64)
	return err
}

// EpochsFrom lists the leader epochs of the records from an offset on, for AppendReplicated.
func (l *Log) EpochsFrom(offset int64) []format.EpochStart {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs[max(0, len(l.epochs.below(offset+1))-1):]
}

// epochsAfter gives the log's epochs as they will be once data is written, and stores them if the log
// cannot be relied on to tell. known, if any, are the leader's. It needs mu.
func (l *Log) epochsAfter(data []byte, known epochs, config *topicconfig.Config) (epochs, error) {
	next, last, hasLegacy := l.epochs, int64(0), false
	for batch := range record.Batches(data) {
		last, hasLegacy = batch.LastOffset(), hasLegacy || batch.Legacy()
		if len(known) == 0 {
			next.assign(batch.LeaderEpoch(), batch.BaseOffset())
		}
	}
	if hasLegacy && config.AsKafka08 {
		return next, nil
	}
	end := l.EndOffset()
	known = known.below(last + 1)
	for _, start := range known[max(0, len(known.below(end+1))-1):] {
		next.assign(start.Epoch, max(start.Offset, end))
	}
	var latest format.EpochStart
	if len(next) > 0 {
		latest = next[len(next)-1]
	}
	if l.legacy.hasEpochs && latest == l.legacy.lastEpoch || !l.legacy.hasEpochs && (!hasLegacy || len(next) == 0) {
		return next, nil
	}
	if err := disk.Replace(l.store.disk, filepath.Join(l.path, format.LegacyEpochsFile), format.EncodeCopy(format.EncodeEpochs(next))); err != nil {
		l.legacy.lastEpoch = unknownEpochStart // The file may be the old one or the new.
		return nil, l.dir.writeFailed(err)
	}
	l.legacy.hasEpochs, l.legacy.lastEpoch = true, latest
	return next, nil
}

// unknownEpochStart matches no table, so the next write stores the epochs again.
var unknownEpochStart = format.EpochStart{Epoch: -1}

// readLegacyEpochs reports whether there is a sound format.LegacyEpochsFile.
func (l *Log) readLegacyEpochs(files listing) (stored epochs, found bool, err error) {
	data, err := l.readSealed(files, format.LegacyEpochsFile)
	if data == nil {
		return nil, false, err
	}
	stored, err = format.DecodeEpochs(data)
	return stored, err == nil, err
}

// loadLegacyEpochs takes the epochs from format.LegacyEpochsFile, if the log still needs that. Once
// it has been closed with a batch at its end, leader-epoch-checkpoint has them all.
func (l *Log) loadLegacyEpochs(files listing, clean bool) (loaded bool, err error) {
	l.legacy.hasEpochs, l.legacy.lastEpoch = false, unknownEpochStart
	if _, exists := files[format.LegacyEpochsFile]; !exists {
		return false, nil
	}
	stored, found, err := l.readLegacyEpochs(files)
	if err != nil {
		return false, err
	}
	if _, checkpointed := files[format.EpochsFile]; !found || clean && checkpointed && !l.legacy.atEnd {
		return false, errors.Join(l.store.disk.Remove(filepath.Join(l.path, format.LegacyEpochsFile)), l.store.disk.SyncDir(l.path))
	}
	l.epochs, l.legacy.hasEpochs = slices.Clone(stored.below(l.EndOffset())), true
	l.epochs.trimStart(l.StartOffset())
	return true, nil
}

// isLegacyBefore reports whether the log has no magic 2 batch just before an offset. The log must be excluded.
func (l *Log) isLegacyBefore(offset int64) (legacy bool, err error) {
	errFound := errors.New("found")
	legacy = true
	err = l.segments[l.segmentFor(offset-1)].eachHeader(offset-1, func(s *scanner) error {
		legacy = s.batch.Legacy()
		return errFound
	})
	if errors.Is(err, errFound) || isDamage(err) {
		return legacy && !isDamage(err), nil
	}
	return legacy, err
}

// forgetStaleStart is for a log that an old Kafka has opened since we wrote the start offsets, which that
// shows by having removed the topic's id. It knows no such offsets, and may have made the topic anew.
func (l *Log) forgetStaleStart(files listing) error {
	if !l.dir.wroteStartOffsets || l.StartOffset() == 0 || topicIDFile(files) != "" {
		return nil
	}
	scanner := l.segments[0].scan(0, headersOnly)
	defer scanner.close()
	if scanner.next() && scanner.batch.Legacy() {
		l.start.Store(0)
	}
	if isDamage(scanner.err) { // Whoever reads that batch will be told.
		return nil
	}
	return scanner.err
}

// skimMessages moves past the current message and those after it that have been read already,
// up to a position. It checks only their framing and offsets, at a tenth of the cost of next.
func (s *scanner) skimMessages(upTo int64) {
	from := s.position + int64(s.batch.Size()) - s.buffered
	to := min(upTo-s.buffered, int64(len(*s.buffer)))
	if !s.batch.Legacy() || len(s.ahead) > 0 || from >= to {
		return
	}
	size, nextOffset := record.PassMessages((*s.buffer)[from:to], s.batch.Magic(), s.nextOffset, s.maxOffset)
	s.position, s.nextOffset, s.batch = s.buffered+from+int64(size), nextOffset, nil
}

// prepareAsKafka08 gives the active segment its files at once, and its index the full size, as Kafka does.
func (l *Log) prepareAsKafka08(config *topicconfig.Config) error {
	s := l.active()
	if !config.AsKafka08 || s.offsets.padded {
		return nil
	}
	if !s.exists {
		l.legacy.atEnd = true
		if err := l.createSegment(s); err != nil {
			return l.dir.writeFailed(err)
		}
	}
	return l.dir.writeFailed(s.offsets.pad(int(config.SegmentIndexBytes)))
}

// tombstoneClock stands in for the delete horizon, which messages have no room for. It is kept
// in memory only, so a restart makes tombstones stay longer.
type tombstoneClock struct {
	// Tombstones below expiredTo have had their time. Those below waitingTo will have had it at dueMs.
	expiredTo, waitingTo int64
	dueMs                int64
}

// advance comes before a pass of compaction.
func (c *tombstoneClock) advance(nowMs int64) {
	if c.dueMs != 0 && c.dueMs <= nowMs {
		*c = tombstoneClock{expiredTo: c.waitingTo}
	}
}

// horizonOf gives the time when a message's tombstones may go, if that has been set.
func (c *tombstoneClock) horizonOf(message record.Batch) (ms int64, set bool) {
	if message.LastOffset() < c.expiredTo {
		return math.MinInt64, true
	}
	return c.dueMs, message.LastOffset() < c.waitingTo
}

// start comes after a pass that met all tombstones below an offset.
func (c *tombstoneClock) start(metTo, dueMs int64) {
	if c.dueMs == 0 {
		c.waitingTo, c.dueMs = metTo, dueMs
	}
}
