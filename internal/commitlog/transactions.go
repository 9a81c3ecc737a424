package commitlog

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// transactions is what a log's batches say of its transactional producers (KIP-98). It does no I/O.
type transactions struct {
	producers map[int64]*txnProducer
	// open has the first offset of each transaction without a marker, rising.
	open []int64
	// ended has those whose markers may not be replicated yet. Both offsets rise: one that began
	// after another and ended before it can never be the oldest.
	ended []endedTxn
}

type endedTxn struct{ firstOffset, markerOffset int64 }

// txnProducer outlives its transactions, so that its epochs fence late requests.
type txnProducer struct {
	epoch            int16
	coordinatorEpoch int32
	firstOffset      int64 // -1 unless it has a transaction open
	// timestamp is the broker's clock, by which it expires. While it is open, and cannot, it is the last record's time if that is earlier.
	timestamp int64
	// markerOffset and serial are those of its last marker. No file has them.
	markerOffset, serial int64
	// unsynced is set if its last transaction is known to have begun without SyncHeader.
	unsynced bool
}

func (p *txnProducer) isOpen() bool { return p != nil && p.firstOffset >= 0 }

// producer finds or adds one.
func (t *transactions) producer(id int64) *txnProducer {
	if p := t.producers[id]; p != nil {
		return p
	}
	if t.producers == nil {
		t.producers = map[int64]*txnProducer{}
	}
	if len(t.producers) >= mostRemembered+len(t.open) {
		byAge := slices.SortedFunc(maps.Values(t.producers), func(a, b *txnProducer) int { return cmp.Compare(a.timestamp, b.timestamp) })
		t.expire(byAge[len(byAge)-maxProducers].timestamp + 1)
	}
	t.producers[id] = &txnProducer{coordinatorEpoch: -1, firstOffset: -1, markerOffset: -1}
	return t.producers[id]
}

func (t *transactions) expire(silentSinceMs int64) {
	maps.DeleteFunc(t.producers, func(_ int64, p *txnProducer) bool { return !p.isOpen() && p.timestamp < silentSinceMs })
}

// checkEpoch refuses a producer that a marker or a later batch has fenced.
func (t *transactions) checkEpoch(id int64, epoch int16) error {
	if p := t.producers[id]; p != nil && epoch < p.epoch {
		return errOldEpoch(id, epoch, p.epoch)
	}
	return nil
}

// checkBatch refuses a batch that would take the fate of a transaction that it is no part of.
func (t *transactions) checkBatch(batch record.Batch) error {
	p := t.producers[batch.ProducerID()]
	if p.isOpen() && (!batch.Transactional() || batch.ProducerEpoch() != p.epoch) {
		return fmt.Errorf("producer %d still has a transaction open, from offset %d: %w", batch.ProducerID(), p.firstOffset, kerr.InvalidTxnState)
	}
	return nil
}

func (t *transactions) checkMarker(marker record.Marker) error {
	if p := t.producers[marker.ProducerID]; p != nil && marker.CoordinatorEpoch < p.coordinatorEpoch {
		return fmt.Errorf("producer %d has had a marker of coordinator epoch %d, and this one is of %d: %w",
			marker.ProducerID, p.coordinatorEpoch, marker.CoordinatorEpoch, kerr.TransactionCoordinatorFenced)
	}
	return t.checkEpoch(marker.ProducerID, marker.ProducerEpoch)
}

// observe takes in a transactional batch that is in the log, and returns the transaction that it aborts, if any.
// A marker must be whole; of other batches the header is enough.
func (t *transactions) observe(batch record.Batch, nowMs int64) (txn format.AbortedTxn, aborted bool) {
	p := t.producer(batch.ProducerID())
	p.epoch, p.timestamp = max(p.epoch, batch.ProducerEpoch()), nowMs
	if !batch.Control() {
		t.begin(p, batch.BaseOffset())
		if sent := batch.MaxTimestamp(); sent >= 0 { // A recovery, or a follower, sees the batch late.
			p.timestamp = min(sent, nowMs)
		}
		return txn, false
	}
	marker, err := batch.Marker()
	if err != nil { // Compaction has emptied it, or it is a control batch of another kind.
		return txn, false
	}
	if marker.CoordinatorEpoch > p.coordinatorEpoch {
		p.coordinatorEpoch, p.serial = marker.CoordinatorEpoch, 0
	}
	p.markerOffset = batch.LastOffset()
	if !p.isOpen() {
		return txn, false
	}
	txn = format.AbortedTxn{ProducerID: marker.ProducerID, FirstOffset: p.firstOffset, LastOffset: p.markerOffset, LastStableOffset: p.markerOffset + 1}
	t.end(p)
	if len(t.open) > 0 {
		txn.LastStableOffset = t.open[0]
	}
	return txn, !marker.Commit
}

func (t *transactions) begin(p *txnProducer, offset int64) {
	if !p.isOpen() {
		at, _ := slices.BinarySearch(t.open, offset)
		p.firstOffset, t.open = offset, slices.Insert(t.open, at, offset)
	}
}

func (t *transactions) end(p *txnProducer) {
	at, _ := slices.BinarySearch(t.open, p.firstOffset)
	t.open = slices.Delete(t.open, at, at+1)
	for len(t.ended) > 0 && t.ended[len(t.ended)-1].firstOffset > p.firstOffset {
		t.ended = t.ended[:len(t.ended)-1]
	}
	t.ended = append(t.ended, endedTxn{p.firstOffset, p.markerOffset})
	p.firstOffset = -1
}

func (t *transactions) forgetOpen() {
	for _, p := range t.producers {
		p.firstOffset = -1
	}
	t.open = nil
}

// forgetReplicated drops the ended transactions whose markers lie below a high watermark.
func (t *transactions) forgetReplicated(highWatermark int64) {
	for len(t.ended) > 0 && t.ended[0].markerOffset < highWatermark {
		t.ended = t.ended[1:]
	}
}

// firstUnstable is where the oldest transaction begins that is open, or whose marker is not known to be replicated.
func (t *transactions) firstUnstable() int64 {
	first := int64(math.MaxInt64)
	if len(t.open) > 0 {
		first = t.open[0]
	}
	if len(t.ended) > 0 {
		first = min(first, t.ended[0].firstOffset)
	}
	return first
}

// restore takes in an entry of a snapshot.
func (t *transactions) restore(entry format.SnapshotEntry) {
	p := t.producer(entry.ProducerID)
	p.epoch, p.coordinatorEpoch, p.timestamp = entry.Epoch, entry.CoordinatorEpoch, entry.Timestamp
	if entry.TxnFirstOffset >= 0 {
		t.begin(p, entry.TxnFirstOffset)
	}
}

// describe adds what it knows of a producer to the entries of that producer's batches.
func (t *transactions) describe(id int64, batches []format.SnapshotEntry) []format.SnapshotEntry {
	p := t.producers[id]
	if p == nil {
		return batches
	}
	entries := slices.Clone(batches)
	if len(entries) == 0 || entries[0].Epoch < p.epoch {
		entries = []format.SnapshotEntry{{ProducerID: id, Epoch: p.epoch, LastSequence: -1, LastOffset: -1}}
	}
	for i := range entries {
		entries[i].CoordinatorEpoch, entries[i].TxnFirstOffset = p.coordinatorEpoch, p.firstOffset
	}
	last := &entries[len(entries)-1]
	if p.isOpen() || p.timestamp > last.Timestamp {
		last.Timestamp = p.timestamp
	}
	return entries
}
