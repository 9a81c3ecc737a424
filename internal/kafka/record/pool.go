package record

import "sync"

// pool recycles values whose zero value is ready for use.
type pool[T any] struct{ free sync.Pool }

func (p *pool[T]) get() *T {
	if value, found := p.free.Get().(*T); found {
		return value
	}
	return new(T)
}

func (p *pool[T]) put(value *T) { p.free.Put(value) }

// keepIfSmall empties a buffer for reuse, or drops it so that one huge batch does not pin memory.
func keepIfSmall(buffer []byte) []byte {
	const largestKept = 4 << 20
	if cap(buffer) > largestKept {
		return nil
	}
	return buffer[:0]
}
