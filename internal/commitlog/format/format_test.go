package format

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka"
)

func TestNames(t *testing.T) {
	if offset, suffix, ok := ParseFileName(FileName(856, Log+Swap)); offset != 856 || suffix != ".log.swap" || !ok {
		t.Errorf("got %d, %q, %v", offset, suffix, ok)
	}
	for _, name := range []string{"856.log", "99999999999999999999.log", "+0000000000000000856.log", EpochsFile} {
		if _, _, ok := ParseFileName(name); ok {
			t.Errorf("%s was taken for a segment's file", name)
		}
	}
	if tp, ok := ParseDirName("a-b-12"); tp != (kafka.TopicPartition{Topic: "a-b", Partition: 12}) || !ok {
		t.Errorf("got %v, %v", tp, ok)
	}
	retired := RetiredDirName(kafka.TopicPartition{Topic: strings.Repeat("t", 249), Partition: 7}, kafka.ID{}, StrayDir)
	if len(retired) != 255 || !strings.HasSuffix(retired, "t-7."+strings.Repeat("0", 32)+"-stray") {
		t.Errorf("got %s", retired)
	}
	for _, name := range []string{"haha", "-1", "12", "haha-01", "haha-", "lost+found", retired} {
		if _, ok := ParseDirName(name); ok {
			t.Errorf("%s was taken for a partition", name)
		}
	}
}

func TestIndexEndsAtPadding(t *testing.T) {
	layout := IndexLayout{BaseOffset: 55}
	data := []byte{0, 0, 0, 14, 0, 0, 2, 176, 0, 0, 0, 0, 0, 0, 0, 0}
	if got := layout.Rising(data); !slices.Equal(got, []IndexEntry{{69, 688}}) {
		t.Errorf("got %v", got)
	}
	if got := layout.Rising(data[8:]); len(got) != 0 {
		t.Errorf("padding alone gave %v", got)
	}
}

func TestBadCheckpointsAreRefused(t *testing.T) {
	for _, text := range []string{"", "1\n0\n", "0\n2\nhaha 0 5\n", "0\n1\nhaha 0\n", "0\n1\nhaha x 5\n", "0\n1\nhaha 0 5x\n"} {
		if _, err := DecodeOffsets([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	if _, err := DecodeEpochs([]byte("0\n2\n3 0\n2 9\n")); err == nil {
		t.Error("falling epochs were accepted")
	}
	if _, err := DecodeMeta([]byte("version=1\nnode.id=1\n")); err == nil || !strings.Contains(err.Error(), "KRaft") {
		t.Errorf("got %v", err)
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(false, []byte{0, 0, 0, 1, 0, 0, 0, 9, 0, 0, 0, 2, 0, 0, 0, 8})
	f.Add(true, []byte{0, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, byTime bool, data []byte) {
		layout := IndexLayout{BaseOffset: 1 << 40, ByTime: byTime}
		var encoded []byte
		for _, entry := range layout.Rising(data) {
			encoded = layout.Append(encoded, entry)
		}
		if !bytes.HasPrefix(data, encoded) {
			t.Fatalf("%x came back as %x", data, encoded)
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	for _, entries := range [][]SnapshotEntry{nil, {{ProducerID: 2002, LastSequence: 5, CoordinatorEpoch: -1}, {ProducerID: 3}}} {
		data, err := EncodeSnapshot(entries)
		if decoded, _ := DecodeSnapshot(data); err != nil || len(data) != 10+46*len(entries) || !slices.Equal(decoded, entries) {
			f.Fatalf("%v took %d bytes and came back as %v: %v", entries, len(data), decoded, err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries, err := DecodeSnapshot(data); err == nil {
			if encoded, err := EncodeSnapshot(entries); err != nil || !bytes.Equal(encoded, data) {
				t.Fatalf("%x came back as %x: %v", data, encoded, err)
			}
		}
	})
}

func FuzzTextFiles(f *testing.F) {
	f.Add([]byte("0\r\n2\r\nhaha 0 147\r\ncompacted 0 48\r\n"))
	f.Add([]byte("0\n3\n0 0\n1 49\n2 98\n"))
	f.Add([]byte("#\n#Fri Dec 25\nbroker.id=0\nversion=0\ncluster.id=qB0CbK0fSCSXVWMFHROV9w\n"))
	f.Add([]byte("version: 0\ntopic_id: qB0CbK0fSCSXVWMFHROV9w"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if offsets, err := DecodeOffsets(data); err == nil {
			if again, err := DecodeOffsets(offsets.Encode()); err != nil || !maps.Equal(again, offsets) {
				t.Fatalf("%v came back as %v: %v", offsets, again, err)
			}
		}
		if epochs, err := DecodeEpochs(data); err == nil {
			if again, err := DecodeEpochs(EncodeEpochs(epochs)); err != nil || !slices.Equal(again, epochs) {
				t.Fatalf("%v came back as %v: %v", epochs, again, err)
			}
		}
		if meta, err := DecodeMeta(data); err == nil && meta.BrokerID < 0 {
			t.Fatalf("got %v", meta)
		}
		if id, err := DecodeTopicID(data); err == nil {
			if again, err := DecodeTopicID(EncodeTopicID(id)); err != nil || again != id {
				t.Fatalf("%v came back as %v: %v", id, again, err)
			}
		}
	})
}
