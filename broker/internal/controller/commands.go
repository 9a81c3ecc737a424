package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/topicadmin"
	"github.com/gregor/gregor/zkmeta"
)

// tellingPatience is how long a report waits for the brokers to hear of the change. One that
// cannot be reached must not hold it up for longer.
const tellingPatience = 2 * time.Second

var errNotController = topicadmin.Refuse(kerr.NotController, "this broker is not the controller")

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
	_, err := c.submit(ctx, order{Kind: orderNothing})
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

func (c *Controller) ask(ctx context.Context, o order) (r report, err error) {
	question, err := json.Marshal(o)
	if err != nil {
		return r, err
	}
	conn, err := c.options.ZooKeeper(ctx)
	if err != nil {
		return r, err
	}
	switch answer, err := conn.AskController(ctx, question); {
	case errors.Is(err, zkmeta.ErrTooLarge):
		return r, errTooManyPartitions
	case errors.Is(err, zkmeta.ErrSessionLost):
		return r, topicadmin.Refuse(kerr.NotController, "the controller cannot be reached from this broker: %v", err)
	case err != nil:
		return r, err
	default:
		return r, json.Unmarshal(answer, &r)
	}
}

var errTooManyPartitions = topicadmin.Refuse(kerr.NotController, "the request or its answer is too large to be passed on; name fewer partitions")

// answerQuestions carries out the orders that come through ZooKeeper, until ctx ends.
func (t *term) answerQuestions(ctx context.Context) error {
	watcher := t.conn.Watch()
	defer watcher.Close()
	for {
		questions, err := t.mandate.Questions(ctx, watcher.Reader)
		if t.tolerate(err) != nil {
			return err
		}
		var answering errgroup.Group
		answering.SetLimit(topicsInFlight)
		for _, question := range questions {
			answering.Go(func() error { return t.tolerate(t.answer(ctx, question)) })
		}
		if err := answering.Wait(); err != nil {
			return err
		}
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *term) answer(ctx context.Context, question zkmeta.Node) (err error) {
	reply := func(r report) error {
		r.Version = orderVersion
		answer, err := json.Marshal(r)
		if err != nil {
			return err
		}
		return t.mandate.Answer(ctx, question, answer)
	}
	var o order
	if json.Unmarshal(question.Data, &o) != nil || o.Version != orderVersion {
		return reply(report{Fault: faultOf(fmt.Errorf("%s holds no order of version %d: %w", question.Path, orderVersion, kerr.InvalidRequest))})
	}
	r, err := t.obey(ctx, o)
	if err != nil {
		return err // The next controller will answer.
	}
	if err = reply(r); errors.Is(err, zkmeta.ErrTooLarge) {
		return reply(report{Fault: faultOf(errTooManyPartitions)})
	}
	return err
}
