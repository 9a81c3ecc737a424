package zkmeta

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// pipelineDepth is how many small requests one bulk call keeps in flight.
	pipelineDepth = 128
	// batchDepth is how many large multis it keeps in flight.
	batchDepth = 4
)

// attempt makes one call of the library, which has no deadlines of its own. An abandoned call
// ends with its answer, its connection or the session.
func attempt[T any](ctx context.Context, c *Conn, call func() (T, error)) (T, error) {
	var none T
	if err := c.session.awaitConnected(ctx); err != nil {
		return none, err
	}
	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	sent := time.Now()
	go func() {
		value, err := call()
		answered <- answer{value, translate(err)}
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case a := <-answered:
		switch {
		case a.err == nil:
			c.session.confirm(sent)
		case errors.Is(a.err, ErrSessionLost):
			c.session.lose(errors.New("it expired"))
			return none, c.session.err()
		case errors.Is(a.err, ErrUnknownOutcome):
			// The socket may fail before the library knows it. Do not let a caller's retry spin.
			select {
			case <-time.After(firstBackoff):
			case <-c.Lost():
				return none, c.session.err()
			}
		}
		return a.value, a.err
	}
}

// retry repeats a call that is safe to repeat until it has an answer.
func retry[T any](ctx context.Context, c *Conn, call func() (T, error)) (T, error) {
	for {
		if value, err := attempt(ctx, c, call); !errors.Is(err, ErrUnknownOutcome) {
			return value, err
		}
	}
}

// pipeline calls do for 0 to count-1, depth at a time, and stops at the first error.
// Concurrent calls share the socket, so this costs about one round trip per depth.
func pipeline(ctx context.Context, count, depth int, do func(ctx context.Context, i int) error) error {
	if count == 1 {
		return do(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range min(count, depth) {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < count; i = int(taken.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
