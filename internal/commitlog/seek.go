package commitlog

import (
	"errors"
	"sort"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// locate finds the first batch that ends at or after an offset.
func (s *segment) locate(offset int64) (extent, bool, error) {
	if len(s.recent) > 0 && offset >= s.recent[0].first {
		if i := sort.Search(len(s.recent), func(i int) bool { return s.recent[i].last >= offset }); i < len(s.recent) {
			return s.recent[i], true, nil
		}
		return extent{}, false, nil
	}
	scanner, err := s.seek(offset)
	defer scanner.close()
	if err != nil || scanner.batch == nil {
		return extent{}, false, err
	}
	batch := scanner.batch
	return extent{batch.BaseOffset(), batch.LastOffset(), int32(scanner.position), int32(batch.Size()), batch.Count() == 0}, true, nil
}

// seek returns a scanner of headers that stands on the first batch that ends at or after an
// offset, or on none. The caller closes it, after an error too.
func (s *segment) seek(offset int64) (scanner, error) {
	entry, indexed, err := s.offsets.floor(offset)
	scanner := s.scan(entry.Value, headersOnly)
	if err != nil {
		return scanner, err
	}
	if err := s.enter(&scanner, entry, indexed); err != nil {
		return scanner, err
	}
	for scanner.batch != nil && scanner.batch.LastOffset() < offset {
		scanner.next()
	}
	return scanner, scanner.err
}

// enter takes a scanner's first step, and checks the index entry that placed it.
func (s *segment) enter(scanner *scanner, entry format.IndexEntry, indexed bool) error {
	found := scanner.next()
	switch {
	case !indexed || scanner.err != nil && (s.rebuilt || !isDamage(scanner.err)):
		return scanner.err
	case !found || entry.Value == 0: // zeros are padding; the first batch is never indexed
		return errBadIndex
	case scanner.batch.BaseOffset() > entry.Key && !scanner.batch.Legacy():
		return errBadIndex
	}
	return nil
}

// checkTimeEntry checks that the batch that a time index entry names has the entry's time.
func (s *segment) checkTimeEntry(entry format.IndexEntry) error {
	scanner, err := s.seek(entry.Value)
	defer scanner.close()
	if err == nil && (scanner.batch == nil || scanner.batch.MaxTimestamp() != entry.Key) {
		return errBadIndex
	}
	return err
}

// resume sets the summary to what the indexes know, and returns a scanner that stands on the
// batch of the last index entry. The caller closes it, after an error too.
func (s *segment) resume(d depth) (scanner, error) {
	s.summary, s.sinceIndexed = emptySummary(s.base), 0
	offsetEntry, indexed, offsetErr := s.offsets.last()
	timeEntry, timed, timeErr := s.times.last()
	scanner := s.scan(offsetEntry.Value, d)
	if err := errors.Join(offsetErr, timeErr); err != nil {
		return scanner, err
	}
	if timed {
		if err := s.checkTimeEntry(timeEntry); isDamage(err) {
			return scanner, errBadIndex
		} else if err != nil {
			return scanner, err
		}
		s.maxTime, s.maxTimeAt, s.indexedTime = timeEntry.Key, timeEntry.Value, timeEntry.Key
	}
	if err := s.enter(&scanner, offsetEntry, indexed); err != nil {
		return scanner, err
	}
	if indexed && scanner.batch.MaxTimestamp() > s.maxTime {
		return scanner, errBadIndex
	}
	return scanner, nil
}

// summarize reads the headers after the last index entry of a segment that was closed in good order.
func (s *segment) summarize() error {
	scanner, err := s.resume(headersOnly)
	defer scanner.close()
	if err != nil {
		return err
	}
	for ; scanner.batch != nil; scanner.next() {
		s.observe(scanner.batch)
		s.sinceIndexed += int64(scanner.batch.Size())
	}
	if scanner.err == nil && s.maxTime > s.indexedTime {
		return errBadIndex
	}
	return scanner.err
}

// reindex trusts the indexes below an offset, and remakes the rest from the log. It stops at
// damage, with the summary and the indexes describing all before it. No view may be in use.
func (s *segment) reindex(from int64, d depth, indexInterval int32) error {
	s.recent, s.fresh, s.rebuilt = nil, [2]writeMark{}, from <= s.base
	if err := errors.Join(s.offsets.cut(from), s.times.cut(from)); err != nil {
		return err
	}
	scanner, err := s.resume(d)
	defer scanner.close()
	if errors.Is(err, errBadIndex) && from > s.base {
		return s.reindex(s.base, d, indexInterval)
	} else if err != nil {
		return err
	}
	for ; scanner.batch != nil; scanner.next() {
		s.track(scanner.batch, scanner.position, indexInterval)
	}
	if scanner.passed != nil {
		s.nextOffset = max(s.nextOffset, scanner.passed.next)
	}
	return scanner.err
}

// readFirstTime finds out how old a segment is that is to be appended to again.
func (s *segment) readFirstTime() error {
	scanner := s.scan(0, headersOnly)
	defer scanner.close()
	s.firstTime = record.NoTimestamp
	if scanner.next() {
		s.firstTime = scanner.batch.MaxTimestamp()
	}
	if isDamage(scanner.err) { // whoever reads that batch will be told
		return nil
	}
	return scanner.err
}

// eachHeader visits the batches from an offset, or from the segment's start if the index is wrong.
func (s *segment) eachHeader(from int64, visit func(*scanner) error) error {
	scanner, err := s.seek(from)
	defer scanner.close()
	if errors.Is(err, errBadIndex) && from >= s.base {
		return s.eachHeader(s.base-1, visit)
	} else if err != nil {
		return err
	}
	for ; scanner.batch != nil; scanner.next() {
		if err := visit(&scanner); err != nil {
			return err
		}
	}
	return scanner.finish()
}
