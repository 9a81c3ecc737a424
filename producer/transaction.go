package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// The errors of transactions, to test for with errors.Is.
var (
	// ErrAborted is a transaction that is not committed and never will be. It wraps the reason.
	ErrAborted = errors.New("the transaction is aborted")
	// ErrFenced is fatal: close the producer.
	ErrFenced = errors.New("the producer is fenced: another has taken its transactional.id, or a transaction outlasted transaction.timeout.ms")
	// ErrUnknownOutcome is a commit that was sent and not confirmed. It cannot be aborted any more.
	// CommitTransaction asks again, and so do BeginTransaction and Close.
	ErrUnknownOutcome = route.ErrUnknownOutcome
)

var (
	errNotTransactional = errors.New("the producer has no transactional.id")
	errNoTransaction    = errors.New("no transaction is open: call BeginTransaction")
)

// TopicPartition names one partition, in the fields Topic and Partition. It is the consumer's type too.
type TopicPartition = kafka.TopicPartition

// GroupMetadata comes from the method of that name in package consumer. For another consumer, fill
// in its fields: Group, Generation (an int32), MemberID and InstanceID.
type GroupMetadata = route.GroupMetadata

// BeginTransaction opens a transaction, which every Send joins until it is committed or aborted.
// It waits only if the end of the last one is unconfirmed. Config.TransactionTimeout counts from the
// first record or offset.
func (p *Producer) BeginTransaction(ctx context.Context) error {
	return p.withTransaction(ctx, func(t *transaction) error {
		if p.transactionState() == open {
			return errors.New("a transaction is open already")
		}
		if err := p.settle(ctx); err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		t.state, t.failure, t.used = open, nil, false
		p.outbox.beginTransaction()
		return nil
	})
}

// SendOffsetsToTransaction has a group's offsets committed with the transaction, or not at all. Each is
// that of the next record to read. If the group has gone on without the member, it fails, and so will
// the commit.
func (p *Producer) SendOffsetsToTransaction(ctx context.Context, offsets map[TopicPartition]int64, member GroupMetadata) error {
	return p.withTransaction(ctx, func(t *transaction) error {
		p.mu.Lock()
		err := t.admit()
		p.mu.Unlock()
		if err != nil {
			return err
		}
		if err := p.sendOffsets(ctx, offsets, member); err != nil {
			return p.failTransaction(fmt.Errorf("send the offsets of group %q to the transaction: %w", member.Group, err))
		}
		return nil
	})
}

func (p *Producer) sendOffsets(ctx context.Context, offsets map[TopicPartition]int64, member GroupMetadata) error {
	if member.Group == "" {
		return errors.New("GroupMetadata names no group")
	}
	for tp, offset := range offsets {
		if err := kafka.ValidateOffset(tp, offset); err != nil {
			return err
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	return p.withCoordinator(ctx, func(c *coordinator) error { return c.sendOffsets(ctx, offsets, member) })
}

// CommitTransaction flushes, and commits. If any record or offset of the transaction has failed, in
// Send or later, it aborts instead. The error of an open transaction wraps either ErrAborted or
// ErrUnknownOutcome, and ErrFenced too if no other transaction can follow.
//
// Like the other calls of a transaction, it tries the coordinator until ctx ends, for Config.MaxBlock at most.
func (p *Producer) CommitTransaction(ctx context.Context) error {
	return p.withTransaction(context.WithoutCancel(ctx), func(t *transaction) error {
		switch p.transactionState() {
		case open:
			return p.flushAndCommit(ctx)
		case committing:
			return p.commit(ctx)
		case dead:
			return t.fatal
		}
		return errNoTransaction
	})
}

// AbortTransaction fails the records that are still unsent, and has those that were written hidden from
// read_committed consumers. With no transaction open it does nothing, so it can be deferred.
//
// After an error other than ErrUnknownOutcome, the transaction will still never be committed. The
// coordinator is told by the next BeginTransaction or by Close, or else times it out.
func (p *Producer) AbortTransaction(ctx context.Context) error {
	return p.withTransaction(context.WithoutCancel(ctx), func(t *transaction) error {
		switch p.transactionState() {
		case open, aborting:
			return p.abort(ctx)
		case committing:
			return fmt.Errorf("too late to abort: %w", ErrUnknownOutcome)
		case dead:
			return t.fatal
		}
		return nil
	})
}
