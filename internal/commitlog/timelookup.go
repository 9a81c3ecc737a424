package commitlog

import (
	"math"
	"slices"
	"sort"

	"github.com/gregor/gregor/internal/kafka/record"
)

// The times that ListOffsets gives a meaning of their own.
const (
	latestTime   = -1
	earliestTime = -2
)

// Timed is a record that was found by its time.
type Timed struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// summarized completes a view's summary, and keeps that for later views. It belongs inside lookUp.
func (l *Log) summarized(view *segment) error {
	if view.summarized {
		return nil
	}
	if err := view.summarize(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments[l.segmentFor(view.base)].summary = view.summary
	return nil
}

// skipOlder returns an offset below which the log is known to hold no time of ms or later.
func (l *Log) skipOlder(ms int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := len(l.ceilings); i < len(l.segments)-1 && l.segments[i].summarized; i++ {
		ceiling := l.segments[i].maxTime
		if i > 0 {
			ceiling = max(ceiling, l.ceilings[i-1])
		}
		l.ceilings = append(l.ceilings, ceiling)
	}
	return l.segments[sort.Search(len(l.ceilings), func(i int) bool { return l.ceilings[i] >= ms })].base
}

// OffsetForTime finds the first record below upTo whose time is ms or later.
func (l *Log) OffsetForTime(ms, upTo int64) (timed Timed, found bool, err error) {
	ms, start := max(ms, 0), l.StartOffset()
	err = l.lookUp(max(start, l.skipOlder(ms)), func(s segment, limit int64) (bool, error) {
		if err := l.summarized(&s); err != nil || s.maxTime < ms {
			return limit >= upTo, err
		}
		from, err := s.offsetBeforeTime(ms)
		if err != nil {
			return false, err
		}
		err = l.eachRecord(&s, max(from, start), upTo, func() int64 { return ms }, func(t Timed) bool {
			timed, found = t, true
			return false
		})
		return found || limit >= upTo, err
	})
	return timed, found && err == nil, err
}

// offsetBeforeTime returns an offset below which the segment holds no time of ms or later.
func (s *segment) offsetBeforeTime(ms int64) (int64, error) {
	entry, found, err := s.times.floor(ms - 1)
	if err != nil || !found {
		return s.base, err
	}
	return entry.Value, s.checkTimeEntry(entry)
}

// OffsetOfMaxTimestamp finds the first of the records below upTo that have the latest time.
func (l *Log) OffsetOfMaxTimestamp(upTo int64) (Timed, bool, error) {
	best, start := Timed{Timestamp: record.NoTimestamp}, l.StartOffset()
	err := l.lookUp(start, func(s segment, limit int64) (bool, error) {
		if err := l.summarized(&s); err != nil || s.maxTime <= best.Timestamp {
			return limit >= upTo, err
		}
		keep := func(t Timed) bool { best = t; return t.Timestamp < s.maxTime }
		// The index leads straight to the record, unless that is out of bounds or compacted away.
		from, err := s.offsetBeforeTime(s.maxTime)
		if err == nil {
			err = l.eachRecord(&s, max(from, start), upTo, func() int64 { return s.maxTime }, keep)
		}
		if err != nil || best.Timestamp == s.maxTime {
			return limit >= upTo, err
		}
		return limit >= upTo, l.eachRecord(&s, start, upTo, func() int64 { return best.Timestamp + 1 }, keep)
	})
	return best, err == nil && best.Timestamp >= 0, err
}

// eachRecord calls visit, until it returns false, for the segment's records from one offset and
// below another whose time is at least what wanted says.
func (l *Log) eachRecord(s *segment, from, upTo int64, wanted func() int64, visit func(Timed) bool) error {
	scanner, err := s.seek(from)
	defer scanner.close()
	if err != nil {
		return err
	}
	for ; ; scanner.next() {
		if passed := scanner.passed; passed != nil && passed.next > from && passed.first < upTo {
			return passed.err
		}
		if scanner.batch == nil {
			return scanner.err
		}
		if scanner.batch.MaxTimestamp() < wanted() {
			continue
		}
		batch, err := scanner.whole()
		if err != nil {
			return err
		}
		done := true
		err = l.store.decompressing(func(limit int) error {
			for r, err := range batch.Records(limit) {
				if err != nil || r.Offset >= upTo {
					return err
				}
				if r.Offset >= from && r.Timestamp >= wanted() && !visit(Timed{r.Offset, r.Timestamp, batch.LeaderEpoch()}) {
					return nil
				}
			}
			done = false
			return nil
		})
		if done {
			return err
		}
	}
}

// OffsetsBefore answers ListOffsets v0: up to limit offsets, newest first, where segments start
// that were last written to by the given time. The latest time puts upTo first.
func (l *Log) OffsetsBefore(ms int64, limit int, upTo int64) ([]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unusable != nil {
		return nil, l.unusable
	}
	start, upTo := l.StartOffset(), min(upTo, l.EndOffset())
	offsets := []int64{start}
	if ms != earliestTime {
		if ms == latestTime {
			ms = math.MaxInt64
		}
		offsets = offsets[:0]
		for _, s := range l.segments {
			if s.modTime.UnixMilli() > ms {
				break
			}
			offsets = append(offsets, min(max(s.base, start), upTo))
		}
		if l.store.now().UnixMilli() <= ms {
			offsets = append(offsets, upTo)
		}
	}
	offsets = slices.Compact(offsets)
	slices.Reverse(offsets)
	return offsets[:min(len(offsets), max(limit, 0))], nil
}
