package dumplog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
)

// eachBatch reads a segment until its end, or until what is not a batch.
func eachBatch(path string, visit func(batch record.Batch, position int64)) (err error) {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	reader := bufio.NewReaderSize(file, 64<<10)
	var buffer []byte
	for position := int64(0); position < info.Size(); position += int64(len(buffer)) {
		start, err := reader.Peek(int(min(record.BatchHeaderSize, info.Size()-position)))
		if err != nil {
			return err
		}
		header, err := record.Peek(start)
		if err == nil && int64(header.Size()) > info.Size()-position {
			err = record.ErrPartial
		}
		if err != nil {
			return fmt.Errorf("the last %d bytes, from position %d, are not batches: %w", info.Size()-position, position, err)
		}
		buffer = slices.Grow(buffer[:0], header.Size())[:header.Size()]
		if _, err := io.ReadFull(reader, buffer); err != nil {
			return err
		}
		visit(buffer, position)
	}
	return nil
}

func (d dumper) segment(path string, base int64) error {
	fmt.Fprintln(d.out, "Starting offset:", base)
	var found findings
	next := base
	found.add(eachBatch(path, func(batch record.Batch, position int64) {
		dump := d.batch
		if batch.Legacy() {
			dump = d.messages
		}
		err := dump(batch, position)
		if err == nil && batch.BaseOffset() < next {
			err = fmt.Errorf("offset %d is out of order", batch.BaseOffset())
		}
		if next = batch.LastOffset() + 1; err != nil {
			found.add(fmt.Errorf("position %d: %w", position, err))
		}
	}))
	return found.err()
}

func timeLabel(batch record.Batch) string {
	if batch.LogAppendTime() {
		return "LogAppendTime"
	}
	return "CreateTime"
}

func size(data []byte) int {
	if data == nil {
		return -1
	}
	return len(data)
}

func (d dumper) batch(b record.Batch, position int64) error {
	damage := b.Verify()
	fmt.Fprintf(d.out, "baseOffset: %d lastOffset: %d count: %d baseSequence: %d lastSequence: %d producerId: %d producerEpoch: %d "+
		"partitionLeaderEpoch: %d isTransactional: %t isControl: %t position: %d %s: %d size: %d magic: %d compresscodec: %s crc: %d isvalid: %t\n",
		b.BaseOffset(), b.LastOffset(), b.Count(), b.BaseSequence(), b.SequenceAt(b.LastOffset()), b.ProducerID(), b.ProducerEpoch(),
		b.LeaderEpoch(), b.Transactional(), b.Control(), position, timeLabel(b), b.MaxTimestamp(), len(b), b.Magic(),
		strings.ToUpper(b.Codec().String()), b.Checksum(), damage == nil)
	if damage != nil || !d.Records {
		return damage
	}
	var found findings
	for r, err := range b.Records(record.DefaultMaxDecompressed) {
		if err != nil {
			return err
		}
		keys := make([][]byte, len(r.Headers))
		for i, header := range r.Headers {
			keys[i] = header.Key
		}
		fmt.Fprintf(d.out, "| offset: %d %s: %d keysize: %d valuesize: %d sequence: %d headerKeys: [%s]",
			r.Offset, timeLabel(b), r.Timestamp, size(r.Key), size(r.Value), b.SequenceAt(r.Offset), bytes.Join(keys, []byte(",")))
		if b.Control() {
			found.add(d.endMarkerLine(b))
		} else {
			found.add(d.endLine(r.Key, r.Value))
		}
	}
	return found.err()
}

// messages prints a legacy message or, when records are wanted, those that it wraps.
func (d dumper) messages(message record.Batch, position int64) error {
	if !d.Records || message.Codec() == record.None || message.Verify() != nil {
		return d.message(message, message.LastOffset(), position)
	}
	records, err := message.Decode(record.DefaultMaxDecompressed)
	if err != nil {
		return err
	}
	wrapped, err := message.Unwrap(record.DefaultMaxDecompressed)
	var found findings
	found.add(err)
	for inner := range record.Batches(wrapped) { // Decode has checked them
		found.add(d.message(inner, records[0].Offset, position))
		records = records[1:]
	}
	return found.err()
}

func (d dumper) message(m record.Batch, offset, position int64) error {
	key, value, malformed := m.Payload()
	damage := errors.Join(m.Verify(), malformed)
	codec := map[record.Codec]string{record.None: "No", record.Gzip: "GZIP", record.Snappy: "Snappy", record.LZ4: "LZ4"}[m.Codec()]
	fmt.Fprintf(d.out, "offset: %d position: %d ", offset, position)
	if m.Magic() == 1 {
		fmt.Fprintf(d.out, "%s: %d ", timeLabel(m), m.MaxTimestamp())
	}
	fmt.Fprintf(d.out, "isvalid: %t payloadsize: %d magic: %d compresscodec: %sCompressionCodec crc: %d", damage == nil, size(value), m.Magic(), codec, m.Checksum())
	if key != nil {
		fmt.Fprintf(d.out, " keysize: %d", len(key))
	}
	if damage != nil {
		fmt.Fprintln(d.out)
		return damage
	}
	return d.endLine(key, value)
}

func (d dumper) endMarkerLine(b record.Batch) error {
	defer fmt.Fprintln(d.out)
	marker, err := b.Marker()
	if err != nil {
		return err
	}
	kind := "ABORT"
	if marker.Commit {
		kind = "COMMIT"
	}
	fmt.Fprintf(d.out, " endTxnMarker: %s coordinatorEpoch: %d", kind, marker.CoordinatorEpoch)
	return nil
}

// endLine ends a record's line, with its key and value if those are wanted.
func (d dumper) endLine(key, value []byte) error {
	defer fmt.Fprintln(d.out)
	if d.Offsets {
		entry, err := offsetlog.Decode(key, value)
		if err != nil {
			return fmt.Errorf("not a record of the offsets topic: %w", err)
		}
		keyText, payload := entry.DumpText()
		key, value = []byte(keyText), []byte(payload)
	}
	if d.Data && key != nil {
		fmt.Fprintf(d.out, " key: %s", key)
	}
	if d.Data && value != nil {
		fmt.Fprintf(d.out, " payload: %s", value)
	}
	return nil
}
