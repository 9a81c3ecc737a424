package record

import (
	"bytes"
	"slices"
	"testing"
)

// FuzzFormats mends the first checksum, or hardly any input would get past it.
func FuzzFormats(f *testing.F) {
	records := append(sample(2, 20), Record{Headers: []Header{{[]byte("h"), nil}}})
	for _, codec := range allCodecs {
		batch := build(f, codec, records...)
		f.Add([]byte(batch))
		f.Add(legacy(f, 0, batch))
		f.Add(legacy(f, 1, batch))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 1 << 16
		data = slices.Clone(data)
		first, _, err := Next(data)
		if err != nil {
			return
		}
		first.seal()
		decoded, decodeErr := first.Decode(limit)
		if converted, _ := AppendLegacy(nil, Batches(data), Conversion{MaxBytes: 300, MaxDecompressed: limit}); len(converted) > 300 {
			t.Fatalf("converted to %d bytes", len(converted))
		}
		rules := lenient(2)
		rules.MaxDecompressed = limit
		admitted, err := Admit(data, rules)
		if err != nil {
			return
		}
		defer admitted.Release()
		must(t, decodeErr)
		stored := decodeAll(t, admitted.Batches)
		if len(stored) != admitted.Records || !bytes.Equal(stored[0].Value, decoded[0].Value) {
			t.Fatalf("admitted %v as %v", decoded, stored)
		}
	})
}

func FuzzCodecs(f *testing.F) {
	for _, codec := range allCodecs[1:] {
		compressed, err := codec.compress(nil, bytes.Repeat([]byte("abc"), 100), 2)
		must(f, err)
		f.Add(int8(codec), compressed)
	}
	f.Fuzz(func(t *testing.T, codec int8, data []byte) {
		const limit = 1 << 16
		for _, magic := range []int8{0, 2} {
			if plain, _ := Codec(codec).decompress(nil, data, magic, limit); len(plain) > limit {
				t.Fatalf("decompressed to %d bytes", len(plain))
			}
		}
	})
}
