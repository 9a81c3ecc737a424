package replica

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/test/testenv"
)

const tick = time.Millisecond

// wantFetch checks how long a fetch is held, and which partitions then have records.
func (h *harness) wantFetch(request *FetchRequest, wantHeld time.Duration, wantRecords ...int32) *FetchResponse {
	h.t.Helper()
	response, held := h.fetch(request)
	var withRecords []int32
	for _, fetched := range response.Partitions {
		if fetched.Records.Size > 0 {
			withRecords = append(withRecords, fetched.Partition)
		}
	}
	if held != wantHeld || !slices.Equal(withRecords, wantRecords) {
		h.t.Fatalf("after %v came records of %v; want %v, %v: %+v", held, withRecords, wantHeld, wantRecords, response)
	}
	return response
}

func TestFollowerIsSentNoPartOfABatch(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		size := len(batchOf(t, 1000))
		for range 3 {
			h.append(0, 1000)
		}
		for maxBytes, batches := range map[int]int{size / 2: 1, size + 1: 1, 2 * size: 2, 3*size - 1: 2, 3 * size: 3} {
			position := at(0, 0)
			position.MaxBytes = int32(maxBytes)
			response, _ := h.fetch(fetchOf(2, position))
			testenv.WantEqual(t, fmt.Sprint("bytes within ", maxBytes), response.Partitions[0].Records.Size, batches*size)
		}
	})
}

func TestFollowersWakeAtTheAppendAndConsumersAtTheWatermark(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		session := h.openSession(2, at(0, 0))
		after(tick, func() { h.append(0, 1) })
		h.wantFetch(session(), tick, 0)
		h.wantFetch(fetchOf(consumer, at(0, 0)), maxWait)
		after(tick, func() { h.follow(2, at(0, 1)) })
		h.wantFetch(fetchOf(consumer, at(0, 0)), tick, 0)
	})
}

func TestFetchWaitsForMinBytesOverAllItsPartitions(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(3)
		request := fetchOf(consumer, at(2, 0), at(1, 0), at(0, 0))
		request.MinBytes = 1500
		after(1*tick, func() { h.append(0, 1000) })
		after(2*tick, func() { h.append(2, 1000) })
		if response := h.wantFetch(request, 2*tick, 2, 0); len(response.Partitions) != 3 {
			t.Errorf("a full fetch left partitions out: %+v", response)
		}
		request.MinBytes = 5000
		h.wantFetch(request, maxWait, 2, 0)
	})
}

func TestOnlyTheFirstBatchMayPassTheLimits(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(2)
		h.append(0, 1000)
		h.append(1, 1000)
		request := fetchOf(consumer, at(0, 0), at(1, 0))
		for _, request.MaxBytes = range []int32{0, 10, 1500} {
			h.wantFetch(request, 0, 0)
		}
	})
}

func TestConsumersHearOfErrorsAtOnce(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(1)
		wantError(t, h.wantFetch(fetchOf(consumer, at(0, 1)), 0).Partitions[0].Err, kerr.OffsetOutOfRange)
		wantError(t, h.wantFetch(fetchOf(consumer, at(7, 0)), 0).Partitions[0].Err, kerr.UnknownTopicOrPartition)
		after(tick, func() { h.assign(assignment(0, 2, 1, 2)) })
		wantError(t, h.wantFetch(fetchOf(consumer, at(0, 0)), tick).Partitions[0].Err, kerr.FencedLeaderEpoch)
	})
}

func TestFollowerThatHearsOfAnElectionFirstIsHeldUntilTheLeaderDoes(t *testing.T) {
	for name, before := range map[string][]control.Partition{"a new partition": nil, "a new epoch": {assignment(0, 3, 0, 1, 2, 3)}} {
		t.Run(name, func(t *testing.T) {
			withHarness(t, func(t *testing.T, h *harness) {
				h.assign(before...)
				early := at(0, 0)
				early.LeaderEpoch = 1
				request := fetchOf(2, early)
				request.SessionEpoch = epochNewSession
				after(tick, func() { h.assign(assignment(0, 1, 1, 1, 2)) })
				after(2*tick, func() { h.append(0, 1) })
				h.wantFetch(request, 2*tick, 0)
			})
		})
	}
}

// openSession returns a maker of the session's later requests.
func (h *harness) openSession(replicaID int32, partitions ...FetchPartition) func(changed ...FetchPartition) *FetchRequest {
	h.t.Helper()
	full := fetchOf(replicaID, partitions...)
	full.SessionEpoch, full.MaxWait = epochNewSession, 0
	response, _ := h.fetch(full)
	if response.SessionID == 0 || len(response.Partitions) != len(partitions) {
		h.t.Fatalf("a new session gave %+v", response)
	}
	var epoch int32
	return func(changed ...FetchPartition) *FetchRequest {
		epoch++
		request := fetchOf(replicaID, changed...)
		request.SessionID, request.SessionEpoch = response.SessionID, epoch
		return request
	}
}

