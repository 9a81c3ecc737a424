package record

import (
	"bytes"

	"github.com/klauspost/compress/gzip"
)

type gzipCompressor struct {
	sink
	writer *gzip.Writer
}

type gzipDecompressor struct {
	source bytes.Reader
	reader gzip.Reader
}

var (
	gzipCompressors   = pool[gzipCompressor]{}
	gzipDecompressors = pool[gzipDecompressor]{}
)

func compressGzip(dst, src []byte) ([]byte, error) {
	c := gzipCompressors.get()
	defer gzipCompressors.put(c)
	if c.writer == nil {
		c.writer = gzip.NewWriter(nil)
	}
	c.writer.Reset(&c.sink)
	return c.pump(dst, src, c.writer)
}

func decompressGzip(buffer, src []byte, limit int) ([]byte, error) {
	d := gzipDecompressors.get()
	defer gzipDecompressors.put(d)
	d.source.Reset(src)
	defer d.source.Reset(nil)
	if err := d.reader.Reset(&d.source); err != nil {
		return nil, err
	}
	return drain(buffer, &d.reader, limit)
}
