package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// forward passes a request to a controller elsewhere, through ZooKeeper.
func (c *Controller) forward(ctx context.Context, req request) (r response, err error) {
	data, err := json.Marshal(req)
	if err != nil {
		return r, err
	}
	conn, err := c.options.ZooKeeper(ctx)
	if err != nil {
		return r, err
	}
	switch answer, err := roles.ForwardToController(ctx, conn, data); {
	case errors.Is(err, zkmeta.ErrTooLarge):
		return r, errTooManyPartitions
	case errors.Is(err, zkmeta.ErrSessionLost):
		return r, kafka.Refuse(kerr.NotController, "the controller cannot be reached from this broker: %v", err)
	case err != nil:
		return r, err
	default:
		return r, json.Unmarshal(answer, &r)
	}
}

var errTooManyPartitions = kafka.Refuse(kerr.NotController, "the request or its answer is too large to be passed on; name fewer partitions")

// serveForwarded carries out the requests that come through ZooKeeper, until ctx ends.
func (t *term) serveForwarded(ctx context.Context) error {
	watcher := t.conn.Watch()
	defer watcher.Close()
	for {
		nodes, err := t.zk.ForwardedRequests(ctx, watcher.Reader)
		if t.tolerate(err) != nil {
			return err
		}
		var answering errgroup.Group
		answering.SetLimit(topicsInFlight)
		for _, node := range nodes {
			answering.Go(func() error { return t.tolerate(t.respond(ctx, node)) })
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

func (t *term) respond(ctx context.Context, node zkmeta.Node) (err error) {
	reply := func(r response) error {
		r.Version = requestVersion
		answer, err := json.Marshal(r)
		if err != nil {
			return err
		}
		return t.zk.Respond(ctx, node, answer)
	}
	var req request
	if json.Unmarshal(node.Data, &req) != nil || req.Version != requestVersion {
		return reply(response{Error: errorOf(fmt.Errorf("%s holds no request of version %d: %w", node.Path, requestVersion, kerr.InvalidRequest))})
	}
	r, err := t.handle(ctx, req)
	if err != nil {
		return err // The next controller will answer.
	}
	if err = reply(r); errors.Is(err, zkmeta.ErrTooLarge) {
		return reply(response{Error: errorOf(errTooManyPartitions)})
	}
	return err
}
