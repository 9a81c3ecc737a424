package record

import (
	"math"
	"reflect"
	"slices"
	"testing"
)

// skimRecordAgrees reports whether the first record of data was skimmed. If so, parsing must give the same.
func skimRecordAgrees(t *testing.T, data []byte) bool {
	timeDelta, offsetDelta, key, value, next := skimRecord(data, 0)
	if next == 0 {
		return false
	}
	skimmed, parser := Record{Offset: offsetDelta, Timestamp: timeDelta, Key: key.in(data), Value: value.in(data)}, reader{data: data}
	if !parser.parseRecord() || len(parser.data) != len(data[next:]) || !reflect.DeepEqual(skimmed, parser.record) {
		t.Fatalf("%x was skimmed as %+v, and parsed as %+v", data, skimmed, parser.record)
	}
	return true
}

func skimMessageAgrees(t *testing.T, data []byte) bool {
	timestamp, key, value, size := skimMessage(data)
	if size == 0 {
		return false
	}
	skimmed := Record{Timestamp: timestamp, Key: key.in(data), Value: value.in(data)}
	message, _, err := Next(data)
	must(t, err)
	parsed := Record{Timestamp: message.MaxTimestamp()}
	parsed.Key, parsed.Value, err = message.Payload()
	if err != nil || len(message) != int(size) || !message.Legacy() || message.Codec() != None || !reflect.DeepEqual(skimmed, parsed) {
		t.Fatalf("%x was skimmed as %+v, and parsed as %+v, %v", data, skimmed, parsed, err)
	}
	return true
}

// usualBatches have two records each, the first with every pairing of null, empty, short and longer fields.
func usualBatches(t tester) (batches []Batch) {
	fields := [][]byte{nil, {}, {0, 1, 2, 0}, make([]byte, 70)}
	for _, key := range fields {
		for _, value := range fields {
			batches = append(batches, build(t, None, Record{Timestamp: 500, Key: key, Value: value}, Record{Timestamp: 100}))
		}
	}
	return batches
}

func TestSkimmingAgreesWithParsingWhateverTheDamage(t *testing.T) {
	check := func(agrees func(*testing.T, []byte) bool, sound []byte) {
		if !agrees(t, sound) {
			t.Errorf("%x was declined", sound)
		}
		for at := range sound {
			agrees(t, sound[:at:at])
			damaged := slices.Clone(sound)
			for _, damaged[at] = range []byte{0, 1, 2, 3, 0x7f, 0x80, 0x81, 0xfe, 0xff, sound[at] - 2, sound[at] + 1, sound[at] + 2} {
				agrees(t, damaged)
			}
		}
	}
	for _, batch := range usualBatches(t) {
		check(skimRecordAgrees, batch[BatchHeaderSize:])
		check(skimMessageAgrees, legacy(t, 0, batch))
		check(skimMessageAgrees, legacy(t, 1, batch))
	}
}

func FuzzSkimming(f *testing.F) {
	for _, batch := range usualBatches(f) {
		f.Add([]byte(batch[BatchHeaderSize:]))
		f.Add(legacy(f, 1, batch))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		skimRecordAgrees(t, data)
		skimMessageAgrees(t, data)
	})
}

// A record is skimmed only into memory that is there already.
func TestAppendLegacyGivesTheSameWithRoomToSpare(t *testing.T) {
	records := sample(9, 30)
	records[6].Headers = []Header{{Key: []byte("h")}}
	first, second := build(t, None, records...), build(t, None, records...)
	second.Stamp(9, 0)
	batches := slices.Concat(first, second)
	for _, maxBytes := range []int{0, 56, 57, 64, 65, 130, 600, math.MaxInt} {
		for variant := range 4 * 11 {
			conversion := Conversion{Magic: int8(variant % 2), AtLeastOne: variant/2%2 == 1, From: int64(variant / 4), MaxBytes: maxBytes}
			roomy, err := AppendLegacy(slices.Grow([]byte("before"), 2000), Batches(batches), conversion)
			must(t, err)
			want := []byte("before")
			for offset := conversion.From; offset < 18; offset++ {
				r := records[offset%9]
				r.Offset = offset
				longer := appendMessage(want, conversion.Magic, 0, &r)
				if len(longer)-len("before") <= maxBytes || offset == conversion.From && conversion.AtLeastOne {
					want = longer
					continue
				}
				if offset == conversion.From {
					want = longer[:len("before")+maxBytes]
				}
				break
			}
			if !slices.Equal(roomy, want) {
				t.Fatalf("%+v gives %x, want %x", conversion, roomy, want)
			}
		}
	}
}
