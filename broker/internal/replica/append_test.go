package replica

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestAppendsGoOnWhileEarlierOnesWait(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		first, second, third := watch(h.append(0, 1), time.Hour), watch(h.append(0, 1), time.Hour), watch(h.append(0, 1), time.Hour)
		first.want(t, errPending)
		h.follow(2, at(0, 2))
		first.want(t, nil)
		second.want(t, nil)
		third.want(t, errPending)
		h.assign(assignment(0, 2, 1, 2))
		third.want(t, kerr.NotLeaderForPartition)
		_, err := h.Append(part(0), batchOf(t, 1), AppendOptions{Version: 9})
		wantError(t, err, kerr.NotLeaderForPartition)
	})
}

func TestEachWaitHasItsOwnDeadline(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		late, early, last := watch(h.append(0, 1), 3*time.Second), watch(h.append(0, 1), time.Second), watch(h.append(0, 1), time.Hour)
		time.Sleep(time.Second)
		early.want(t, kerr.RequestTimedOut)
		late.want(t, errPending)
		time.Sleep(2 * time.Second)
		late.want(t, kerr.RequestTimedOut)
		h.Close()
		last.want(t, kerr.NotLeaderForPartition)
	})
}

func TestDuplicateOfAnUnknownProducerWaitsForTheWatermarkToo(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		batch := batchOf(t, 1)
		batch.SetProducer(42, 0, 7)
		h.appendBatch(0, batch)
		later := watch(h.append(0, 1), time.Hour)
		duplicate := h.appendBatch(0, batch)
		if duplicate.FirstOffset != 0 || duplicate.NextOffset != 1 {
			t.Fatalf("the duplicate is at %+v", duplicate)
		}
		answer := watch(duplicate, time.Hour)
		answer.want(t, errPending)
		h.follow(2, at(0, 1))
		answer.want(t, nil)
		later.want(t, errPending)
	})
}

func TestLaggardLeavesTheISROnlyThroughZooKeeper(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.topic.MinInSyncReplicas = 2
		h.assign(assignment(0, 1, 0, 1, 2))
		zk, answer := h.connect(), watch(h.append(0, 1), time.Hour)
		for _, result := range []error{zkmeta.ErrUnknownOutcome, nil} {
			if write := <-zk.writes; !slices.Equal(write.ISR, []int32{1}) || write.Version != 0 {
				t.Fatalf("it writes %+v", write)
			}
			answer.want(t, errPending)
			zk.answers <- result
		}
		answer.want(t, kerr.NotEnoughReplicasAfterAppend)
		_, err := h.Append(part(0), batchOf(t, 1), AppendOptions{Version: 9, AcksAll: true})
		wantError(t, err, kerr.NotEnoughReplicas)
		if stats := h.Stats(); stats.ISRShrinks != 1 || stats.UnderMinISR != 1 || stats.UnderReplicated != 1 {
			t.Errorf("stats are %+v", stats)
		}

		h.follow(2, at(0, 1))
		if write := <-zk.writes; !slices.Equal(write.ISR, []int32{1, 2}) || write.Version != 1 {
			t.Errorf("it writes %+v", write)
		}
		zk.answers <- nil
	})
}

func TestFencedAppendNeedsItsEpoch(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 4, 1))
		for epoch, want := range map[int32]error{3: kerr.NotLeaderForPartition, 4: nil} {
			_, err := h.Append(part(0), batchOf(t, 1), AppendOptions{Version: 9, Fenced: true, LeaderEpoch: epoch})
			wantError(t, err, want)
		}
	})
}

func TestNewLeaderIsSettledOnceItsFollowersHaveItsLog(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		h.append(0, 1)
		h.assign(assignment(0, 1, 1, 1, 2))
		if leading, err := h.Leading(part(0), AnyEpoch); err != nil || leading.Settled {
			t.Fatalf("got %+v, %v", leading, err)
		}
		caughtUp := at(0, 1)
		caughtUp.LeaderEpoch = 1
		after(time.Second, func() { h.follow(2, caughtUp) })
		if leading, err := h.AwaitCommitted(t.Context(), part(0), 1); err != nil || leading.HighWatermark != 1 {
			t.Errorf("got %+v, %v", leading, err)
		}
	})
}

func TestDeleteRecordsWaitsForTheISR(t *testing.T) {
	withHarness(t, func(t *testing.T, h *harness) {
		h.assign(assignment(0, 1, 0, 1, 2))
		for range 3 {
			h.append(0, 1)
		}
		position := at(0, 2)
		h.follow(2, position)
		_, err := h.DeleteRecords(t.Context(), part(0), 3)
		wantError(t, err, kerr.OffsetOutOfRange)

		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = h.DeleteRecords(impatient, part(0), -1)
		wantError(t, err, context.DeadlineExceeded)

		position.LogStart = 2
		after(time.Second, func() { h.follow(2, position) })
		low, err := h.DeleteRecords(t.Context(), part(0), -1)
		testenv.Must(t, err)
		if low != 2 {
			t.Errorf("the low watermark is %d, want 2", low)
		}
	})
}
