package commitlog

import (
	"bytes"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// SyncHeader, on the first record of a batch of an internal topic, has every replica sync the batch before it vouches
// for it. On the first batch of a transaction it stands for all of that, and its marker. Kafka passes over it.
var SyncHeader = record.Header{Key: []byte("gregor.sync")}

// HasSyncHeader reports whether a record has SyncHeader.
func HasSyncHeader(r *record.Record) bool {
	return slices.ContainsFunc(r.Headers, func(h record.Header) bool { return bytes.Equal(h.Key, SyncHeader.Key) })
}

// heedSyncHeader takes a whole batch that has just been written and observed. It needs mu.
func (l *Log) heedSyncHeader(batch record.Batch) {
	var asks bool
	switch {
	case !kafka.IsInternal(l.tp.Topic):
	case batch.Transactional():
		p := l.transactions.producers[batch.ProducerID()]
		if p != nil && p.firstOffset == batch.BaseOffset() {
			p.unsynced = !asksForSync(batch)
		}
		asks = p != nil && !p.unsynced
	default:
		asks = l.tp.Topic == kafka.TransactionsTopic && asksForSync(batch)
	}
	if asks {
		l.syncWanted.Store(batch.LastOffset() + 1)
	}
}

func asksForSync(batch record.Batch) bool {
	for r, err := range batch.Records(record.DefaultMaxDecompressed) {
		return err == nil && HasSyncHeader(r)
	}
	return false
}
