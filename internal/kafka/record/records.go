package record

import (
	"iter"
	"slices"
)

// DefaultMaxDecompressed is a limit on one batch's decompressed size that honest producers stay under.
const DefaultMaxDecompressed = 64 << 20

// Header is one of a record's headers. Only the value may be nil.
type Header struct{ Key, Value []byte }

// Record is one record. A nil key or value is null, which differs from empty.
type Record struct {
	Offset     int64
	Timestamp  int64 // milliseconds since 1970, or NoTimestamp
	Key, Value []byte
	Headers    []Header
}

// Records yields the records of a batch, without checking its CRC. It allocates nothing per
// record: what it yields is valid only until the next step.
func (b Batch) Records(maxDecompressed int) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		r := newReader()
		defer r.release()
		for r.open(b, maxDecompressed); r.next(); {
			if !yield(&r.record, nil) {
				return
			}
		}
		if r.err != nil {
			yield(nil, r.err)
		}
	}
}

// Decode returns records that stay valid for as long as the batch's bytes do.
func (b Batch) Decode(maxDecompressed int) ([]Record, error) {
	r := newReader()
	defer r.release()
	r.open(b, maxDecompressed)
	if b.Codec() != None {
		r.data = slices.Clone(r.data)
	}
	const smallestRecord = 7
	records := make([]Record, 0, max(0, min(int(b.Count()), len(r.data)/smallestRecord)))
	for r.next() {
		records = append(records, r.record)
		r.record.Headers = nil
	}
	if r.err != nil {
		return nil, r.err
	}
	return records, nil
}

// reader walks the records of one batch at a time, in any format.
type reader struct {
	record Record
	err    error

	batch Batch
	data  []byte // the records not yet read, decompressed
	left  int32  // how many of them a magic 2 header promises

	baseOffset    int64
	baseTimestamp int64
	appendTime    bool

	skipHeaders  bool // check them, but keep none
	decompressed []byte
}

var readers = pool[reader]{}

func newReader() *reader { return readers.get() }

func (r *reader) release() {
	*r = reader{decompressed: keepIfSmall(r.decompressed)}
	readers.put(r)
}

func (r *reader) open(b Batch, maxDecompressed int) {
	r.batch, r.data, r.err = b, nil, nil
	r.appendTime = b.LogAppendTime()
	if b.Legacy() {
		r.err = r.openMessage(maxDecompressed)
		return
	}
	r.left, r.baseOffset, r.baseTimestamp = b.Count(), b.BaseOffset(), b.int64(baseTimestampAt)
	r.data = b[BatchHeaderSize:]
	if b.Codec() != None && len(r.data) > 0 {
		r.err = r.decompress(r.data, maxDecompressed)
	}
}

func (r *reader) decompress(compressed []byte, limit int) error {
	plain, err := r.batch.Codec().decompress(r.decompressed[:0], compressed, r.batch.Magic(), limit)
	if err != nil {
		r.data = nil
		return err
	}
	r.data, r.decompressed = plain, plain
	return nil
}

// next moves to the next record. It returns false at the end, and when it has set err.
func (r *reader) next() bool {
	switch {
	case r.err != nil:
		return false
	case r.batch.Legacy():
		return r.nextMessage()
	case len(r.data) == 0 && r.left == 0:
		return false
	case len(r.data) == 0 || r.left <= 0:
		r.err = corrupt("the batch does not hold the %d records that it announces", r.batch.Count())
		return false
	case !r.parseRecord():
		r.err = corrupt("record %d of the batch is malformed", r.batch.Count()-r.left)
		return false
	}
	r.left--
	return true
}

// parseRecord reads: length, attributes, time delta, offset delta, key, value, headers.
func (r *reader) parseRecord() bool {
	length, at := varint(r.data, 0)
	body, end := span(r.data, at, length)
	if len(body) == 0 {
		return false
	}
	r.data = r.data[end:]
	timeDelta, at := varint(body, 1)
	offsetDelta, at := varint(body, at)
	length, at = varint(body, at)
	r.record.Key, at = span(body, at, length)
	length, at = varint(body, at)
	r.record.Value, at = span(body, at, length)
	r.record.Offset = r.baseOffset + offsetDelta
	r.record.Timestamp = r.baseTimestamp + timeDelta
	if r.appendTime {
		r.record.Timestamp = r.batch.MaxTimestamp()
	}
	r.record.Headers = r.record.Headers[:0]
	headers, at := varint(body, at)
	if headers != 0 {
		at = r.parseHeaders(body, at, headers)
	}
	return at == len(body)
}

func (r *reader) parseHeaders(body []byte, at int, count int64) (next int) {
	for ; count > 0 && at < len(body); count-- {
		var header Header
		var length int64
		length, at = varint(body, at)
		header.Key, at = span(body, at, length)
		length, at = varint(body, at)
		header.Value, at = span(body, at, length)
		if header.Key == nil {
			return malformed
		}
		if !r.skipHeaders {
			r.record.Headers = append(r.record.Headers, header)
		}
	}
	if count != 0 {
		return malformed
	}
	return at
}

// malformed is the position that varint and span return on failure. It is past any data, so
// later calls fail too and one check at the end is enough. Both are kept small enough to inline.
const malformed = 1<<63 - 1

// varint reads a zigzag varint at a position, and returns the position after it.
func varint(data []byte, at int) (value int64, next int) {
	var raw uint64
	for shift := uint(0); shift < 64 && uint(at) < uint(len(data)); shift += 7 {
		b := data[at]
		at++
		if raw |= uint64(b&0x7f) << shift; b < 0x80 {
			return unzigzag(raw), at
		}
	}
	return 0, malformed
}

func zigzag(value int64) uint64 { return uint64(value<<1 ^ value>>63) }
func unzigzag(raw uint64) int64 { return int64(raw>>1) ^ -int64(raw&1) }

// span takes so many bytes from a position; -1 is null.
func span(data []byte, at int, length int64) (value []byte, next int) {
	if length == -1 {
		return nil, at
	}
	if length < 0 || length > int64(len(data)-at) {
		return nil, malformed
	}
	end := at + int(length)
	return data[at:end:end], end
}
