package replica

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/test/testenv"
)

// follower drives a session with broker 2 by hand, in place of a fetcher and its connection.
type follower struct {
	*harness
	session followerSession
}

func (h *harness) followBroker2(partitions int32) *follower {
	f := &follower{harness: h, session: newFollowerSession(h.Manager, 2)}
	var assigned []control.Partition
	for index := range partitions {
		assigned = append(assigned, assignment(index, 2, 3, 1, 2))
		f.session.replan(part(index))
	}
	h.assign(assigned...)
	return f
}

// wantAsked checks the offsets that the next request names, and returns that request.
func (f *follower) wantAsked(want ...int64) *kmsg.FetchRequest {
	f.t.Helper()
	request := f.session.nextRequest(time.Now())
	var offsets []int64
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			offsets = append(offsets, p.FetchOffset)
		}
	}
	if !slices.Equal(offsets, want) {
		f.t.Fatalf("it asks for the offsets %v, want %v", offsets, want)
	}
	return request
}

// answer gives partition 0 the answer that fill makes.
func (f *follower) answer(fill func(*kmsg.FetchResponseTopicPartition)) {
	f.t.Helper()
	answer := kmsg.NewFetchResponseTopicPartition()
	fill(&answer)
	response := kmsg.FetchResponse{SessionID: 7, Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{answer}}}}
	testenv.Must(f.t, f.session.absorb(&response, time.Now()))
}

// records answers with one batch of epoch 0 for each offset.
func (f *follower) records(watermark int64, offsets ...int64) {
	f.t.Helper()
	f.answer(func(answer *kmsg.FetchResponseTopicPartition) {
		answer.HighWatermark = watermark
		for _, offset := range offsets {
			batch := batchOf(f.t, 1000)
			batch.Stamp(offset, 0)
			answer.RecordBatches = append(answer.RecordBatches, batch...)
		}
	})
}

func (f *follower) divergeAt(offset int64) {
	f.t.Helper()
	f.answer(func(answer *kmsg.FetchResponseTopicPartition) {
		answer.DivergingEpoch.Epoch, answer.DivergingEpoch.EndOffset = 0, offset
	})
}

func TestFollowerNamesOnlyPartitionsThatMoved(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		f := h.followBroker2(3)
		f.wantAsked(0, 0, 0)
		f.records(1, 0, 1)
		f.wantAsked(2)
		f.records(9)
		f.wantAsked()
		if got := h.log(0).HighWatermark(); got != 2 {
			t.Errorf("the high watermark is %d, want its own log end", got)
		}
		testenv.Must(t, f.session.absorb(&kmsg.FetchResponse{ErrorCode: kerr.FetchSessionIDNotFound.Code}, time.Now()))
		if request := f.wantAsked(2, 0, 0); request.SessionEpoch != epochNewSession {
			t.Errorf("it did not start a new session: %+v", request)
		}
	})
}

func TestFollowerCutsUncommittedRecordsOnly(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		f := h.followBroker2(1)
		f.wantAsked(0)
		f.records(2, 0, 1, 2)
		f.wantAsked(3)
		f.divergeAt(2)
		f.wantAsked(2)
		f.divergeAt(0)
		if request := f.wantAsked(); len(request.ForgottenTopics) != 1 || h.Stats().Failed != 1 {
			t.Errorf("it goes on following a leader that lost records: %+v, %+v", request, h.Stats())
		}
		time.Sleep(h.config.FetchBackoff)
		f.wantAsked(2)
	})
}

func TestFollowerDropsAnAnswerFromAnEarlierEpoch(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		f := h.followBroker2(1)
		f.wantAsked(0)
		h.assign(assignment(0, 2, 4, 1, 2))
		f.records(1, 0)
		f.wantAsked(0)
	})
}

func TestFollowerStoresEachOfSeveralBulkyAnswersByItself(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		f := h.followBroker2(4)
		f.wantAsked(0, 0, 0, 0)
		topic := kmsg.FetchResponseTopic{Topic: "t"}
		for index, size := range []int{bulkyBytes, 100, bulkyBytes, bulkyBytes} {
			answer := kmsg.NewFetchResponseTopicPartition()
			answer.Partition, answer.RecordBatches = int32(index), batchOf(t, size)
			topic.Partitions = append(topic.Partitions, answer)
		}
		topic.Partitions[2].RecordBatches[80] ^= 1
		testenv.Must(t, f.session.absorb(&kmsg.FetchResponse{SessionID: 7, Topics: []kmsg.FetchResponseTopic{topic}}, time.Now()))
		f.wantAsked(1, 1, 1)
		testenv.WantEqual(t, "the end after a corrupt batch", h.log(2).EndOffset(), 0)
	})
}

func TestFollowerStoresNoCorruptBatch(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		f := h.followBroker2(1)
		f.wantAsked(0)
		f.answer(func(answer *kmsg.FetchResponseTopicPartition) {
			answer.RecordBatches, answer.HighWatermark = batchOf(t, 100), 1
			answer.RecordBatches[80] ^= 1
		})
		if end := h.log(0).EndOffset(); end != 0 || h.Stats().Failed != 1 {
			t.Errorf("the log ends at %d; %+v", end, h.Stats())
		}
	})
}

func TestFollowerThrottlesItselfWhileItCatchesUp(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		var err error
		h.topic, err = h.topic.With(map[string]string{"follower.replication.throttled.replicas": "0:1"})
		testenv.Must(t, err)
		h.SetThrottles(0, 2000)
		f := h.followBroker2(1)
		f.wantAsked(0)
		f.records(2, 0)
		paused := f.wantAsked(1)
		if paused.Topics[0].Partitions[0].PartitionMaxBytes != 0 || paused.MaxWaitMillis < 400 {
			t.Fatalf("it does not pause: %+v", paused)
		}
		time.Sleep(time.Duration(paused.MaxWaitMillis) * time.Millisecond)
		for offset := int64(1); offset < 4; offset++ {
			if request := f.wantAsked(offset); request.Topics[0].Partitions[0].PartitionMaxBytes == 0 {
				t.Fatalf("it pauses at offset %d", offset)
			}
			f.records(2, offset)
		}
	})
}
