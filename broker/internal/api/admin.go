package api

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Unlike in Kafka, any broker takes the admin requests. Topics and settings are changed by
// writing znodes, and what needs the controller is passed on to it.

// administer runs a change of znodes, and does not wait for ever if ZooKeeper is away.
func (h *Handler) administer(c *call, change func(context.Context, *zkmeta.Conn) error) error {
	ctx, cancel := c.within(patience)
	defer cancel()
	conn, err := h.ZooKeeper(ctx)
	if err != nil {
		return err
	}
	if err = change(ctx, conn); errors.Is(err, zkmeta.ErrSessionLost) {
		return kafka.Refuse(kerr.RequestTimedOut, "%v; the change may or may not have been made", err)
	}
	return err
}

// administerEach makes one change for each item that has no error yet, and records how it went.
func (h *Handler) administerEach(c *call, errs []error, change func(ctx context.Context, conn *zkmeta.Conn, i int) error) {
	h.administerAtOnce(c, errs, 1, change)
}

// administerAtOnce is administerEach with so many changes in flight, for those whose order does not matter.
func (h *Handler) administerAtOnce(c *call, errs []error, depth int, change func(ctx context.Context, conn *zkmeta.Conn, i int) error) {
	if !slices.Contains(errs, nil) {
		return
	}
	settled := make([]bool, len(errs))
	for i := range errs {
		settled[i] = errs[i] != nil
	}
	err := h.administer(c, func(ctx context.Context, conn *zkmeta.Conn) error {
		return wait.Pipeline(ctx, len(errs), depth, func(_ context.Context, i int) error {
			if settled[i] {
				return nil
			}
			err := change(ctx, conn, i)
			if errors.Is(err, zkmeta.ErrSessionLost) {
				return err
			}
			errs[i], settled[i] = err, true
			return nil
		})
	})
	for i := range errs {
		if !settled[i] {
			errs[i] = err
		}
	}
}

// awaitEffects waits until the metadata shows each change that was made, that is, each without an
// error. It gives those that the request's timeout is too short for an error. With a timeout of
// 0 or less, the client does not want to wait.
func (h *Handler) awaitEffects(c *call, timeoutMillis int32, errs []error, shows func(view *metadata.View, i int) bool) {
	if timeoutMillis <= 0 || !slices.Contains(errs, nil) {
		return
	}
	ctx, cancel := c.within(millis(timeoutMillis))
	defer cancel()
	for i := range errs {
		if errs[i] == nil && h.Metadata.Await(ctx, func(view *metadata.View) bool { return shows(view, i) }) != nil {
			errs[i] = kafka.Refuse(kerr.RequestTimedOut, "the change was accepted, but has not taken effect within %d ms", timeoutMillis)
		}
	}
	// The client's next request may go to any broker.
	if err := h.Controller.AwaitBrokers(ctx); err != nil {
		h.Log.WithError(err).Debug("answering before every broker is known to have heard of a change")
	}
}

// hasLeaders reports whether a topic has at least this many partitions, and a leader for each from first on.
func hasLeaders(topic *metadata.Topic, first, count int) bool {
	if len(topic.Partitions) < count {
		return false
	}
	for _, partition := range topic.Partitions[first:count] {
		if partition.Leader < 0 {
			return false
		}
	}
	return true
}
