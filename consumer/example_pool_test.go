package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testcluster"
)

// workInPool handles records on eight goroutines, until ctx ends or something fails. The consumer needs TrackDone.
func workInPool(ctx context.Context, c *consumer.Consumer, handle func(consumer.Record) error) error {
	pool, ctx := errgroup.WithContext(ctx)
	pool.SetLimit(8)
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return errors.Join(err, pool.Wait())
		}
		for _, record := range records {
			pool.Go(func() error {
				if err := handle(record); err != nil {
					return err // It is never done, so no commit passes it.
				}
				return c.Done(record)
			})
		}
	}
}

// Salt is billed before rice fails, yet the commit stops at rice.
func ExampleConsumer_Done() {
	zooKeeper, stop := testcluster.ForExample("orders", "tea", "rice", "salt")
	defer stop()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group, config.Reset = zooKeeper, "billing", consumer.Earliest
	config.TrackDone = true
	c, err := consumer.New(ctx, config)
	check(err)
	check(c.Subscribe(consumer.Subscription{Topics: []string{"orders"}}))

	var bills atomic.Int32
	salted, errJam := make(chan struct{}), errors.New("the printer jammed")
	err = workInPool(ctx, c, func(record consumer.Record) error {
		switch string(record.Value) {
		case "rice":
			<-salted
			return errJam
		case "salt":
			close(salted)
		}
		bills.Add(1)
		return nil
	})
	fmt.Println(bills.Load(), "billed; jammed:", errors.Is(err, errJam))
	check(c.Close(ctx))

	next := joinBilling(ctx, zooKeeper)
	records, err := next.Poll(ctx)
	check(err)
	fmt.Println("the next reader starts with", string(records[0].Value))
	check(next.Close(ctx))
	// Output:
	// 2 billed; jammed: true
	// the next reader starts with rice
}
