package producer_test

import (
	"bytes"
	"context"
	"errors"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
)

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
