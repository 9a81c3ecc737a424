package commitlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Appended tells where records went.
type Appended struct {
	FirstOffset, LastOffset int64
	LogAppendTime           int64 // -1 unless the topic uses it
	Bytes                   int
	// Duplicate means that nothing was written: the offsets are those of the earlier append.
	Duplicate bool
	// Joined is how many of the batches that followed were written too. The other fields then include them.
	Joined int
}

// Admit checks produced data against the topic's settings, and converts it if need be. It
// touches neither the disk nor a lock of the log, so it belongs outside the caller's own locks.
func (l *Log) Admit(data []byte, produceVersion int16) (admitted record.Admitted, err error) {
	config := l.settings()
	rules := record.Rules{
		ProduceVersion: produceVersion, MaxBatchBytes: int(config.MaxMessageBytes), RequireKeys: config.Compact && !config.AsKafka08,
		Recompress: config.Compression != topicconfig.ProducerCompression, Earliest: math.MinInt64, Latest: math.MaxInt64,
		Mirrored: config.Mirrored, Legacy: config.Magic() < 2, LegacyMagic: config.Magic(),
	}
	if rules.Recompress && config.Compression != topicconfig.Uncompressed {
		if rules.Codec, err = record.ParseCodec(config.Compression); err != nil {
			return admitted, err
		}
	}
	if before := min(config.TimestampBefore, config.TimestampDifference); before != forever && !config.LogAppendTime {
		rules.Earliest = l.store.now().Add(-before).UnixMilli()
	}
	if after := min(config.TimestampAfter, config.TimestampDifference); after != forever && !config.LogAppendTime {
		rules.Latest = l.store.now().Add(after).UnixMilli()
	}
	err = l.store.decompressing(func(limit int) error {
		rules.MaxDecompressed = limit
		admitted, err = record.Admit(data, rules)
		return err
	})
	return admitted, err
}

// Append gives admitted batches their offsets and writes them, all or none, as the leader.
// The first few of those that follow may share the write; the caller appends the others later.
func (l *Log) Append(admitted record.Admitted, leaderEpoch int32, origin Origin, following ...record.Admitted) (appended Appended, err error) {
	config := l.settings()
	if admitted.Legacy() {
		appended, err = l.appendMessages(&admitted, leaderEpoch, config)
	} else {
		appended, err = l.appendAsLeader(admitted.Batches, following, leaderEpoch, origin, config)
	}
	if err != nil {
		return Appended{}, err
	}
	return appended, nil
}

