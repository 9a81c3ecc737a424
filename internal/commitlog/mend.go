package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// ErrNoGoodCopy is how a Copier says that no replica has sound batches for some offsets.
var ErrNoGoodCopy = errors.New("no replica that is up has a good copy")

// errEnough ends a walk early.
var errEnough = errors.New("enough")

// Copier gets from other replicas the batches that hold the offsets from first and below next.
// It fails if it cannot get them all.
type Copier func(ctx context.Context, first, next int64, add func(record.Batch) error) error

// Mend puts copies in the place of all damage. With giveUp, what has no good copy is set aside,
// and its offsets are left empty but for markers. One segment that cannot be mended holds up no other.
func (l *Log) Mend(ctx context.Context, copier Copier, giveUp bool) error {
	l.reshaping.Lock()
	defer l.reshaping.Unlock()
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() { // A truncation must not wait for a replica that is slow to answer.
		for wait.Sleep(ctx, 10*time.Millisecond) && l.waiting.Load() == 0 {
		}
		cancel(errInterrupted)
	})
	var failures []error
	// The log is read again after each, and would forget what it knows of markers in later damage.
	for _, base := range slices.Backward(l.damagedSegments()) {
		m := mender{log: l, copier: copier, giveUp: giveUp}
		failures = append(failures, m.mend(ctx, base))
	}
	return cmp.Or(context.Cause(ctx), errors.Join(failures...))
}

func (l *Log) damagedSegments() (bases []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.firstDamaged(); i >= 0 && i < len(l.segments); i++ {
		if s := l.segments[i]; len(s.damage) > 0 {
			bases = append(bases, s.base)
		}
	}
	return bases
}

// mender writes one segment anew, from its own sound batches and copies of the others.
type mender struct {
	log    *Log
	copier Copier
	giveUp bool

	view        source
	copiedBytes int
	// aborted are the segment's aborted transactions, in the order of their markers.
	aborted []format.AbortedTxn
	// epochsWrong is set if the other replicas agree with a batch that this log's epochs contradict.
	epochsWrong bool
	// replayDue is set if the new segment may say other things of transactions than the log has in memory.
	replayDue bool
	// unended, which is nil in a log without transactions, are the transactions that are open where the writer is.
	unended unendedTxns
	// planned are the markers for gaps in the copy of the damage where the writer is.
	planned []record.Batch
	// givenUp is set aside once the whole segment is known to do without it.
	givenUp []givenUpRange
}

type givenUpRange struct {
	damagedRange
	why string
}

func (m *mender) mend(ctx context.Context, base int64) error {
	l := m.log
	if err := m.takeView(base); err != nil {
		return err
	}
	// A trial spares the disk a rewrite each time that there is still no good copy.
	for _, d := range m.view.damage {
		if err := m.copy(ctx, d, func(record.Batch) error { return errEnough }); errs.Unless(err, errEnough) != nil && !m.canDoWithout(d, err) {
			return fmt.Errorf("offsets %d to %d: %w", d.first, d.next-1, err)
		}
	}
	if err := m.seal(base); err != nil {
		return err
	}
	if err := l.replace([]source{m.view}, func(w *segmentWriter) error { return m.fill(ctx, w) }); err != nil {
		return err
	}
	l.logger().Infof("Mended %s with %d bytes from other replicas", l.pathOf(base, format.Log), m.copiedBytes)
	l.store.damageMended.Add(uint64(len(m.view.damage)))
	wait.Wake(l.store.damageWatcher)
	if err := l.endHold(math.MaxInt64); err != nil || !m.epochsWrong {
		return err
	}
	defer l.exclude()()
	return l.abandon(l.relearnEpochs())
}

func (m *mender) takeView(base int64) error {
	m.log.mu.Lock()
	defer m.log.mu.Unlock()
	i := m.log.segmentFor(base)
	m.view = source{m.log.viewOf(i), m.log.limitOf(i)}
	return m.log.writable()
}

// seal ends appends to the segment, and takes it below the recovery point.
func (m *mender) seal(base int64) (err error) {
	l := m.log
	l.mu.Lock()
	if l.active().base == base {
		err = l.roll(l.EndOffset())
	}
	l.mu.Unlock()
	return cmp.Or(err, l.flush(sealedSegments), m.takeView(base))
}

