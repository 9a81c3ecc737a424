package network

import (
	"slices"
	"sync"
)

const (
	// freeSize is the largest buffer that is not charged to a budget: max.connections bounds those.
	freeSize = 4 << 10
	// readSize holds a usual request, so that one read takes it all.
	readSize = 128 << 10
	// backlogSize holds a producer's usual pipeline of them.
	backlogSize = 512 << 10
)

// bufferSizes are those that are pooled. The large ones are close together, as what they leave unused is charged too.
var bufferSizes = [...]int{
	512, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 128 << 10, 256 << 10, 512 << 10,
	1 << 20, 2 << 20, 3 << 20, 4 << 20, 5 << 20, 6 << 20, 7 << 20, 8 << 20, 10 << 20, 12 << 20, 14 << 20, 16 << 20,
}

// buffer is a pointer so that pooling it allocates nothing.
type buffer struct{ bytes []byte }

var bufferPools [len(bufferSizes)]sync.Pool

// roundUp gives the size of the buffer that getBuffer returns.
func roundUp(size int) int {
	if class := sizeClass(size); class < len(bufferSizes) {
		return bufferSizes[class]
	}
	return size
}

func sizeClass(size int) int {
	class, _ := slices.BinarySearch(bufferSizes[:], size)
	return class
}

func getBuffer(size int) *buffer {
	if class := sizeClass(size); class < len(bufferSizes) {
		if pooled, ok := bufferPools[class].Get().(*buffer); ok {
			return pooled
		}
	}
	return &buffer{bytes: make([]byte, roundUp(size))}
}

func (b *buffer) recycle() {
	if b == nil {
		return
	}
	if class := sizeClass(len(b.bytes)); class < len(bufferSizes) {
		bufferPools[class].Put(b)
	}
}

// loan is a buffer, and the pool that it counts against, if any. The zero value is none.
type loan struct {
	*buffer
	from *pool
}

// borrow returns none if the pool is used up.
func borrow(from *pool, size int) loan {
	if !from.tryTake(int64(size)) {
		return loan{}
	}
	return loan{getBuffer(size), from}
}

func (l *loan) giveBack() {
	if l.from != nil {
		l.from.adjust(-int64(len(l.bytes)))
	}
	l.recycle()
	*l = loan{}
}
