package route

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// source is where routes come from. One goroutine uses it.
type source interface {
	read(ctx context.Context, q query) (facts, error)
	// changed signals that a read would give something new. It is nil for a source that must be polled.
	changed() <-chan struct{}
	close()
}

// unsettledInterval is how often a source is polled while it is failing or a leader is missing.
const unsettledInterval = 500 * time.Millisecond

// want is a caller's query, waiting to be read.
type want struct {
	query
	done chan error
}

func (c *Cluster) firstRead(ctx context.Context, from source) error {
	// A moment longer than a dial, so that the dial's own error is the one reported.
	limit := extend(c.config.ConnectTimeout, time.Second)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	return c.read(ctx, from, query{})
}

// await has the refreshing goroutine read something, and waits until it is in the table.
func (c *Cluster) await(ctx context.Context, q query) error {
	w := want{query: q, done: make(chan error, 1)}
	select {
	case c.wants <- w:
	case <-c.stopped:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("read the cluster's routes: %w", ctx.Err())
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("read the cluster's routes: %w", ctx.Err())
	}
}

// keepFresh is the only writer of the table.
func (c *Cluster) keepFresh(ctx context.Context, from source) {
	defer close(c.stopped)
	defer from.close()
	lastRead, failing, invalid := time.Now(), false, false
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		interval := c.config.MetadataMaxAge
		switch {
		case invalid:
			interval = c.config.RetryBackoff
		case failing || from.changed() == nil && !c.table.settled():
			interval = min(interval, unsettledInterval)
		}
		timer.Reset(interval - time.Since(lastRead))
		select {
		case <-ctx.Done():
			return
		case w := <-c.wants:
			failing = c.serve(ctx, from, w) != nil || failing
			continue
		case <-c.stale:
			invalid = from.changed() == nil
			continue
		case <-from.changed():
		case <-timer.C:
		}
		err := c.read(ctx, from, c.table.tracked())
		if err != nil && !failing && ctx.Err() == nil {
			c.config.Log().WithError(err).Warn("Cannot refresh routes; using the last known")
		}
		lastRead, failing, invalid = time.Now(), err != nil, false
	}
}

// serve answers one want, and all that are waiting behind it, with a single read.
func (c *Cluster) serve(ctx context.Context, from source, first want) error {
	batch := []want{first}
	for more := true; more; {
		select {
		case w := <-c.wants:
			batch = append(batch, w)
		default:
			more = false
		}
	}
	var merged query
	for _, w := range batch {
		merged.list = merged.list || w.list
		merged.topics = append(merged.topics, w.topics...)
	}
	slices.Sort(merged.topics)
	merged.topics = slices.Compact(merged.topics)
	err := c.read(ctx, from, merged)
	if ctx.Err() != nil {
		err = ErrClosed
	}
	for _, w := range batch {
		w.done <- err
	}
	return err
}

func (c *Cluster) read(ctx context.Context, from source, q query) error {
	read, err := from.read(ctx, q)
	if err != nil {
		return err
	}
	for _, broker := range c.table.update(read) {
		// A frozen broker never closes its connections, and calls to it would wait out their timeout.
		c.pool.abort(broker.Addr)
	}
	return nil
}
