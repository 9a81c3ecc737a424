package record

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

var allCodecs = []Codec{None, Gzip, Snappy, LZ4, Zstd}

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func build(t tester, codec Codec, records ...Record) Batch {
	var builder Builder
	for _, r := range records {
		before := builder.Size()
		builder.Add(r.Timestamp, r.Key, r.Value, r.Headers)
		if overhead := builder.Size() - before - len(r.Key) - len(r.Value); r.Headers == nil && overhead > recordOverhead {
			t.Fatalf("a record has %d bytes of overhead, want at most %d", overhead, recordOverhead)
		}
	}
	batch, err := builder.Finish(codec)
	must(t, err)
	return batch
}

// sample returns records at offsets from 0, with values of the given size.
func sample(count, size int) []Record {
	records := make([]Record, count)
	for i := range records {
		records[i] = Record{Offset: int64(i), Timestamp: 1000 + int64(i), Key: fmt.Append(nil, i), Value: fmt.Appendf(nil, "%0*d", size, i*7919)}
	}
	return records
}

func legacy(t tester, magic int8, batch Batch) []byte {
	data, err := AppendLegacy(nil, Batches(batch), Conversion{Magic: magic, MaxBytes: math.MaxInt32, MaxDecompressed: DefaultMaxDecompressed})
	must(t, err)
	return data
}

func decodeAll(t tester, data []byte) (records []Record) {
	t.Helper()
	for batch, err := range Batches(data) {
		must(t, err)
		must(t, batch.Verify())
		decoded, err := batch.Decode(DefaultMaxDecompressed)
		must(t, err)
		records = append(records, decoded...)
	}
	return records
}

// decodeWithFranz reads data as an independent client does.
func decodeWithFranz(t tester, data []byte) (records []Record) {
	t.Helper()
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
	must(t, fetched.Err)
	for _, r := range fetched.Records {
		decoded := Record{Offset: r.Offset, Timestamp: max(r.Timestamp.UnixMilli(), NoTimestamp), Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			decoded.Headers = append(decoded.Headers, Header{[]byte(h.Key), h.Value})
		}
		records = append(records, decoded)
	}
	return records
}

func sameRecords(t tester, got, want []Record) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("records differ (-want +got):\n%s", diff)
	}
}

func drawRecords(t *rapid.T) []Record {
	text := rapid.Map(rapid.StringN(0, 150, -1), func(s string) []byte { return append([]byte{}, s...) })
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), text)
	records := make([]Record, rapid.IntRange(1, 6).Draw(t, "count"))
	for i := range records {
		records[i] = Record{Offset: int64(i), Timestamp: rapid.Int64Range(0, 1<<42).Draw(t, "time"), Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value")}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			records[i].Headers = append(records[i].Headers, Header{text.Draw(t, "header"), nullable.Draw(t, "header value")})
		}
	}
	return records
}

// inMagic returns what is left of records in an old format.
func inMagic(magic int8, records []Record) []Record {
	records = slices.Clone(records)
	for i := range records {
		if records[i].Headers = nil; magic == 0 {
			records[i].Timestamp = NoTimestamp
		}
	}
	return records
}

func shifted(records []Record, by int64) []Record {
	records = slices.Clone(records)
	for i := range records {
		records[i].Offset += by
	}
	return records
}

func TestRecordsSurviveEveryFormatAndCodec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records, codec := drawRecords(t), rapid.SampledFrom(allCodecs).Draw(t, "codec")
		batch := build(t, codec, records...)
		batch.Stamp(500, 3)
		sameRecords(t, decodeAll(t, batch), shifted(records, 500))
		sameRecords(t, decodeWithFranz(t, batch), shifted(records, 500))
		for magic := range int8(2) {
			old := legacy(t, magic, batch)
			sameRecords(t, decodeAll(t, old), shifted(inMagic(magic, records), 500))
			if magic == 1 || codec != LZ4 { // franz-go does not know 0.8's checksum
				sameRecords(t, decodeWithFranz(t, old), shifted(inMagic(magic, records), 500))
			}
			admitted, err := Admit(old, lenient(2))
			must(t, err)
			sameRecords(t, decodeAll(t, admitted.Batches), inMagic(magic, records))
			admitted.Release()
		}
	})
}

func TestRecordsAllocateNothingEach(t *testing.T) {
	allocations := func(count int) float64 {
		batch := build(t, None, sample(count, 10)...)
		return testing.AllocsPerRun(20, func() {
			admitted, err := Admit(batch, lenient(9))
			must(t, err)
			admitted.Release()
			for _, err := range batch.Records(0) {
				must(t, err)
			}
		})
	}
	if few, many := allocations(1), allocations(1000); many > few+2 {
		t.Errorf("1,000 records take %v allocations, and one takes %v", many, few)
	}
}

