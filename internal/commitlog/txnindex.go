package commitlog

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// txnBlockEntries is how many entries of a transaction index are read and checked together.
const txnBlockEntries = 128

// txnIndex is a segment's .txnindex. A wrong entry would show aborted records or hide committed
// ones, so memory has a checksum of each block of the file. It only grows, so a copy is a stable view.
type txnIndex struct {
	base     int64
	file     *disk.Handle
	exists   bool
	unsynced bool

	blocks  []txnBlock
	tail    []format.AbortedTxn // the entries after the blocks
	written int
	// whole sums up all entries, if there are any.
	whole txnBlock
}

// txnBlock sums up a run of entries.
type txnBlock struct {
	count                              int
	checksum                           uint32
	leastFirst, lastMarker, lastStable int64
}

func (b *txnBlock) add(entry format.AbortedTxn) {
	if b.count == 0 || entry.FirstOffset < b.leastFirst {
		b.leastFirst = entry.FirstOffset
	}
	b.count++
	b.checksum = crc32.Update(b.checksum, crc32.IEEETable, entry.Append(nil))
	b.lastMarker, b.lastStable = entry.LastOffset, entry.LastStableOffset
}

// overlaps reports whether a transaction of the run may have offsets from one and below another.
func (b *txnBlock) overlaps(from, to int64) bool {
	return b.count > 0 && b.lastMarker >= from && b.leastFirst < to
}

// badTxnIndexError means that a segment's file is not what was written to it.
type badTxnIndexError struct{ base int64 }

func (e *badTxnIndexError) Error() string {
	return fmt.Sprintf("%s fails its checksum", format.FileName(e.base, format.TxnIndex))
}

func (x *txnIndex) add(entry format.AbortedTxn) {
	x.tail = append(x.tail, entry)
	x.whole.add(entry)
}

func (x *txnIndex) unwritten() int { return x.whole.count - x.written }

func (x *txnIndex) needsFile() bool { return !x.exists && x.unwritten() > 0 }

// spill writes the new entries. The file appears with the first.
func (x *txnIndex) spill() error {
	if x.unwritten() == 0 {
		return nil
	}
	if err := x.file.Create(); err != nil {
		return err
	}
	x.exists, x.unsynced = true, true
	var data []byte
	for _, entry := range x.tail[len(x.tail)-x.unwritten():] {
		data = entry.Append(data)
	}
	if err := x.file.Write(data, int64(x.written)*format.AbortedTxnSize); err != nil {
		return err
	}
	x.markWritten()
	return nil
}

// markWritten forgets the entries of whole blocks, once the file has them all.
func (x *txnIndex) markWritten() {
	x.written = x.whole.count
	for len(x.tail) >= txnBlockEntries {
		var block txnBlock
		for _, entry := range x.tail[:txnBlockEntries] {
			block.add(entry)
		}
		x.blocks, x.tail = append(x.blocks, block), x.tail[txnBlockEntries:]
	}
}

// load reads a file of some size, and reports whether all of it makes sense in a segment that ends at limit.
func (x *txnIndex) load(size, limit int64) (sound bool, err error) {
	x.exists = true
	buffer := make([]byte, txnBlockEntries*format.AbortedTxnSize)
	for position, least := int64(0), x.base; position < size; position += int64(len(buffer)) {
		data := buffer[:min(int64(len(buffer)), size-position)]
		if _, err := x.file.ReadAt(data, position); err != nil {
			return false, err
		}
		for encoded := range slices.Chunk(data, format.AbortedTxnSize) {
			entry, ok := format.DecodeAbortedTxn(encoded)
			if !ok || entry.LastOffset < least || entry.LastOffset >= limit {
				return false, nil
			}
			x.add(entry)
			least = entry.LastOffset + 1
		}
		x.markWritten()
	}
	return true, nil
}

// collect appends the transactions that have offsets from one and below another.
func (x *txnIndex) collect(found []format.AbortedTxn, from, to int64) ([]format.AbortedTxn, error) {
	take := func(entry format.AbortedTxn) {
		if entry.LastOffset >= from && entry.FirstOffset < to {
			found = append(found, entry)
		}
	}
	for i := range x.blocks {
		if !x.blocks[i].overlaps(from, to) {
			continue
		}
		if err := x.readBlock(i, take); err != nil {
			return nil, err
		}
	}
	for _, entry := range x.tail {
		take(entry)
	}
	return found, nil
}

func (x *txnIndex) readBlock(i int, visit func(format.AbortedTxn)) error {
	const size = txnBlockEntries * format.AbortedTxnSize
	buffer := takeBuffer(size)
	defer giveBuffer(buffer)
	switch _, err := x.file.ReadAt(*buffer, int64(i)*size); {
	case errors.Is(err, io.EOF), errors.Is(err, fs.ErrNotExist), err == nil && crc32.ChecksumIEEE(*buffer) != x.blocks[i].checksum:
		return &badTxnIndexError{x.base}
	case err != nil:
		return err
	}
	for encoded := range slices.Chunk(*buffer, format.AbortedTxnSize) {
		entry, _ := format.DecodeAbortedTxn(encoded)
		visit(entry)
	}
	return nil
}

// cut keeps only the transactions whose markers lie below an offset. No view may be in use.
func (x *txnIndex) cut(limit int64) (err error) {
	var kept []format.AbortedTxn
	if limit > x.base {
		if !x.whole.overlaps(limit, math.MaxInt64) {
			return nil
		}
		if kept, err = x.collect(nil, x.base, limit); err != nil {
			return err
		}
	}
	written := x.written
	*x = txnIndex{base: x.base, file: x.file, exists: x.exists, unsynced: x.exists}
	for _, entry := range kept {
		if entry.LastOffset < limit {
			x.add(entry)
		}
	}
	if !x.exists {
		return nil
	}
	x.written = written
	if written >= x.whole.count {
		x.markWritten()
	}
	if err := x.file.Create(); err != nil { // It may have gone missing.
		return err
	}
	return x.file.Truncate(int64(x.written) * format.AbortedTxnSize)
}
