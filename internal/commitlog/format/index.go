package format

import "encoding/binary"

// IndexEntry maps an offset to a position in the .log file, or, in a time index, the greatest
// timestamp so far to an offset in the batch that has it. Both fields rise from entry to entry.
type IndexEntry struct{ Key, Value int64 }

// IndexLayout is how one segment's index stores its entries: offsets take four bytes, counted
// from the base offset; positions four; timestamps eight.
type IndexLayout struct {
	BaseOffset int64
	ByTime     bool
}

// EntrySize is the size of each entry.
func (l IndexLayout) EntrySize() int {
	if l.ByTime {
		return 12
	}
	return 8
}

// Offset returns whichever field of an entry is the offset.
func (l IndexLayout) Offset(e IndexEntry) int64 {
	if l.ByTime {
		return e.Value
	}
	return e.Key
}

// Append encodes an entry.
func (l IndexLayout) Append(dst []byte, e IndexEntry) []byte {
	if l.ByTime {
		dst = binary.BigEndian.AppendUint64(dst, uint64(e.Key))
		return binary.BigEndian.AppendUint32(dst, uint32(e.Value-l.BaseOffset))
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(e.Key-l.BaseOffset))
	return binary.BigEndian.AppendUint32(dst, uint32(e.Value))
}

// Entry decodes the i-th entry of data.
func (l IndexLayout) Entry(data []byte, i int) IndexEntry {
	data = data[i*l.EntrySize():]
	if l.ByTime {
		return IndexEntry{int64(binary.BigEndian.Uint64(data)), l.BaseOffset + int64(binary.BigEndian.Uint32(data[8:]))}
	}
	return IndexEntry{l.BaseOffset + int64(binary.BigEndian.Uint32(data)), int64(binary.BigEndian.Uint32(data[4:]))}
}

// Rising decodes entries for as long as they rise. That stops at damage, and at the zeros
// that Kafka pads an open index with.
func (l IndexLayout) Rising(data []byte) []IndexEntry {
	var entries []IndexEntry
	previous := IndexEntry{Key: l.BaseOffset - 1} // position 0 is never indexed
	if l.ByTime {
		previous = IndexEntry{Key: -1, Value: l.BaseOffset - 1}
	}
	for i := range len(data) / l.EntrySize() {
		entry := l.Entry(data, i)
		if entry.Key <= previous.Key || entry.Value <= previous.Value {
			break
		}
		entries, previous = append(entries, entry), entry
	}
	return entries
}
