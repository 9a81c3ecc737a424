package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/semaphore"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
)

type transactionState uint8

const (
	// ready: the last transaction has ended at the coordinator.
	ready transactionState = iota
	// open: it takes records and offsets.
	open
	// flushing: CommitTransaction waits for the records, and then commits or aborts.
	flushing
	// committing: the coordinator may have the commit, so there is no way back.
	committing
	// aborting: it will never be committed, but the coordinator may not know that yet.
	aborting
	// dead: no transaction can follow.
	dead
)

// transaction is the state of a producer that has a transactional.id.
type transaction struct {
	// calls admits one of the application's calls at a time. It is taken before turn, and that before Producer.mu.
	calls *semaphore.Weighted
	// fatal is why the state is dead. calls guards it.
	fatal error

	// turn guards the coordinator, which addPartitions uses too.
	turn        *semaphore.Weighted
	coordinator coordinator
	// newPartition wakes addPartitions.
	newPartition chan struct{}

	// Producer.mu guards the rest.
	state transactionState
	// failure is the first thing in the transaction that went wrong. It rules out a commit.
	failure error
	// used says that it was given a record or an offset.
	used bool
}

func newTransaction(cluster *route.Cluster, config Config) *transaction {
	return &transaction{
		calls: semaphore.NewWeighted(1), turn: semaphore.NewWeighted(1),
		coordinator: newCoordinator(cluster, config), newPartition: make(chan struct{}, 1),
	}
}

// admit lets a record or an offset into the transaction.
func (t *transaction) admit() error {
	switch {
	case t.state != open:
		return errNoTransaction
	case t.failure != nil:
		return fmt.Errorf("the transaction can only be aborted: %w", t.failure)
	}
	t.used = true
	return nil
}

// fail notes a failure, unless it is too late for that to be part of the transaction.
func (t *transaction) fail(err error) {
	if t.failure == nil && (t.state == open || t.state == flushing || t.state == aborting) {
		t.failure = err
	}
}

// failTransaction keeps the open transaction, if there is one, from being committed. It returns err.
func (p *Producer) failTransaction(err error) error {
	if p.transaction != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.transaction.fail(err)
	}
	return err
}

func (p *Producer) transactionState() transactionState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.transaction.state
}

func (p *Producer) enter(state transactionState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.transaction.state = state
}

func (p *Producer) transactionFailure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.transaction.failure
}

// lock takes a lock that is free even if ctx has ended, so that what needs no waiting still gets done.
func lock(ctx context.Context, mutex *semaphore.Weighted) error {
	if mutex.TryAcquire(1) {
		return nil
	}
	return mutex.Acquire(ctx, 1)
}

func (p *Producer) withTransaction(ctx context.Context, call func(*transaction) error) error {
	t := p.transaction
	if t == nil {
		return errNotTransactional
	}
	if err := lock(ctx, t.calls); err != nil {
		return err
	}
	defer t.calls.Release(1)
	if p.running.Err() != nil {
		return ErrClosed
	}
	return call(t)
}

func (p *Producer) withCoordinator(ctx context.Context, use func(*coordinator) error) error {
	t := p.transaction
	if err := lock(ctx, t.turn); err != nil {
		return err
	}
	defer t.turn.Release(1)
	return use(&t.coordinator)
}

func (p *Producer) flushAndCommit(ctx context.Context) error {
	p.enter(flushing)
	failure := p.transactionFailure()
	if failure == nil {
		undelivered := p.drain(ctx)
		failure = cmp.Or(p.transactionFailure(), undelivered, ctx.Err())
	}
	if failure == nil {
		return p.commit(ctx)
	}
	if err := p.abort(ctx); p.transactionState() == dead {
		failure = err
	}
	return fmt.Errorf("%w: %w", ErrAborted, failure)
}

// commit asks for the first time, or again.
func (p *Producer) commit(ctx context.Context) error {
	perhaps := p.transactionState() == committing
	err := p.withCoordinator(ctx, func(c *coordinator) error {
		now, err := c.commit(ctx)
		perhaps = perhaps || now
		return err
	})
	switch {
	case err == nil:
		p.finish(ctx)
		return nil
	case perhaps:
		p.enter(committing)
		return p.dieOf(fmt.Errorf("%w: %w", ErrUnknownOutcome, err))
	}
	p.enter(aborting)
	return p.dieOf(fmt.Errorf("%w: %w", ErrAborted, err))
}

// abort waits for the answers to what is on the wire. A broker before Kafka 3.6 would take a write that
// came after the marker, and that transaction would hang.
func (p *Producer) abort(ctx context.Context) error {
	p.mu.Lock()
	p.transaction.state = aborting
	p.outbox.abandon(ErrAborted)
	p.wakeCallbacks()
	p.mu.Unlock()
	if err := p.drain(ctx); err != nil {
		return fmt.Errorf("abort: %w", err)
	}
	failed := p.transactionFailure() != nil
	err := p.withCoordinator(ctx, func(c *coordinator) error {
		c.staleEpoch = c.staleEpoch || failed
		return c.abort(ctx)
	})
	if err != nil {
		return p.dieOf(fmt.Errorf("abort: %w", err))
	}
	p.finish(ctx)
	return nil
}

// finish bumps a stale epoch at once. Later the producer may be a zombie, and Kafka answers a zombie's
// request for an epoch by aborting its successor's transaction.
func (p *Producer) finish(ctx context.Context) {
	p.enter(ready)
	if err := p.renewEpoch(ctx); err != nil {
		p.log.WithError(err).Debug("The epoch is left to the next BeginTransaction")
	}
}

func (p *Producer) renewEpoch(ctx context.Context) error {
	return p.dieOf(p.withCoordinator(ctx, func(c *coordinator) error { return c.renewEpoch(ctx) }))
}

// settle finishes what the last transaction left undone.
func (p *Producer) settle(ctx context.Context) (err error) {
	switch p.transactionState() {
	case committing:
		err = p.commit(ctx)
	case aborting:
		err = p.abort(ctx)
	}
	switch {
	case err != nil:
		return err
	case p.transactionState() == dead:
		return p.transaction.fatal
	}
	return p.renewEpoch(ctx)
}

// dieOf ends the producer's transactions if err is one that trying again cannot cure. It returns err.
func (p *Producer) dieOf(err error) error {
	expired := p.transactionState() == committing && errs.IsAny(err, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping)
	if expired || errors.Is(err, ErrFenced) {
		p.transaction.fatal = err
		p.enter(dead)
	}
	return err
}

// endLastTransaction is for Close.
func (p *Producer) endLastTransaction(ctx context.Context) error {
	t := p.transaction
	if err := lock(ctx, t.calls); err != nil {
		return fmt.Errorf("a call of the transaction is still under way: %w", err)
	}
	defer t.calls.Release(1)
	p.mu.Lock()
	state, used := t.state, t.used
	p.mu.Unlock()
	switch {
	case state == committing:
		return p.commit(ctx)
	case state == aborting:
		return p.abort(ctx)
	case state == open && used:
		return errors.Join(fmt.Errorf("%w: it was still open at Close", ErrAborted), p.abort(ctx))
	}
	return nil
}
