package commitlog

import (
	"errors"
	"math"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// replayPlan says how much of a log's history must be read again from its batches.
type replayPlan struct {
	// trusted is the offset below which snapshots and transaction indexes are right.
	trusted int64
	// noProducersBelow spares reading that part of the log.
	noProducersBelow int64
	// epochsFrom is the offset below which the leader epochs are known.
	epochsFrom int64
}

// errStartOver ends a walk that has met damage, and marked it. Earlier batches may turn out to be part of it.
var errStartOver = errors.New("the walk must start over")

// relearnProducers is replay for a log in use.
func (l *Log) relearnProducers(trusted int64) error {
	defer l.exclude()()
	if l.unusable != nil {
		return l.unusable
	}
	return l.abandon(l.replay(replayPlan{trusted: trusted, epochsFrom: math.MaxInt64}))
}

// replay rebuilds the producers, their transactions and the leader epochs from a snapshot and the
// batch headers after it. The log must be excluded.
func (l *Log) replay(plan replayPlan) error {
	r := replayer{log: l, replayPlan: plan, snapshots: slices.Clone(l.snapshots)}
	for {
		err := r.run()
		if bad, damaged := errors.AsType[*badTxnIndexError](err); damaged && bad.base < r.trusted {
			r.trusted = bad.base
		} else if !errors.Is(err, errStartOver) {
			return err
		}
	}
}

type replayer struct {
	log *Log
	replayPlan
	// snapshots are those that the log had. Any that were not trusted are written anew.
	snapshots     []int64
	producersFrom int64
	// indexed is what was cut from the transaction indexes. Damage may hide those markers.
	indexed []format.AbortedTxn
}

func (r *replayer) run() (err error) {
	l := r.log
	if r.producersFrom, err = l.loadSnapshot(r.trusted); err != nil {
		return err
	}
	r.producersFrom = max(r.producersFrom, r.noProducersBelow)
	// Without them, a crash during the replay leads to the same replay.
	if err := l.removeSnapshotsAfter(r.producersFrom); err != nil {
		return err
	}
	if err := r.cutTxnIndexes(); err != nil {
		return err
	}
	from := min(r.producersFrom, r.epochsFrom)
	if from >= l.EndOffset() {
		return nil
	}
	for i := l.segmentFor(from); i < len(l.segments); i++ {
		if err := r.segment(i, from); err != nil {
			return err
		}
	}
	l.epochs.trimStart(l.StartOffset())
	return nil
}

func (r *replayer) cutTxnIndexes() error {
	for _, s := range r.log.segments[r.log.segmentFor(r.producersFrom):] {
		if found, err := s.aborts.collect(r.indexed, r.producersFrom, math.MaxInt64); err == nil {
			r.indexed = found
		} else if _, damaged := errors.AsType[*badTxnIndexError](err); !damaged {
			return err
		}
		if err := s.aborts.cut(r.producersFrom); err != nil {
			return err
		}
	}
	return nil
}

// passDamage settles what it can of the transactions whose markers may lie in damage, and holds readers before the rest.
func (r *replayer) passDamage(s *segment, d damagedRange, nowMs int64) {
	l := r.log
	if d.next <= r.producersFrom {
		return
	}
	if d.next <= l.StartOffset() { // Nobody can read their records so far. One that is still open begins again.
		l.transactions.forgetOpen()
		return
	}
	for _, txn := range r.indexed {
		p := l.transactions.producers[txn.ProducerID]
		if d.first <= txn.LastOffset && txn.LastOffset < d.next && p.isOpen() && p.firstOffset >= txn.FirstOffset {
			l.observe(s, abortMarkerOf(txn, -1), nowMs)
		}
	}
	if open := l.transactions.open; len(open) > 0 {
		l.holdStable(open[0], d.next)
	}
}

func (r *replayer) segment(i int, from int64) error {
	l, s := r.log, r.log.segments[i]
	if s.base > r.producersFrom && slices.Contains(r.snapshots, s.base) {
		if err := l.writeSnapshotAt(s.base, false); err != nil {
			return err
		}
	}
	nowMs, damage := l.store.now().UnixMilli(), s.damage
	passDamageBefore := func(offset int64) {
		for ; len(damage) > 0 && damage[0].first <= offset; damage = damage[1:] {
			r.passDamage(s, damage[0], nowMs)
		}
	}
	err := l.walk(i, from, func(scanner *scanner) (err error) {
		batch := scanner.batch
		if batch.LastOffset() >= r.epochsFrom {
			l.epochs.assign(batch.LeaderEpoch(), batch.BaseOffset())
		}
		if batch.LastOffset() < r.producersFrom {
			return nil
		}
		if l.changesTransaction(batch) {
			if batch, err = scanner.whole(); err != nil {
				return err
			}
		}
		passDamageBefore(batch.BaseOffset())
		l.observe(s, batch, nowMs)
		return nil
	})
	if err != nil {
		return err
	}
	passDamageBefore(math.MaxInt64)
	return l.syncTxnIndex(s)
}

// changesTransaction picks the batches whose CRC a replay must check: those that begin or end a
// transaction, and those that would but for a flipped bit.
func (l *Log) changesTransaction(batch record.Batch) bool {
	id := batch.ProducerID()
	p := l.transactions.producers[id]
	if batch.Transactional() {
		return batch.Control() || batch.BaseSequence() < 0 || !p.isOpen()
	}
	return p != nil || id >= 0 && l.producers[id] == nil
}

// syncTxnIndex is for a segment that no flush may come back to.
func (l *Log) syncTxnIndex(s *segment) error {
	if err := s.aborts.spill(); err != nil || !s.aborts.unsynced {
		return err
	}
	s.aborts.unsynced, l.txnSumsDue = false, true
	return errors.Join(s.aborts.file.Sync(), l.store.disk.SyncDir(l.path))
}

// walk visits the i-th segment's batch headers, from an offset or before it.
func (l *Log) walk(i int, from int64, visit func(*scanner) error) error {
	s, view := l.segments[i], l.viewOf(i)
	view.expect.epochs = nil
	if len(s.damage) > 0 { // The index may point into it.
		from, view.expect.gapless = s.base-1, false
	}
	walkErr := view.eachHeader(from, visit)
	if !isDamage(walkErr) {
		return walkErr
	}
	found, err := view.survey()
	switch {
	case err != nil:
		return err
	case len(found) > len(s.damage):
		l.mark(s, found)
		return errStartOver
	}
	return walkErr
}
