// Package record reads and writes Kafka's three message formats.
//
// A log, a produce request and a fetch response all hold a run of entries, each starting with
// an offset, a length and, at byte 16, the magic number of its format. Magic 2 is a batch:
//
//	 0 base offset   8 | length        4 | leader epoch 4 | magic 1 | CRC-32C of the rest 4
//	21 attributes    2 | last delta    4 | base time    8 | max time 8
//	43 producer id   8 | epoch         2 | base sequence 4 | count 4 | records, maybe compressed
//
// Magic 0 and 1 are single messages, whose value may be a compressed run of more messages:
//
//	0 offset 8 | length 4 | CRC-32 of the rest 4 | magic 1 | attributes 1 | time 8 (magic 1 only)
//	  key length 4 | key | value length 4 | value
//
// Batch is a view of either kind, so checking and stamping happen in the request's own bytes.
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Where the fields of a magic 2 batch start.
const (
	lengthAt        = 8
	leaderEpochAt   = 12
	magicAt         = 16
	crcAt           = 17
	attributesAt    = 21
	lastDeltaAt     = 23
	baseTimestampAt = 27
	maxTimestampAt  = 35
	producerIDAt    = 43
	producerEpochAt = 51
	baseSequenceAt  = 53
	countAt         = 57

	// BatchHeaderSize is the size of a batch with no records, and enough for Peek in any format.
	BatchHeaderSize = 61
	// SmallestSize is the size of the smallest entry in any format.
	SmallestSize = 26
	// framingSize is what the length field does not count.
	framingSize = 12
)

// Where the fields of a magic 0 or 1 message start.
const (
	messageCRCAt        = 12
	messageAttributesAt = 17
	messageTimestampAt  = 18
)

// Bits of the attributes. The last three exist in magic 2 only.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

// NoTimestamp is the time of a record that was written in magic 0.
const NoTimestamp = -1

// smallestEntry is indexed by magic.
var smallestEntry = [...]int{SmallestSize, 34, BatchHeaderSize}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrPartial means that the data ends inside a batch, as a fetch response may.
var ErrPartial = errors.New("the data ends inside a batch")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), kerr.CorruptMessage)
}

// Batch is one magic 2 batch, or one magic 0 or 1 message. Get one from Next or a Builder.
type Batch []byte

// Peek checks the framing of the batch that data starts with, which need not be there in full.
// The result is good for reading header fields and Size, not for Verify or Records.
func Peek(data []byte) (Batch, error) {
	if len(data) <= magicAt {
		return nil, ErrPartial
	}
	magic := data[magicAt]
	if int(magic) >= len(smallestEntry) {
		return nil, corrupt("unknown magic %d", magic)
	}
	length := int(Batch(data).int32(lengthAt))
	if length < smallestEntry[magic]-framingSize || length > math.MaxInt32-framingSize {
		return nil, corrupt("impossible length %d for magic %d", length, magic)
	}
	if len(data) < smallestEntry[magic] {
		return nil, ErrPartial
	}
	return data[:min(len(data), framingSize+length)], nil
}

// Next splits off the first batch, checking its framing but not its checksum.
func Next(data []byte) (batch Batch, rest []byte, err error) {
	if batch, err = Peek(data); err != nil {
		return nil, data, err
	}
	if len(batch) < batch.Size() {
		return nil, data, ErrPartial
	}
	return batch[:len(batch):len(batch)], data[len(batch):], nil
}

// Batches yields the whole batches in data, and ignores one that is cut short at the end.
func Batches(data []byte) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for rest := data; len(rest) > 0; {
			batch, after, err := Next(rest)
			if errors.Is(err, ErrPartial) || !yield(batch, err) || err != nil {
				return
			}
			rest = after
		}
	}
}

func (b Batch) int16(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) putInt16(at int, v int16) { binary.BigEndian.PutUint16(b[at:], uint16(v)) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }

// Size is the whole size that the header announces.
func (b Batch) Size() int { return framingSize + int(b.int32(lengthAt)) }

// Magic is the format: 0, 1 or 2.
func (b Batch) Magic() int8 { return int8(b[magicAt]) }

// Legacy reports whether the format is older than magic 2.
func (b Batch) Legacy() bool { return b[magicAt] < 2 }

// IsWrapper reports whether it is a legacy message whose value is more messages, compressed.
func (b Batch) IsWrapper() bool { return b.Legacy() && b.Codec() != None }

// MayBeWrapper is IsWrapper for the start of something damaged, whose magic may be the damage.
func MayBeWrapper(head []byte) bool {
	return len(head) > messageAttributesAt && head[messageAttributesAt]&codecBits != 0
}

// BaseOffset is the first offset. A compressed legacy message only knows its last, and gives that.
func (b Batch) BaseOffset() int64 { return b.int64(0) }

// Span is BaseOffset and LastOffset, but for a whole compressed message, which it opens if it can.
func (b Batch) Span(maxDecompressed int) (first, last int64) {
	first, last = b.BaseOffset(), b.LastOffset()
	if !b.IsWrapper() {
		return first, last
	}
	for r, err := range b.Records(maxDecompressed) {
		if err == nil {
			first, last = min(first, r.Offset), r.Offset
		}
	}
	return first, last
}

// LastOffset is the last offset that the batch covers, even if compaction took that record.
func (b Batch) LastOffset() int64 {
	if b.Legacy() {
		return b.BaseOffset()
	}
	return b.BaseOffset() + int64(b.int32(lastDeltaAt))
}