func (l *Log) appendAsLeader(data []byte, following []record.Admitted, leaderEpoch int32, origin Origin, config *topicconfig.Config) (Appended, error) {
	first, _, err := record.Next(data)
	if err != nil {
		return Appended{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return Appended{}, err
	}
	now := l.store.now()
	if earlier, err := l.checkProducer(first, leaderEpoch, origin, now); err != nil {
		return Appended{}, err
	} else if earlier != nil {
		duplicate := Appended{FirstOffset: earlier.LastOffset - int64(earlier.OffsetDelta), LastOffset: earlier.LastOffset, LogAppendTime: -1, Duplicate: true}
		if config.LogAppendTime {
			duplicate.LogAppendTime = earlier.Timestamp
		}
		return duplicate, nil
	}
	if config.Mirrored && first.BaseOffset() != l.EndOffset() {
		return Appended{}, fmt.Errorf("%s ends at %d, and a mirror sent offset %d: %w", l.tp, l.EndOffset(), first.BaseOffset(), kerr.OutOfOrderSequenceNumber)
	}
	if following = l.sharingWrite(data, following, now, config); len(following) > 0 {
		buffer := join(data, following)
		defer giveBuffer(buffer)
		data = *buffer
	}
	appended := Appended{FirstOffset: l.nextOffset(), LastOffset: l.nextOffset() - 1, LogAppendTime: -1, Bytes: len(data), Joined: len(following)}
	for batch := range record.Batches(data) {
		batch.Stamp(appended.LastOffset+1, leaderEpoch)
		appended.LastOffset = batch.LastOffset()
		if config.LogAppendTime {
			appended.LogAppendTime = now.UnixMilli()
			batch.SetLogAppendTime(appended.LogAppendTime)
		}
	}
	return appended, l.rollAndWrite(data, appended.LastOffset, nil, now, config)
}

// rollAndWrite puts a leader's batches into one segment. It needs mu.
func (l *Log) rollAndWrite(data []byte, lastOffset int64, known epochs, now time.Time, config *topicconfig.Config) error {
	if len(data) > int(config.SegmentBytes) {
		return fmt.Errorf("%d bytes are over segment.bytes, %d: %w", len(data), config.SegmentBytes, kerr.RecordListTooLarge)
	}
	if !l.fits(len(data), lastOffset, config) || l.tooOld(record.Batch(data).MaxTimestamp(), now, config.SegmentAge, config.SegmentJitter) {
		if err := l.roll(l.EndOffset()); err != nil {
			return err
		}
	}
	return l.write(data, known, now, config)
}

// AppendReplicated writes batches that a leader has stamped. A last batch that is cut short is ignored.
// Messages of the old formats come with the leader's EpochsFrom.
func (l *Log) AppendReplicated(data []byte, leaderEpochs ...format.EpochStart) (Appended, error) {
	appended := Appended{FirstOffset: -1, LastOffset: -1, LogAppendTime: -1}
	for batch, err := range record.Batches(data) {
		if err == nil {
			err = checkReplicated(batch, appended.LastOffset)
		}
		if err != nil {
			return Appended{}, fmt.Errorf("%s: replicated batch after offset %d: %w", l.tp, appended.LastOffset, err)
		}
		if appended.Bytes == 0 {
			appended.FirstOffset = batch.BaseOffset()
		}
		appended.LastOffset = batch.LastOffset()
		appended.Bytes += len(batch)
	}
	if appended.Bytes == 0 {
		return appended, nil
	}
	config := l.settings()
	if err := l.appendAsFollower(data[:appended.Bytes], leaderEpochs, config); err != nil {
		return Appended{}, err
	}
	return appended, nil
}

func checkReplicated(batch record.Batch, previousOffset int64) error {
	if batch.BaseOffset() <= previousOffset || batch.LastOffset() < batch.BaseOffset() {
		return fmt.Errorf("its offsets are %d to %d: %w", batch.BaseOffset(), batch.LastOffset(), kerr.CorruptMessage)
	}
	return batch.Verify()
}

func (l *Log) appendAsFollower(data []byte, known epochs, config *topicconfig.Config) error {
	if err := l.makeRoomFor(data); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if first := record.Batch(data).BaseOffset(); first < l.EndOffset() {
		return fmt.Errorf("%s ends at %d and was sent offset %d: %w", l.tp, l.EndOffset(), first, kerr.OffsetOutOfRange)
	}
	now := l.store.now()
	for len(data) > 0 {
		first := record.Batch(data)
		together := first.Size()
		if first.Legacy() { // The leader rolled before a whole set, and nothing shows where one ends.
			together = max(together, min(len(data), int(config.SegmentBytes)))
		}
		if !l.fits(together, first.LastOffset(), config) || l.tooOld(first.MaxTimestamp(), now, config.SegmentAge, config.SegmentJitter) {
			base := l.EndOffset()
			if first.LastOffset()-base > math.MaxInt32 { // compaction left a gap that no index can span
				base = first.BaseOffset()
			}
			if err := l.roll(base); err != nil {
				return err
			}
		}
		size := first.Size()
		for size < len(data) {
			next := record.Batch(data[size:])
			if !l.fits(size+next.Size(), next.LastOffset(), config) {
				break
			}
			size += next.Size()
		}
		if err := l.write(data[:size], known, now, config); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

// makeRoomFor handles an empty log that starts inside a batch, as DeleteRecords on the leader
// can make it: the segment has to start where the batch does.
func (l *Log) makeRoomFor(data []byte) error {
	start := l.StartOffset()
	if start != l.EndOffset() {
		return nil
	}
	batch, _, err := record.Next(data)
	if err != nil {
		return err
	}
	if first, last := batch.Span(l.store.config.MaxDecompressedBytes); first < start && start <= last {
		return l.ResetTo(first)
	}
	return nil
}

// fits reports whether the active segment has room for more bytes that end at an offset.
func (l *Log) fits(size int, lastOffset int64, config *topicconfig.Config) bool {
	s := l.active()
	return s.size+int64(size) <= int64(config.SegmentBytes) && lastOffset-s.base <= math.MaxInt32 &&
		max(s.offsets.len(), s.times.len()) < max(1, int(config.SegmentIndexBytes)/s.times.EntrySize())
}

// tooOld reports whether the active segment would span more than an age with a batch of the given time.
func (l *Log) tooOld(timestamp int64, now time.Time, age, jitter time.Duration) bool {
	s := l.active()
	if jitter = min(jitter, age); jitter >= time.Millisecond {
		// The name spreads partitions as well as chance would, and is the same on every replica.
		age -= time.Duration(int64(crc32.ChecksumIEEE([]byte(l.tp.String())))%jitter.Milliseconds()) * time.Millisecond
	}
	if s.firstTime >= 0 && timestamp >= 0 {
		return timestamp-s.firstTime > age.Milliseconds()
	}
	return now.Sub(s.opened) > age
}

// write appends whole batches to the active segment with one system call. It needs mu.
func (l *Log) write(data []byte, known epochs, now time.Time, config *topicconfig.Config) error {
	s := l.active()
	if !s.exists {
		if err := l.createSegment(s); err != nil {
			return l.dir.writeFailed(err)
		}
	}
	if err := l.prepareAsKafka08(config); err != nil {
		return err
	}
	next, err := l.epochsAfter(data, known, config)
	if err != nil {
		return err
	}
	l.reserve(len(data), config.SegmentBytes)
	if s.aborts.needsFile() {
		l.newFiles++
	}
	if err := s.write(data); err != nil {
		// Whole batches among what did get written would come back at the next start.
		if undoErr := s.file.Truncate(s.size); undoErr != nil && !outOfDescriptors(undoErr) {
			return l.abandon(errors.Join(err, undoErr))
		}
		return l.dir.writeFailed(err)
	}
	s.modTime = now
	s.markWrite(now)
	if s.size == 0 {
		s.opened = now
	}
	nowMs := now.UnixMilli()
	for batch := range record.Batches(data) {
		s.advance(batch, config.IndexIntervalBytes)
		l.observe(s, batch, nowMs)
		l.heedSyncHeader(batch)
		l.legacy.atEnd = batch.Legacy()
	}
	l.epochs = next
	l.end.Store(s.nextOffset)
	l.startFlushTimer(config.FlushInterval)
	return nil
}

// roll starts a new segment, and leaves syncing the old one to the background. It needs mu.
func (l *Log) roll(base int64) error {
	old := l.active()
	if base == old.base {
		return nil
	}
	l.unreserve()
	if err := errors.Join(old.offsets.unpad(), l.writeSnapshot(false)); err != nil {
		return l.dir.writeFailed(err)
	}
	fresh := l.newSegment(base, "")
	if err := l.createSegment(fresh); err != nil {
		return l.dir.writeFailed(err)
	}
	l.rolledAt, l.txnSumsDue = l.EndOffset(), true
	old.indexMaxTime()
	old.recent, old.fresh, old.unsynced = nil, [2]writeMark{}, old.exists
	l.segments = append(l.segments, fresh)
	l.end.Store(base)
	l.store.flushSoon(l, sealedSegments)
	return nil
}
