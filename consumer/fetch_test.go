package consumer

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// batchOf covers count offsets from first, of which compaction has removed some.
func batchOf(t testing.TB, first int64, count int, removed ...int64) record.Batch {
	var builder, sifter record.Builder
	for range count {
		builder.Add(1, nil, make([]byte, 100), nil)
	}
	batch, err := builder.Finish(record.Gzip)
	testenv.Must(t, err)
	batch.Stamp(first, 0)
	batch, err = sifter.Sift(batch, record.Sieve{
		Keep: func(r *record.Record) bool { return !slices.Contains(removed, r.Offset) }, MaxDecompressed: record.DefaultMaxDecompressed,
	})
	testenv.Must(t, err)
	return batch
}

func asMarker(batch record.Batch) record.Batch {
	batch[22] |= 0x30
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func damaged(batch record.Batch) record.Batch {
	batch[len(batch)-1]++
	return batch
}

func TestUnpackFromOffsetTen(t *testing.T) {
	for name, test := range map[string]struct {
		data    []byte
		offsets []int64
		next    int64
	}{
		"the middle of a batch":          {batchOf(t, 8, 4), []int64{10, 11}, 12},
		"a batch compacted at both ends": {batchOf(t, 10, 3, 10, 12), []int64{11}, 13},
		"a batch compacted to nothing":   {batchOf(t, 9, 3, 9, 10, 11), nil, 12},
		"a transaction marker":           {slices.Concat(asMarker(batchOf(t, 10, 1)), batchOf(t, 11, 1)), []int64{11}, 12},
		"a cut batch at the end":         {slices.Concat(batchOf(t, 10, 1), batchOf(t, 11, 1)[:70]), []int64{10}, 11},
		"a bad batch after a good one":   {slices.Concat(batchOf(t, 10, 1), damaged(batchOf(t, 11, 1)), batchOf(t, 12, 1)), []int64{10}, 11},
		"more than there is room for":    {slices.Concat(batchOf(t, 10, 5), batchOf(t, 15, 5)), []int64{10, 11, 12, 13, 14}, 15},
	} {
		got := unpack(read{offset: 10}, route.Fetched{Records: test.data}, 1000)
		var offsets []int64
		for _, record := range got.records {
			offsets = append(offsets, record.Offset)
		}
		if got.err != nil || !slices.Equal(offsets, test.offsets) || got.next != test.next {
			t.Errorf("%s: got %v and then %d, %v; want %v and then %d", name, offsets, got.next, got.err, test.offsets, test.next)
		}
	}
}

func responseOf(limited bool, batches ...record.Batch) (_ bool, answers []route.Fetched, reads []read) {
	for i, batch := range batches {
		answers = append(answers, route.Fetched{Records: batch})
		reads = append(reads, read{tp: TopicPartition{Topic: "t", Partition: int32(i)}})
	}
	return limited, answers, reads
}

func TestABadBatchIsReportedForItsPartitionAlone(t *testing.T) {
	got := DefaultConfig().outcomesOf(responseOf(true, damaged(batchOf(t, 0, 2)), batchOf(t, 0, 2)))
	if !errors.Is(got[0].err, kerr.CorruptMessage) || got[0].retry || len(got[1].records) != 2 {
		t.Fatalf("got %+v", got)
	}
}

func TestACutRecordIsAskedForAgainUntilTheLimit(t *testing.T) {
	config := Config{MaxPartitionFetchBytes: 100, FetchMaxBytes: 1000}
	limited, response, reads := responseOf(false, batchOf(t, 0, 1)[:70])
	for _, want := range []int32{400, 1000} {
		if reads[0] = config.outcomesOf(limited, response, reads)[0].read; reads[0].maxBytes != want {
			t.Fatalf("asks for %d bytes next, want %d", reads[0].maxBytes, want)
		}
	}
	if last := config.outcomesOf(limited, response, reads)[0]; !errors.Is(last.err, kerr.MessageTooLarge) || last.retry {
		t.Fatalf("at the limit: %v, retry %v", last.err, last.retry)
	}
}

func FuzzUnpack(f *testing.F) {
	batches := slices.Concat(batchOf(f, 8, 4), batchOf(f, 12, 3, 14))
	f.Add([]byte(batches))
	for magic := range int8(2) {
		legacy, err := record.AppendLegacy(nil, record.Batches(batches), record.Conversion{Magic: magic, MaxBytes: 1 << 20, MaxDecompressed: 1 << 20})
		testenv.Must(f, err)
		f.Add(legacy)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, least := unpack(read{offset: 10}, route.Fetched{Records: data}, 1<<20), int64(10)
		for _, record := range got.records {
			if record.Offset < least || record.Offset >= got.next {
				t.Fatalf("offset %d is not from %d to before %d", record.Offset, least, got.next)
			}
			least = record.Offset + 1
		}
	})
}
