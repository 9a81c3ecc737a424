package record

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Java clients wrap snappy blocks in the framing of the xerial library: this header (a mark
// and two version numbers), then blocks that follow their length. Others send one bare block.
const (
	xerialMark      = "\x82SNAPPY\x00"
	xerialHeader    = xerialMark + "\x00\x00\x00\x01\x00\x00\x00\x01"
	xerialBlockSize = 32 << 10
)

func compressSnappy(dst, src []byte) []byte {
	dst = append(dst, xerialHeader...)
	for chunk := range slices.Chunk(src, xerialBlockSize) {
		dst = slices.Grow(dst, 4+s2.MaxEncodedLen(len(chunk)))
		block := s2.EncodeSnappy(dst[len(dst)+4:cap(dst)], chunk)
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(block)))
		dst = dst[:len(dst)+len(block)]
	}
	return dst
}

func decompressSnappy(buffer, src []byte, limit int) (_ []byte, err error) {
	if !bytes.HasPrefix(src, []byte(xerialMark)) {
		return appendSnappyBlock(buffer, src, limit)
	}
	for len(src) > 0 {
		// The header may come again: some versions of the library repeat it at each flush.
		if len(src) >= len(xerialHeader) && bytes.HasPrefix(src, []byte(xerialMark)) {
			src = src[len(xerialHeader):]
			continue
		}
		block, end := messageField(src, 0)
		if block == nil {
			return nil, io.ErrUnexpectedEOF
		}
		if buffer, err = appendSnappyBlock(buffer, block, limit); err != nil {
			return nil, err
		}
		src = src[end:]
	}
	return buffer, nil
}

func appendSnappyBlock(dst, block []byte, limit int) ([]byte, error) {
	const greatestRatio = 22 // three bytes can stand for 64
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return nil, err
	case size > greatestRatio*len(block):
		return nil, snappy.ErrCorrupt
	case size > limit-len(dst):
		return nil, ErrExpandsTooFar
	}
	dst = slices.Grow(dst, size)
	// The lenient decoder would admit extensions that no consumer could read.
	if _, err := snappy.DecodeStrict(dst[len(dst):len(dst)+size], block); err != nil {
		return nil, err
	}
	return dst[:len(dst)+size], nil
}
