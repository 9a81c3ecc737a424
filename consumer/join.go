package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gregor/gregor/internal/kafka"
)

// Subscribe joins the group, in the background. Partitions arrive and leave only inside Poll, so
// keep polling: the other members wait for one that does not. Without a Group, the consumer
// takes every partition for itself. A consumer subscribes once.
//
// With NoSkip it first notes where the logs end, which takes up to the connect timeout.
func (c *Consumer) Subscribe(subscription Subscription) error {
	filter, err := subscription.filter()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.mode == closed:
		return ErrClosed
	case c.mode != idle:
		return errors.New("the consumer has subscribed or assigned already; make a new one")
	}
	join(context.Background(), []*Consumer{c}, filter, subscription.Listener)
	return nil
}

// join starts the one membership of the given streams.
func join(ctx context.Context, streams []*Consumer, filter topicFilter, listener Listener) {
	var held []*assignment
	for _, c := range streams {
		c.mode, c.listener = subscribed, listener
		c.isMember.Store(true)
		held = append(held, c.assignment)
	}
	config, shared := streams[0].config, streams[0].shared
	view := topicView{config: config, filter: filter, cluster: shared.cluster}
	if config.Reset == NoSkip {
		shared.origin.noteEnds(ctx, view)
	}
	var run func(context.Context)
	farewell := func(context.Context) error { return nil }
	switch {
	case config.Group == "":
		run = soloReader{topicView: view, assignment: held[0]}.run
	case config.Membership == ZooKeeperMembership:
		run = (&zkMember{config: config, filter: filter, streams: held, store: shared.store, log: config.Logger}).run
	default:
		member := newGroupMember(view, held[0], streams[0].pollTimer)
		run, farewell = member.run, member.leave
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		shared.origin.dropCommittedTopics(ctx, shared.store)
		run(ctx)
	})
	shared.leave = func(ctx context.Context) error {
		stop()
		running.Wait()
		return farewell(ctx)
	}
}

// Assign reads exactly these partitions, without joining a group. A later call replaces them;
// those that stay keep their positions. With a Group, offsets are still read and committed.
// It does not ask the cluster: a partition that does not exist is an error from Poll.
func (c *Consumer) Assign(partitions ...TopicPartition) error {
	for _, tp := range partitions {
		if err := validatePartition(tp); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.mode {
	case closed:
		return ErrClosed
	case subscribed:
		return errors.New("the consumer has subscribed, so the group assigns its partitions")
	}
	c.mode = manual
	if dropped := c.assignment.replace(partitions); c.config.commitsAutomatically() {
		c.commits.add(commit{offsets: dropped, retry: true, done: c.noteAutoCommit})
	}
	return nil
}

func validatePartition(tp TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("partition %d of topic %s: partitions count from 0", tp.Partition, tp.Topic)
	}
	return kafka.ValidateTopic(tp.Topic)
}

// Assignment returns the partitions that the consumer holds, sorted. After Subscribe, it has none
// until Poll takes some up.
func (c *Consumer) Assignment() []TopicPartition { return c.buffer.partitions() }

// MemberID is the consumer's name in its group: the thread id in its owner znodes, or the id
// that the coordinator gave it. It is empty while the consumer is not a member.
func (c *Consumer) MemberID() string { return c.assignment.whoAmI().name }

// Partitions lists a topic's partitions, as for Assign. It fails if the topic does not exist.
func (c *Consumer) Partitions(ctx context.Context, topic string) ([]TopicPartition, error) {
	return c.shared.cluster.TopicPartitions(ctx, topic)
}
