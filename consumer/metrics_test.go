package consumer_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

func wantLag(t *testing.T, c *consumer.Consumer, tp consumer.TopicPartition, lag, highWatermark int64) {
	t.Helper()
	lags, lagErr := c.Lag(testenv.Context(t))
	ends, endsErr := c.HighWatermarks(testenv.Context(t))
	testenv.Must(t, errors.Join(lagErr, endsErr))
	wantEqual(t, "the lag", lags, consumer.Offsets{tp: lag})
	wantEqual(t, "the high watermarks", ends, consumer.Offsets{tp: highWatermark})
}

func TestLagCountsWhatIsNotDealtWithEvenWhilePaused(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp, other := testenv.Context(t), s.newPartition(t, 4), s.newPartition(t, 7)
	c := subscribed(t, trackingDone(s.config(t, "g")), tp.Topic)
	lags, err := c.Lag(ctx)
	testenv.Must(t, errors.Join(err, differs(len(lags), 0)))
	records := poll(t, c, 4)
	wantLag(t, c, tp, 4, 4)
	testenv.Must(t, errors.Join(c.Done(records[:3]...), c.Pause(tp)))
	s.fill(t, 4, 10, tp)
	wantLag(t, c, tp, 7, 10)

	ends, err := c.HighWatermarks(ctx, other, consumer.TopicPartition{Topic: "missing"})
	testenv.WantError(t, err, "missing")
	wantEqual(t, "a partition that is not assigned", ends, consumer.Offsets{other: 7})
	testenv.Must(t, c.Close(ctx))
	_, err = c.Lag(ctx)
	wantError(t, err, consumer.ErrClosed)
}

func TestLagEndsAtAnOpenTransaction(t *testing.T) {
	t.Parallel()
	s := startTapped(t)
	tp := s.newPartition(t, 0)
	s.serve(scriptedLog{stable: 2, end: 4, perFetch: 10, batches: []kmsg.RecordBatch{batch(plain, -1, 0, 1, 0, 1), batch(transactional, 7, 2, 3, 2, 3)}})
	c := assigned(t, s.config(t, ""), tp)
	poll(t, c, 2)
	wantLag(t, c, tp, 0, 4)
}

func TestHooksHearOfFetchesCommitsAndRebalances(t *testing.T) {
	t.Parallel()
	s, cluster := startGregor(t, 1)
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 5), s.config(t, "g")
	var mu sync.Mutex
	var fetched consumer.FetchEvent
	var story []string
	note := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
	}
	config.Hooks = consumer.Hooks{
		Fetch: func(e consumer.FetchEvent) {
			note(func() {
				e.Records, e.Bytes = e.Records+fetched.Records, e.Bytes+fetched.Bytes
				fetched = e
			})
		},
		Commit:    func(e consumer.CommitEvent) { note(func() { story = append(story, fmt.Sprint(e.Offsets, e.Err)) }) },
		Rebalance: func(e consumer.RebalanceEvent) { note(func() { story = append(story, fmt.Sprint(e)) }) },
	}
	c := subscribed(t, config, tp.Topic)
	wantNext(t, c, tp, 0, 5)
	testenv.Must(t, c.CommitAndClose(ctx))
	wantEqual(t, "events", story, []string{fmt.Sprintf("{Assigned [%s]}", tp), fmt.Sprintf("{Revoked [%s]}", tp), fmt.Sprintf("map[%s:5] <nil>", tp)})
	if e := fetched; e.Topic != tp.Topic || e.Broker != 1 || e.Records != 5 || e.Bytes < 5*len(valueAt(tp, 0)) || e.HighWatermark != 5 || e.Err != nil {
		t.Errorf("the fetches add up to %+v", e)
	}

	failures := make(chan error, 1)
	config = s.through(consumer.CoordinatorMembership).config(t, "")
	config.Hooks.Fetch = func(e consumer.FetchEvent) {
		if e.Err != nil && len(failures) == 0 {
			failures <- e.Err
		}
	}
	wantNext(t, assigned(t, config, tp), tp, 0, 5)
	cluster.Abort(1)
	testenv.Eventually(t, "a failed fetch", func() error { return differs(len(failures), 1) })
}
