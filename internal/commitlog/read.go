package commitlog

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// Range is bytes of a segment that start with a batch. They stay readable until Release, even
// if retention or compaction removes the segment. The zero Range is empty.
type Range struct {
	Position int64
	Size     int
	FirstCut bool // not even the first batch is whole
	More     bool // more follows below the bound that Read was given
	// Magics has the format of each batch, and perhaps those of their neighbours.
	Magics record.Magics
	// Aborted, for a reader of committed records, has the aborted transactions with batches in the range, and perhaps later ones.
	Aborted []format.AbortedTxn

	file    *disk.Handle
	version uint32
	end     int64 // where the last batch that might have been included ends
	// afterEmpty is the offset after the first batch if that holds no record, and otherwise 0.
	afterEmpty int64
}

var errTruncated = fmt.Errorf("the log was truncated during the read: %w", kerr.NotLeaderForPartition)

// Valid reports whether the bytes are still those that Read found. A truncation does not wait
// for readers, so ask after sending them and before completing the response.
func (r Range) Valid() bool { return r.file == nil || r.file.Version() == r.version }

// Release ends the use of a range. Call it once.
func (r Range) Release() {
	if r.file != nil {
		r.file.Unhold()
	}
}

// WithFile lends the open segment for sendfile, which must be given Position. The file is nil
// if the disk is not the machine's own. A range takes up a descriptor only during this call.
func (r Range) WithFile(use func(*os.File) error) error {
	if r.file == nil {
		return use(nil)
	}
	return r.file.Use(func(file disk.File) error {
		osFile, _ := file.(*os.File)
		return use(osFile)
	})
}

// ReadAt implements io.ReaderAt, counting from the start of the range.
func (r Range) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= int64(r.Size) {
		return 0, io.EOF
	}
	n, err := r.file.ReadAt(p[:min(len(p), r.Size-int(offset))], r.Position+offset)
	switch {
	case !r.Valid():
		return 0, errTruncated
	case errors.Is(err, io.EOF):
		return n, storageError(io.ErrUnexpectedEOF)
	case err == nil && n < len(p):
		return n, io.EOF
	}
	return n, storageError(err)
}

// Read returns batches of one segment, from the first that ends at or after offset to the last
// that ends below upTo. They are cut at maxBytes, even inside a batch; atLeastOne spares the first.
//
// A client can check a batch's CRC, but not its offsets, so Read checks the headers of all that was
// not just written. It stops before damage, and fails with a DamageError if the offset is in it.
func (l *Log) Read(offset, upTo int64, maxBytes int, atLeastOne bool) (Range, error) {
	return l.read(offset, upTo, reading{maxBytes: maxBytes, atLeastOne: atLeastOne, depth: smallBatches})
}

// ReadChecked is Read with every CRC checked, for a replica that is copying the log.
func (l *Log) ReadChecked(offset, upTo int64, maxBytes int, atLeastOne bool) (Range, error) {
	return l.read(offset, upTo, reading{maxBytes: maxBytes, atLeastOne: atLeastOne, depth: wholeBatches})
}

// reading is how to read.
type reading struct {
	maxBytes   int
	atLeastOne bool
	depth      depth
	isolation  Isolation
	// converted is set for a reader that gets batches only through AppendLegacy, which checks them itself.
	converted bool
}

func (l *Log) read(offset, upTo int64, how reading) (found Range, err error) {
	start, end := l.StartOffset(), l.EndOffset()
	if offset < start || offset > end {
		return Range{}, fmt.Errorf("%s holds offsets %d to %d, not %d: %w", l.tp, start, end, offset, kerr.OffsetOutOfRange)
	}
	if upTo = min(upTo, end); offset >= upTo {
		return Range{}, nil
	}
	err = l.withSoundTxnIndex(func() error {
		return l.lookUp(offset, func(s segment, limit int64) (done bool, err error) {
			first, located, err := s.locateSound(offset)
			if err != nil || !located {
				return limit >= upTo, err
			}
			size := int64(max(how.maxBytes, 0))
			if how.atLeastOne {
				size = max(size, int64(first.size))
			}
			if found, err = s.rangeFrom(first, size, upTo, limit); err != nil || found.Size == 0 {
				return true, err
			}
			if err = l.describe(&found, &s, offset, min(upTo, limit), how); err != nil {
				found.Release()
				found = Range{}
			}
			return true, err
		})
	})
	return found, err
}

// locateSound is locate, but fails if damage may hide the offset.
func (s *segment) locateSound(offset int64) (first extent, located bool, err error) {
	first, located, err = s.locate(offset)
	if err == nil {
		err = s.damageAt(offset, first, located)
	}
	if err == nil && !located && s.size > 0 { // The last batch may have had the offset, and lost it.
		_, _, err = s.check(offset, s.size, headersOnly)
	}
	if err == nil && !located && s.expect.gapless {
		err = &DamageError{Path: s.file.Path(), Position: s.size, Cause: errEndsEarly}
	}
	return first, located, err
}

