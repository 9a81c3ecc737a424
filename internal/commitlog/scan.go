package commitlog

import (
	"fmt"
	"iter"
	"math"

	"github.com/gregor/gregor/internal/kafka/record"
)

// Scan yields the batches from the one that holds an offset to the last that ends below upTo,
// with their CRCs checked. Each is valid until the next step.
func (l *Log) Scan(from, upTo int64) iter.Seq2[record.Batch, error] {
	return l.scanBy(batchWindow, from, upTo, ReadUncommitted)
}

// AppendLegacy appends records from conversion.From, and below upTo, as an old client reads
// them. It passes over what compaction has emptied, which such a client could not get past, and
// over aborted records, which it could not tell from others. upTo must be stable. It stops before damage,
// and leaves reporting that to the client's next ReadForOldConsumer.
func (l *Log) AppendLegacy(dst []byte, upTo int64, conversion record.Conversion) (converted []byte, err error) {
	// A small window is still in the processor's cache when it is converted.
	const least, most = 4 << 10, 128 << 10
	batches := func(yield func(record.Batch, error) bool) {
		for batch, err := range l.scanBy(min(max(conversion.MaxBytes, least), most), l.pastHidden(conversion.From), upTo, ReadCommitted) {
			if isDamage(err) || !yield(batch, err) {
				return
			}
		}
	}
	err = l.store.decompressing(func(limit int) (err error) {
		conversion.MaxDecompressed = limit
		converted, err = record.AppendLegacy(dst, batches, conversion)
		return err
	})
	if err != nil {
		return dst, fmt.Errorf("convert %s from offset %d: %w", l.tp, conversion.From, err)
	}
	return converted, nil
}

// scanBy is Scan, reading about so many bytes at a time. ReadCommitted leaves out the batches with no committed record.
func (l *Log) scanBy(window int, from, upTo int64, isolation Isolation) iter.Seq2[record.Batch, error] {
	return func(yield func(record.Batch, error) bool) {
		for next, more := from, true; more; {
			rest, err := l.read(next, upTo, reading{maxBytes: window, atLeastOne: true, depth: headersOnly, isolation: isolation})
			if err == nil {
				aborted := newAbortSet(rest.Aborted)
				next, more, err = rest.scan(next, window, func(batch record.Batch) bool {
					return isolation == ReadCommitted && aborted.hides(batch) || yield(batch, nil)
				})
			}
			if callsForInspection(err) { // This read marks the damage, and then fails or stops short of it.
				if rest, err = l.ReadChecked(next, upTo, 0, true); err == nil {
					rest.Release()
					more = true
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
		}
	}
}

// scan yields, whole, the batches that start in a range, and releases it.
func (r Range) scan(from int64, window int, yield func(record.Batch) bool) (nextOffset int64, more bool, err error) {
	defer r.Release()
	s := scanner{
		file: r.file, depth: wholeBatches, window: window, position: r.Position, end: r.end,
		maxOffset: math.MaxInt64 - 1, buffer: takeBuffer(0),
	}
	defer s.close()
	for s.next() && r.Valid() {
		if !yield(s.batch) {
			return 0, false, nil
		}
		if s.position+int64(len(s.batch)) >= r.Position+int64(r.Size) {
			break
		}
	}
	if !r.Valid() {
		return 0, false, errTruncated
	}
	return max(from, s.nextOffset), r.More, storageError(s.err)
}
