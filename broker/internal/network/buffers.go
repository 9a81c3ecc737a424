package network

import (
	"math/bits"
	"sync"
)

const (
	// freeSize is the largest buffer that is not charged to a budget: max.connections bounds those.
	freeSize = 4 << 10
	// readSize holds a producer's usual pipeline, so that one read takes it all.
	readSize = 128 << 10

	smallestClass, largestClass = 9, 24 // 512 B to 16 MiB
)

// buffer is a pointer so that pooling it allocates nothing.
type buffer struct{ bytes []byte }

var bufferPools [largestClass + 1]sync.Pool

// roundUp gives the size of the buffer that getBuffer returns.
func roundUp(size int) int {
	if class := sizeClass(size); class <= largestClass {
		return 1 << class
	}
	return size
}

func sizeClass(size int) int {
	return max(smallestClass, bits.Len(uint(max(size, 1)-1)))
}

func getBuffer(size int) *buffer {
	if class := sizeClass(size); class <= largestClass {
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
	if class := sizeClass(len(b.bytes)); class <= largestClass {
		bufferPools[class].Put(b)
	}
}
