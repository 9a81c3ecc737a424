package record

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Codec is a way to compress records, by its number in the attributes.
type Codec int8

// The codecs. Zstd exists in magic 2 only.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = [...]string{"none", "gzip", "snappy", "lz4", "zstd"}

// ErrExpandsTooFar means that records would decompress to more than the limit.
var ErrExpandsTooFar = fmt.Errorf("the records decompress to more than the limit: %w", kerr.MessageTooLarge)

// ParseCodec reads a codec's name or number.
func ParseCodec(name string) (Codec, error) {
	for codec, known := range codecNames {
		if strings.EqualFold(name, known) || name == strconv.Itoa(codec) {
			return Codec(codec), nil
		}
	}
	return None, fmt.Errorf("unknown codec %q; use one of %s", name, strings.Join(codecNames[:], ", "))
}

func (c Codec) String() string {
	if c < None || c > Zstd {
		return "codec " + strconv.Itoa(int(c))
	}
	return codecNames[c]
}

// compress appends the compressed form of src to dst.
func (c Codec) compress(dst, src []byte, magic int8) ([]byte, error) {
	switch c {
	case None:
		return append(dst, src...), nil
	case Gzip:
		return compressGzip(dst, src)
	case Snappy:
		return compressSnappy(dst, src), nil
	case LZ4:
		return compressLZ4(dst, src, magic)
	case Zstd:
		return compressZstd(dst, src)
	}
	return nil, fmt.Errorf("%s: %w", c, kerr.UnsupportedCompressionType)
}

// decompress returns at most limit bytes, in the memory of the empty buffer if that is enough.
func (c Codec) decompress(buffer, src []byte, magic int8, limit int) (plain []byte, err error) {
	switch {
	case c == Gzip:
		plain, err = decompressGzip(buffer, src, limit)
	case c == Snappy:
		plain, err = decompressSnappy(buffer, src, limit)
	case c == LZ4:
		plain, err = decompressLZ4(buffer, src, magic, limit)
	case c == Zstd && magic == 2:
		plain, err = decompressZstd(buffer, src, limit)
	default:
		return nil, fmt.Errorf("%s in magic %d: %w", c, magic, kerr.UnsupportedCompressionType)
	}
	if err != nil && !errors.Is(err, ErrExpandsTooFar) {
		return nil, corrupt("%s: %v", c, err)
	}
	return plain, err
}

// sink is an io.Writer that appends.
type sink struct{ bytes []byte }

func (s *sink) Write(p []byte) (int, error) {
	s.bytes = append(s.bytes, p...)
	return len(p), nil
}

// pump sends src through a compressor that writes to s, and returns dst with the result added.
func (s *sink) pump(dst, src []byte, compressor io.WriteCloser) ([]byte, error) {
	s.bytes = dst
	_, err := compressor.Write(src)
	err = errors.Join(err, compressor.Close())
	dst, s.bytes = s.bytes, nil
	return dst, err
}

// enlarge returns the capacity to try next for a buffer that proved too small. The spare byte
// tells a stream of exactly limit bytes from a longer one.
func enlarge(capacity, limit int) int {
	const smallest = 32 << 10
	if next := max(4*capacity, smallest); next < limit/2 {
		return next
	}
	return limit + 1 // A step to just below the limit would cost as much again.
}

func drain(buffer []byte, decompressor io.Reader, limit int) ([]byte, error) {
	for {
		if len(buffer) == cap(buffer) {
			buffer = append(make([]byte, 0, enlarge(cap(buffer), limit)), buffer...)
		}
		n, err := decompressor.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		switch {
		case len(buffer) > limit:
			return nil, ErrExpandsTooFar
		case err == io.EOF: // a wrapped EOF is a stream cut short, not its end
			return buffer, nil
		case err != nil:
			return nil, err
		}
	}
}
