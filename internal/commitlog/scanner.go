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
type depth int8

const (
	headersOnly  depth = iota
	smallBatches       // and checks the CRCs of batches that reading the header has brought in anyway
	wholeBatches       // and checks their CRCs
)

var (
	errShrunk    = errors.New("the file has shrunk")
	errEndsEarly = errors.New("the file ends before the next segment begins")
)

// What can be wrong with the fields that the CRC does not cover.
var (
	errOutOfOrder = errors.New("the batch's offsets are out of order")
	errWrongEpoch = errors.New("the batch's leader epoch is not the one that the log has for its offset")
	errEpochFalls = errors.New("the batch's leader epoch is below the one before it")
)

// expectations are what a log knows of a segment's batches without reading them. The zero value is nothing.
type expectations struct {
	limit  int64 // where the segment's range ends
	epochs epochs
	// gapless is set for a sealed segment that must reach its limit. Only Kafka's compaction leaves one short.
	gapless bool
	// In recovery the end is not known. reached is an offset at which a batch once ended, and
	// epochs must not fall after synced.
	recovering      bool
	reached, synced int64
}

// scanner walks the batches of a segment, and checks that their offsets rise within its range.
type scanner struct {
	batch    record.Batch // valid until the next step
	position int64        // of batch; after a failure, of what could not be read
	err      error
	// passed is the last known damage that the scanner has stepped over.
	passed *damagedRange
	// firstOffset is that of the last batch that was read, sound or not.
	firstOffset int64
	// opensWrappers has the offsets inside compressed messages checked too. Nothing else shows that such a message's own is a little off.
	opensWrappers bool

	expectations
	ahead      []damagedRange
	joined     bool // a batch has been read, so nextOffset is exact
	lastEpoch  int32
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
	maxOffset := s.base + math.MaxInt32
	if s.expect.limit > 0 {
		maxOffset = s.expect.limit - 1
	}
	return scanner{
		file: s.file, depth: d, window: window, position: position, end: s.size, expectations: s.expect, ahead: s.damage,
		nextOffset: s.base, maxOffset: maxOffset, lastEpoch: -1, buffer: takeBuffer(0),
	}
}

// readAheadFor sizes the next read by the current batch: a header if that is large, and else many batches.
func (s *scanner) readAheadFor(position int64) {
	if s.window = int(min(batchWindow, position-s.position+headerWindow)); s.batch.Size() > headerWindow && s.depth != wholeBatches {
		s.window = record.BatchHeaderSize
	}
}

func (s *scanner) close() { giveBuffer(s.buffer) }

// next moves to the next batch. It returns false at the end, and when it has set err.
func (s *scanner) next() bool {
	if s.batch != nil {
		s.position += int64(s.batch.Size())
		s.batch = nil
	}
	for ; len(s.ahead) > 0 && s.ahead[0].from <= s.position; s.ahead = s.ahead[1:] {
		if s.position < s.ahead[0].to {
			s.passed, s.position, s.nextOffset = &s.ahead[0], s.ahead[0].to, s.ahead[0].next
		}
	}
	if s.position >= s.end || s.err != nil {
		return false
	}
	s.batch, s.err = s.read()
	return s.err == nil
}

func (s *scanner) read() (record.Batch, error) {
	batch, err := s.header()
	if err != nil {
		return nil, err
	}
	s.firstOffset = batch.BaseOffset()
	if batch.BaseOffset() < s.nextOffset || batch.LastOffset() < batch.BaseOffset() || batch.LastOffset() > s.maxOffset || s.leapsOverReached(batch) {
		return nil, s.damage(errOutOfOrder)
	}
	if s.depth == wholeBatches || s.depth == smallBatches && batch.Size() <= headerWindow {
		if batch, err = s.bytes(batch.Size()); err != nil {
			return nil, err
		}
		if err := batch.Verify(); err != nil {
			return nil, s.damage(err)
		}
	}
	if s.opensWrappers {
		var last int64
		s.firstOffset, last = batch.Span(record.DefaultMaxDecompressed)
		if s.firstOffset < s.nextOffset || last != batch.LastOffset() {
			return nil, s.damage(errOutOfOrder)
		}
	}
	switch epoch := batch.LeaderEpoch(); {
	case s.epochs.contradict(batch):
		return nil, s.damage(errWrongEpoch)
	case s.recovering && batch.BaseOffset() > s.synced && epoch < s.lastEpoch && !batch.Legacy():
		return nil, s.damage(errEpochFalls)
	default:
		s.nextOffset, s.lastEpoch = batch.LastOffset()+1, epoch
	}
	s.joined = true
	return batch, nil
}

func (s *scanner) header() (record.Batch, error) {
	data, err := s.bytes(record.BatchHeaderSize)
	if err != nil {
		return nil, err
	}
	batch, err := record.Peek(data)
	if err == nil && int64(batch.Size()) > s.end-s.position {
		err = record.ErrPartial
	}
	if err != nil {
		return nil, s.damage(err)
	}
	return batch, nil
}

// leapsOverReached finds a last batch whose base offset has grown: without the gap before it, it
// would end just where the log once did.
func (s *scanner) leapsOverReached(batch record.Batch) bool {
	return (s.joined || s.position == 0) && !batch.IsWrapper() && batch.BaseOffset() > s.nextOffset &&
		s.nextOffset+batch.LastOffset()-batch.BaseOffset()+1 == s.reached && s.position+int64(batch.Size()) == s.end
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
	if start := int(s.position - s.buffered); start >= 0 && start+size <= len(*s.buffer) {
		return (*s.buffer)[start : start+size], nil
	}
	giveBuffer(s.buffer)
	s.buffer, s.buffered = takeBuffer(min(max(size, s.window), left)), s.position
	read, err := s.file.ReadAt(*s.buffer, s.position)
	if *s.buffer = (*s.buffer)[:read]; err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if read < size {
		return nil, s.damage(errShrunk)
	}
	return (*s.buffer)[:size], nil
}

// finish gives the error of a scanner that has been through a whole segment.
func (s *scanner) finish() error {
	if s.err == nil && s.gapless && s.nextOffset < s.limit {
		return s.damage(errEndsEarly)
	}
	return s.err
}

func (s *scanner) damage(cause error) error {
	return &DamageError{Path: s.file.Path(), Position: s.position, Cause: cause}
}
