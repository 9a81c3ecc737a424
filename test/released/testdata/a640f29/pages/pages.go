// Package pages holds the Go code on the manual's pages, word for word, and the names in their text.
package pages

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/consumer/sqloffsets"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/serde"
	"github.com/gregor/gregor/zkmeta"
)

func produce(ctx context.Context, key, value []byte) error {
	config := producer.DefaultConfig()
	config.ZooKeeper = "localhost:2181" // or config.Bootstrap = []string{"localhost:9092"}
	config.Acks, config.Idempotent = producer.AcksAll, true
	p, err := producer.New(ctx, config)
	if err != nil {
		return err
	}
	err = p.Send(ctx, producer.Record{Topic: "haha", Key: key, Value: value}, func(at producer.Result, err error) {
		fmt.Println(at.Topic, at.Partition, at.Offset, err)
	})
	return errors.Join(err, p.Close(ctx))
}

func consume(ctx context.Context, bill func([]consumer.Record)) error {
	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group = "localhost:2181", "billing" // or config.Bootstrap
	config.Reset = consumer.Earliest                             // or a new group reads only what is written from now on
	c, err := consumer.New(ctx, config)
	if err != nil {
		return err
	}
	defer c.Close(context.WithoutCancel(ctx))
	if err := c.Subscribe(consumer.Subscription{Topics: []string{"orders"}}); err != nil {
		return err
	}
	for {
		records, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		bill(records)
	}
}

func process(ctx context.Context, db *sql.DB, c *consumer.Consumer, insertBills func(*sql.Tx, []consumer.Record) error) error {
	store, err := sqloffsets.Open(ctx, db, "billing") // MySQL, MariaDB or SQLite; bring your own driver
	err = c.Subscribe(consumer.Subscription{Topics: []string{"orders"}, Listener: store.Listener()})
	records, err := c.Poll(ctx)
	err = store.Process(ctx, c, records, func(tx *sql.Tx) error { return insertBills(tx, records) })
	return err
}

func names(p *producer.Producer, c *consumer.Consumer, conn *zkmeta.Conn, watcher *zkmeta.Watcher, pc producer.Config, cc consumer.Config) {
	_, _, _, _ = p.Send, p.SendSync, p.Flush, p.Close
	_, _, _, _, _ = pc.Apply, pc.Logger, pc.Partitioner, producer.ScalaHashCode, producer.AnyPartition
	_, _, _, _ = producer.NewTopic[string, string], serde.String{}, serde.Bytes{}, serde.JSON[int]{}
	_ = []error{producer.ErrTooLarge, producer.ErrBufferFull, producer.ErrTimeout, producer.ErrClosed}

	_, _, _, _, _, _, _ = c.Assign, c.Subscribe, c.Poll, c.Pause, c.Position, c.Committed, c.Close
	_, _, _, _, _, _ = c.Seek, c.SeekToBeginning, c.SeekToEnd, c.SeekToTime, c.CommitSync, c.CommitAsync
	_, _, _, _ = cc.Apply, cc.Logger, consumer.NewStreams, consumer.Decoder[string, string]{}
	_ = consumer.Listener{Assigned: nil, Revoked: nil, Lost: nil}
	_ = []error{consumer.ErrFenced, consumer.ErrNoOffset, consumer.ErrOffsetOutOfRange, sqloffsets.ErrFenced}

	_, _, _, _, _, _ = conn.Brokers, conn.Controller, conn.TopicNames, conn.Topics, conn.PartitionStates, conn.Config
	_, _, _, _, _, _ = conn.Groups, conn.Members, conn.Owners, conn.GroupOffsets, conn.Watch, watcher.Changed
	_, _, _, _, _, _ = conn.CreateTopic, conn.UpdateTopic, conn.RequestDelete, conn.UpdateConfig, conn.CommitOffsets, conn.DeleteGroup
	_, _, _, _, _, _, _ = conn.Get, conn.Children, conn.Stat, conn.Create, conn.Put, conn.DeleteTree, conn.Multi
	_, _, _, _ = zkmeta.Dial, conn.Unsure, conn.AwaitSure, conn.Lost
}
