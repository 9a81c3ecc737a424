package commitlog

import (
	"errors"
	"slices"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/record"
)

// damagedRange is bytes of a segment that are not sound batches, and the offsets that they held.
type damagedRange struct {
	from, to    int64
	first, next int64
	// epochOnly marks one batch with nothing wrong but its leader epoch.
	epochOnly bool
	err       *DamageError
}

// damageAt fails a read from an offset whose first sound batch comes after damage.
func (s *segment) damageAt(offset int64, first extent, located bool) error {
	for _, d := range s.damage {
		if d.next > offset && (!located || d.from < int64(first.position)) {
			return d.err
		}
	}
	return nil
}

// Damaged reports whether the log holds damage that has been found, and not yet mended.
func (l *Log) Damaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstDamaged() >= 0
}

// firstDamaged gives the place of the first segment with damage that a read could meet, or -1. It needs mu.
func (l *Log) firstDamaged() int {
	return slices.IndexFunc(l.segments, func(s *segment) bool {
		return len(s.damage) > 0 && s.damage[len(s.damage)-1].next > l.StartOffset()
	})
}

// inspectInUse inspects the segment of a view, unless that has been done since the view was taken.
func (l *Log) inspectInUse(view *segment) error {
	defer l.exclude()()
	i := l.segmentFor(view.base)
	if s := l.segments[i]; l.unusable != nil || s.file != view.file || s.inspections != view.inspections {
		return l.unusable
	}
	return l.abandon(l.inspect(i))
}

// errBadEpochs means that batches in a row disagree with leader-epoch-checkpoint, which is then the likelier culprit.
var errBadEpochs = errors.New("the leader epochs do not match the log")

// inspect reads all of the i-th segment, marks its damage, and makes its indexes anew. The log
// must be excluded, and know where the segment's range ends.
func (l *Log) inspect(i int) error {
	s, view := l.segments[i], l.viewOf(i)
	found, err := view.survey()
	if errors.Is(err, errBadEpochs) {
		if err := l.relearnEpochs(); err != nil {
			return err
		}
		view = l.viewOf(i)
		found, err = view.survey()
	}
	if errors.Is(err, errBadEpochs) { // The log was written with epochs that fall.
		l.epochsDisordered, view.expect.epochs = true, nil
		found, err = view.survey()
	}
	if err != nil {
		return err
	}
	l.mark(s, found)
	if err := l.rebuild(s); err != nil {
		return err
	}
	if s == l.active() {
		s.nextOffset = l.EndOffset()
	}
	return nil
}

func (l *Log) mark(s *segment, found []damagedRange) {
	for _, d := range found {
		if !slices.ContainsFunc(s.damage, func(known damagedRange) bool { return known.from == d.from }) {
			l.logger().WithError(d.err).Errorf("Offsets %d to %d cannot be read from this replica", d.first, d.next-1)
			l.store.damageFound.Add(1)
			wait.Wake(l.store.damageWatcher)
		}
	}
	s.damage = found
	s.inspections++
}

// surveyed is the last sound batch of a survey.
type surveyed struct {
	position, expected, base, last int64
	wrapper                        bool
}

// survey finds all damage in a view of a segment.
func (s *segment) survey() (found []damagedRange, err error) {
	scanner := s.scan(0, wholeBatches)
	defer scanner.close()
	scanner.ahead, scanner.opensWrappers = nil, true
	for {
		before := surveyed{position: -1}
		for expected := scanner.nextOffset; scanner.next(); expected = scanner.nextOffset {
			before = surveyed{scanner.position, expected, scanner.firstOffset, scanner.batch.LastOffset(), scanner.batch.IsWrapper()}
		}
		damage, damaged := errors.AsType[*DamageError](scanner.finish())
		if !damaged {
			return found, scanner.err
		}
		last := len(found) - 1
		if errors.Is(damage.Cause, errWrongEpoch) && before.position < 0 && last >= 0 && errors.Is(found[last].err.Cause, errWrongEpoch) {
			return nil, errBadEpochs
		}
		d, err := scanner.passDamage(damage.Cause, before)
		if err != nil {
			return nil, err
		}
		found = append(found, d)
	}
}

