package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/tools/internal/migrate"
)

func (s *story) migrate(ctx context.Context) error {
	config := route.DefaultConfig()
	config.ZooKeeper = s.cluster.ZooKeeper
	// There is no quiet period, since the only consumer was ours.
	options := migrate.Options{Selection: migrate.Selection{Groups: []string{group}}, Journal: filepath.Join(s.cluster.Dir, "journal")}
	migration, err := migrate.Open(ctx, config, options)
	if err != nil {
		return err
	}
	defer migration.Close()

	s.Say("$ gregor migrate apply --zookeeper %s --group %s --quiet-period 0s", s.cluster.ZooKeeper, group)
	applied, err := migration.Apply(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(s.Show(applied.Print), applied.Err()); err != nil {
		return err
	}
	verified, err := migration.Verify(ctx)
	if err != nil {
		return err
	}
	s.Quote("\n")
	s.Say("$ gregor migrate verify --zookeeper %s --group %s", s.cluster.ZooKeeper, group)
	s.Say("%s.", verified.Summary)
	return verified.Err()
}

// readThroughBrokers runs a consumer that knows nothing of ZooKeeper until it has count records.
func (s *story) readThroughBrokers(ctx context.Context, config consumer.Config, count int, begin func(*consumer.Consumer) error) (read []consumer.Record, err error) {
	config.Bootstrap = s.cluster.Bootstrap()
	reader, err := consumer.New(ctx, config)
	if err != nil {
		return nil, err
	}
	if err = begin(reader); err == nil {
		read, err = poll(ctx, reader, count, math.MaxInt64)
	}
	return read, errors.Join(err, reader.CommitAndClose(ctx))
}

func (s *story) showOffsetRecords(ctx context.Context) error {
	offsetsTopic, err := s.conn.Topic(ctx, kafka.OffsetsTopic)
	if err != nil {
		return err
	}
	count := int32(len(offsetsTopic.Replicas))
	home := kafka.TopicPartition{Topic: kafka.OffsetsTopic, Partition: kafka.PartitionByHashCode(group, count)}
	s.Say("abs(%q.hashCode()) %% %d = %d, so in %s:", group, count, home.Partition, home)

	config := consumer.DefaultConfig()
	config.Reset = consumer.Earliest
	commits, err := s.readThroughBrokers(ctx, config, partitions, func(reader *consumer.Consumer) error { return reader.Assign(home) })
	if err != nil {
		return err
	}
	for _, commit := range commits {
		entry, err := offsetlog.Decode(commit.Key, commit.Value)
		if err != nil {
			return err
		}
		s.Quote(fmt.Sprintf("  %d  %s", commit.Offset, entry))
	}
	return nil
}

func (s *story) consumeInKafka(ctx context.Context) (err error) {
	config := consumer.DefaultConfig()
	config.Group, config.Reset = group, consumer.NoReset // Without the migrated offsets it would fail, not guess.
	s.after, err = s.readThroughBrokers(ctx, config, records-len(s.before), func(member *consumer.Consumer) error {
		return member.Subscribe(consumer.Subscription{Topics: []string{topic}})
	})
	if err != nil {
		return err
	}
	for partition := range int32(partitions) {
		if i := slices.IndexFunc(s.after, func(record consumer.Record) bool { return record.Partition == partition }); i >= 0 {
			s.Say("%s resumed at offset %d, with %q.", s.after[i].TopicPartition(), s.after[i].Offset, s.after[i].Value)
		}
	}
	return nil
}

func (s *story) check(context.Context) error {
	timesRead := map[string]int{}
	for _, record := range slices.Concat(s.before, s.after) {
		timesRead[string(record.Value)]++
	}
	var lost, repeated int
	for _, value := range s.sent {
		lost += max(0, 1-timesRead[value])
		repeated += max(0, timesRead[value]-1)
	}
	s.Say("%d sent; %d read before the migration and %d after it; %d lost, %d repeated.", len(s.sent), len(s.before), len(s.after), lost, repeated)
	if lost+repeated > 0 {
		return fmt.Errorf("%d records were lost and %d repeated", lost, repeated)
	}
	return nil
}
