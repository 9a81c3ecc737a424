//go:build bench && linux

package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// keySpace is how many keys a partition has. Each is written once, and then every second one again,
// so that a cleaner must take the older batches apart.
type keySpace int64

func (k keySpace) at(offset int64) []byte {
	if k == 0 {
		return nil
	}
	if offset >= int64(k) {
		offset = 2 * (offset - int64(k))
	}
	return binary.BigEndian.AppendUint64(nil, uint64(offset))
}

// survivor is the offset of the nth record that compaction leaves.
func (k keySpace) survivor(n int64) int64 { return min(2*n+1, int64(k)/2+n) }

// keyed is a stream with about so many keys, and half as many records again.
func keyed(keys int) stream {
	const size = 20
	s := stream{size: size, megabytes: keys * 3 / 2 * size / 1e6, batch: smallBatch}
	s.keys = keySpace(s.records() / partitions / 3 * 2)
	return s
}

func compaction(t *trial) {
	t.warming = true
	t.compact(keyed(1_000_000))
	t.warming = false
	t.measureAtMost(1, func() { t.compact(keyed(10_000_000)) })
}

// compact times a cleaner from when a full topic is made a compacted one, until each partition's first segment is replaced.
func (t *trial) compact(s stream) {
	t.withTopic(partitions, func(topic string) {
		t.produce(topic, s)
		t.seal(topic, s)
		sizes := map[string]int64{}
		for partition := range partitions {
			path := filepath.Join(t.brokers[0].logDir, fmt.Sprint(topic, "-", partition), "00000000000000000000.log")
			info, err := os.Stat(path)
			t.must(err)
			sizes[path] = info.Size()
		}
		t.eachSegment(topic, (*os.File).Sync)
		t.touchMemory(s.records() * 50)

		admin, usedBefore, began := kadm.NewClient(t.client()), t.cpu(), time.Now()
		defer admin.Close()
		altered, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, topic)
		t.must(err)
		t.must(altered[0].Err)
		t.await("compaction", func(context.Context) error { return allShrunk(sizes) })
		const workload = "Compact 10 million keys"
		t.record(Figure{workload, "s", Goal{AtMost: 0.5}}, time.Since(began).Seconds())
		t.record(Figure{Workload: workload, Unit: "CPU s"}, (t.cpu() - usedBefore).Seconds())
		t.readSurvivors(topic, s)
	}, "segment.ms=3600000")
}

// seal starts a new segment in each partition, with a record from two hours ahead.
func (t *trial) seal(topic string, s stream) {
	client := t.client(t.options(stream{size: s.size})...)
	defer client.Close()
	for partition := range int32(partitions) {
		record := &kgo.Record{Topic: topic, Partition: partition, Key: []byte("end"), Timestamp: time.Now().Add(2 * time.Hour)}
		t.must(client.ProduceSync(t.Context(), record).FirstErr())
	}
}

func allShrunk(sizes map[string]int64) error {
	for path, before := range sizes {
		if info, err := os.Stat(path); err != nil {
			return err
		} else if info.Size() >= before {
			return fmt.Errorf("%s is as large as it was", path)
		}
	}
	return nil
}

func (t *trial) readSurvivors(topic string, s stream) {
	written := int64(s.records() / partitions)
	kept := written - int64(s.keys)/2
	var read [partitions]int64
	t.consume(int(kept+1)*partitions, fromStart(topic), func(record *kgo.Record) error {
		want := s.keys.survivor(read[record.Partition])
		read[record.Partition]++
		switch {
		case record.Offset != want:
			return fmt.Errorf("partition %d has offset %d, where %d is due", record.Partition, record.Offset, want)
		case want == written: // The seal.
			return nil
		case !bytes.Equal(record.Key, s.keys.at(want)):
			return fmt.Errorf("partition %d has a wrong key at offset %d", record.Partition, want)
		}
		return noise.check(record.Partition, want, s.size, record.Value)
	})
}
