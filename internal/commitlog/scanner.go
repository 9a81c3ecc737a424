package commitlog

import (
	"errors"
	"io"
	"math"
	"sync"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/kafka/record"
)

// How much a scanner reads at a time. The first covers the usual gap between index entries.
const (
	headerWindow = 4096 + 512
	batchWindow  = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func takeBuffer(size int) *[]byte {
	buffer, _ := buffers.Get().(*[]byte)
	if cap(*buffer) < size {
		*buffer = make([]byte, size)
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func giveBuffer(buffer *[]byte) {
	const largestKept = 4 << 20
	if cap(*buffer) <= largestKept {
		buffers.Put(buffer)
	}
}

// depth is how much of each batch a scanner reads.
type depth bool

const (
	headersOnly  depth = false
	wholeBatches depth = true // and checks their CRCs
)

// scanner walks the batches of a segment, and checks that their offsets rise within its range.
type scanner struct {
	batch    record.Batch // valid until the next step
	position int64        // of batch; after a failure, of what could not be read
	err      error

	file       *disk.Handle
	depth      depth
	window     int
	end        int64
	nextOffset int64
	maxOffset  int64
	buffer     *[]byte
	buffered   int64 // the position of the buffer's first byte
}

func (s *segment) scan(position int64, d depth) scanner {
	window := headerWindow
	if d == wholeBatches {
		window = batchWindow
	}
	return scanner{
		file: s.file, depth: d, window: window, position: position, end: s.size,
		nextOffset: s.base, maxOffset: s.base + math.MaxInt32, buffer: takeBuffer(0),
	}
}

func (s *scanner) close() { giveBuffer(s.buffer) }

// next moves to the next batch. It returns false at the end, and when it has set err.
func (s *scanner) next() bool {
	if s.batch != nil {
		s.position += int64(s.batch.Size())
		s.batch = nil
	}
	if s.position >= s.end || s.err != nil {
		return false
	}
	s.batch, s.err = s.read()
	return s.err == nil
}

func (s *scanner) read() (record.Batch, error) {
	data, err := s.bytes(record.BatchHeaderSize)
	if err != nil {
		return nil, err
	}
	batch, err := record.Peek(data)
	switch {
	case err != nil:
		return nil, s.damage(err)
	case int64(batch.Size()) > s.end-s.position:
		return nil, s.damage(record.ErrPartial)
	case batch.BaseOffset() < s.nextOffset || batch.LastOffset() < batch.BaseOffset() || batch.LastOffset() > s.maxOffset:
		return nil, s.damage(errors.New("the batch's offsets are out of order"))
	}
	if s.depth == wholeBatches {
		if batch, err = s.bytes(batch.Size()); err != nil {
			return nil, err
		}
		if err := batch.Verify(); err != nil {
			return nil, s.damage(err)
		}
	}
	s.nextOffset = batch.LastOffset() + 1
	return batch, nil
}

// whole reads all of the current batch, and checks its CRC.
func (s *scanner) whole() (record.Batch, error) {
	data, err := s.bytes(s.batch.Size())
	if err != nil {
		return nil, err
	}
	s.batch = data
	if err := s.batch.Verify(); err != nil {
		return nil, s.damage(err)
	}
	return s.batch, nil
}

// bytes returns size bytes from the position, or as many as the segment has.
func (s *scanner) bytes(size int) ([]byte, error) {
	left := int(s.end - s.position)
	size = min(size, left)
	if start := int(s.position - s.buffered); start+size <= len(*s.buffer) {
		return (*s.buffer)[start : start+size], nil
	}
	giveBuffer(s.buffer)
	s.buffer, s.buffered = takeBuffer(min(max(size, s.window), left)), s.position
	if _, err := s.file.ReadAt(*s.buffer, s.position); errors.Is(err, io.EOF) {
		return nil, s.damage(errors.New("the file has shrunk"))
	} else if err != nil {
		return nil, err
	}
	return (*s.buffer)[:size], nil
}

func (s *scanner) damage(cause error) error {
	return &DamageError{Path: s.file.Path(), Position: s.position, Cause: cause}
}
