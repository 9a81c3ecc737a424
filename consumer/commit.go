package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/gregor/gregor/internal/kafka"
)

var errNoGroup = errors.New("the consumer has no group: set group.id")

// Committed reads the group's stored offsets for any partitions, or else for all assigned.
// A partition without a commit has no entry. It waits until ctx ends, and for request.timeout.ms at most;
// with ReadCommitted, also for a transaction that has one of the offsets pending.
func (c *Consumer) Committed(ctx context.Context, partitions ...TopicPartition) (Offsets, error) {
	switch {
	case c.commits.stopped():
		return nil, ErrClosed
	case c.config.Group == "":
		return nil, errNoGroup
	case len(partitions) == 0:
		partitions = c.buffer.partitions()
	}
	results := c.shared.store.readSettled(ctx, c.assignment.whoAmI(), partitions)
	return results.Offsets(), results.Err()
}

// CommitSync stores offsets, or with nil the positions that Poll has reached, which TrackDone holds
// back to the first record that awaits Done. It retries until ctx ends, or for request.timeout.ms
// if ctx has no deadline. Commits take effect in the order of their calls, asynchronous and
// automatic ones included.
//
// A group member can commit only what it holds. ErrFenced means that the group took the
// partitions away: their records may be read again by another member, and polling rejoins.
func (c *Consumer) CommitSync(ctx context.Context, offsets Offsets) error {
	request, err := c.prepare(offsets)
	if err != nil {
		return err
	}
	request.retry = true
	return c.commits.await(ctx, request)
}

// CommitAsync is CommitSync without waiting, and with a single try, since the next commit
// makes up for one that failed. Its result goes to done, if not nil, during a later Poll,
// CommitAsync or Close. It blocks only while 64 commits are waiting.
func (c *Consumer) CommitAsync(offsets Offsets, done func(Offsets, error)) {
	c.commits.runCallbacks()
	request, err := c.prepare(offsets)
	request.done = func(err error) {
		if done != nil {
			c.commits.later(func() { done(request.offsets, err) })
		} else if err != nil {
			c.log.WithError(err).Warn("An asynchronous commit failed")
		}
	}
	switch {
	case err == nil:
		c.commits.add(request)
	case errors.Is(err, ErrClosed) && done != nil: // No later call will run it.
		done(offsets, err)
	default:
		request.done(err)
	}
}

func (c *Consumer) prepare(offsets Offsets) (commit, error) {
	switch {
	case c.commits.stopped():
		return commit{offsets: offsets}, ErrClosed
	case c.config.Group == "":
		return commit{offsets: offsets}, errNoGroup
	}
	for tp, offset := range offsets {
		if err := kafka.ValidateOffset(tp, offset); err != nil {
			return commit{offsets: offsets}, err
		}
	}
	c.buffer.confirm(offsets)
	request := commit{offsets: maps.Clone(offsets)}
	if offsets == nil {
		request.offsets = c.buffer.positions()
	}
	var err error
	if c.isMember.Load() {
		request.leases, err = c.assignment.leasesFor(request.offsets)
	}
	return request, err
}

// autoCommitDue never delivers if automatic commits are off.
func (c *Consumer) autoCommitDue() <-chan time.Time {
	if c.autoCommitTimer == nil {
		return nil
	}
	return c.autoCommitTimer.C
}

// commitSoon has the next Poll commit, if commits are automatic, or else the next Transact.
func (c *Consumer) commitSoon() {
	c.startUncommitted.Store(true)
	c.changed.Wake()
	if c.autoCommitTimer != nil {
		c.autoCommitTimer.Reset(0)
	}
}

// autoCommit starts the timer again only when the commit has ended, so that a store that
// does not answer cannot pile them up.
func (c *Consumer) autoCommit() {
	c.startUncommitted.Store(false)
	request, err := c.prepare(nil)
	request.done = func(err error) {
		c.noteAutoCommit(err)
		c.autoCommitTimer.Reset(c.config.AutoCommitInterval)
		if c.startUncommitted.Load() {
			c.commitSoon()
		}
	}
	if err != nil {
		request.done(err)
		return
	}
	c.commits.add(request)
}

// noteAutoCommit has Poll report a failure that the next commit would meet again.
func (c *Consumer) noteAutoCommit(err error) {
	switch {
	case err == nil || errors.Is(err, ErrClosed):
	case transient(err) || errors.Is(err, errDeleted) || errors.Is(err, ErrFenced) && c.isMember.Load():
		c.log.WithError(err).Warn("An automatic commit failed")
	default:
		c.assignment.report(fmt.Errorf("automatic commit: %w", err))
	}
}
