package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/record"
)

// A transaction whose marker is lost would take the fate of its producer's next. So lost offsets get
// new markers, from which every replica, every replay and Kafka itself come to the same answer.

var errNoRoomForMarkers = fmt.Errorf("%w, and too few offsets are lost to end each transaction whose marker may be among them", ErrNoGoodCopy)

// unendedTxn is a transaction that has had no marker up to some point of a log.
type unendedTxn struct {
	marker      record.Marker // an abort
	first, last int64
}

func (t unendedTxn) verdict() string {
	fate := "counts as aborted, since its end is not known"
	if t.marker.Commit {
		fate = "stays committed"
	}
	return fmt.Sprintf("the transaction of producer %d from offset %d %s", t.marker.ProducerID, t.first, fate)
}

// unendedTxns has them by producer id.
type unendedTxns map[int64]unendedTxn

// observe needs only a batch's header.
func (u unendedTxns) observe(batch record.Batch) {
	switch id := batch.ProducerID(); {
	case batch.IsMarker():
		delete(u, id)
	case batch.Transactional() && !batch.Control():
		txn, open := u[id]
		if !open {
			txn.first = batch.BaseOffset()
		}
		txn.marker.ProducerID, txn.marker.ProducerEpoch, txn.last = id, batch.ProducerEpoch(), batch.LastOffset()
		u[id] = txn
	}
}

func (u unendedTxns) oldestFirst() []unendedTxn {
	return slices.SortedFunc(maps.Values(u), func(a, b unendedTxn) int { return cmp.Compare(a.first, b.first) })
}

// unendedAt finds those at the start of a segment. It needs reshaping.
func (l *Log) unendedAt(ctx context.Context, base int64) (unendedTxns, error) {
	done := l.exclude()
	from, entries, err := l.readSnapshot(base)
	done()
	if err != nil {
		return nil, err
	}
	unended := unendedTxns{}
	for _, entry := range entries {
		if entry.InTransaction() {
			marker := record.Marker{ProducerID: entry.ProducerID, ProducerEpoch: entry.Epoch}
			unended[entry.ProducerID] = unendedTxn{marker, entry.TxnFirstOffset, max(entry.TxnFirstOffset, entry.LastOffset)}
		}
	}
	return unended, l.eachSoundHeader(ctx, from, base, func(batch record.Batch) bool { unended.observe(batch); return true })
}

// eachSoundHeader steps over known damage, and stops once visit returns false. It needs reshaping.
func (l *Log) eachSoundHeader(ctx context.Context, from, to int64, visit func(record.Batch) bool) error {
	var views []segment
	l.mu.Lock()
	for i := l.segmentFor(from); i < len(l.segments) && l.segments[i].base < to && l.segments[i].exists; i++ {
		views = append(views, l.viewOf(i))
	}
	l.mu.Unlock()
	for _, view := range views {
		view.expect.gapless = false
		err := view.eachHeader(view.base-1, func(s *scanner) error {
			if s.batch.LastOffset() >= from && !visit(s.batch) {
				return errEnough
			}
			return ctx.Err()
		})
		if isDamage(err) {
			return errors.Join(err, l.inspectInUse(&view))
		} else if err != nil {
			return errs.Unless(err, errEnough)
		}
	}
	return nil
}

// fates is what a log remembers of its transactions, apart from their markers.
type fates struct {
	aborted abortSet
	// open has, by producer id, where each open transaction begins.
	open map[int64]int64
	// Of a transaction that began below witnessedBelow, the log has read all while it was sound.
	witnessedBelow int64
}

func (l *Log) fatesFrom(offset int64) (f fates, err error) {
	f.open, f.witnessedBelow = map[int64]int64{}, math.MaxInt64
	// In this order, a transaction that ends meanwhile, or a replay, cannot make an abort look like a commit.
	for _, p := range l.Producers() {
		if p.InTransaction() {
			f.open[p.ProducerID] = p.TxnFirstOffset
		}
	}
	f.aborted, err = l.abortsBetween(offset, math.MaxInt64)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isHeld() {
		f.witnessedBelow = l.hold.from
	}
	return f, err
}

// uncommitted reports whether a producer has an aborted or open transaction with offsets from one to another.
func (f fates) uncommitted(id, from, to int64) bool {
	txn, aborted := f.aborted.endingFrom(id, from)
	first, open := f.open[id]
	return aborted && txn.FirstOffset <= to || open && first <= to
}

