package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Retriable reports whether the same request may succeed later, perhaps at another broker.
func Retriable(err error) bool {
	var partitions PartitionErrors
	var code *kerr.Error
	switch {
	case errors.As(err, &partitions):
		return !slices.ContainsFunc(partitions.Unwrap(), func(err error) bool { return !Retriable(err) })
	case errors.As(err, new(missingError)):
		return false // A broker that gives the same code may just be behind the routes.
	case errors.As(err, new(sourceError)):
		return !errors.Is(err, zkmeta.ErrNoAuth)
	case errors.Is(err, wire.ErrConnection):
		return true
	case errors.As(err, &code):
		return code.Retriable
	}
	return false
}

// Retry calls try until it succeeds, fails for good, or ctx ends. Between tries it has the routes
// refreshed, and waits for the backoff or for their next change.
func (c *Cluster) Retry(ctx context.Context, try func() error) error {
	var cause error
	for {
		err := try()
		if ctx.Err() == nil || cause == nil {
			cause = err // An attempt that ctx cut short says less than the one before it.
		}
		if err == nil || !Retriable(err) && ctx.Err() == nil {
			return err
		}
		changed := c.Changed()
		c.Invalidate()
		select {
		case <-ctx.Done():
		case <-c.stopped:
			return ErrClosed
		case <-changed:
		case <-time.After(c.config.RetryBackoff):
		}
		switch {
		case ctx.Err() == nil:
		case errors.Is(cause, ctx.Err()):
			return cause
		default:
			return fmt.Errorf("%w (gave up: %w)", cause, ctx.Err())
		}
	}
}

// retryPartitions repeats try for the partitions that it reports as failed but retriable.
// The error is nil or a PartitionErrors.
func (c *Cluster) retryPartitions(ctx context.Context, pending []kafka.TopicPartition, try func(context.Context, []kafka.TopicPartition) PartitionErrors) error {
	ctx, cancel := c.withDeadline(ctx)
	defer cancel()
	failed := PartitionErrors{}
	gaveUp := c.Retry(ctx, func() (again error) {
		errs := try(ctx, pending)
		pending = nil
		for tp, err := range errs {
			if Retriable(err) {
				pending, again = append(pending, tp), err
			} else {
				failed[tp] = err
			}
		}
		return again
	})
	failed.setAll(pending, gaveUp)
	return failed.OrNil()
}

// withDeadline keeps an operation from retrying for ever when its caller set no deadline.
func (c *Cluster) withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, has := ctx.Deadline(); has {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.config.RequestTimeout)
}
