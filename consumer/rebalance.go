package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// phase is what a rebalance needs of Poll next. They are in the order of their urgency.
type phase uint8

const (
	partitionsLost phase = iota
	membershipFailed
	partitionsRevoked
	partitionsAssigned
	stable
)

// step is one phase, with what it acts on.
type step struct {
	phase phase
	// partitions is what the listener is told.
	partitions []TopicPartition
	leases     []*lease
	released   func() // for partitionsRevoked
	err        error  // for membershipFailed
}

func (a *assignment) nextStep() step {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.arriving = slices.DeleteFunc(a.arriving, func(l *lease) bool { return l.state >= owned })
	next := step{phase: stable}
	switch {
	case len(a.lost) > 0:
		next, a.lost = step{phase: partitionsLost, partitions: a.lost}, nil
	case a.fatal != nil:
		next = step{phase: membershipFailed, err: a.fatal}
	case a.trouble != nil:
		next, a.trouble = step{phase: membershipFailed, err: a.trouble}, nil
	case a.revocation != nil:
		leases := a.revocation.leases
		next, a.revocation = step{phase: partitionsRevoked, partitions: inState(leases, owned), leases: leases, released: a.revocation.done}, nil
	case len(a.arriving) > 0 && a.identity.sure():
		for _, l := range a.arriving {
			l.state = assigning
			a.buffer.add(l.tp, l.start)
		}
		next = step{phase: partitionsAssigned, partitions: inState(a.arriving, assigning), leases: slices.Clone(a.arriving)}
	}
	return next
}

// own lets records flow, once the listener has accepted the partitions. If they were lost
// meanwhile, it must hear of that too.
func (a *assignment) own(leases []*lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lost = append(a.lost, inState(leases, released)...)
	a.buffer.open(inState(leases, assigning))
	for _, l := range leases {
		if l.state == assigning {
			l.state = owned
		}
	}
}

// stop ends delivery and returns the last positions. They can be committed until release.
func (a *assignment) stop(leases []*lease) Offsets {
	a.mu.Lock()
	defer a.mu.Unlock()
	positions := a.buffer.remove(inState(leases, assigning, owned))
	for _, l := range leases {
		l.state = max(l.state, revoking)
	}
	return positions
}

func (a *assignment) release(leases []*lease) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, l := range leases {
		a.releaseLocked(l)
	}
}

// replace is Assign. It returns the positions of the partitions that it drops.
func (a *assignment) replace(partitions []TopicPartition) Offsets {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.leases)
	for _, tp := range partitions {
		a.leases[tp] = &lease{tp: tp, state: owned}
	}
	return a.buffer.replace(partitions)
}

// leaving tells Close what the listener has yet to hear of.
func (a *assignment) leaving() (lost, revoked []TopicPartition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	lost, a.lost = a.lost, nil
	return lost, inState(slices.Collect(maps.Values(a.leases)), owned)
}

// rebalance carries out what the membership has decided, until the assignment is stable.
func (c *Consumer) rebalance(ctx context.Context) error {
	for next := c.assignment.nextStep(); next.phase != stable; next = c.assignment.nextStep() {
		if err := c.carryOut(ctx, next); err != nil {
			return err
		}
	}
	return nil
}

func (c *Consumer) carryOut(ctx context.Context, next step) error {
	ctx, cancel := withoutDeadline(ctx)
	defer cancel()
	switch next.phase {
	case partitionsLost:
		return c.tell(ctx, partitionsLost, next.partitions)
	case partitionsRevoked:
		return c.giveUp(ctx, next)
	case partitionsAssigned:
		if err := c.tell(ctx, partitionsAssigned, next.partitions); err != nil {
			return err // They are still arriving, so the next Poll calls it again.
		}
		c.assignment.own(next.leases)
	}
	return next.err
}

func (c *Consumer) giveUp(ctx context.Context, next step) error {
	c.awaitPending(ctx, next.partitions)
	err := c.tell(ctx, partitionsRevoked, next.partitions)
	positions := c.assignment.stop(next.leases)
	if c.config.Group == "" {
		c.shared.origin.forget(next.partitions) // They were deleted.
	}
	if err != nil || !c.config.commitsAutomatically() {
		positions = nil
	}
	// Even with nothing to commit, the partitions must wait for the commits queued before.
	c.commits.add(commit{offsets: positions, leases: next.leases, retry: true, done: func(err error) {
		c.noteAutoCommit(err)
		c.assignment.release(next.leases)
		next.released()
	}})
	return err
}

func (c *Consumer) tell(ctx context.Context, of phase, partitions []TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	event, listener := "Assigned", c.listener.Assigned
	switch of {
	case partitionsRevoked:
		event, listener = "Revoked", c.listener.Revoked
	case partitionsLost:
		event, listener = "Lost", c.listener.Lost
	}
	c.log.Infof("%s: %v", event, partitions)
	if hook := c.config.Hooks.Rebalance; hook != nil {
		hook(RebalanceEvent{Kind: event, Partitions: slices.Clone(partitions)})
	}
	if listener == nil {
		return nil
	}
	if err := listener(ctx, c, slices.Clone(partitions)); err != nil {
		return fmt.Errorf("the %s listener: %w", event, err)
	}
	return nil
}

// withoutDeadline follows a cancellation but not a timeout: a listener could never finish
// within the few milliseconds for which some applications poll.
func withoutDeadline(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		if errors.Is(parent.Err(), context.Canceled) {
			cancel()
		}
	})
	return ctx, func() { stop(); cancel() }
}
