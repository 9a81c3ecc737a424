package producer_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

func TestHooksCountEachTryAndEachRecordOnce(t *testing.T) {
	c, ctx := testcluster.Start(t, 0, nil), testenv.Context(t)
	var requests atomic.Int32
	addTapped(t, c, func(call fakebroker.Call, forward func() kmsg.Response) kmsg.Response {
		if requests.Add(1) == 1 {
			return refuse(call, kerr.NotEnoughReplicas)
		}
		return forward()
	})
	c.CreateTopic("t", 1, 1, map[string]string{"max.message.bytes": "1000"})
	var retried, accepted, delivered, failed atomic.Int64
	config := configOf(t, viaZooKeeper(c), "linger.ms=100000")
	config.Hooks.Attempt = func(e producer.AttemptEvent) {
		if errors.Is(e.Err, kerr.NotEnoughReplicas) {
			retried.Add(int64(e.Records))
		} else if e.Err == nil && e.Topic == "t" && e.Broker == 1 {
			accepted.Add(int64(e.Records))
		}
	}
	config.Hooks.Outcome = func(e producer.OutcomeEvent) {
		if e.Err == nil {
			delivered.Add(int64(e.Records))
		} else if errors.Is(e.Err, producer.ErrTooLarge) && e.Bytes > 2000 {
			failed.Add(int64(e.Records))
		}
	}
	p, err := producer.New(ctx, config)
	testenv.Must(t, err)
	for number := range 10 {
		testenv.Must(t, p.Send(ctx, numbered("t", number), nil))
	}
	testenv.WantEqual(t, "records that linger", p.Buffered(), 10)
	testenv.Must(t, p.Flush(ctx))
	testenv.Must(t, p.Send(ctx, producer.Record{Topic: "t", Value: make([]byte, 2000)}, nil))
	wantError(t, p.Close(ctx), producer.ErrTooLarge, "")
	testenv.WantEqual(t, "retried, accepted, delivered, failed and buffered",
		[]int64{retried.Load(), accepted.Load(), delivered.Load(), failed.Load(), int64(p.Buffered())}, []int64{10, 10, 10, 1, 0})
}
