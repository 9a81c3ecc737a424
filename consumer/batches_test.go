package consumer_test

import (
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

// The attributes of a batch.
const plain, transactional, marker = 0, 0x10, 0x30

// batch covers the offsets from first to last, and has the records at the offsets that are kept.
func batch(attributes int16, producer, first, last int64, kept ...int64) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		FirstOffset: first, Magic: 2, Attributes: attributes, LastOffsetDelta: int32(last - first), ProducerID: producer, NumRecords: int32(len(kept)),
	}
	for _, offset := range kept {
		r := kmsg.Record{OffsetDelta: int32(offset - first), Key: make([]byte, 4), Value: []byte("v")}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b
}

// scriptedLog is a partition that only the tap has. It is served the way Kafka would.
type scriptedLog struct {
	batches     []kmsg.RecordBatch
	perFetch    int
	stable, end int64
	aborted     map[int64]kmsg.FetchResponseTopicPartitionAbortedTransaction // by the offset of the marker
}

func (l scriptedLog) limit(isolation int8) int64 {
	if isolation == 1 {
		return l.stable
	}
	return l.end
}

func (l scriptedLog) fetch(request *kmsg.FetchRequest) kmsg.Response {
	from := request.Topics[0].Partitions[0].FetchOffset
	answer := kmsg.FetchResponseTopicPartition{HighWatermark: l.end, LastStableOffset: l.stable, RecordBatches: []byte{}}
	if from > l.end {
		answer.ErrorCode = kerr.OffsetOutOfRange.Code
	}
	first := slices.IndexFunc(l.batches, func(b kmsg.RecordBatch) bool { return b.FirstOffset+int64(b.LastOffsetDelta) >= from })
	for i := first; first >= 0 && i < min(first+l.perFetch, len(l.batches)); i++ {
		if l.limit(request.IsolationLevel) == l.end || l.batches[i].FirstOffset < l.stable {
			answer.RecordBatches = l.batches[i].AppendTo(answer.RecordBatches)
		}
	}
	for end, transaction := range l.aborted {
		if request.IsolationLevel == 1 && end >= from {
			answer.AbortedTransactions = append(answer.AbortedTransactions, transaction)
		}
	}
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Topic: request.Topics[0].Topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}}
}

func (s tappedSite) serve(l scriptedLog) {
	s.intercept(func(call fakebroker.Call) kmsg.Response {
		switch request := call.Request.(type) {
		case *kmsg.FetchRequest:
			if request.Topics[0].Partitions[0].FetchOffset != l.limit(request.IsolationLevel) {
				return l.fetch(request)
			}
			<-call.Done
			return nil
		case *kmsg.ListOffsetsRequest:
			response := s.forward(call).(*kmsg.ListOffsetsResponse)
			if request.Topics[0].Partitions[0].Timestamp == -1 {
				response.Topics[0].Partitions[0].Offset = l.limit(request.IsolationLevel)
			}
			return response
		}
		return s.forward(call)
	})
}

func offsetsOf(records []consumer.Record) (offsets []int64) {
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func TestReadCommittedIsTheDefault(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	ctx, tp := testenv.Context(t), s.newPartition(t, 0)
	log := scriptedLog{stable: 12, end: 14, batches: []kmsg.RecordBatch{
		batch(transactional, 7, 0, 1, 0, 1), batch(transactional, 8, 2, 2, 2), batch(plain, -1, 3, 3, 3), batch(transactional, 7, 4, 4, 4),
		batch(marker, 7, 5, 5, 5), batch(transactional, 7, 6, 6, 6), batch(marker, 8, 7, 7, 7), batch(marker, 7, 8, 8, 8),
		batch(transactional, 7, 9, 9, 9), batch(marker, 7, 10, 10, 10), batch(plain, 7, 11, 11, 11),
		batch(transactional, 9, 12, 12, 12), batch(plain, -1, 13, 13, 13),
	}, aborted: map[int64]kmsg.FetchResponseTopicPartitionAbortedTransaction{5: {ProducerID: 7}, 10: {ProducerID: 7, FirstOffset: 9}}}
	for _, log.perFetch = range []int{100, 1, 3} {
		s.serve(log)
		config := s.config(t, "")
		c := assigned(t, config, tp)
		wantEqual(t, "offsets", offsetsOf(poll(t, c, 4)), []int64{2, 3, 6, 11})
		testenv.Must(t, c.Seek(tp, 1))
		wantEqual(t, "offsets from within an aborted transaction", offsetsOf(poll(t, c, 4)), []int64{2, 3, 6, 11})
		testenv.Must(t, c.SeekToEnd(ctx))
		awaitPosition(t, c, tp, 12)

		testenv.Must(t, config.Apply(map[string]string{"isolation.level": "read_uncommitted"}))
		wantEqual(t, "uncommitted offsets", offsetsOf(poll(t, assigned(t, config, tp), 10)), []int64{0, 1, 2, 3, 4, 6, 9, 11, 12, 13})
	}
}

func TestReadsPastEmptyBatches(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 0)
	log := scriptedLog{stable: 12, end: 12, batches: []kmsg.RecordBatch{
		batch(plain, 1, 0, 0, 0), batch(plain, 2, 1, 1), batch(plain, 3, 2, 4), batch(plain, 1, 7, 9, 8), batch(plain, 1, 10, 10, 10), batch(plain, 4, 11, 11),
	}}
	for _, log.perFetch = range []int{1, 2, 4, 100} {
		s.serve(log)
		c := assigned(t, s.config(t, ""), tp)
		wantEqual(t, "offsets", offsetsOf(poll(t, c, 3)), []int64{0, 8, 10})
		awaitPosition(t, c, tp, 12)
	}
}
