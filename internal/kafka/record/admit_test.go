package record

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func lenient(version int16) Rules {
	return Rules{ProduceVersion: version, MaxBatchBytes: 1 << 20, MaxDecompressed: 4 << 20, Earliest: math.MinInt64, Latest: math.MaxInt64}
}

func TestAdmitRefuses(t *testing.T) {
	good := build(t, None, sample(3, 10)...)
	edited := func(edit func(Batch)) []byte {
		batch := slices.Clone(good)
		edit(batch)
		batch.seal()
		return batch
	}
	flipped := func(data []byte) []byte {
		data = slices.Clone(data)
		data[len(data)-2] ^= 1
		return data
	}
	wrap := func(magic int8, codec Codec, inner []byte) []byte {
		compressed, err := codec.compress(nil, inner, magic)
		must(t, err)
		return appendMessage(nil, magic, byte(codec), &Record{Value: compressed})
	}
	keyless, old, large := build(t, None, Record{Value: []byte("v")}), legacy(t, 0, good), build(t, Gzip, Record{Value: make([]byte, 3<<20/2)})
	overlong := Batch(append(legacy(t, 0, keyless), 0))
	overlong.seal()
	const secondOffsetDeltaAt = BatchHeaderSize + 18 + 3
	for name, c := range map[string]struct {
		data   []byte
		change func(*Rules)
		want   error
	}{
		"nothing":                   {nil, nil, kerr.CorruptMessage},
		"a cut batch":               {good[:70], nil, kerr.CorruptMessage},
		"two batches":               {slices.Concat(good, good), nil, kerr.InvalidRecord},
		"a bad CRC":                 {flipped(good), nil, kerr.CorruptMessage},
		"a transaction":             {edited(func(b Batch) { b.putInt16(attributesAt, transactionalBit) }), nil, kerr.InvalidRecord},
		"a control batch":           {edited(func(b Batch) { b.putInt16(attributesAt, controlBit) }), nil, kerr.InvalidRecord},
		"a delete horizon":          {edited(func(b Batch) { b.putInt16(attributesAt, deleteHorizonBit) }), nil, kerr.InvalidRecord},
		"LogAppendTime":             {edited(func(b Batch) { b.SetLogAppendTime(1) }), nil, kerr.InvalidTimestamp},
		"an unknown codec":          {edited(func(b Batch) { b.putInt16(attributesAt, 6) }), nil, kerr.UnsupportedCompressionType},
		"plain bytes as gzip":       {edited(func(b Batch) { b.putInt16(attributesAt, int16(Gzip)) }), nil, kerr.CorruptMessage},
		"no records":                {build(t, None), nil, kerr.InvalidRecord},
		"a wrong last delta":        {edited(func(b Batch) { b.putInt32(lastDeltaAt, 7) }), nil, kerr.InvalidRecord},
		"too high a count":          {edited(func(b Batch) { b.putInt32(lastDeltaAt, 3); b.putInt32(countAt, 4) }), nil, kerr.CorruptMessage},
		"too low a count":           {edited(func(b Batch) { b.putInt32(lastDeltaAt, 1); b.putInt32(countAt, 2) }), nil, kerr.CorruptMessage},
		"a gap in the offsets":      {edited(func(b Batch) { b[secondOffsetDeltaAt] = 10 }), nil, kerr.InvalidRecord},
		"a record's wrong length":   {edited(func(b Batch) { b[BatchHeaderSize] += 2 }), nil, kerr.CorruptMessage},
		"a producer, no sequence":   {edited(func(b Batch) { b.SetProducer(1, 0, -1) }), nil, kerr.InvalidRecord},
		"too large a batch":         {good, func(r *Rules) { r.MaxBatchBytes = len(good) - 1 }, kerr.MessageTooLarge},
		"too large, uncompressed":   {large, func(r *Rules) { r.Recompress = true }, kerr.MessageTooLarge},
		"a bomb":                    {large, func(r *Rules) { r.MaxDecompressed = 1 << 20 }, ErrExpandsTooFar},
		"many small bombs":          {bytes.Repeat(legacy(t, 0, large), 3), nil, ErrExpandsTooFar},
		"no key":                    {keyless, func(r *Rules) { r.RequireKeys = true }, kerr.InvalidRecord},
		"no key in magic 0":         {legacy(t, 0, keyless), func(r *Rules) { r.RequireKeys = true }, kerr.InvalidRecord},
		"too early a time":          {good, func(r *Rules) { r.Earliest = 1001 }, kerr.InvalidTimestamp},
		"too late a time":           {legacy(t, 1, good), func(r *Rules) { r.Latest = 1001 }, kerr.InvalidTimestamp},
		"zstd in an old request":    {build(t, Zstd, sample(1, 1)...), func(r *Rules) { r.ProduceVersion = 6 }, kerr.UnsupportedCompressionType},
		"magic 0 in a new request":  {old, func(r *Rules) { r.ProduceVersion = 3 }, kerr.InvalidRecord},
		"a bad CRC in magic 0":      {flipped(old), nil, kerr.CorruptMessage},
		"a bad CRC under a wrapper": {wrap(0, Gzip, flipped(old)), nil, kerr.CorruptMessage},
		"a cut message":             {old[:len(old)-1], nil, kerr.CorruptMessage},
		"a message's wrong length":  {overlong, nil, kerr.CorruptMessage},
		"too large a message":       {old, func(r *Rules) { r.MaxBatchBytes = len(old)/3 - 1 }, kerr.MessageTooLarge},
		"mixed formats":             {slices.Concat(old, good), nil, kerr.CorruptMessage},
		"nested wrappers":           {wrap(0, Gzip, wrap(0, Gzip, old)), nil, kerr.CorruptMessage},
		"an empty wrapper":          {wrap(0, Gzip, nil), nil, kerr.CorruptMessage},
		"a wrapper of other magic":  {wrap(1, Gzip, old), nil, kerr.CorruptMessage},
		"zstd in magic 1":           {wrap(1, Zstd, legacy(t, 1, good)), nil, kerr.UnsupportedCompressionType},
	} {
		rules, before := lenient(2), slices.Clone(c.data)
		if c.change != nil {
			c.change(&rules)
		}
		if _, err := Admit(c.data, rules); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
		if !bytes.Equal(c.data, before) {
			t.Errorf("%s: the data was changed", name)
		}
	}
}