// judge decides for the transactions that reach lost offsets, which end at next. Some need a marker there.
// Others are merged with their producer's next transaction, which was aborted.
func (f fates) judge(unended []unendedTxn, next int64) (toMark, merged []unendedTxn) {
	for _, txn := range unended {
		id, witnessed := txn.marker.ProducerID, txn.first < f.witnessedBelow
		abort, aborted := f.aborted.endingFrom(id, txn.last)
		switch {
		case aborted && abort.FirstOffset <= txn.last:
			if !witnessed && abort.LastOffset >= next {
				merged = append(merged, txn)
			}
		case !witnessed:
			toMark = append(toMark, txn)
		case !f.uncommitted(id, txn.last, txn.last):
			txn.marker.Commit = true
			toMark = append(toMark, txn)
		}
	}
	return toMark, merged
}

// endLost gives markers for the offsets from one and below another, in their order, and says what they decide.
func (m *mender) endLost(ctx context.Context, from, next int64, epoch int32) (markers []record.Batch, verdicts []string, err error) {
	markers = m.abortsAmong(from, next, epoch)
	if len(m.unended) == 0 {
		return markers, nil, nil
	}
	unended := m.unended.oldestFirst()
	fates, err := m.log.fatesFrom(unended[0].first)
	if err != nil {
		return nil, nil, err
	}
	toMark, merged := fates.judge(unended, next)
	room := next - from - int64(len(markers))
	if int64(len(toMark)) > room {
		if toMark, err = m.withoutNeedlessCommits(ctx, toMark, next, fates); err != nil {
			return nil, nil, err
		}
	}
	if int64(len(toMark)) > room {
		return nil, nil, fmt.Errorf("offsets %d to %d: %w; `gregor delete-records` can take the log past them", from, next-1, errNoRoomForMarkers)
	}
	for i, left := 0, toMark; len(left) > 0; i++ {
		if offset := from + int64(i); i == len(markers) || markers[i].BaseOffset() != offset {
			markers, left = slices.Insert(markers, i, markerAt(left[0].marker, offset, epoch)), left[1:]
		}
	}
	for _, txn := range slices.Concat(toMark, merged) {
		verdicts = append(verdicts, txn.verdict())
	}
	return markers, verdicts, nil
}

// withoutNeedlessCommits drops the commits of producers whose next batch, from an offset on, is committed too.
func (m *mender) withoutNeedlessCommits(ctx context.Context, txns []unendedTxn, from int64, f fates) ([]unendedTxn, error) {
	sought, needless := map[int64]int64{}, map[int64]bool{}
	for _, txn := range txns {
		if txn.marker.Commit {
			sought[txn.marker.ProducerID] = txn.last
		}
	}
	err := m.log.eachSoundHeader(ctx, from, math.MaxInt64, func(batch record.Batch) bool {
		id := batch.ProducerID()
		if last, found := sought[id]; found && batch.Transactional() {
			needless[id] = batch.Count() > 0 && !f.uncommitted(id, last, batch.LastOffset())
			delete(sought, id)
		}
		return len(sought) > 0
	})
	return slices.DeleteFunc(txns, func(txn unendedTxn) bool { return needless[txn.marker.ProducerID] }), err
}

func markerAt(marker record.Marker, offset int64, leaderEpoch int32) record.Batch {
	batch := marker.Batch(record.NoTimestamp)
	batch.Stamp(offset, leaderEpoch)
	return batch
}

// DoubtTransactions tells a new leader the epoch of the last unclean election, or 0. The markers of transactions
// from before it may be lost with the end of the log, so those take no more records: only their own commit, or an abort.
func (l *Log) DoubtTransactions(uncleanEpoch int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uncleanEpoch = uncleanEpoch
	for id, p := range l.transactions.producers {
		if l.isInDoubt(p) {
			l.logger().Warnf("The transaction of producer %d from offset %d may have lost its marker in an unclean election, and takes no more records. "+
				"If no coordinator ends it, `gregor transactions abort` does", id, p.firstOffset)
		}
	}
}

// isInDoubt needs mu.
func (l *Log) isInDoubt(p *txnProducer) bool {
	if l.uncleanEpoch == 0 || !p.isOpen() {
		return false
	}
	first := max(p.firstOffset, l.StartOffset())
	return first < l.EndOffset() && l.epochs.below(first+1).latest() < l.uncleanEpoch
}
