package commitlog

import "math/bits"

// keyHash stands for a key. Its 128 bits come from seeds that no producer can know.
type keyHash [2]uint64

const (
	// bytesPerKey is what a key costs an offsetMap at worst: a slot and a half, and a third more while it grows.
	bytesPerKey = 48
	// lookupsAtOnce is how many keys are gathered for one prefetch.
	lookupsAtOnce = 128
)

// keyedOffset is where a key was seen.
type keyedOffset struct {
	key    keyHash
	offset int64
}

// offsetMap holds the last offset of each key. It is not a Go map because nearly every lookup misses
// the processor's cache, and only a table of our own lets many of those misses overlap.
type offsetMap struct {
	// slots are probed linearly, and at most two thirds full. Each holds the offset after its key's last, so that 0 is free.
	slots         []keyedOffset
	keys, maxKeys int
	// shrunk is how many times the table has yet to grow fourfold. It starts small, since many records may have few keys.
	shrunk     int
	prefetched int64
}

func newOffsetMap(maxKeys int) *offsetMap {
	const fewKeys = 256
	m := &offsetMap{maxKeys: maxKeys, shrunk: bits.Len(uint(maxKeys/fewKeys)) / 2}
	m.allocate()
	return m
}

func (m *offsetMap) room() int  { return m.maxKeys >> (2 * m.shrunk) }
func (m *offsetMap) full() bool { return m.keys == m.maxKeys }

func (m *offsetMap) allocate() { m.slots = make([]keyedOffset, m.room()*3/2+1) }

func (m *offsetMap) home(key keyHash) int {
	index, _ := bits.Mul64(key[0], uint64(len(m.slots)))
	return int(index)
}

// find returns the key's slot, or the free one that it would take.
func (m *offsetMap) find(key keyHash) *keyedOffset {
	i := m.home(key)
	for m.slots[i].offset != 0 && m.slots[i].key != key {
		i++
		if i == len(m.slots) {
			i = 0
		}
	}
	return &m.slots[i]
}

// prefetch reads where each key belongs. No read waits for another, as those of find would.
func (m *offsetMap) prefetch(seen []keyedOffset) {
	var sum int64
	for i := range seen {
		home := m.home(seen[i].key)
		sum += m.slots[home].offset + m.slots[min(home+2, len(m.slots)-1)].offset
	}
	m.prefetched = sum // Or the compiler would drop the reads.
}

// put needs a map that is not full.
func (m *offsetMap) put(seen keyedOffset) {
	if m.keys == m.room() {
		m.grow()
	}
	slot := m.find(seen.key)
	if slot.offset == 0 {
		m.keys++
	}
	*slot = keyedOffset{seen.key, seen.offset + 1}
}

func (m *offsetMap) grow() {
	old := m.slots
	m.shrunk--
	m.allocate()
	for _, slot := range old {
		if slot.offset != 0 {
			*m.find(slot.key) = slot
		}
	}
}

// supersedes reports whether the key was seen at a later offset.
func (m *offsetMap) supersedes(seen keyedOffset) bool {
	return m.find(seen.key).offset > seen.offset+1
}