// sarama sends leader epoch 0 and max timestamp -1.
func TestAdmitCorrectsTheHeaderInPlace(t *testing.T) {
	batch := build(t, Snappy, Record{Timestamp: 30}, Record{Timestamp: 50}, Record{Timestamp: 40})
	batch.Stamp(0, 0)
	batch.putInt64(maxTimestampAt, -1)
	batch.seal()
	admitted, err := Admit(batch, lenient(3))
	must(t, err)
	Batch(admitted.Batches).Stamp(10, 7)
	must(t, batch.Verify())
	if batch.MaxTimestamp() != 50 || batch.LeaderEpoch() != 7 || admitted.Records != 3 {
		t.Errorf("max timestamp %d, leader epoch %d, %d records", batch.MaxTimestamp(), batch.LeaderEpoch(), admitted.Records)
	}
}

func TestAdmitRecompresses(t *testing.T) {
	records := sample(20, 50)
	for _, from := range allCodecs {
		for _, to := range allCodecs {
			batch, rules := build(t, from, records...), lenient(9)
			batch.SetProducer(5, 0, 0)
			rules.Recompress, rules.Codec = true, to
			admitted, err := Admit(batch, rules)
			must(t, err)
			if stored := Batch(admitted.Batches); stored.Codec() != to || stored.ProducerID() != 5 {
				t.Errorf("%s to %s: stored as %s for producer %d", from, to, stored.Codec(), stored.ProducerID())
			}
			sameRecords(t, decodeAll(t, admitted.Batches), records)
		}
	}
}

func TestOldMessagesAreLimitedOneByOne(t *testing.T) {
	rules := lenient(0)
	rules.MaxBatchBytes = 500
	admitted, err := Admit(legacy(t, 0, build(t, None, sample(50, 100)...)), rules)
	must(t, err)
	for batch := range Batches(admitted.Batches) {
		if len(batch) > rules.MaxBatchBytes {
			t.Errorf("a converted batch has %d bytes", len(batch))
		}
	}
	if got := len(decodeAll(t, admitted.Batches)); got != 50 || admitted.Records != 50 {
		t.Errorf("%d records are stored and %d counted, want 50", got, admitted.Records)
	}
}

func TestAppendLegacyBounds(t *testing.T) {
	const messageSize = 26 + 1 + 10
	records := sample(9, 10)
	batch := build(t, None, records...)
	for name, c := range map[string]struct {
		Conversion
		size    int
		records []Record
	}{
		"from inside the batch": {Conversion{From: 7, MaxBytes: 1000}, 2 * messageSize, records[7:]},
		"whole messages only":   {Conversion{MaxBytes: 3*messageSize - 1}, 2 * messageSize, records[:2]},
		"a cut first message":   {Conversion{MaxBytes: 20}, 20, nil},
		"at least one":          {Conversion{MaxBytes: 20, AtLeastOne: true}, messageSize, records[:1]},
	} {
		data, err := AppendLegacy([]byte("kept"), Batches(batch), c.Conversion)
		must(t, err)
		if data, kept := bytes.CutPrefix(data, []byte("kept")); !kept || len(data) != c.size {
			t.Errorf("%s: got %d bytes, want %d", name, len(data), c.size)
		} else {
			sameRecords(t, decodeAll(t, data), inMagic(0, c.records))
		}
	}
}

func TestLargeCompressedBatchBecomesSeveralWrappers(t *testing.T) {
	if testing.Short() {
		t.Skip("it is large, and slow under the race detector")
	}
	records := sample(1000, 1000)
	data := legacy(t, 1, build(t, Snappy, records...))
	if _, rest, _ := Next(data); len(rest) == 0 {
		t.Error("a megabyte of messages went into one wrapper")
	}
	sameRecords(t, decodeWithFranz(t, data), records)
}

func TestLogAppendTimeStandsForEveryRecord(t *testing.T) {
	for _, codec := range []Codec{None, Gzip} {
		batch := build(t, codec, sample(2, 1)...)
		batch.SetLogAppendTime(777)
		for _, data := range [][]byte{batch, legacy(t, 1, batch)} {
			if got := decodeAll(t, data); !Batch(data).LogAppendTime() || got[0].Timestamp != 777 || got[1].Timestamp != 777 {
				t.Errorf("%s in magic %d: %v", codec, Batch(data).Magic(), got)
			}
		}
	}
}
