package zkmeta

import (
	"context"
	"errors"
	"time"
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
			case <-time.After(backoff.First):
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
