package producer

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

const (
	// batchOverhead is the size of a batch's header.
	batchOverhead = 61
	// recordOverhead bounds a record's length, attributes, two deltas and header count.
	recordOverhead = 3 + 1 + 7 + 3 + 1
	// recordMemory is what a buffered record costs besides its bytes, so that empty ones count too.
	recordMemory = 128
	// maxBatchRecords is the most that sarama's consumers can decode.
	maxBatchRecords = 131070
)

// wireSize is an upper bound on the bytes that a record adds to a batch.
func wireSize(record *Record) int {
	size := recordOverhead + fieldSize(len(record.Key)) + fieldSize(len(record.Value))
	for _, header := range record.Headers {
		size += 1 + fieldSize(len(header.Key)) + fieldSize(len(header.Value))
	}
	return size
}

func fieldSize(length int) int {
	if length < 1<<13 {
		return 2 + length
	}
	return binary.MaxVarintLen32 + length
}

type batchState uint8

const (
	waiting batchState = iota
	sent
	// disputed is a batch whose sequence number the broker did not expect. See queue.dispute.
	disputed
	finished
)

// batch is records of one partition that travel, and are retried, together.
type batch struct {
	queue   *queue
	serial  uint64 // Counts batches in the order in which they were opened.
	opened  time.Time
	size    int // An upper bound on its encoded size.
	records []entry
	// arena is the latest chunk of the copies of keys and values.
	arena []byte

	state batchState
	// shipment is set for the first send, and from then on the records must not change. It is this
	// batch, and those that have left the queue to share its state, its stamp and its outcome.
	shipment shipment
	// onWire can outlast the state sent, since a batch may time out while it awaits an answer.
	onWire   bool
	sentTo   int32
	failures int
	// oversized says that the broker refused the shipment for its size.
	oversized bool
	stamp     stamp
	outcome   outcome
}

// entry is a buffered record.
type entry struct {
	key, value []byte
	headers    []Header
	millis     int64
	done       Callback
}

// shipment is one partition's part of a request: a batch, or a backlog of them that goes as one.
type shipment []*batch

func (s shipment) queue() *queue { return s[0].queue }

func (s shipment) size() (bytes int) {
	for _, b := range s {
		bytes += b.size
	}
	return bytes
}

func (s shipment) count() (records int) {
	for _, b := range s {
		records += len(b.records)
	}
	return records
}

func (s shipment) entries(yield func(*entry) bool) {
	for _, b := range s {
		for i := range b.records {
			if !yield(&b.records[i]) {
				return
			}
		}
	}
}

// outcome is a broker's answer for one batch.
type outcome struct {
	offset     int64
	appendTime time.Time // Zero unless the topic uses LogAppendTime.
	err        error
}

// withoutOffset is a failure or, with nil, a success at an offset that nobody knows.
func withoutOffset(err error) outcome { return outcome{offset: NoOffset, err: err} }

// spareBatches keeps the slices of delivered batches, so that a steady Send allocates nothing.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func newBatch(q *queue, serial uint64, now time.Time) *batch {
	b := spareBatches.Get().(*batch)
	b.queue, b.serial, b.opened, b.size = q, serial, now, batchOverhead
	return b
}

func (b *batch) recycle() {
	clear(b.records)
	*b = batch{records: b.records[:0], arena: b.arena[:0]}
	spareBatches.Put(b)
}

func (b *batch) accepts(size, batchSize int) bool {
	return b.shipment == nil && b.state == waiting && b.size+size <= batchSize && len(b.records) < maxBatchRecords
}

// memory is the batch's share of buffer.memory.
func (b *batch) memory() int64 {
	return int64(b.size - batchOverhead + len(b.records)*recordMemory)
}

// add copies a record, whose Timestamp must be set, into the batch.
func (b *batch) add(record *Record, size int, done Callback) {
	b.size += size
	headers := slices.Clone(record.Headers)
	for i := range headers {
		headers[i].Value = b.keep(headers[i].Value)
	}
	b.records = append(b.records, entry{
		key: b.keep(record.Key), value: b.keep(record.Value), headers: headers, millis: record.Timestamp.UnixMilli(), done: done,
	})
}

// keep copies bytes, and keeps null and empty apart.
func (b *batch) keep(data []byte) []byte {
	if data == nil {
		return nil
	}
	if b.arena == nil || len(data) > cap(b.arena)-len(b.arena) {
		b.arena = make([]byte, 0, max(len(data), 2*cap(b.arena)))
	}
	start := len(b.arena)
	b.arena = append(b.arena, data...)
	return b.arena[start:]
}

// result describes the record at index i of a finished batch.
func (b *batch) result(i int) Result {
	result := Result{Topic: b.queue.Topic, Partition: b.queue.Partition, Offset: b.outcome.offset, Timestamp: b.outcome.appendTime}
	if result.Offset != NoOffset {
		result.Offset += int64(i)
	}
	if result.Timestamp.IsZero() {
		result.Timestamp = time.UnixMilli(b.records[i].millis)
	}
	return result
}
