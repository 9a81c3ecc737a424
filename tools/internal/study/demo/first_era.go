package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/tools/internal/znodes"
)

func (s *story) showZnodes(ctx context.Context, roots ...string) error {
	return s.Show(func(w io.Writer) (err error) {
		for _, root := range roots {
			err = errors.Join(err, znodes.PrintTree(ctx, w, s.conn.Reader, root))
		}
		return err
	})
}

func (s *story) showBrokers(ctx context.Context) error {
	s.Say("ZooKeeper is at %s.", s.cluster.ZooKeeper)
	return s.showZnodes(ctx, "/brokers/ids", "/controller")
}

func (s *story) createTopic(ctx context.Context) error {
	if _, err := topics.Create(ctx, s.conn, topics.Spec{Name: topic, Partitions: partitions, ReplicationFactor: brokers}); err != nil {
		return err
	}
	if err := topics.AwaitLeaders(ctx, s.conn, topic); err != nil {
		return err
	}
	return s.showZnodes(ctx, "/brokers/topics/"+topic)
}

func (s *story) produce(ctx context.Context) error {
	config := producer.DefaultConfig()
	config.ZooKeeper, config.Acks = s.cluster.ZooKeeper, producer.AcksAll
	sender, err := producer.New(ctx, config)
	if err != nil {
		return err
	}
	results, failures := make([]producer.Result, records), make([]error, records)
	for i := 0; i < records && err == nil; i++ {
		value := fmt.Sprintf("order %d", i)
		s.sent = append(s.sent, value)
		record := producer.Record{Topic: topic, Key: fmt.Appendf(nil, "key-%d", i), Value: []byte(value)}
		err = sender.Send(ctx, record, func(result producer.Result, err error) { results[i], failures[i] = result, err })
	}
	if err := errors.Join(err, sender.Close(ctx), errors.Join(failures...)); err != nil {
		return err
	}
	var counts [partitions]int
	for _, result := range results {
		counts[result.Partition]++
	}
	s.Say("It sent %d records with acks=all. Their keys spread them over the partitions as %v.", records, counts)
	return nil
}

func (s *story) showSegments(context.Context) error {
	dir := filepath.Join(s.cluster.Broker(1).LogDir, kafka.TopicPartition{Topic: topic}.String())
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	s.Say("%s", dir)
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return err
		}
		s.Say("  %-32s %5d bytes", file.Name(), info.Size())
	}
	return nil
}

func (s *story) consumeInZooKeeper(ctx context.Context) (err error) {
	config := consumer.DefaultConfig()
	config.ZooKeeper, config.Group, config.ConsumerID = s.cluster.ZooKeeper, group, "c1"
	config.Reset, config.AutoCommit = consumer.Earliest, false
	member, err := consumer.New(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, member.Close(ctx)) }()
	if err := member.Subscribe(consumer.Subscription{Topics: []string{topic}}); err != nil {
		return err
	}
	if s.before, err = poll(ctx, member, partitions*readEarly, readEarly); err != nil {
		return err
	}
	if err := member.CommitSync(ctx, consumer.After(s.before)); err != nil {
		return err
	}
	s.Say("It worked through the first %d records of each partition.", readEarly)
	return s.showZnodes(ctx, "/consumers/"+group)
}
