package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
)

// GroupMetadata is how the group knows a consumer, in the fields Group, Generation (an int32),
// MemberID and InstanceID. It is the producer's type too.
type GroupMetadata = route.GroupMetadata

// TransactionalProducer is a *producer.Producer that has a transactional.id.
type TransactionalProducer interface {
	BeginTransaction(ctx context.Context) error
	SendOffsetsToTransaction(ctx context.Context, offsets map[TopicPartition]int64, member GroupMetadata) error
	CommitTransaction(ctx context.Context) error
	AbortTransaction(ctx context.Context) error
}

// Transact polls, gives the records to process, and commits their offsets in one transaction with all
// that process sends through p. Call it in a loop, in place of Poll, with AutoCommit off. A
// read_committed reader then sees the output of each record exactly once, whatever fails.
//
// If process or the commit fails, the transaction is aborted, the consumer goes back to its committed
// offsets, and the error is returned; calling again is safe. If the cause was only a rebalance, Transact
// polls again by itself. So process may see a record twice, and its other effects are not undone.
func (c *Consumer) Transact(ctx context.Context, p TransactionalProducer, process func([]Record) error) error {
	if err := c.checkTransactional(); err != nil {
		return err
	}
	if c.config.TrackDone {
		return errors.New("with Transact, records are dealt with when process returns: turn Config.TrackDone off")
	}
	for {
		records, err := c.beginAndPoll(ctx, p)
		if err != nil {
			return err
		}
		err = c.processAndCommit(ctx, p, records, process)
		if err != nil && len(records) == 0 {
			c.commitSoon()
		}
		switch {
		case errors.Is(err, errRebalanced):
			c.log.WithError(err).Info("Aborted a transaction")
		case err != nil || len(records) > 0:
			return err
		}
	}
}

var errRebalanced = errors.New("the group has rebalanced")

// beginAndPoll gives no records when a partition has started without a commit. That start gets a
// transaction of its own, or else a successor would begin at a later end of the log.
func (c *Consumer) beginAndPoll(ctx context.Context, p TransactionalProducer) ([]Record, error) {
	// Begin comes first: it ends the last transaction, whose offsets Poll may be waiting for.
	if err := p.BeginTransaction(ctx); err != nil {
		return nil, err
	}
	records, err := c.poll(ctx, func() bool { return c.startUncommitted.Swap(false) })
	if err != nil {
		return nil, errors.Join(err, p.AbortTransaction(ctx))
	}
	return records, nil
}

func (c *Consumer) processAndCommit(ctx context.Context, p TransactionalProducer, records []Record, process func([]Record) error) (err error) {
	if len(records) > 0 {
		err = process(records)
	}
	if err == nil {
		err = c.sendOffsets(ctx, p, records)
	}
	if err != nil {
		c.buffer.putBack()
		return errors.Join(err, p.AbortTransaction(ctx))
	}
	err = p.CommitTransaction(ctx)
	switch {
	case errors.Is(err, route.ErrUnknownOutcome):
		c.SeekToCommitted()
	case err != nil:
		c.buffer.putBack()
	default:
		c.buffer.confirm(nil)
	}
	return err
}

// sendOffsets sends every position, so that idle partitions have a commit too. It names the records'
// partitions even if they have gone meanwhile, since that must fail the transaction.
func (c *Consumer) sendOffsets(ctx context.Context, p TransactionalProducer, records []Record) error {
	offsets := c.buffer.positions()
	for tp, offset := range After(records) {
		offsets[tp] = max(offsets[tp], offset)
	}
	member, err := c.GroupMetadata(offsets)
	if err == nil {
		err = p.SendOffsetsToTransaction(ctx, offsets, member)
	}
	if c.isMember.Load() && errs.IsAny(err, ErrFenced, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.RebalanceInProgress) {
		return fmt.Errorf("%w: %w", errRebalanced, err)
	}
	return err
}

// GroupMetadata returns what a producer's SendOffsetsToTransaction needs beside these offsets. It is
// for those who cannot use Transact. Ask for it anew in each transaction, and abort if it fails:
// ErrFenced or ErrNotAssigned means that another member may be reading the same records.
func (c *Consumer) GroupMetadata(offsets Offsets) (GroupMetadata, error) {
	if err := c.checkTransactional(); err != nil {
		return GroupMetadata{}, err
	}
	var leases []*lease
	var err error
	if c.isMember.Load() {
		leases, err = c.assignment.leasesFor(offsets)
	}
	if err != nil {
		return GroupMetadata{}, err
	}
	id, err := c.assignment.authorize(leases)
	if err != nil {
		return GroupMetadata{}, err
	}
	return GroupMetadata{Group: c.config.Group, Generation: id.member.Generation, MemberID: id.member.ID, InstanceID: id.member.InstanceID}, nil
}

func (c *Consumer) checkTransactional() error {
	switch {
	case c.currentMode() == closed:
		return ErrClosed
	case c.config.Group == "":
		return errNoGroup
	case c.config.Membership == ZooKeeperMembership && c.isMember.Load():
		return errors.New("a transaction cannot fence a member of a ZooKeeper group: set group.membership=coordinator, with offsets in Kafka")
	case c.config.Storage != KafkaStorage:
		return errors.New("a transaction cannot commit offsets to ZooKeeper: set offsets.storage=kafka, after gregor migrate")
	case c.config.AutoCommit:
		return errors.New("an automatic commit would pass the records of an aborted transaction: set enable.auto.commit=false")
	case c.config.Isolation == ReadUncommitted:
		return errors.New("a consumer that reads uncommitted would not wait for its predecessor's transaction: set isolation.level=read_committed")
	}
	return nil
}

// SeekToCommitted makes Poll go on from the group's offsets in all assigned partitions, as is needed
// after an aborted transaction. One without a commit goes back to where this consumer began to read it.
// It does not block: the offsets are read in the background, once no transaction has them pending.
func (c *Consumer) SeekToCommitted() { c.buffer.startOver() }
