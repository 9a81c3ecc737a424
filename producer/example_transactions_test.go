package producer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
)

// The loop of the manual. A reader of committed records sees each word once.
func Example_transactions() {
	zooKeeper, stop := testcluster.ForExample("words", "tea", "rice")
	defer stop()

	ctx, cancel := context.WithCancel(context.Background())
	reading, writing := consumer.DefaultConfig(), producer.DefaultConfig()
	reading.ZooKeeper, reading.Membership, writing.ZooKeeper = zooKeeper, consumer.CoordinatorMembership, zooKeeper
	var shouting sync.WaitGroup
	defer shouting.Wait()
	defer cancel()
	shouting.Go(func() {
		if err := shout(ctx, reading, writing, "1"); !errors.Is(err, context.Canceled) {
			log.Fatal(err)
		}
	})

	listening := reading
	listening.Reset = consumer.Earliest
	c, err := consumer.New(ctx, listening)
	if err == nil {
		err = c.Subscribe(consumer.Subscription{Topics: []string{"shouts"}})
	}
	for heard := 0; heard < 2 && err == nil; {
		var shouts []consumer.Record
		shouts, err = c.Poll(ctx)
		for _, record := range shouts {
			fmt.Println(string(record.Value))
		}
		heard += len(shouts)
	}
	if err != nil {
		log.Fatal(err)
	}
	if err := c.Close(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// TEA
	// RICE
}

// shout copies "words" to "shouts" in capitals, each exactly once, until ctx ends or something fails.
func shout(ctx context.Context, reading consumer.Config, writing producer.Config, instance string) (err error) {
	reading.Group, reading.AutoCommit, reading.Reset = "shouters", false, consumer.Earliest
	writing.TransactionalID = "shouter-" + instance
	p, err := producer.New(ctx, writing)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()
	c, err := consumer.New(ctx, reading)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close(context.WithoutCancel(ctx))) }()

	err = c.Subscribe(consumer.Subscription{Topics: []string{"words"}})
	for err == nil {
		err = c.Transact(ctx, p, func(words []consumer.Record) error {
			for _, word := range words {
				if err := p.Send(ctx, producer.Record{Topic: "shouts", Key: word.Key, Value: bytes.ToUpper(word.Value)}, nil); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}
