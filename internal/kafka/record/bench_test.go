package record

import (
	"fmt"
	"testing"
)

// benchmarkShapes runs a benchmark on 16 KiB of values, and counts only those as its bytes.
func benchmarkShapes(b *testing.B, run func(b *testing.B, batch Batch)) {
	for _, shape := range []struct {
		size  int
		codec Codec
	}{{100, None}, {1000, None}, {100, Gzip}, {100, Snappy}, {100, LZ4}, {100, Zstd}} {
		b.Run(fmt.Sprintf("%dB/%s", shape.size, shape.codec), func(b *testing.B) {
			records := sample(16<<10/shape.size, shape.size)
			b.SetBytes(int64(len(records) * shape.size))
			b.ReportAllocs()
			run(b, build(b, shape.codec, records...))
		})
	}
}

func benchmarkAdmit(b *testing.B, data []byte, version int16) {
	for b.Loop() {
		admitted, err := Admit(data, lenient(version))
		if err != nil {
			b.Fatal(err)
		}
		admitted.Release()
	}
}

func BenchmarkAdmit(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, batch Batch) { benchmarkAdmit(b, batch, 9) })
}

func BenchmarkAdmitMagic0(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, batch Batch) { benchmarkAdmit(b, legacy(b, 0, batch), 0) })
}

func BenchmarkAppendLegacy(b *testing.B) {
	benchmarkShapes(b, func(b *testing.B, batch Batch) {
		var out []byte
		for b.Loop() {
			var err error
			if out, err = AppendLegacy(out[:0], Batches(batch), Conversion{MaxBytes: 1 << 20, MaxDecompressed: 1 << 20}); err != nil {
				b.Fatal(err)
			}
		}
	})
}
