package controller

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
)

// tellingPatience is how long a report waits for the brokers to hear of the change. One that
// cannot be reached must not hold it up for longer.
const tellingPatience = 2 * time.Second

var errNotController = topics.Refuse(kerr.NotController, "this broker is not the controller")

// ControlledShutdown moves leadership away from a broker, and returns what it still leads.
func (c *Controller) ControlledShutdown(ctx context.Context, id int32, epoch int64) ([]kafka.TopicPartition, error) {
	entries, err := c.submit(ctx, order{Kind: orderShutDown, Broker: id, BrokerEpoch: epoch})
	remaining := make([]kafka.TopicPartition, len(entries))
	for i, e := range entries {
		remaining[i] = e.TopicPartition
	}
	return remaining, err
}

// ElectLeaders holds a preferred or an unclean election, and gives each partition's outcome.
// Nil stands for all partitions that need one.
func (c *Controller) ElectLeaders(ctx context.Context, partitions []kafka.TopicPartition, unclean bool) (map[kafka.TopicPartition]error, error) {
	o := order{Kind: orderElectPreferred}
	if unclean {
		o.Kind = orderElectUnclean
	}
	if partitions != nil {
		o.Partitions = make([]entry, len(partitions))
	}
	for i, tp := range partitions {
		o.Partitions[i].TopicPartition = tp
	}
	return outcomes(c.submit(ctx, o))
}

// AlterReassignments starts to move partitions, and cancels the moves of those whose target is nil.
func (c *Controller) AlterReassignments(ctx context.Context, targets map[kafka.TopicPartition][]int32) (map[kafka.TopicPartition]error, error) {
	o := order{Kind: orderReassign}
	for tp, target := range targets {
		o.Partitions = append(o.Partitions, entry{Move: Move{TopicPartition: tp, Replicas: target}})
	}
	return outcomes(c.submit(ctx, o))
}

func outcomes(entries []entry, err error) (map[kafka.TopicPartition]error, error) {
	byPartition := make(map[kafka.TopicPartition]error, len(entries))
	for _, e := range entries {
		byPartition[e.TopicPartition] = e.Fault.err()
	}
	return byPartition, err
}

// Reassignments lists the moves in progress.
func (c *Controller) Reassignments(ctx context.Context) ([]Move, error) {
	entries, err := c.submit(ctx, order{Kind: orderListMoves})
	moves := make([]Move, len(entries))
	for i, e := range entries {
		moves[i] = e.Move
	}
	return moves, err
}

// AwaitBrokers waits, briefly at most, until all brokers have heard of what ZooKeeper now holds.
func (c *Controller) AwaitBrokers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*tellingPatience)
	defer cancel()
	_, err := c.submit(ctx, order{Kind: orderAwaitBrokers})
	return err
}

// DeletesTopics is the setting delete.topic.enable.
func (c *Controller) DeletesTopics() bool { return c.options.DeleteTopics }

// submit has the controller carry out an order, wherever it is.
func (c *Controller) submit(ctx context.Context, o order) ([]entry, error) {
	o.Version = orderVersion
	r, err := report{}, errNotController
	if t := c.term.Load(); t != nil {
		r, err = t.obey(ctx, o)
	}
	if errors.Is(err, errNotController) {
		r, err = c.ask(ctx, o)
	}
	if err != nil {
		return nil, err
	}
	return r.Partitions, r.Fault.err()
}