func TestSessionReportsOnlyNews(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(3)
		next := h.openSession(consumer, at(0, 0), at(1, 0))
		after(tick, func() { h.append(1, 1) })
		if response := h.wantFetch(next(), tick, 1); len(response.Partitions) != 1 {
			t.Errorf("an idle partition is in %+v", response)
		}
		h.wantFetch(next(), 0, 1)
		if response := h.wantFetch(next(at(1, 1)), maxWait); len(response.Partitions) != 0 {
			t.Errorf("there was no news, but got %+v", response)
		}
		h.append(0, 1)
		h.append(2, 1)
		swap := next(at(2, 0))
		swap.Forgotten = append(swap.Forgotten, part(0))
		h.wantFetch(swap, 0, 2)
	})
}

func TestSessionLooksOnlyAtPartitionsThatChanged(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(2)
		next := h.openSession(consumer, at(0, 0), at(1, 0))
		idle := h.partitions[part(0)]
		idle.mu.Lock() // A look at it would never end.
		defer idle.mu.Unlock()
		h.append(1, 1)
		h.wantFetch(next(), 0, 1)
	})
}

func TestNoPartitionOfASessionStarves(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(3)
		next := h.openSession(consumer, at(0, 0), at(1, 0), at(2, 0))
		for index := range int32(3) {
			h.append(index, 100)
		}
		for turn := range int32(6) {
			request := next()
			request.MaxBytes = 1
			h.wantFetch(request, 0, turn%3)
		}
	})
}

func TestSessionsAreFencedBoundedAndCleanedUp(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(1)
		h.consumerSessions.maxSessions = 1
		next := h.openSession(consumer, at(0, 0))
		request := next()
		h.wantFetch(request, maxWait)
		_, err := h.Fetch(t.Context(), request)
		wantError(t, err, kerr.InvalidFetchSessionEpoch)

		another := fetchOf(consumer, at(0, 0))
		another.SessionEpoch = epochNewSession
		if response := h.wantFetch(another, maxWait); response.SessionID != 0 {
			t.Error("a session was made past the limit")
		}
		h.openSession(2, at(0, 0))

		time.Sleep(2 * maxSessionIdle)
		_, err = h.Fetch(t.Context(), next())
		wantError(t, err, kerr.FetchSessionIDNotFound)

		gone, cancel := context.WithTimeout(t.Context(), tick)
		defer cancel()
		_, err = h.Fetch(gone, another)
		wantError(t, err, context.DeadlineExceeded)
		synctest.Wait()
		if p := h.partitions[part(0)]; len(p.consumers)+len(p.followers)+h.consumerSessions.entries+h.Stats().FetchSessions != 0 {
			t.Errorf("left behind: %d consumers, %d followers, %+v", len(p.consumers), len(p.followers), h.Stats())
		}
	})
}

func TestLeaderThrottlesOnlyFollowersThatAreOutOfSync(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		var err error
		h.topic, err = h.topic.With(map[string]string{"leader.replication.throttled.replicas": "*"})
		testenv.Must(t, err)
		h.assign(assignment(0, 1, 0, 1, 2))
		batch := batchOf(t, 1000)
		for range 10 {
			h.appendBatch(0, batch)
		}
		h.SetThrottles(2*int64(len(batch)), 0)
		copyTime := func(follower int32) time.Duration {
			began := time.Now()
			for offset := range int64(10) {
				request := fetchOf(follower, at(0, offset))
				request.MaxBytes = 1
				for response := new(FetchResponse); len(response.Partitions) == 0 || response.Partitions[0].Records.Size == 0; {
					response, _ = h.fetch(request)
				}
			}
			return time.Since(began)
		}
		if took := copyTime(2); took != 0 {
			t.Errorf("a follower in sync took %v", took)
		}
		h.follow(2, at(0, 10))
		if took, want := copyTime(3), 9*time.Second/2-throttleCredit; took != want {
			t.Errorf("a follower out of sync took %v, want %v", took, want)
		}
	})
}

// BenchmarkReplicationRound is an acks=all append, and the follower's fetch that commits it.
func BenchmarkReplicationRound(b *testing.B) {
	for name, count := range map[string]int32{"alone": 1, "beside 3000 idle partitions": 3001} {
		b.Run(name, func(b *testing.B) {
			h := newHarness(b, commitlog.Options{})
			var assigned []control.Partition
			var positions []FetchPartition
			for index := range count {
				assigned, positions = append(assigned, assignment(index, 1, 0, 1, 2)), append(positions, at(index, 0))
			}
			h.assign(assigned...)
			next, batch, done := h.openSession(2, positions...), batchOf(b, 1000), func(error) {}
			b.ReportAllocs()
			for b.Loop() {
				appended, err := h.Append(part(0), batch, AppendOptions{Version: 9, AcksAll: true})
				testenv.Must(b, err)
				appended.Notify(time.Now().Add(time.Minute), done)
				response, err := h.Fetch(b.Context(), next(at(0, appended.FirstOffset)))
				testenv.Must(b, err)
				response.Release()
			}
		})
	}
}

func TestAFollowerOfAnotherTopicOfTheNameGetsNothing(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.leadAlone(1)
		h.append(0, 1)
		position := at(0, 0)
		position.TopicMark = h.partitions[part(0)].topicMark + 1
		response, _ := h.fetch(fetchOf(2, position))
		wantError(t, response.Partitions[0].Err, kerr.UnknownTopicOrPartition)
	})
}