func TestNextTellsACutBatchFromABadOne(t *testing.T) {
	batch := build(t, None, sample(2, 10)...)
	for _, data := range [][]byte{batch, legacy(t, 0, batch)[:37], legacy(t, 1, batch)[:45]} {
		for size := range data {
			if _, _, err := Next(data[:size]); !errors.Is(err, ErrPartial) {
				t.Fatalf("%d of %d bytes: got %v", size, len(data), err)
			}
		}
	}
	for at, value := range map[int]byte{magicAt: 3, lengthAt: 0xff, lengthAt + 3: 1} {
		bad := slices.Clone(batch)
		bad[at] = value
		if _, _, err := Next(bad); !errors.Is(err, kerr.CorruptMessage) {
			t.Errorf("byte %d set to %d: got %v", at, value, err)
		}
	}
}

func TestDecompressionStopsAtTheLimit(t *testing.T) {
	plain := bytes.Repeat([]byte("0123456789"), 30_000)
	for _, codec := range allCodecs[1:] {
		compressed, err := codec.compress(nil, plain, 2)
		must(t, err)
		if got, err := codec.decompress(nil, compressed, 2, len(plain)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s at the limit: %d bytes, %v", codec, len(got), err)
		}
		for _, limit := range []int{0, 1000, len(plain) - 1} {
			if _, err := codec.decompress(nil, compressed, 2, limit); !errors.Is(err, ErrExpandsTooFar) {
				t.Errorf("%s with limit %d: got %v", codec, limit, err)
			}
		}
		if _, err := codec.decompress(nil, compressed[:len(compressed)/2], 2, len(plain)); !errors.Is(err, kerr.CorruptMessage) {
			t.Errorf("%s cut short: got %v", codec, err)
		}
	}
}

func TestReadsWhatAnotherClientCompressed(t *testing.T) {
	plain := bytes.Repeat([]byte("gregor "), 50_000)
	for codec, theirs := range map[Codec]kgo.CompressionCodec{
		Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
	} {
		compressor, err := kgo.DefaultCompressor(theirs)
		must(t, err)
		compressed, _ := compressor.Compress(new(bytes.Buffer), plain)
		if got, err := codec.decompress(nil, compressed, 2, len(plain)); err != nil || !bytes.Equal(got, plain) {
			t.Errorf("%s: %d bytes, %v", codec, len(got), err)
		}
	}
}

func TestLZ4HeaderChecksumByMagic(t *testing.T) {
	for magic, want := range []string{"\x04\x22\x4d\x18\x60\x40\x1a", "\x04\x22\x4d\x18\x60\x40\x82"} {
		frame, err := LZ4.compress(nil, []byte("text"), int8(magic))
		must(t, err)
		if got := string(frame[:7]); got != want {
			t.Errorf("magic %d: the header is %x, want %x", magic, got, want)
		}
		if _, err := LZ4.decompress(nil, frame, 0, 10); err != nil {
			t.Errorf("magic 0 must accept either checksum: %v", err)
		}
		if _, err := LZ4.decompress(nil, frame, 1, 10); (err == nil) != (magic == 1) {
			t.Errorf("magic 1 given the checksum of magic %d: %v", magic, err)
		}
	}
}

func TestSiftKeepsPlacesAndProducer(t *testing.T) {
	records := sample(5, 10)
	for _, codec := range allCodecs {
		batch := build(t, codec, records...)
		batch.SetProducer(9, 1, 40)
		batch.Stamp(100, 4)
		var builder Builder
		sieve := Sieve{Keep: func(r *Record) bool { return r.Offset%2 == 1 }, DeleteHorizon: 99_000, MaxDecompressed: 1000}
		sifted, err := builder.Sift(batch, sieve)
		must(t, err)
		want := shifted([]Record{records[1], records[3]}, 100)
		sameRecords(t, decodeWithFranz(t, sifted), want)
		horizon, _ := sifted.DeleteHorizon()
		got := fmt.Sprint(sifted.BaseOffset(), sifted.LastOffset(), sifted.LeaderEpoch(), sifted.ProducerID(), sifted.SequenceAt(104), sifted.MaxTimestamp(), horizon, sifted.Codec())
		if want := fmt.Sprint(100, 104, 4, 9, 44, 1003, 99_000, codec); got != want {
			t.Errorf("the header says %s, want %s", got, want)
		}
		if codec == Gzip {
			sifted, err = builder.Sift(legacy(t, 0, batch), sieve)
			must(t, err)
			sameRecords(t, decodeWithFranz(t, sifted), inMagic(0, want))
		}
	}
}

func TestParseCodec(t *testing.T) {
	for name, want := range map[string]Codec{"none": None, "GZIP": Gzip, "2": Snappy, "lz4": LZ4, "zstd": Zstd} {
		if got, err := ParseCodec(name); got != want || err != nil {
			t.Errorf("%q: got %s, %v", name, got, err)
		}
	}
	if _, err := ParseCodec("brotli"); err == nil {
		t.Error("an unknown codec was accepted")
	}
}
