// Application is a program of another module that uses Gregor's libraries.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
)

func main() {
	ctx, zooKeeper := context.Background(), os.Args[1]
	if err := send(ctx, zooKeeper); err != nil {
		log.Fatal(err)
	}
	if err := receive(ctx, zooKeeper); err != nil {
		log.Fatal(err)
	}
}

func send(ctx context.Context, zooKeeper string) error {
	config := producer.DefaultConfig()
	config.ZooKeeper = zooKeeper
	p, err := producer.New(ctx, config)
	if err != nil {
		return err
	}
	_, err = p.SendSync(ctx, producer.Record{Topic: "haha", Value: []byte("hello")})
	return errors.Join(err, p.Close(ctx))
}

func receive(ctx context.Context, zooKeeper string) error {
	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group, config.Reset = zooKeeper, "jd-group", consumer.Earliest
	c, err := consumer.New(ctx, config)
	if err != nil {
		return err
	}
	if err := c.Subscribe(consumer.Subscription{Topics: []string{"haha"}}); err != nil {
		return errors.Join(err, c.Close(ctx))
	}
	records, err := c.Poll(ctx)
	for _, record := range records {
		fmt.Printf("%s at %d: %s\n", record.TopicPartition(), record.Offset, record.Value)
	}
	return errors.Join(err, c.CommitAndClose(ctx))
}
