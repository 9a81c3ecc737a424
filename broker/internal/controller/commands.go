package controller

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/topicadmin"
	"github.com/gregor/gregor/zkmeta"
)

// tellingPatience is how long an answer waits for the brokers to hear of the change. One that
// cannot be reached must not hold it up for longer.
const tellingPatience = 2 * time.Second

var errNotController = topicadmin.Refuse(kerr.NotController, "this broker is not the controller")

// do runs start on the machine. Once its effects are written and the brokers have been told, it
// runs finish there too. After an error, either may still run, so their results must not be read.
func (c *Controller) do(ctx context.Context, start, finish func(*Machine)) error {
	t := c.term.Load()
	if t == nil {
		return errNotController
	}
	deadline := time.Now().Add(tellingPatience)
	cmd := &command{start: start, finished: make(chan struct{}), done: func(m *Machine) bool {
		done := finish == nil || m.AllTold() || time.Now().After(deadline)
		if done && finish != nil {
			finish(m)
		}
		return done
	}}
	for commands := t.commands; ; commands = nil {
		select {
		case commands <- cmd:
		case <-cmd.finished:
			return nil
		case <-t.ended:
			return errNotController
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ControlledShutdown moves leadership away from a broker, and returns what it still leads.
func (c *Controller) ControlledShutdown(ctx context.Context, id int32, epoch int64) ([]kafka.TopicPartition, error) {
	var refusal error
	var remaining []kafka.TopicPartition
	err := c.do(ctx, func(m *Machine) { refusal = m.ShutDown(id, epoch) }, func(m *Machine) { remaining = m.StillLed(id) })
	if err != nil {
		return nil, err
	}
	return remaining, refusal
}

// ElectLeaders holds a preferred or an unclean election, and gives each partition's outcome.
// Nil stands for all partitions that need one.
func (c *Controller) ElectLeaders(ctx context.Context, partitions []kafka.TopicPartition, unclean bool) (map[kafka.TopicPartition]error, error) {
	elect := (*Machine).ElectPreferred
	if unclean {
		elect = (*Machine).ElectUnclean
	}
	needsElection := func(p *partition) bool {
		return p.state.Leader == zkmeta.NoLeader || !unclean && p.state.Leader != p.replicas[0]
	}
	outcomes := map[kafka.TopicPartition]error{}
	start := func(m *Machine) {
		if partitions == nil {
			m.eachPartition(func(p *partition) {
				if needsElection(p) {
					partitions = append(partitions, p.TopicPartition)
				}
			})
		}
		for _, tp := range partitions {
			outcomes[tp] = elect(m, tp)
		}
	}
	finish := func(m *Machine) {
		for tp, refusal := range outcomes {
			if p := m.partition(tp); refusal == nil && p != nil && needsElection(p) {
				// The ISR changed meanwhile, or a replica has yet to answer.
				if outcomes[tp] = elect(m, tp); outcomes[tp] == nil {
					outcomes[tp] = topicadmin.Refuse(kerr.RequestTimedOut, "the election for %s is still under way", tp)
				}
			}
		}
	}
	if err := c.do(ctx, start, finish); err != nil {
		return nil, err
	}
	return outcomes, nil
}

// AlterReassignments starts to move partitions, and cancels the moves of those whose target is nil.
func (c *Controller) AlterReassignments(ctx context.Context, targets map[kafka.TopicPartition][]int32) (map[kafka.TopicPartition]error, error) {
	outcomes := make(map[kafka.TopicPartition]error, len(targets))
	start := func(m *Machine) {
		for tp, target := range targets {
			outcomes[tp] = m.Reassign(tp, target)
		}
	}
	finish := func(m *Machine) {
		for tp, refusal := range outcomes {
			if refusal == nil && m.unreadable.has(tp.Topic) {
				outcomes[tp] = unwritableTopic(tp.Topic)
			}
		}
	}
	if err := c.do(ctx, start, finish); err != nil {
		return nil, err
	}
	return outcomes, nil
}

// Reassignments lists the moves in progress.
func (c *Controller) Reassignments(ctx context.Context) ([]Move, error) {
	var moves []Move
	if err := c.do(ctx, func(m *Machine) { moves = m.Moves() }, nil); err != nil {
		return nil, err
	}
	return moves, nil
}

// DeletesTopics is the setting delete.topic.enable.
func (c *Controller) DeletesTopics() bool { return c.options.DeleteTopics }

// AwaitBrokers waits, briefly at most, until all brokers have heard of what ZooKeeper now holds.
// Anywhere but on the controller it gives kerr.NotController.
func (c *Controller) AwaitBrokers(ctx context.Context) error {
	return c.do(ctx, func(*Machine) {}, func(*Machine) {})
}