// passDamage moves a scanner that has failed to the next sound batch, and describes what lies between.
func (s *scanner) passDamage(cause error, before surveyed) (damagedRange, error) {
	d, guess := damagedRange{from: s.position, first: s.nextOffset}, s.position+1
	if batch, err := s.header(); err == nil {
		d.epochOnly = errors.Is(cause, errWrongEpoch) && batch.BaseOffset() == s.nextOffset
		if size := batch.Size(); !batch.IsWrapper() || s.fillsItsLength(size) {
			guess = s.position + int64(size)
		}
		// Of two batches that do not agree, the first may be the wrong one.
		overlapped := errors.Is(cause, errOutOfOrder) && before.base > before.expected && s.firstOffset <= before.last
		if before.position >= 0 && (overlapped || errors.Is(cause, errEpochFalls)) {
			d.from, d.first = before.position, before.expected
			if overlapped && s.firstOffset == before.expected+before.last-before.base+1 {
				guess = s.position
			}
		}
	}
	d.err = &DamageError{Path: s.file.Path(), Position: d.from, Cause: cause, known: true}
	// A codec may store the messages inside a wrapper as they are, and they must not pass for the log's.
	const longestWrapper = 2 << 20
	plainFrom := s.position
	if head, err := s.bytes(record.SmallestSize); before.wrapper || err == nil && record.MayBeWrapper(head) {
		plainFrom += longestWrapper
	}
	var err error
	if d.to, d.next, err = s.findSound(s.position+1, guess, plainFrom, d.first); err != nil {
		return d, err
	}
	s.position, s.nextOffset, s.lastEpoch, s.batch, s.err = d.to, d.next, -1, nil, nil
	return d, nil
}

// fillsItsLength reports whether the key and value of the message at the position bear out its length.
func (s *scanner) fillsItsLength(size int) bool {
	data, err := s.bytes(size)
	if err == nil {
		_, _, err = record.Batch(data).Payload()
	}
	return err == nil
}

// findSound gives the position and the offset of the next sound batch, or those of the end. It
// tries the guess first, so as not to take a batch inside a record's value for one of the log's.
// It searches for uncompressed messages only from plainFrom.
func (s *scanner) findSound(from, guess, plainFrom, leastOffset int64) (position, offset int64, err error) {
	for candidate, next := guess, from; next <= s.end; candidate, next = next, next+1 {
		if candidate+record.SmallestSize > s.end {
			continue
		}
		s.position = candidate
		framing, err := s.bytes(record.SmallestSize)
		if isDamage(err) && candidate != guess {
			break // The file ends here.
		} else if isDamage(err) {
			continue
		} else if err != nil {
			return 0, 0, err
		}
		head := record.Batch(framing)
		if head.BaseOffset() < leastOffset || head.BaseOffset() > s.maxOffset || head.Size() < record.SmallestSize {
			continue
		}
		if head.Legacy() && !head.IsWrapper() && candidate < plainFrom && candidate != guess {
			continue
		}
		if offset, err = s.soundHere(candidate == guess); err == nil {
			return candidate, max(leastOffset, offset), nil
		} else if !isDamage(err) {
			return 0, 0, err
		}
	}
	return s.end, s.maxOffset + 1, nil
}

// soundHere checks the batch at the position. One that was found by searching must also have a header after it.
func (s *scanner) soundHere(expected bool) (firstOffset int64, err error) {
	if s.batch, err = s.header(); err != nil {
		return 0, err
	}
	batch, err := s.whole()
	if err != nil {
		return 0, err
	}
	firstOffset, _ = batch.Span(record.DefaultMaxDecompressed)
	s.position += int64(len(batch))
	if !expected && s.position != s.end {
		_, err = s.header()
	}
	return firstOffset, err
}
