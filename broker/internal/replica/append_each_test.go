package replica

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testenv"
)

// messageSet has so many messages of magic 0.
func messageSet(t testing.TB, codec record.Codec, count, valueBytes int) (set []byte) {
	encode := func(m kmsg.MessageV0) []byte {
		message := m.AppendTo(nil)
		binary.BigEndian.PutUint32(message[8:], uint32(len(message)-12))
		binary.BigEndian.PutUint32(message[12:], crc32.ChecksumIEEE(message[16:]))
		return message
	}
	for i := range count {
		set = append(set, encode(kmsg.MessageV0{Offset: int64(i), Value: make([]byte, valueBytes)})...)
	}
	if codec == record.None {
		return set
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(set)
	testenv.Must(t, errors.Join(err, writer.Close()))
	return encode(kmsg.MessageV0{Attributes: int8(record.Gzip), Value: packed.Bytes()})
}

// randomSets are what producers of a version send, with retries, gaps in sequences, and bad checksums.
func randomSets(t testing.TB, random *rand.Rand, version int16) (sets [][]byte) {
	sequence := int32(0)
	for range 30 {
		count, size, codec := 1+random.IntN(4), random.IntN(300), []record.Codec{record.None, record.Gzip}[random.IntN(2)]
		var builder record.Builder
		for range count {
			builder.Add(1000, nil, make([]byte, size), nil)
		}
		set, err := builder.Finish(codec)
		testenv.Must(t, err)
		set.SetProducer(7, 0, sequence)
		if version < 3 {
			set = messageSet(t, codec, count, size)
		}
		switch twist := random.IntN(12); {
		case twist == 0 && len(sets) > 0:
			set = sets[random.IntN(len(sets))]
		case twist == 1:
			set[len(set)-1]++
		case twist > 2:
			sequence += int32(count)
		}
		sets = append(sets, set)
	}
	return sets
}

func TestAppendEachAnswersAsSingleAppendsDo(t *testing.T) {
	for _, settings := range []map[string]string{
		{}, {"compression.type": "lz4"}, {"compression.type": "uncompressed", "max.message.bytes": "500"}, {"segment.bytes": "900"},
		{"message.format.version": "0.8.2"}, {"message.format.version": "0.10.2", "compression.type": "snappy"}, {"gregor.mirrored": "true"},
	} {
		for seed := range uint64(6) {
			h, options := newHarness(t, commitlog.Options{Disk: disktest.New(time.Now)}), AppendOptions{Version: int16(seed % 2 * 9), AcksAll: true}
			var err error
			h.topic, err = h.topic.With(settings)
			testenv.Must(t, err)
			h.leadAlone(2)
			all := randomSets(t, rand.New(rand.NewPCG(seed, 0)), options.Version)
			var sets []*RecordSet
			for _, records := range all {
				sets = append(sets, &RecordSet{Records: slices.Clone(records)})
			}
			h.AppendEach(part(1), sets, options)
			describe := func(a Appended, err error) string { return fmt.Sprint(a.FirstOffset, a.NextOffset, a.Duplicate, err) }
			for i, records := range all {
				testenv.WantEqual(t, fmt.Sprint(settings, seed, i), describe(sets[i].Appended, sets[i].Err), describe(h.Append(part(0), slices.Clone(records), options)))
			}
			testenv.WantEqual(t, "the size", h.log(1).Size(), h.log(0).Size())
		}
	}
}

func TestSetsThatExpandAreNotAllHeldAtOnce(t *testing.T) {
	const expanded = 6 << 20
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	memory := disktest.New(time.Now)
	h := newHarness(t, commitlog.Options{Disk: memory})
	h.topic.Compression = "uncompressed"
	h.leadAlone(1)
	var sets []*RecordSet
	for records := messageSet(t, record.Gzip, expanded>>16, 1<<16); len(sets) < MostJoined; {
		sets = append(sets, &RecordSet{Records: records})
	}
	before, held := inUse(), int64(0)
	memory.SetFault(func(op disktest.Op, path string) error {
		if op == disktest.Write && strings.HasSuffix(path, ".log") && held == 0 {
			held = inUse() - before
		}
		return nil
	})
	h.AppendEach(part(0), sets, AppendOptions{})
	for i, set := range sets {
		testenv.Must(t, set.Err)
		testenv.WantEqual(t, "the first offset", set.Appended.FirstOffset, int64(i*expanded>>16))
	}
	if held < expanded || held > 4*expanded {
		t.Errorf("%d MiB were held at the first write, for sets of %d MiB", held>>20, expanded>>20)
	}
}
