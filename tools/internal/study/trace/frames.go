package trace

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Both protocols send frames: a 32-bit length, and that many bytes.
const (
	lengthSize = 4
	// smallFrame is how much of any frame is kept. It is enough for a header.
	smallFrame = 64 << 10
	// largeFrame is the most that is kept, and frameBudget the sum of such frames at one time.
	largeFrame  = 8 << 20
	frameBudget = 64 << 20
	// impossibleFrame is a length that means another protocol: the start of TLS or of text reads as more.
	impossibleFrame = 256 << 20
)

// frame is valid only during the call that it is passed to.
type frame struct {
	// data is the whole frame, or only its start if it is too large. If the frame is foreign,
	// it is the bytes that were to be a length.
	data    []byte
	size    int
	foreign bool
}

func (f frame) whole() bool { return len(f.data) == f.size }

// tap lets the two directions of a connection take turns at its decoder.
type tap struct {
	budget *semaphore.Weighted

	mu   sync.Mutex
	lost bool // The decoder has given up.
}

func (t *tap) decode(frames *framer, piece []byte, handle func(frame) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(piece) > 0 && !t.lost {
		var complete bool
		if piece, complete = frames.take(piece); complete {
			t.lost = !handle(frames.frame) || frames.foreign
			frames.reset()
		}
	}
}

// framer gathers one frame at a time from the pieces of a stream.
type framer struct {
	budget *semaphore.Weighted
	frame
	length        []byte
	keep, missing int
}

// take uses as much of a piece as belongs to the present frame.
func (f *framer) take(piece []byte) (rest []byte, complete bool) {
	if len(f.length) < lengthSize {
		n := min(lengthSize-len(f.length), len(piece))
		f.length, piece = append(f.length, piece[:n]...), piece[n:]
		if len(f.length) < lengthSize {
			return nil, false
		}
		f.begin(binary.BigEndian.Uint32(f.length))
	}
	n := min(f.missing, len(piece))
	if !f.foreign {
		f.data = append(f.data, piece[:min(n, f.keep-len(f.data))]...)
	}
	f.missing -= n
	return piece[n:], f.missing == 0
}

func (f *framer) begin(size uint32) {
	if size >= impossibleFrame {
		f.frame = frame{data: f.length, foreign: true}
		return
	}
	f.size, f.missing, f.keep = int(size), int(size), min(int(size), smallFrame)
	if size > smallFrame && size <= largeFrame && f.budget.TryAcquire(int64(size)) {
		f.keep = f.size
	}
}

func (f *framer) reset() {
	if f.keep > smallFrame {
		f.budget.Release(int64(f.keep))
	}
	*f = framer{budget: f.budget}
}
