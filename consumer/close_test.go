package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

var errHandler = errors.New("the handler failed")

// manualLoop is the loop of docs/consumer.md.
func manualLoop(ctx context.Context, config consumer.Config, subscription consumer.Subscription, handle func(consumer.Record) error) (err error) {
	c, err := consumer.New(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(context.WithoutCancel(ctx))) }()
	if err := c.Subscribe(subscription); err != nil {
		return err
	}
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		for _, record := range records {
			if err := handle(record); err != nil {
				return err
			}
		}
	}
}

func aFailedHandlerLosesNothing(t *testing.T, s site) {
	tp := s.newPartition(t, 100)
	commitAll := func(ctx context.Context, c *consumer.Consumer, _ []consumer.TopicPartition) error {
		return c.CommitSync(ctx, nil)
	}
	for name, test := range map[string]struct {
		fail     func() error
		listener consumer.Listener
	}{
		"error":           {fail: func() error { return errHandler }},
		"panic":           {fail: func() error { panic(errHandler) }},
		"Revoked commits": {fail: func() error { return errHandler }, listener: consumer.Listener{Revoked: commitAll}},
	} {
		t.Run(name, func(t *testing.T) {
			config := s.config(t, unique("g"))
			config.MaxPollRecords = 15
			var failure any
			func() {
				defer func() {
					if panicked := recover(); panicked != nil {
						failure = panicked
					}
				}()
				failure = manualLoop(testenv.Context(t), config, consumer.Subscription{Topics: []string{tp.Topic}, Listener: test.listener}, func(r consumer.Record) error {
					if r.Offset == 20 {
						return test.fail()
					}
					return nil
				})
			}()
			wantError(t, failure.(error), errHandler)
			if got, found := committed(t, open(t, config), tp)[tp]; !found || got < 6 || got > 20 {
				t.Fatalf("committed %d (%v); want the start of the poll that has record 20", got, found)
			}
		})
	}
}

func closeCommitsWhatWasConfirmed(t *testing.T, s site) {
	tp := s.newPartition(t, 100)
	for name, test := range map[string]struct {
		then func(context.Context, *consumer.Consumer) error
		want int64
	}{
		"nothing":        {func(context.Context, *consumer.Consumer) error { return nil }, 9},
		"a commit":       {func(ctx context.Context, c *consumer.Consumer) error { return c.CommitSync(ctx, nil) }, 10},
		"CommitAndClose": {func(ctx context.Context, c *consumer.Consumer) error { return c.CommitAndClose(ctx) }, 10},
		"a seek":         {func(_ context.Context, c *consumer.Consumer) error { return c.Seek(tp, 50) }, 50},
		"a seek back":    {func(_ context.Context, c *consumer.Consumer) error { return c.Seek(tp, 3) }, 3},
		"a commit of given offsets": {func(ctx context.Context, c *consumer.Consumer) error {
			return c.CommitSync(ctx, consumer.Offsets{tp: 10})
		}, 10},
		"Assign drops the partition": {func(_ context.Context, c *consumer.Consumer) error { return c.Assign() }, 9},
		"a cancelled poll": {func(ctx context.Context, c *consumer.Consumer) error {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			_, err := c.Poll(ctx)
			return differs(errors.Is(err, context.Canceled), true)
		}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, config := testenv.Context(t), s.config(t, unique("g"))
			config.MaxPollRecords = 1
			c := assigned(t, config, tp)
			wantNext(t, c, tp, 0, 10)
			testenv.Must(t, errors.Join(test.then(ctx, c), c.Close(ctx)))
			wantEqual(t, "committed", committed(t, open(t, config), tp), consumer.Offsets{tp: test.want})
		})
	}
}
