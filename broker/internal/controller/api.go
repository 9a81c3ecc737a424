package controller

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// propagationTimeout is how long a response waits for the brokers to hear of the change. One that
// cannot be reached must not hold it up for longer.
const propagationTimeout = 2 * time.Second

var errNotController = kafka.Refuse(kerr.NotController, "this broker is not the controller")

// ControlledShutdown moves leadership away from a broker, and returns what it still leads.
func (c *Controller) ControlledShutdown(ctx context.Context, id int32, epoch int64) ([]kafka.TopicPartition, error) {
	items, err := c.submit(ctx, request{Kind: kindControlledShutdown, Broker: id, BrokerEpoch: epoch})
	remaining := make([]kafka.TopicPartition, len(items))
	for i, e := range items {
		remaining[i] = e.TopicPartition
	}
	return remaining, err
}

// Election is a kind of election that an administrator can ask for.
type Election requestKind

// The kinds of Election. Machine has a method for each.
const (
	Preferred  = Election(kindElectPreferred)
	Unclean    = Election(kindElectUnclean)
	AcceptLoss = Election(kindAcceptLoss)
)

// ElectLeaders holds an election, and gives each partition's outcome.
// Nil stands for all partitions that need one.
func (c *Controller) ElectLeaders(ctx context.Context, partitions []kafka.TopicPartition, election Election) (map[kafka.TopicPartition]error, error) {
	req := request{Kind: requestKind(election)}
	if partitions != nil {
		req.Partitions = make([]partitionItem, len(partitions))
	}
	for i, tp := range partitions {
		req.Partitions[i].TopicPartition = tp
	}
	return outcomes(c.submit(ctx, req))
}

// AlterReassignments starts to move partitions, and cancels the moves of those whose target is nil.
func (c *Controller) AlterReassignments(ctx context.Context, targets map[kafka.TopicPartition][]int32) (map[kafka.TopicPartition]error, error) {
	req := request{Kind: kindReassign}
	for tp, target := range targets {
		req.Partitions = append(req.Partitions, partitionItem{Move: Move{TopicPartition: tp, Replicas: target}})
	}
	return outcomes(c.submit(ctx, req))
}

func outcomes(items []partitionItem, err error) (map[kafka.TopicPartition]error, error) {
	byPartition := make(map[kafka.TopicPartition]error, len(items))
	for _, e := range items {
		byPartition[e.TopicPartition] = e.Error.err()
	}
	return byPartition, err
}

// Reassignments lists the moves in progress.
func (c *Controller) Reassignments(ctx context.Context) ([]Move, error) {
	items, err := c.submit(ctx, request{Kind: kindListReassignments})
	moves := make([]Move, len(items))
	for i, e := range items {
		moves[i] = e.Move
	}
	return moves, err
}

// AwaitBrokers waits, briefly at most, until all brokers have heard of what ZooKeeper now holds.
func (c *Controller) AwaitBrokers(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*propagationTimeout)
	defer cancel()
	_, err := c.submit(ctx, request{Kind: kindAwaitBrokers})
	return err
}

// DeletesTopics is the setting delete.topic.enable.
func (c *Controller) DeletesTopics() bool { return c.options.DeleteTopics }

// submit has the controller carry out a request, wherever it is.
func (c *Controller) submit(ctx context.Context, req request) ([]partitionItem, error) {
	req.Version = requestVersion
	r, err := response{}, errNotController
	if t := c.term.Load(); t != nil {
		r, err = t.handle(ctx, req)
	}
	if errors.Is(err, errNotController) {
		r, err = c.forward(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	return r.Partitions, r.Error.err()
}
