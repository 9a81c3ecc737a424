package znode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
)

// NoOffset in an offset's znode means no commit, as Kafka's own consumers read it.
const NoOffset = -1

// javaString starts a String that Java has serialized. Its length follows, in two bytes.
var javaString = []byte{0xAC, 0xED, 0x00, 0x05, 0x74}

// Text unwraps the Java serialization that zkclient gives a string unless it is told not to.
// Other data is returned as it is.
func Text(data []byte) []byte {
	rest, serialized := bytes.CutPrefix(data, javaString)
	if serialized && len(rest) >= 2 && int(binary.BigEndian.Uint16(rest)) == len(rest)-2 {
		return rest[2:]
	}
	return data
}

// ParseOffset reads the data of an offset's znode: an offset, or NoOffset.
func ParseOffset(data []byte) (int64, error) {
	offset, err := strconv.ParseInt(string(bytes.TrimSpace(Text(data))), 10, 64)
	switch {
	case data == nil:
		return NoOffset, errors.New("it holds null; want an offset")
	case err != nil || offset < NoOffset:
		return NoOffset, errors.New("want an offset: a whole number, 0 or more")
	}
	return offset, nil
}
