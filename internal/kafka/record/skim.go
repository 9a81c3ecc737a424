package record

// Skimming finds the parts of a usual record or message in under half the steps that parsing takes.
// It reports no errors: whatever it declines, malformed or not, is parsed.

// place is where a key or value lies. Its length is in zigzag form: doubled, or 1 for null.
type place struct{ at, zigzagLength uint }

func (p place) end() uint    { return p.at + p.zigzagLength/2 }
func (p place) null() bool   { return p.zigzagLength == 1 }
func (p place) usable() bool { return p.zigzagLength%2 == 0 || p.null() }

func (p place) in(data []byte) []byte {
	if p.null() {
		return nil
	}
	return data[p.at:p.end():p.end()]
}

// skimRecord reads the record at a position, if it has no headers and no number of more than two
// bytes. It returns the position after it, or 0 to decline.
func skimRecord(data []byte, at uint) (timeDelta, offsetDelta int64, key, value place, next uint) {
	length, start := shortVarint(data, at)
	time, at := shortVarint(data, start+1)
	offset, at := shortVarint(data, at)
	key.zigzagLength, key.at = shortVarint(data, at)
	value.zigzagLength, value.at = shortVarint(data, key.end())
	headersAt := value.end()
	if headersAt < uint(len(data)) && data[headersAt] == 0 && length == 2*(headersAt+1-start) && key.usable() && value.usable() {
		next = headersAt + 1
	}
	return unzigzag(uint64(time)), unzigzag(uint64(offset)), key, value, next
}

func shortVarint(data []byte, at uint) (raw, next uint) {
	if at < uint(len(data)) {
		low := uint(data[at])
		if at++; low < 0x80 {
			return low, at
		}
		if at < uint(len(data)) && data[at] < 0x80 {
			return low - 0x80 + uint(data[at])<<7, at + 1
		}
	}
	return 0, malformed
}

// skimMessage reads the legacy message that data starts with, if it has no attributes. It returns
// the message's size, or 0 to decline. It leaves the CRC to the caller.
func skimMessage(data Batch) (timestamp int64, key, value place, size uint) {
	if len(data) < messageTimestampAt+12 || !data.Legacy() || data[messageAttributesAt] != 0 {
		return 0, key, value, 0
	}
	timestamp, key = data.MaxTimestamp(), messagePlace(data, messageHeaderSize(data.Magic()))
	if key.end()+4 > uint(len(data)) {
		return 0, key, value, 0
	}
	value = messagePlace(data, int(key.end()))
	if end := value.end(); end <= uint(len(data)) && end == uint(data.Size()) && key.usable() && value.usable() {
		size = end
	}
	return timestamp, key, value, size
}

func messagePlace(data Batch, at int) place {
	return place{uint(at + 4), uint(zigzag(int64(data.int32(at))))}
}
