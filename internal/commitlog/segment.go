package commitlog

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// segment is one .log file and its indexes. Appends only add to what a copy of the struct
// describes, so readers take a copy under the log's lock and do their I/O outside it.
type segment struct {
	base     int64
	file     *disk.Handle
	offsets  index
	times    index
	aborts   txnIndex
	size     int64
	modTime  time.Time
	reserved reservation

	exists   bool // the first segment's file waits for the first append
	unsynced bool
	rebuilt  bool // the indexes were just made from the log, so a mismatch is the log's fault

	// damage is what the last inspection found, in order. Scanners step over it.
	damage      []damagedRange
	inspections int
	// unchecked is how many of its bytes were there at the start, until the background check has read them.
	unchecked int64
	fresh     [2]writeMark
	// written are the formats that were appended since the start.
	written record.Magics
	// expect is set in views, and during recovery.
	expect expectations

	summary
	sinceIndexed int64     // bytes since the last index entry
	recent       []extent  // the newest batches, so that readers at the tail need no I/O
	firstTime    int64     // the first batch's timestamp, from which segment.ms counts
	opened       time.Time // stands in for firstTime when batches have none
}

// writeMark says that all from a position on was written after a time.
type writeMark struct {
	position int64
	time     time.Time
}

// freshFor is how long bytes count as just written. Readers at the tail are sent those unchecked.
const freshFor = time.Second

func (s *segment) markWrite(now time.Time) {
	if now.Sub(s.fresh[1].time) > freshFor/2 {
		s.fresh = [2]writeMark{s.fresh[1], {s.size, now}}
	}
}

func (s *segment) isFresh(position int64, now time.Time) bool {
	return slices.ContainsFunc(s.fresh[:], func(m writeMark) bool { return position >= m.position && now.Sub(m.time) < freshFor })
}

// summary is what can only be learnt by reading the end of a segment. For all but the active
// one, that is put off until it is needed.
type summary struct {
	summarized  bool
	untimed     bool // the last batch has no timestamp
	nextOffset  int64
	maxTime     int64
	maxTimeAt   int64 // the last offset of the first batch that has maxTime
	indexedTime int64 // the time index's last key
}

// extent is where a batch lies. It answers for the offsets from first, which includes any gap before it.
type extent struct {
	first, last    int64
	position, size int32
	empty          bool // compaction has taken all its records
}

func emptySummary(base int64) summary {
	return summary{summarized: true, nextOffset: base, maxTime: record.NoTimestamp, indexedTime: record.NoTimestamp}
}

// newSegment describes an empty segment whose files' names end in stage.
func (l *Log) newSegment(base int64, stage string) *segment {
	handle := func(suffix string) *disk.Handle { return l.store.files.Handle(l.pathOf(base, suffix+stage)) }
	now := l.store.now()
	return &segment{
		base:    base,
		file:    handle(format.Log),
		offsets: index{IndexLayout: format.IndexLayout{BaseOffset: base}, file: handle(format.OffsetIndex)},
		times:   index{IndexLayout: format.IndexLayout{BaseOffset: base, ByTime: true}, file: handle(format.TimeIndex)},
		aborts:  txnIndex{base: base, file: handle(format.TxnIndex)},
		summary: emptySummary(base), firstTime: record.NoTimestamp, modTime: now, opened: now,
	}
}

func (l *Log) pathOf(offset int64, suffix string) string {
	return filepath.Join(l.path, format.FileName(offset, suffix))
}

// handles lists the .log file last: while it is there, missing indexes can be rebuilt.
func (s *segment) handles() [4]*disk.Handle {
	return [...]*disk.Handle{s.offsets.file, s.times.file, s.aborts.file, s.file}
}

func (s *segment) retire() {
	for _, handle := range s.handles() {
		handle.Retire()
	}
}

// create makes the .log file last, so that a failure leaves nothing that counts as a segment.
// Unless the format has times, the time index waits for its first entry.
func (s *segment) create(timed bool) error {
	if timed {
		if err := s.times.create(); err != nil {
			return err
		}
	}
	if err := s.spill(); err != nil {
		return err
	}
	if err := s.file.Create(); err != nil {
		return err
	}
	s.exists, s.unsynced = true, true
	return nil
}

// write puts batches after the end of the file. They count once each has been passed to advance.
func (s *segment) write(data []byte) error {
	if max(len(s.offsets.pending), s.aborts.unwritten()) >= spillEntries {
		if err := s.spill(); err != nil {
			return err
		}
	}
	s.unsynced = true
	return s.file.Write(data, s.size)
}

func (s *segment) spill() error {
	if err := s.times.spill(); err != nil {
		return err
	}
	if err := s.aborts.spill(); err != nil {
		return err
	}
	return s.offsets.spill()
}

// advance takes in a batch that was just written.
func (s *segment) advance(batch record.Batch, indexInterval int32) {
	const remembered = 128
	if len(s.recent) == remembered { // views still share the old array
		s.recent = append(make([]extent, 0, remembered), s.recent[remembered/2:]...)
	}
	s.recent = append(s.recent, extent{s.nextOffset, batch.LastOffset(), int32(s.size), int32(batch.Size()), batch.Count() == 0})
	s.track(batch, s.size, indexInterval)
	s.written = s.written.With(batch.Magic())
	s.size += int64(batch.Size())
}

// track brings the summary and the indexes up to the end of a batch.
func (s *segment) track(batch record.Batch, position int64, indexInterval int32) {
	key := batch.LastOffset()
	if batch.IsWrapper() { // Old Kafka's tools demand its first offset.
		key = s.nextOffset
	}
	s.observe(batch)
	if position == 0 {
		s.firstTime = batch.MaxTimestamp()
	}
	if s.sinceIndexed > int64(indexInterval) {
		s.offsets.add(key, position)
		s.indexMaxTime()
		s.sinceIndexed = 0
	}
	s.sinceIndexed += int64(batch.Size())
}

func (s *summary) observe(batch record.Batch) {
	if batch.MaxTimestamp() > s.maxTime {
		s.maxTime, s.maxTimeAt = batch.MaxTimestamp(), batch.LastOffset()
	}
	s.nextOffset, s.untimed = batch.LastOffset()+1, batch.MaxTimestamp() < 0
}

// indexMaxTime is also the last thing done to a segment, whose time index so ends with its latest time.
func (s *segment) indexMaxTime() {
	if s.maxTime > s.indexedTime {
		s.times.add(s.maxTime, s.maxTimeAt)
		s.indexedTime = s.maxTime
	}
}

// newestTime is the time that retention goes by. Clients older than 0.10 send none.
func (s *segment) newestTime() int64 {
	if s.untimed || s.maxTime < 0 {
		return max(s.maxTime, s.modTime.UnixMilli())
	}
	return s.maxTime
}
