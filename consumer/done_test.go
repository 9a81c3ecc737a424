package consumer_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
)

func trackingDone(config consumer.Config) consumer.Config {
	config.TrackDone = true
	return config
}

func wantCommitAt(t *testing.T, c *consumer.Consumer, tp consumer.TopicPartition, want int64) {
	t.Helper()
	testenv.Must(t, c.CommitSync(testenv.Context(t), nil))
	wantEqual(t, "the commit", committed(t, c, tp)[tp], want)
}

func TestDoneAcrossGapsAndSeeks(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 0)
	s.serve(scriptedLog{stable: 12, end: 12, perFetch: 10, batches: []kmsg.RecordBatch{batch(plain, 1, 0, 4, 0, 3), batch(plain, 1, 7, 11, 8)}})
	c := assigned(t, trackingDone(s.config(t, "g")), tp)
	first := poll(t, c, 3)
	testenv.Must(t, c.Done(first[0], first[2]))
	wantCommitAt(t, c, tp, 3)

	testenv.Must(t, c.Seek(tp, 1))
	again := poll(t, c, 2)
	testenv.Must(t, c.Done(first...))
	wantCommitAt(t, c, tp, 3)
	testenv.Must(t, c.Done(again[0]))
	wantCommitAt(t, c, tp, 8)
	testenv.Must(t, c.Done(again[1]))
	wantCommitAt(t, c, tp, 12)

	testenv.WantError(t, c.Done(consumer.Record{Topic: tp.Topic, Offset: 3}), "no Delivery")
	testenv.WantError(t, open(t, s.config(t, "g")).Done(again...), "TrackDone")
}

func TestPollHoldsBackAtMaxPendingRecords(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	tp, config := s.newPartition(t, 100), trackingDone(s.config(t, "g"))
	config.MaxPendingRecords = 3
	c := subscribed(t, config, tp.Topic)
	held := poll(t, c, 3)
	pollUntil(t, c, "a poll at the limit", func() error { return nil })

	// Two records stay behind, and all the others pass through the one place that is left.
	var workers sync.WaitGroup
	for last := held[2]; last.Offset < 99; {
		done := last
		workers.Go(func() { check(c.Done(done)) })
		last = poll(t, c, 1)[0]
		wantEqual(t, "the next offset", last.Offset, done.Offset+1)
	}
	workers.Wait()
	testenv.Must(t, c.Done(held[0]))
	testenv.Must(t, c.Close(testenv.Context(t)))
	wantEqual(t, "committed", committed(t, open(t, config), tp), consumer.Offsets{tp: 1})
}

func TestARebalanceWaitsForDoneButNotForEver(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	for wait, want := range map[time.Duration]int64{time.Hour: 5, time.Millisecond: 2} {
		ctx, tp, group := testenv.Context(t), s.newPartition(t, 5), unique("g")
		config := trackingDone(s.named(t, group, "z"))
		config.PendingWait = wait
		c := subscribed(t, config, tp.Topic)
		records := poll(t, c, 5)
		testenv.Must(t, c.Done(records[0], records[1], records[3], records[4]))
		testenv.Must(t, roles.RegisterMember(ctx, s.stranger(t), group, static(group+"_a", tp.Topic)))
		if wait == time.Hour {
			defer time.AfterFunc(300*time.Millisecond, func() { check(c.Done(records[2])) }).Stop() // A slow worker.
		}
		pollUntil(t, c, "the partition to go", func() error {
			held, err := s.zk.Owners(ctx, group)
			return errors.Join(err, differs(held, owners{}))
		})
		testenv.Must(t, c.Done(records[2]))
		testenv.Must(t, c.CommitSync(ctx, nil))
		wantEqual(t, "committed", committed(t, c, tp), consumer.Offsets{tp: want})
	}
}

func TestCommitAndCloseWaitsForDoneAndPassesNothingUndone(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	tp := s.newPartition(t, 3)
	for wait, want := range map[time.Duration]int64{time.Hour: 3, 0: 1} {
		config := trackingDone(s.through(consumer.CoordinatorMembership).config(t, unique("g")))
		config.PendingWait = wait
		c := subscribed(t, config, tp.Topic)
		records := poll(t, c, 3)
		testenv.Must(t, c.Done(records[0], records[2]))
		if wait == time.Hour {
			defer time.AfterFunc(50*time.Millisecond, func() { check(c.Done(records[1])) }).Stop() // A slow worker.
		}
		testenv.Must(t, c.CommitAndClose(context.Background()))
		wantEqual(t, "committed", committed(t, open(t, config), tp), consumer.Offsets{tp: want})
	}
}

func TestCloseEndsARebalancesWaitForDone(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 1), trackingDone(s.named(t, "g", "z"))
	config.PendingWait = time.Hour
	c := subscribed(t, config, tp.Topic)
	poll(t, c, 1)
	testenv.Must(t, roles.RegisterMember(ctx, s.stranger(t), "g", static("g_a", tp.Topic)))
	closed := make(chan error, 1)
	time.AfterFunc(300*time.Millisecond, func() { closed <- c.Close(ctx) })
	_, err := c.Poll(context.WithoutCancel(ctx))
	wantError(t, err, consumer.ErrClosed)
	testenv.Must(t, <-closed)
}
