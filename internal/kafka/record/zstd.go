package record

import (
	"errors"
	"slices"

	"github.com/klauspost/compress/zstd"
)

type zstdCompressor struct {
	sink
	writer *zstd.Encoder
}

var zstdCompressors = pool[zstdCompressor]{}

// zstdDecoder decodes straight into our buffer, so the window that a frame asks for costs nothing.
var zstdDecoder, errZstdDecoder = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))

func compressZstd(dst, src []byte) (_ []byte, err error) {
	c := zstdCompressors.get()
	defer zstdCompressors.put(c)
	if c.writer == nil {
		c.writer, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
		if err != nil {
			return nil, err
		}
	}
	c.writer.ResetContentSize(&c.sink, int64(len(src)))
	return c.pump(dst, src, c.writer)
}

// zstdHeadroom is room for the largest block, 128 KiB, and for the decoder's wide copies.
const zstdHeadroom = 129 << 10

func decompressZstd(buffer, src []byte, limit int) ([]byte, error) {
	if errZstdDecoder != nil {
		return nil, errZstdDecoder
	}
	buffer = slices.Grow(buffer, min(4*len(src), limit))
	for {
		plain, err := zstdDecoder.DecodeAll(src, buffer)
		overran := errors.Is(err, zstd.ErrDecoderSizeExceeded)
		// Inside a block, the decoder reports a full buffer as it reports bad data. So its error
		// is believed only if the block had room.
		cramped := err != nil && cap(buffer)-len(plain) < zstdHeadroom
		switch {
		case len(plain) > limit || overran && cap(buffer) >= limit:
			return nil, ErrExpandsTooFar
		case !overran && !cramped:
			return plain, err
		}
		buffer = make([]byte, 0, enlarge(cap(buffer), limit)+zstdHeadroom)
	}
}