// describe checks a range that lies between two offsets, and fills in its formats and its aborted transactions.
func (l *Log) describe(found *Range, s *segment, from, to int64, how reading) (err error) {
	if how.depth == smallBatches && found.Position < s.unchecked {
		how.depth = wholeBatches
	}
	if how.converted { // Only messages are sent as they are.
		if found.Magics, _, err = s.check(from, found.Position+1, how.depth); err != nil || !found.Magics.AtMost(1) {
			return err
		}
	}
	found.Magics = s.written
	if how.depth == wholeBatches || !s.isFresh(found.Position, l.store.now()) {
		var reached int64
		if found.Magics, reached, err = s.check(from, found.Position+int64(found.Size), how.depth); err != nil {
			return err
		}
		to = min(to, reached)
	}
	if how.isolation == ReadCommitted {
		found.Aborted, err = l.abortedBetween(from, to)
	}
	return err
}

// check walks from a batch before an offset to the one after a position: only its neighbours
// show that a batch's offsets are wrong. It returns the formats that it met, and the offset after the last batch.
func (s *segment) check(offset, position int64, d depth) (met record.Magics, reached int64, err error) {
	entry, indexed, err := s.offsets.floor(offset - 1)
	if err != nil {
		return 0, 0, err
	}
	scanner := s.scan(entry.Value, d)
	defer scanner.close()
	if err := s.enter(&scanner, entry, indexed); err != nil {
		return 0, 0, err
	}
	for scanner.batch != nil && scanner.position < position {
		met = met.With(scanner.batch.Magic())
		scanner.readAheadFor(position)
		// A client that meets a bad CRC asks for that message next, and the first one's CRC is checked.
		if d != wholeBatches && scanner.batch.LastOffset() >= offset {
			scanner.skimMessages(position)
		}
		scanner.next()
	}
	return met, scanner.nextOffset, scanner.err
}

func (s *segment) rangeFrom(first extent, maxBytes, upTo, limit int64) (Range, error) {
	end := s.size
	if upTo < limit {
		bound, found, err := s.locate(upTo)
		if err != nil {
			return Range{}, err
		}
		if found {
			end = int64(bound.position)
		}
	}
	damaged := slices.IndexFunc(s.damage, func(d damagedRange) bool { return d.from > int64(first.position) && d.from < end })
	if damaged >= 0 {
		end = s.damage[damaged].from
	}
	available := end - int64(first.position)
	if available <= 0 {
		return Range{}, nil
	}
	r := Range{
		Position: int64(first.position), Size: int(min(available, maxBytes)),
		FirstCut: maxBytes < int64(first.size), More: maxBytes < available || limit < upTo || damaged >= 0, end: end,
	}
	if first.empty {
		r.afterEmpty = first.last + 1
	}
	if r.Size > 0 {
		s.file.Hold()
		r.file, r.version = s.file, s.file.Version()
	}
	return r, nil
}

// lookUp calls visit with a view of each segment from the one that holds an offset, and with
// the offset where the segment's range ends, until it is done. A segment whose bytes or indexes
// prove wrong is inspected, and visited again.
func (l *Log) lookUp(offset int64, visit func(view segment, limit int64) (done bool, err error)) error {
	for inspected := false; ; {
		l.layout.RLock()
		l.mu.Lock()
		i, err := l.segmentFor(offset), l.unusable
		limit, last := l.limitOf(i), i == len(l.segments)-1
		view := l.viewOf(i)
		l.mu.Unlock()
		done := true
		if err == nil {
			done, err = visit(view, limit)
		}
		l.layout.RUnlock()
		switch {
		case err != nil && !inspected && callsForInspection(err):
			inspected = true
			if err := l.inspectInUse(&view); err != nil {
				return storageError(err)
			}
		case err != nil || done || last:
			return storageError(err)
		default:
			offset, inspected = limit, false
		}
	}
}

// viewOf copies the i-th segment, for reading outside the lock. It needs mu.
func (l *Log) viewOf(i int) segment {
	view := *l.segments[i]
	view.expect = expectations{limit: l.limitOf(i)}
	// A follower of a compacted log starts a segment after a gap that no index can span.
	view.expect.gapless = i < len(l.segments)-1 && l.joinsNext(view.expect.limit) && view.expect.limit-view.base < math.MaxInt32/2
	if !l.epochsDisordered {
		view.expect.epochs = l.epochs
	}
	return view
}

// ChecksumBefore gives the CRC of the batch that ends just before an offset, or 0 if the offset is
// inside a batch. known is false if compaction may have changed that batch, or it cannot be read.
func (l *Log) ChecksumBefore(offset int64) (checksum uint32, known bool) {
	if offset <= max(l.compactedTo.Load(), l.StartOffset()) {
		return 0, false
	}
	for batch, err := range l.scanBy(headerWindow, offset-1, math.MaxInt64, ReadUncommitted) {
		if err != nil {
			break
		}
		if first, _ := batch.Span(record.DefaultMaxDecompressed); first >= offset {
			break
		}
		if _, rewritten := batch.DeleteHorizon(); rewritten || !batch.Legacy() && int64(batch.Count()) <= batch.LastOffset()-batch.BaseOffset() {
			break
		}
		if batch.LastOffset() != offset-1 {
			return 0, true
		}
		return batch.Checksum(), true
	}
	return 0, false
}
