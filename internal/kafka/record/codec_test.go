package record

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// foreignEncoders write what other clients may send and our own encoders never do. Each is given
// the data in pieces, and ends a block or a frame after each.
var foreignEncoders = []struct {
	name   string
	codec  Codec
	encode func(out *bytes.Buffer, pieces [][]byte) error
}{
	{"streamed", Zstd, func(out *bytes.Buffer, pieces [][]byte) error { return zstdStream(out, pieces) }},
	{"a frame a piece", Zstd, func(out *bytes.Buffer, pieces [][]byte) error { return framed(out, pieces, zstdStream) }},
	{"streamed", Gzip, gzipStream},
	{"a member a piece", Gzip, func(out *bytes.Buffer, pieces [][]byte) error { return framed(out, pieces, gzipStream) }},
	{"large blocks with checksums", LZ4, func(out *bytes.Buffer, pieces [][]byte) error {
		return lz4Stream(out, pieces, lz4.BlockSizeOption(lz4.Block1Mb), lz4.BlockChecksumOption(true))
	}},
	{"with its size", LZ4, func(out *bytes.Buffer, pieces [][]byte) error {
		return lz4Stream(out, pieces, lz4.BlockSizeOption(lz4.Block64Kb), lz4.SizeOption(uint64(len(slices.Concat(pieces...)))))
	}},
	{"one bare block", Snappy, func(out *bytes.Buffer, pieces [][]byte) error {
		_, err := out.Write(snappy.Encode(nil, slices.Concat(pieces...)))
		return err
	}},
	{"xerial, a header a piece", Snappy, func(out *bytes.Buffer, pieces [][]byte) error {
		for _, piece := range pieces {
			block := snappy.Encode(nil, piece)
			out.Write(append(binary.BigEndian.AppendUint32([]byte(xerialHeader), uint32(len(block))), block...))
		}
		return nil
	}},
}

type flushingWriter interface {
	io.WriteCloser
	Flush() error
}

func stream(w flushingWriter, pieces [][]byte) error {
	for _, piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
		if err := w.Flush(); err != nil {
			return err
		}
	}
	return w.Close()
}

func framed(out *bytes.Buffer, pieces [][]byte, encode func(*bytes.Buffer, [][]byte) error) (err error) {
	for _, piece := range pieces {
		err = errors.Join(err, encode(out, [][]byte{piece}))
	}
	return err
}

// zstdStream states no content size, and asks for the window that Java and librdkafka do.
func zstdStream(out *bytes.Buffer, pieces [][]byte) error {
	w, err := zstd.NewWriter(out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2<<20), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	return stream(w, pieces)
}

func gzipStream(out *bytes.Buffer, pieces [][]byte) error { return stream(gzip.NewWriter(out), pieces) }

func lz4Stream(out *bytes.Buffer, pieces [][]byte, options ...lz4.Option) error {
	w := lz4.NewWriter(out)
	if err := w.Apply(options...); err != nil {
		return err
	}
	return stream(w, pieces)
}

// payload is one byte repeated, JSON or noise, so that ratios run from thousands down to one.
func payload(random *rand.Rand, size int) []byte {
	var data []byte
	for kind := random.IntN(3); len(data) < size; {
		switch kind {
		case 0:
			data = append(data, "vvvvvvvv"...)
		case 1:
			data = fmt.Appendf(data, `{"id":%d,"status":"shipped","items":[{"sku":"A-%d","count":1}]}`, len(data), random.IntN(9))
		default:
			data = binary.BigEndian.AppendUint64(data, random.Uint64())
		}
	}
	return data[:size]
}

func TestOtherEncodersAreReadIntoAnEmptyBufferUpToTheLimit(t *testing.T) {
	for _, encoder := range foreignEncoders {
		t.Run(encoder.codec.String()+", "+encoder.name, func(t *testing.T) {
			for seed := range uint64(40) {
				random := rand.New(rand.NewPCG(seed, 0))
				plain := payload(random, 2+random.IntN(1<<(1+seed/2)))
				var packed bytes.Buffer
				if err := encoder.encode(&packed, slices.Collect(slices.Chunk(plain, 1+len(plain)/(1+random.IntN(4))))); err != nil {
					t.Fatal(err)
				}
				for _, limit := range []int{len(plain), DefaultMaxDecompressed} {
					if got, err := encoder.codec.decompress(nil, packed.Bytes(), 2, limit); err != nil || !bytes.Equal(got, plain) {
						t.Fatalf("seed %d: %d bytes packed to %d, limit %d: got %d bytes, %v", seed, len(plain), packed.Len(), limit, len(got), err)
					}
				}
				for _, limit := range []int{len(plain) - 1, len(plain) / 2} {
					if _, err := encoder.codec.decompress(nil, packed.Bytes(), 2, limit); !errors.Is(err, ErrExpandsTooFar) {
						t.Fatalf("seed %d: %d bytes under a limit of %d gave %v", seed, len(plain), limit, err)
					}
				}
			}
		})
	}
}
