package consumer

import (
	"context"
	"errors"
	"time"
)

// Poll waits for records and returns up to MaxPollRecords of them, in order within each
// partition. It returns records or an error, never both. When ctx ends it returns ctx.Err(),
// and nothing is lost, however short the timeout. If the deadline has passed already, it takes
// part in a rebalance but hands out no records.
//
// Calling Poll says that the records of the last call are dealt with: this is when automatic
// commits are made, and when partitions pass to other members, who wait for it. With
// Config.TrackDone, only Done says so.
//
// An error leaves the consumer usable, and the partitions that it does not name keep flowing. The
// exception is a coordinator's final refusal of the member, which every later Poll repeats.
// Lost connections and changes of leader are no errors: they are retried, and logged if they last.
func (c *Consumer) Poll(ctx context.Context) ([]Record, error) {
	return c.poll(ctx, func() bool { return false })
}

// poll returns neither records nor an error if it finds that something else is due first.
func (c *Consumer) poll(ctx context.Context, due func() bool) ([]Record, error) {
	c.polling.Lock()
	defer c.polling.Unlock()
	c.buffer.confirm(nil)
	c.pollTimer.setPolling(true, time.Now())
	defer func() { c.pollTimer.setPolling(false, time.Now()) }()
	for {
		changed := c.changed.Next()
		if err := c.catchUp(ctx); err != nil {
			return nil, err
		}
		if due() {
			return nil, nil
		}
		if c.assignment.whoAmI().sure() {
			if records, err := c.buffer.take(c.config.MaxPollRecords); len(records) > 0 || err != nil {
				c.watchForStall()
				return records, err
			}
		}
		select {
		case <-changed:
		case <-c.autoCommitDue():
			c.autoCommit()
		case <-ctx.Done():
		}
	}
}

// catchUp does all that Poll owes before it may hand out more records.
func (c *Consumer) catchUp(ctx context.Context) error {
	switch mode := c.currentMode(); {
	case mode == closed:
		return ErrClosed
	case mode == idle:
		return errors.New("nothing to poll: call Subscribe or Assign first")
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	}
	c.commits.runCallbacks()
	if err := c.rebalance(ctx); err != nil {
		return err
	}
	select {
	case <-c.autoCommitDue():
		c.autoCommit()
	default:
	}
	return ctx.Err()
}
