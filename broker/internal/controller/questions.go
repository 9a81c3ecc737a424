package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/zkmeta"
)

// ask passes an order to a controller elsewhere, through ZooKeeper.
func (c *Controller) ask(ctx context.Context, o order) (r report, err error) {
	question, err := json.Marshal(o)
	if err != nil {
		return r, err
	}
	conn, err := c.options.ZooKeeper(ctx)
	if err != nil {
		return r, err
	}
	switch answer, err := roles.AskController(ctx, conn, question); {
	case errors.Is(err, zkmeta.ErrTooLarge):
		return r, errTooManyPartitions
	case errors.Is(err, zkmeta.ErrSessionLost):
		return r, topics.Refuse(kerr.NotController, "the controller cannot be reached from this broker: %v", err)
	case err != nil:
		return r, err
	default:
		return r, json.Unmarshal(answer, &r)
	}
}

var errTooManyPartitions = topics.Refuse(kerr.NotController, "the request or its answer is too large to be passed on; name fewer partitions")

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
