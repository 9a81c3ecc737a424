package record

import (
	"encoding/binary"
	"math/bits"
)

// Builder makes magic 2 batches. The zero value is ready for use.
type Builder struct {
	plain         []byte // room for the header, then the records
	compressed    []byte
	count         int32
	baseTimestamp int64
	maxTimestamp  int64
}

var builders = pool[Builder]{}

func (b *Builder) release() {
	*b = Builder{plain: keepIfSmall(b.plain), compressed: keepIfSmall(b.compressed)}
	builders.put(b)
}

// Reset empties the builder and keeps its memory.
func (b *Builder) Reset() { b.plain, b.count = b.plain[:0], 0 }

// Count is the number of records added.
func (b *Builder) Count() int { return int(b.count) }

// Size is the size of the batch so far, uncompressed.
func (b *Builder) Size() int { return max(len(b.plain), BatchHeaderSize) }

// recordOverhead is the most that a record without headers takes beyond its key and value.
const recordOverhead = 1 + binary.MaxVarintLen64 + 5*binary.MaxVarintLen32

// Add copies a record into the batch.
func (b *Builder) Add(timestampMs int64, key, value []byte, headers []Header) {
	b.AddAt(int64(b.count), timestampMs, key, value, headers)
}

// AddAt is Add for a batch with gaps, which FinishOver ends.
func (b *Builder) AddAt(offsetDelta, timestampMs int64, key, value []byte, headers []Header) {
	if b.count == 0 {
		b.begin(timestampMs)
	}
	b.add(offsetDelta, timestampMs, key, value, headers)
}

func (b *Builder) begin(baseTimestamp int64) {
	b.plain = append(b.plain[:0], make([]byte, BatchHeaderSize)...)
	b.count, b.baseTimestamp, b.maxTimestamp = 0, baseTimestamp, NoTimestamp
}

func (b *Builder) add(offsetDelta, timestamp int64, key, value []byte, headers []Header) {
	timeDelta := timestamp - b.baseTimestamp
	size := 1 + varintSize(timeDelta) + varintSize(offsetDelta) + fieldSize(key) + fieldSize(value) + varintSize(int64(len(headers)))
	for _, header := range headers {
		size += fieldSize(header.Key) + fieldSize(header.Value)
	}
	out := append(binary.AppendVarint(b.plain, int64(size)), 0)
	out = binary.AppendVarint(binary.AppendVarint(out, timeDelta), offsetDelta)
	out = append(binary.AppendVarint(out, lengthOf(key)), key...)
	out = append(binary.AppendVarint(out, lengthOf(value)), value...)
	out = binary.AppendVarint(out, int64(len(headers)))
	for _, header := range headers {
		out = append(binary.AppendVarint(out, int64(len(header.Key))), header.Key...)
		out = append(binary.AppendVarint(out, lengthOf(header.Value)), header.Value...)
	}
	b.plain = out
	b.count++
	b.maxTimestamp = max(b.maxTimestamp, timestamp)
}

// fieldSize holds for null too: -1 and 0 both take one byte.
func fieldSize(value []byte) int { return varintSize(int64(len(value))) + len(value) }

func varintSize(value int64) int {
	return (bits.Len64(zigzag(value)|1) + 6) / 7
}

// Finish returns the batch, at offset 0 and with no producer. It shares the builder's memory
// until the next call of any method that changes the builder.
func (b *Builder) Finish(codec Codec) (Batch, error) { return b.FinishOver(b.count, codec) }

// FinishOver is Finish for a batch that covers so many offsets, which may be more than it has records.
func (b *Builder) FinishOver(offsets int32, codec Codec) (Batch, error) {
	if b.count == 0 {
		b.begin(NoTimestamp)
	}
	header := b.header()
	header.putInt32(lastDeltaAt, offsets-1)
	return b.finish(codec)
}

// header fills in and returns the header, all but the last offset delta.
func (b *Builder) header() Batch {
	header := Batch(b.plain[:BatchHeaderSize])
	header[magicAt] = 2
	header.Stamp(0, -1)
	header.putInt16(attributesAt, 0)
	header.putInt64(baseTimestampAt, b.baseTimestamp)
	header.putInt64(maxTimestampAt, b.maxTimestamp)
	header.putInt64(producerIDAt, -1)
	header.putInt16(producerEpochAt, -1)
	header.putInt32(baseSequenceAt, -1)
	header.putInt32(countAt, b.count)
	return header
}

func (b *Builder) finish(codec Codec) (Batch, error) {
	if codec == None || b.count == 0 {
		Batch(b.plain).seal()
		return b.plain, nil
	}
	var err error
	b.compressed, err = appendBatch(b.compressed[:0], b.plain[:BatchHeaderSize], b.plain[BatchHeaderSize:], codec)
	return b.compressed, err
}

// appendBatch joins a header and uncompressed records into a sealed batch of the given codec.
func appendBatch(dst []byte, header Batch, records []byte, codec Codec) ([]byte, error) {
	start := len(dst)
	dst, err := codec.compress(append(dst, header[:BatchHeaderSize]...), records, 2)
	if err != nil {
		return nil, err
	}
	batch := Batch(dst[start:])
	batch.putInt16(attributesAt, header.attributes()&^codecBits|int16(codec))
	batch.seal()
	return dst, nil
}
