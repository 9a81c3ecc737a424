package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/kafka/record"
)

// A replica drops a marker once it has compacted all of the transaction away. A log that copies those
// offsets may still have the records, and then needs a marker in one of the copy's gaps.

var (
	errCopyChanged  = errors.New("the other replicas' copy changed while it was read")
	errTooCompacted = errors.New("the other replicas have compacted too much to tell which transactions ended there; " +
		"stop the broker, and move the partition's directory away")
)

// copySurvey is what a first reading shows of the other replicas' copy of some damage.
type copySurvey struct {
	// next is where the copy ends, and bytes its size.
	next  int64
	bytes int
	// free are the first offsets that have no record, nor will have an abort marker of the index.
	free []int64
	// firstOf has, by producer id, where its first batch ends.
	firstOf map[int64]int64
}

// isEmptiedMarker finds a header that compaction has left, which ends no transaction.
func isEmptiedMarker(batch record.Batch) bool { return batch.Control() && !batch.IsMarker() }

// planMarkers sets m.planned for some damage. It returns nil if no transaction can have ended there.
func (m *mender) planMarkers(ctx context.Context, d damagedRange) (*copySurvey, error) {
	m.planned = nil
	if mayHaveMarkers, err := m.mayHoldMarkers(d); err != nil || !mayHaveMarkers || len(m.unended) == 0 {
		return nil, err
	}
	survey, err := m.survey(ctx, d)
	if err != nil && !m.canDoWithout(d, err) {
		return nil, err
	}
	if len(survey.free) == 0 {
		return survey, nil
	}
	unended := m.unended.oldestFirst()
	fates, err := m.log.fatesFrom(unended[0].first)
	if err != nil {
		return nil, err
	}
	toMark, _ := fates.judge(unended, d.next)
	if toMark, err = m.lackingMarkers(ctx, toMark, d, survey, fates); err != nil {
		return nil, err
	}
	// A marker must come before all that the producer did next.
	due := func(txn unendedTxn) int64 {
		before := cmp.Or(survey.firstOf[txn.marker.ProducerID], d.next)
		if abort, found := fates.aborted.endingFrom(txn.marker.ProducerID, txn.last); found {
			return min(before, abort.FirstOffset)
		}
		return before
	}
	toMark = slices.DeleteFunc(toMark, func(txn unendedTxn) bool { return due(txn) <= survey.free[0] })
	slices.SortStableFunc(toMark, func(a, b unendedTxn) int { return cmp.Compare(due(a), due(b)) })
	for i, txn := range toMark {
		if i == len(survey.free) || survey.free[i] >= due(txn) {
			return nil, fmt.Errorf("offsets %d to %d: %w", d.first, d.next-1, errTooCompacted)
		}
		m.planned, m.replayDue = append(m.planned, markerAt(txn.marker, survey.free[i], m.log.EpochAt(survey.free[i]))), true
	}
	return survey, nil
}

func (m *mender) survey(ctx context.Context, d damagedRange) (*copySurvey, error) {
	s := &copySurvey{next: max(d.first, m.log.StartOffset()), firstOf: map[int64]int64{}}
	skipTo := func(offset int64) {
		for ; s.next < offset && len(s.free) < len(m.unended); s.next++ {
			if len(m.abortsEndingIn(s.next, s.next+1)) == 0 {
				s.free = append(s.free, s.next)
			}
		}
		s.next = offset
	}
	err := m.copy(ctx, d, func(batch record.Batch) error {
		if s.bytes += len(batch); isEmptiedMarker(batch) {
			return nil
		}
		skipTo(batch.BaseOffset())
		s.next = batch.LastOffset() + 1
		id := batch.ProducerID()
		if _, open := m.unended[id]; open && batch.Transactional() {
			s.firstOf[id] = cmp.Or(s.firstOf[id], batch.LastOffset())
		}
		return nil
	})
	if err == nil {
		skipTo(d.next)
	}
	return s, err
}

// lackingMarkers keeps the transactions whose fate could change with the copy. One whose end this log has forgotten counts
// as aborted only if the other replica has none of its records: they were aborted, or later ones have superseded them.
func (m *mender) lackingMarkers(ctx context.Context, txns []unendedTxn, d damagedRange, survey *copySurvey, f fates) ([]unendedTxn, error) {
	theirs := unendedTxns{}
	if i := slices.IndexFunc(txns, func(txn unendedTxn) bool { return !txn.marker.Commit }); i >= 0 {
		before := damagedRange{first: txns[i].first, next: d.first}
		if err := m.copy(ctx, before, func(batch record.Batch) error { theirs.observe(batch); return nil }); err != nil {
			return nil, fmt.Errorf("the transactions before offset %d: %w", d.first, err)
		}
	}
	var inCopy, after []unendedTxn
	for _, txn := range txns {
		id := txn.marker.ProducerID
		_, kept := theirs[id]
		switch next, copied := survey.firstOf[id]; {
		case kept, copied && txn.marker.Commit && !f.uncommitted(id, txn.last, next):
		case copied:
			inCopy = append(inCopy, txn)
		case survey.next == d.next: // Otherwise the offsets that are given up get its marker.
			after = append(after, txn)
		}
	}
	after, err := m.withoutNeedlessCommits(ctx, after, d.next, f)
	return append(inCopy, after...), err
}

// plannedAmong gives the planned markers from one offset and below another, and some others, in their order.
func (m *mender) plannedAmong(from, next int64, others ...record.Batch) []record.Batch {
	for _, marker := range m.planned {
		if from <= marker.BaseOffset() && marker.BaseOffset() < next {
			others = append(others, marker)
		}
	}
	slices.SortFunc(others, func(a, b record.Batch) int { return cmp.Compare(a.BaseOffset(), b.BaseOffset()) })
	return others
}
