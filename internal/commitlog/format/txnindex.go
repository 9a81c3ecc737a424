package format

import "encoding/binary"

// AbortedTxn is an entry of a .txnindex file, which lists the transactions whose abort markers are in its segment.
type AbortedTxn struct {
	ProducerID  int64
	FirstOffset int64
	// LastOffset is the marker's.
	LastOffset int64
	// LastStableOffset is where the oldest transaction began that was still open after the marker.
	LastStableOffset int64
}

// AbortedTxnSize includes the version, 0, that each entry starts with.
const AbortedTxnSize = 34

// Append encodes the entry.
func (a AbortedTxn) Append(dst []byte) []byte {
	dst = append(dst, 0, 0)
	for _, field := range [...]int64{a.ProducerID, a.FirstOffset, a.LastOffset, a.LastStableOffset} {
		dst = binary.BigEndian.AppendUint64(dst, uint64(field))
	}
	return dst
}

// DecodeAbortedTxn reads the entry that data starts with, and reports whether it is whole and makes sense.
func DecodeAbortedTxn(data []byte) (a AbortedTxn, ok bool) {
	if len(data) < AbortedTxnSize {
		return a, false
	}
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(data[2+8*i:])) }
	a = AbortedTxn{field(0), field(1), field(2), field(3)}
	return a, binary.BigEndian.Uint16(data) == 0 && a.ProducerID >= 0 &&
		0 <= a.FirstOffset && a.FirstOffset < a.LastOffset && a.LastStableOffset <= a.LastOffset+1
}
