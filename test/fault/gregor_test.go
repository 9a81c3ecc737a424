//go:build interop

package fault

import (
	"context"
	"errors"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// gregorSender finds leaders in ZooKeeper, as the clients of the first era do.
type gregorSender struct {
	rig      *rig
	producer *producer.Producer
}

func newGregorSender(r *rig) gregorSender {
	config := producer.DefaultConfig()
	config.ZooKeeper, config.Logger = r.ZooKeeper, r.clientLog
	if r.acksOne {
		config.Acks = producer.AcksLeader
	}
	p, err := producer.New(testenv.Context(r.t), config)
	testenv.Must(r.t, err)
	return gregorSender{r, p}
}

func (s gregorSender) send(ctx context.Context, partition int32, value []byte, done func(int64, error)) {
	record := producer.Record{Topic: topic, Partition: &partition, Value: value}
	if err := s.producer.Send(ctx, record, func(result producer.Result, err error) { done(result.Offset, err) }); err != nil {
		done(-1, err)
	}
}

func (s gregorSender) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := s.producer.Close(ctx); err != nil {
		s.rig.t.Errorf("close the producer: %v", err)
	}
}

func (r *rig) consumerConfig(group string) consumer.Config {
	config := consumer.DefaultConfig()
	config.Bootstrap, config.Group, config.Logger = r.Bootstrap(), group, r.clientLog
	if group == zooKeeperGroup {
		config.Bootstrap, config.ZooKeeper = nil, r.ZooKeeper
	}
	if !r.nothingSet {
		config.Reset, config.AutoCommit = consumer.Earliest, false
		config.SessionTimeout, config.HeartbeatInterval, config.ZooKeeperSessionTimeout = memberSession, memberHeartbeat, 2*r.sessionTimeout
	}
	return config
}

// consumeWithGregor runs one member, until the context ends or the member is told to fail.
func (l *load) consumeWithGregor(ctx context.Context, group string) {
	config := l.rig.consumerConfig(group)
	member, err := consumer.New(ctx, config)
	for errors.Is(err, zkmeta.ErrSessionLost) { // So short a session can expire on a busy machine.
		member, err = consumer.New(ctx, config)
	}
	if err != nil {
		if ctx.Err() == nil {
			l.t.Error(err)
		}
		return
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := member.Close(ctx); err != nil {
			l.t.Logf("close a consumer: %v", err)
		}
	}()
	// After a rebalance a member starts from the committed offsets, and owes no commit.
	uncommitted := consumer.Offsets{}
	forget := func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error {
		clear(uncommitted)
		return nil
	}
	if err := member.Subscribe(consumer.Subscription{Topics: []string{topic}, Listener: consumer.Listener{Revoked: forget, Lost: forget}}); err != nil {
		l.t.Error(err)
		return
	}
	for pace := time.Tick(commitInterval); ctx.Err() == nil; <-pace {
		poll, cancel := context.WithTimeout(ctx, time.Second)
		records, err := member.Poll(poll)
		if err != nil && poll.Err() == nil {
			l.t.Errorf("poll: %v", err)
		}
		cancel()
		for _, record := range records {
			select {
			case <-l.failures[group]:
				return
			default:
			}
			l.history.received(group, sighting{record.Partition, record.Offset, parseStamp(record.Value)})
			uncommitted[record.TopicPartition()] = record.Offset + 1
		}
		if !config.AutoCommit {
			l.commitWithGregor(ctx, group, member, uncommitted)
		}
	}
}

func (l *load) commitWithGregor(ctx context.Context, group string, member *consumer.Consumer, uncommitted consumer.Offsets) {
	if len(uncommitted) == 0 {
		return
	}
	offsets := map[int32]int64{}
	for tp, offset := range uncommitted {
		offsets[tp.Partition] = offset
	}
	l.commit(group, offsets, func() bool {
		if member.CommitSync(ctx, uncommitted) != nil {
			return false
		}
		clear(uncommitted)
		return true
	})
}