// Count is the number of records. A legacy message counts as one, whatever it wraps.
func (b Batch) Count() int32 {
	if b.Legacy() {
		return 1
	}
	return b.int32(countAt)
}

func (b Batch) attributes() int16 {
	if b.Legacy() {
		return int16(b[messageAttributesAt]) & (codecBits | logAppendTimeBit)
	}
	return b.int16(attributesAt)
}

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecBits) }

// LogAppendTime reports whether MaxTimestamp is the leader's clock, and stands for every record.
func (b Batch) LogAppendTime() bool { return b.Magic() > 0 && b.attributes()&logAppendTimeBit != 0 }

// Transactional reports whether the batch is part of a transaction.
func (b Batch) Transactional() bool { return b.attributes()&transactionalBit != 0 }

// Control reports whether the batch is a transaction marker and holds no user's records.
func (b Batch) Control() bool { return b.attributes()&controlBit != 0 }

// DeleteHorizon is when compaction may drop the batch's tombstones, once it has set a time.
func (b Batch) DeleteHorizon() (ms int64, set bool) {
	if b.attributes()&deleteHorizonBit == 0 {
		return 0, false
	}
	return b.int64(baseTimestampAt), true
}

// MaxTimestamp is the latest record's time in milliseconds, or NoTimestamp.
func (b Batch) MaxTimestamp() int64 {
	switch b.Magic() {
	case 0:
		return NoTimestamp
	case 1:
		return b.int64(messageTimestampAt)
	}
	return b.int64(maxTimestampAt)
}

// LeaderEpoch is the epoch of the leader that appended the batch, or -1.
func (b Batch) LeaderEpoch() int32 {
	if b.Legacy() {
		return -1
	}
	return b.int32(leaderEpochAt)
}

// ProducerID names the idempotent producer that sent the batch, or is -1.
func (b Batch) ProducerID() int64 {
	if b.Legacy() {
		return -1
	}
	return b.int64(producerIDAt)
}

// ProducerEpoch is the epoch of ProducerID, or -1.
func (b Batch) ProducerEpoch() int16 {
	if b.Legacy() {
		return -1
	}
	return b.int16(producerEpochAt)
}

// BaseSequence is the producer's number for the first record, or -1.
func (b Batch) BaseSequence() int32 {
	if b.Legacy() {
		return -1
	}
	return b.int32(baseSequenceAt)
}

// SequenceAt is the producer's number for the record at an offset, or -1. Numbers wrap to 0.
func (b Batch) SequenceAt(offset int64) int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + int32(offset-b.BaseOffset())) & math.MaxInt32
}

// Checksum is the stored CRC.
func (b Batch) Checksum() uint32 {
	if b.Legacy() {
		return uint32(b.int32(messageCRCAt))
	}
	return uint32(b.int32(crcAt))
}

func (b Batch) computeChecksum() uint32 {
	if b.Legacy() {
		return messageChecksum(b)
	}
	return crc32.Checksum(b[attributesAt:], castagnoli)
}

// Verify checks the CRC.
func (b Batch) Verify() error {
	if computed := b.computeChecksum(); computed != b.Checksum() {
		return corrupt("the stored CRC is %d but the bytes give %d", b.Checksum(), computed)
	}
	return nil
}

// seal fills in the length and the CRC.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-framingSize))
	at := crcAt
	if b.Legacy() {
		at = messageCRCAt
	}
	b.putInt32(at, int32(b.computeChecksum()))
}

// Stamp gives a magic 2 batch its place in a log. The CRC covers neither field.
func (b Batch) Stamp(baseOffset int64, leaderEpoch int32) {
	b.putInt64(0, baseOffset)
	b.putInt32(leaderEpochAt, leaderEpoch)
}

// SetLogAppendTime makes ms the time of every record in a magic 2 batch.
func (b Batch) SetLogAppendTime(ms int64) {
	b.putInt16(attributesAt, b.attributes()|logAppendTimeBit)
	b.putInt64(maxTimestampAt, ms)
	b.seal()
}

// SetProducer marks a magic 2 batch as an idempotent producer's, and as part of no transaction.
func (b Batch) SetProducer(id int64, epoch int16, baseSequence int32) {
	b.setProducer(id, epoch, baseSequence, 0)
}

// SetTransactionalProducer is SetProducer for a batch that is part of a transaction.
func (b Batch) SetTransactionalProducer(id int64, epoch int16, baseSequence int32) {
	b.setProducer(id, epoch, baseSequence, transactionalBit)
}

func (b Batch) setProducer(id int64, epoch int16, baseSequence int32, transactionBits int16) {
	b.putInt16(attributesAt, b.attributes()&^(transactionalBit|controlBit)|transactionBits)
	b.putInt64(producerIDAt, id)
	b.putInt16(producerEpochAt, epoch)
	b.putInt32(baseSequenceAt, baseSequence)
	b.seal()
}

// EmptyBatch covers offsets with no records, as a batch does that compaction has emptied.
func EmptyBatch(baseOffset, lastOffset int64, leaderEpoch int32) Batch {
	b := make(Batch, BatchHeaderSize)
	b[magicAt] = 2
	b.Stamp(baseOffset, leaderEpoch)
	b.putInt32(lastDeltaAt, int32(lastOffset-baseOffset))
	b.putInt64(baseTimestampAt, NoTimestamp)
	b.putInt64(maxTimestampAt, NoTimestamp)
	b.SetProducer(-1, -1, -1)
	return b
}
