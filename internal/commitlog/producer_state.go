package commitlog

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// producerState is what a log knows of those who write to it. It is guarded by the log's mu.
type producerState struct {
	producers    producers
	transactions transactions
	firstTries   map[int64]firstTry
	hold         stableHold
	// hiddenFrom and hiddenTo span the last run of offsets that was found to have nothing for old consumers.
	hiddenFrom, hiddenTo int64
}

func (l *Log) forgetProducers() { l.producerState = producerState{} }

// checkProducer returns the earlier append of a batch that is sent again, or refuses the batch. It needs mu.
func (l *Log) checkProducer(batch record.Batch, leaderEpoch int32, origin Origin, now time.Time) (earlier *format.SnapshotEntry, err error) {
	id := batch.ProducerID()
	if id < 0 {
		return nil, nil
	}
	if err := l.transactions.checkEpoch(id, batch.ProducerEpoch()); err != nil {
		return nil, err
	}
	if !origin.FromCoordinator {
		if earlier, err := l.producers.check(batch); earlier != nil || err != nil {
			return earlier, err
		}
	}
	if err := l.admitProducer(id, now); err != nil {
		return nil, err
	}
	return nil, l.checkTransaction(batch, leaderEpoch, origin, now)
}

// observe takes in a batch that is in a segment. It needs mu.
func (l *Log) observe(s *segment, batch record.Batch, nowMs int64) {
	l.producers.observe(batch, nowMs)
	if !batch.Transactional() || batch.ProducerID() < 0 {
		return
	}
	l.transactional.Store(true)
	if txn, aborted := l.transactions.observe(batch, nowMs); aborted {
		s.aborts.add(txn)
	}
	l.transactions.forgetReplicated(l.HighWatermark())
}

// expireProducers forgets those that have been silent since a time, unless they have a transaction open. It needs mu.
func (l *Log) expireProducers(silentSince time.Time) {
	ms := silentSince.UnixMilli()
	l.transactions.expire(ms)
	maps.DeleteFunc(l.producers, func(id int64, _ []format.SnapshotEntry) bool {
		return l.producers.last(id).Timestamp < ms && l.transactions.producers[id] == nil
	})
	l.expireFirstTries(l.store.now())
}

// admitProducer refuses a new producer sooner than forget one that may still retry. It needs mu.
func (l *Log) admitProducer(id int64, now time.Time) error {
	if len(l.producers) < maxProducers || l.producers[id] != nil {
		return nil
	}
	if now.Sub(l.producersSwept) > time.Second {
		l.producersSwept = now
		l.expireProducers(now.Add(-retryHorizon))
	}
	if len(l.producers) < maxProducers {
		return nil
	}
	return l.errTooManyProducers()
}

func (l *Log) errTooManyProducers() error {
	return fmt.Errorf("%d idempotent producers have written to %s within %v, which is the limit; reuse producers: %w",
		maxProducers, l.tp, retryHorizon, kerr.ThrottlingQuotaExceeded)
}

// everyProducerID yields some twice. It needs mu.
func (l *Log) everyProducerID(yield func(int64) bool) {
	for id := range l.producers {
		if !yield(id) {
			return
		}
	}
	maps.Keys(l.transactions.producers)(yield)
}

// producerIDs are sorted. It needs mu.
func (l *Log) producerIDs() []int64 { return slices.Compact(slices.Sorted(l.everyProducerID)) }

// Producers describes each producer that the log remembers, by its last batch.
func (l *Log) Producers() (described []format.SnapshotEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range l.producerIDs() {
		entries := l.transactions.describe(id, l.producers[id])
		described = append(described, entries[len(entries)-1])
	}
	return described
}

// HighestProducerID is the greatest id below a ceiling that any log remembers, or -1.
func (s *Store) HighestProducerID(ceiling int64) int64 {
	highest := int64(-1)
	for _, l := range s.Logs() {
		l.mu.Lock()
		for id := range l.everyProducerID {
			if id < ceiling {
				highest = max(highest, id)
			}
		}
		l.mu.Unlock()
	}
	return highest
}
