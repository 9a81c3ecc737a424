package broker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// sendAtOnce makes one write, so that the broker finds the later requests waiting behind the first.
func (r *raw) sendAtOnce(requests []*kmsg.ProduceRequest, tail ...byte) {
	var stream []byte
	for _, request := range requests {
		r.sent++
		stream = append(stream, encodeRequest(request, 9, r.sent)...)
	}
	_, err := r.Write(append(stream, tail...))
	testenv.Must(r.t, err)
}

func TestRequestsThatWaitTogetherAreEachJudgedAlone(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"num.partitions": "2"}).Addr()).create("t")
	r.produce("t", 9, "first")
	numbered := func(sequence int32, contents ...string) []byte {
		return batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 7, 0, sequence }, contents...)
	}
	corrupt := numbered(3, "corrupt")
	corrupt[len(corrupt)-2]++
	steps := []struct {
		records []byte
		offset  int64
		err     error
	}{
		{numbered(0, "a", "b"), 1, nil}, {numbered(2, "c"), 3, nil}, {corrupt, -1, kerr.CorruptMessage},
		{numbered(4, "early"), -1, kerr.OutOfOrderSequenceNumber}, {numbered(2, "c"), 3, nil}, {numbered(3, "d", "e", "f"), 4, nil},
		{numbered(6, "g"), 7, nil}, {recordsFor(9, "h"), 8, nil}, {recordsFor(9, "i", "j"), 9, nil}, {recordsFor(9, "k"), 11, nil},
	}
	var requests []*kmsg.ProduceRequest
	for i, step := range steps {
		request := produceRequest("t", 1, -1, recordsFor(9, fmt.Sprint(i)))
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Records: step.records})
		requests = append(requests, request)
	}
	cutShort := encodeRequest(produceRequest("t", 0, -1, recordsFor(9, "cut")), 9, 0)
	cutShort[3] -= 10
	r.sendAtOnce(requests, cutShort[:len(cutShort)-10]...)

	for i, step := range steps {
		response := &kmsg.ProduceResponse{Version: 9}
		r.receive(response)
		beside, answer := response.Topics[0].Partitions[0], response.Topics[0].Partitions[1]
		expectCode(t, fmt.Sprint("request ", i), answer.ErrorCode, step.err)
		if answer.BaseOffset != step.offset || beside.BaseOffset != int64(i) {
			t.Errorf("request %d got offsets %d and %d, want %d and %d", i, answer.BaseOffset, beside.BaseOffset, step.offset, i)
		}
	}
	r.expectHangUp()
	fetched := dialRaw(t, r.RemoteAddr().String()).fetch(fetchRequest("t", 1, 0, 1<<20), 11)
	if got, want := contentsOf(t, fetched.RecordBatches), strings.Fields("first a b c d e f g h i j k"); !slices.Equal(got, want) {
		t.Errorf("the log has %q, want %q", got, want)
	}
}
