package record

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// An lz4 frame starts with a magic number, a descriptor, and one byte of checksum over the
// descriptor. Kafka before 0.10 hashed the magic number too, and magic 0 keeps that mistake.
const lz4DescriptorAt = 4

type lz4Compressor struct {
	sink
	writer *lz4.Writer
}

type lz4Decompressor struct {
	source bytes.Reader
	reader *lz4.Reader
}

var (
	lz4Compressors   = pool[lz4Compressor]{}
	lz4Decompressors = pool[lz4Decompressor]{}
)

func compressLZ4(dst, src []byte, magic int8) ([]byte, error) {
	c := lz4Compressors.get()
	defer lz4Compressors.put(c)
	if c.writer == nil {
		c.writer = lz4.NewWriter(nil)
	}
	c.writer.Reset(&c.sink)
	if err := c.writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)); err != nil {
		return nil, err
	}
	start := len(dst)
	dst, err := c.pump(dst, src, c.writer)
	if err != nil || magic > 0 {
		return dst, err
	}
	return dst, setLZ4HeaderChecksum(dst[start:], 0)
}

func decompressLZ4(buffer, src []byte, magic int8, limit int) ([]byte, error) {
	if magic == 0 {
		src = slices.Clone(src)
		if err := setLZ4HeaderChecksum(src, lz4DescriptorAt); err != nil {
			return nil, err
		}
	}
	d := lz4Decompressors.get()
	defer lz4Decompressors.put(d)
	if d.reader == nil {
		d.reader = lz4.NewReader(nil)
	}
	d.source.Reset(src)
	defer d.source.Reset(nil)
	d.reader.Reset(&d.source)
	return drain(buffer, d.reader, limit)
}

// setLZ4HeaderChecksum stores the checksum of the frame's header from a position on.
func setLZ4HeaderChecksum(frame []byte, from int) error {
	const hasContentSize = 0x08
	end := lz4DescriptorAt + 2
	if len(frame) > end && frame[lz4DescriptorAt]&hasContentSize != 0 {
		end += 8
	}
	if len(frame) <= end {
		return io.ErrUnexpectedEOF
	}
	frame[end] = byte(shortXXH32(frame[from:end]) >> 8)
	return nil
}

// shortXXH32 is xxHash32 with seed 0, for fewer than 16 bytes. The lz4 library keeps its own private.
func shortXXH32(data []byte) uint32 {
	const prime1, prime2, prime3, prime4, prime5 = 2654435761, 2246822519, 3266489917, 668265263, 374761393
	hash := prime5 + uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		hash = bits.RotateLeft32(hash+binary.LittleEndian.Uint32(data)*prime3, 17) * prime4
	}
	for _, b := range data {
		hash = bits.RotateLeft32(hash+uint32(b)*prime5, 11) * prime1
	}
	hash = (hash ^ hash>>15) * prime2
	hash = (hash ^ hash>>13) * prime3
	return hash ^ hash>>16
}