func (m *mender) canDoWithout(d damagedRange, err error) bool {
	return errors.Is(err, ErrNoGoodCopy) && (m.giveUp || d.epochOnly)
}

func (m *mender) copy(ctx context.Context, d damagedRange, add func(record.Batch) error) error {
	if first := max(d.first, m.log.StartOffset()); first < d.next {
		return m.copier(ctx, first, d.next, add)
	}
	return nil
}

func (m *mender) fill(ctx context.Context, w *segmentWriter) (err error) {
	if m.log.Transactional() {
		if m.unended, err = m.log.unendedAt(ctx, m.view.base); err != nil {
			return err
		}
	}
	m.aborted = slices.Concat(slices.Collect(maps.Values(w.aborted))...)
	slices.SortFunc(m.aborted, func(a, b format.AbortedTxn) int { return cmp.Compare(a.LastOffset, b.LastOffset) })
	position := int64(0)
	for _, d := range m.view.damage {
		if err := m.keep(ctx, w, position, d.from); err != nil {
			return err
		}
		if err := m.replace(ctx, w, d); err != nil {
			return err
		}
		position = d.to
	}
	if err := m.keep(ctx, w, position, m.view.size); err != nil {
		return err
	}
	for _, lost := range m.givenUp {
		if err := m.log.setAsideCopy(&m.view.segment, lost.damagedRange, lost.why); err != nil {
			return err
		}
	}
	if !m.replayDue {
		return nil
	}
	return m.log.doubtTransactions(&m.view)
}

func (m *mender) add(w *segmentWriter, batch record.Batch) error {
	if m.unended != nil {
		m.unended.observe(batch)
	}
	return w.add(batch)
}

// keep carries over the segment's own batches between two positions.
func (m *mender) keep(ctx context.Context, w *segmentWriter, from, to int64) error {
	scanner := m.view.scan(from, wholeBatches)
	defer scanner.close()
	for scanner.end = to; scanner.next(); {
		if err := cmp.Or(ctx.Err(), m.add(w, scanner.batch)); err != nil {
			return err
		}
	}
	if isDamage(scanner.err) {
		return errors.Join(scanner.err, m.log.inspectInUse(&m.view.segment))
	}
	return scanner.err
}

func (m *mender) replace(ctx context.Context, w *segmentWriter, d damagedRange) error {
	survey, err := m.planMarkers(ctx, d)
	if err != nil {
		return err
	}
	next, read := d.first, 0
	err = m.copy(ctx, d, func(batch record.Batch) error {
		read += len(batch)
		if err := checkReplicated(batch, next-1); err != nil {
			return err
		}
		if batch.LastOffset() >= d.next {
			return fmt.Errorf("another replica's batch runs past offset %d: %w", d.next-1, kerr.CorruptMessage)
		}
		if _, aborted := w.aborted.of(batch); isEmptiedMarker(batch) && (aborted || len(m.plannedAmong(batch.BaseOffset(), batch.LastOffset()+1)) > 0) {
			return nil // It counts as a gap.
		}
		if err := m.keepMarkers(w, next, batch.BaseOffset()); err != nil {
			return err
		}
		next, m.copiedBytes = batch.LastOffset()+1, m.copiedBytes+len(batch)
		m.replayDue = m.replayDue || batch.Transactional() || batch.Count() == 0 && m.log.Transactional() // A marker may have been given up.
		m.epochsWrong = m.epochsWrong || m.view.expect.epochs.contradict(batch)
		return m.add(w, batch)
	})
	if survey != nil && survey.bytes != read && (err == nil || m.canDoWithout(d, err)) {
		return errCopyChanged
	}
	epoch, atEnd := m.log.EpochAt(next), d.to == m.view.size
	if err == nil && atEnd && next < d.next { // The others have a gap there, which would look like damage again.
		return m.leaveEmpty(w, next, d, m.plannedAmong(next, d.next, m.abortsAmong(next, d.next, epoch)...))
	}
	if err == nil {
		return m.keepMarkers(w, next, d.next)
	}
	if !m.canDoWithout(d, err) {
		return err
	}
	return m.doWithout(ctx, w, next, d)
}
