package commitlog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

const (
	// batchesRemembered is how many batches a producer may have in flight, and so may send again.
	batchesRemembered = 5
	// maxProducers is how many a leader takes for one partition. To make room it forgets those that
	// have been silent for retryHorizon, which is far longer than clients go on retrying by default.
	maxProducers = 100_000
	retryHorizon = 15 * time.Minute
	// mostRemembered bounds the state of a replica that reads what a leader has admitted over a long time.
	mostRemembered = 2 * maxProducers
)

// producers holds each idempotent producer's latest batches, oldest first and all of one
// epoch. An entry's Timestamp is the broker's clock, since a producer's may say anything.
type producers map[int64][]format.SnapshotEntry

// check returns the earlier append of a batch that is sent again, or refuses one out of sequence.
func (p producers) check(batch record.Batch) (earlier *format.SnapshotEntry, err error) {
	id, epoch, sequence := batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence()
	known := p[id]
	if len(known) == 0 { // its batches may have expired, so any sequence will do
		return nil, nil
	}
	last, expected := known[len(known)-1], int32(0)
	if epoch < last.Epoch {
		return nil, errOldEpoch(id, epoch, last.Epoch)
	}
	if epoch == last.Epoch {
		for i, entry := range known {
			if entry.LastSequence == batch.SequenceAt(batch.LastOffset()) && entry.OffsetDelta == batch.Count()-1 {
				return &known[i], nil
			}
		}
		expected = (last.LastSequence + 1) & math.MaxInt32
	}
	if sequence != expected {
		return nil, errOutOfSequence(id, sequence, expected)
	}
	return nil, nil
}

func errOldEpoch(id int64, sent, known int16) error {
	return fmt.Errorf("producer %d sent epoch %d after %d: %w", id, sent, known, kerr.InvalidProducerEpoch)
}

func errOutOfSequence(id int64, sent, expected int32) error {
	return fmt.Errorf("producer %d sent sequence %d, not %d: %w", id, sent, expected, kerr.OutOfOrderSequenceNumber)
}

// observe takes in a batch that is in the log. Its header is enough.
func (p *producers) observe(batch record.Batch, nowMs int64) {
	if batch.ProducerID() < 0 || batch.Control() {
		return
	}
	p.add(format.SnapshotEntry{
		ProducerID: batch.ProducerID(), Epoch: batch.ProducerEpoch(), LastSequence: batch.SequenceAt(batch.LastOffset()),
		LastOffset: batch.LastOffset(), OffsetDelta: int32(batch.LastOffset() - batch.BaseOffset()),
		Timestamp: nowMs, CoordinatorEpoch: -1, TxnFirstOffset: -1,
	})
}

func (p *producers) add(entry format.SnapshotEntry) {
	if *p == nil {
		*p = producers{}
	}
	known := (*p)[entry.ProducerID]
	switch {
	case len(known) == 0 && len(*p) >= mostRemembered:
		p.forgetOldest(mostRemembered - maxProducers)
	case len(known) > 0 && known[0].Epoch != entry.Epoch:
		known = known[:0]
	case len(known) == batchesRemembered:
		known = slices.Delete(known, 0, 1)
	}
	(*p)[entry.ProducerID] = append(known, entry)
}

func (p producers) last(id int64) format.SnapshotEntry { return p[id][len(p[id])-1] }

func (p producers) forgetOldest(count int) {
	byAge := slices.SortedFunc(maps.Keys(p), func(a, b int64) int { return cmp.Compare(p.last(a).LastOffset, p.last(b).LastOffset) })
	for _, id := range byAge[:count] {
		delete(p, id)
	}
}

// lastOffsets returns where each producer's latest batch ends.
func (p producers) lastOffsets() map[int64]int64 {
	offsets := make(map[int64]int64, len(p))
	for id := range p {
		offsets[id] = p.last(id).LastOffset
	}
	return offsets
}

// wroteFrom reports whether any remembered batch ends at or after an offset.
func (p producers) wroteFrom(offset int64) bool {
	for id := range p {
		if p.last(id).LastOffset >= offset {
			return true
		}
	}
	return false
}
