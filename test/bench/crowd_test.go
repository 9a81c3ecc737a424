//go:build bench && linux

package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/client/wire"
)

const (
	crowdSize, crowdPartitions = 5000, 100
	// Each client takes a turn in every period, and the turns are spread evenly over it.
	crowdPeriod, crowdTurns = time.Second, 2
)

// crowd has each client produce a record and fetch it back. They are bare connections, since
// 5,000 whole clients would leave the broker no CPU.
func crowd(t *trial) {
	t.withTopic(crowdPartitions, func(topic string) {
		visitors := make([]*visitor, crowdSize)
		for i := range visitors {
			conn, err := wire.Dialer{ClientID: "crowd"}.Dial(t.Context(), t.brokers[0].addr)
			t.must(err)
			defer conn.Close()
			visitors[i] = newVisitor(conn, topic, i)
		}
		const workload = "5,000 clients, each producing and fetching once a second"
		t.repeat(func() {
			t.record(Figure{Workload: workload, Unit: "MiB"}, t.peakMemory(func() {
				t.record(Figure{workload, "p99 ms", Goal{AtMost: 1}}, Quantile(t.takeTurns(visitors), 0.99))
			}))
		})
	})
}

// takeTurns times each turn from when it was due, so that a stall counts against all who waited.
func (t *trial) takeTurns(visitors []*visitor) []float64 {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var everyone errgroup.Group
	latencies, began := make([]float64, len(visitors)*crowdTurns), time.Now().Add(crowdPeriod/10)
	for i, v := range visitors {
		everyone.Go(func() error {
			for turn := i; turn < len(latencies); turn += len(visitors) {
				due := began.Add(crowdPeriod * time.Duration(turn) / time.Duration(len(visitors)))
				time.Sleep(time.Until(due))
				if err := v.visit(ctx); err != nil {
					return fmt.Errorf("client %d: %w", i, err)
				}
				latencies[turn] = millis(time.Since(due))
			}
			return nil
		})
	}
	t.must(everyone.Wait())
	return latencies
}

type visitor struct {
	conn    *wire.Conn
	value   []byte
	produce kmsg.ProduceRequest
	fetch   kmsg.FetchRequest
}

func newVisitor(conn *wire.Conn, topic string, number int) *visitor {
	partition := int32(number % crowdPartitions)
	v := &visitor{conn: conn, value: noise.at(partition, int64(number), 100)}
	batch := encodeBatch(v.value)
	v.produce = kmsg.ProduceRequest{Version: 9, Acks: 1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: batch}},
	}}}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes = partition, int32(len(batch))
	v.fetch = kmsg.NewFetchRequest()
	v.fetch.Version, v.fetch.MinBytes, v.fetch.MaxWaitMillis = 12, 1, 30_000
	v.fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return v
}

func (v *visitor) visit(ctx context.Context) error {
	var produced kmsg.ProduceResponse
	if err := v.conn.RoundTrip(ctx, &v.produce, &produced); err != nil {
		return err
	}
	appended := produced.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(appended.ErrorCode); err != nil {
		return err
	}
	v.fetch.Topics[0].Partitions[0].FetchOffset = appended.BaseOffset
	var fetched kmsg.FetchResponse
	if err := v.conn.RoundTrip(ctx, &v.fetch, &fetched); err != nil {
		return err
	}
	if read := fetched.Topics[0].Partitions[0]; !bytes.Contains(read.RecordBatches, v.value) {
		return fmt.Errorf("offset %d lacks its record (error code %d)", appended.BaseOffset, read.ErrorCode)
	}
	return nil
}

func encodeBatch(values ...[]byte) []byte {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1),
	}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // Less the one byte that a length of 0 takes.
		batch.Records = record.AppendTo(batch.Records)
	}
	const lengthAt, checksumAt = 8, 17
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded[lengthAt+4:])))
	binary.BigEndian.PutUint32(encoded[checksumAt:], crc32.Checksum(encoded[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
