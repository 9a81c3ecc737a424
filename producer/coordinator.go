package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
)

// coordinator is the producer's dealings with its transaction coordinator. It has one user at a
// time: the holder of transaction.turn.
type coordinator struct {
	cluster *route.Cluster
	self    route.Transactor
	timeout time.Duration
	// patience bounds each call, with its retries.
	patience time.Duration

	// ongoing is set from the first request that may have begun a transaction there, until its end is confirmed.
	ongoing bool
	// staleEpoch is set while a request of this epoch may still be on its way, or sequence numbers have a
	// gap. No transaction may begin in it: a late EndTxn would end that one, and a late write would join it.
	staleEpoch bool
}

func newCoordinator(cluster *route.Cluster, config Config) coordinator {
	return coordinator{
		cluster: cluster, timeout: config.TransactionTimeout, patience: config.lookupLimit(), staleEpoch: true,
		self: route.Transactor{TransactionalID: config.TransactionalID, ProducerID: noProducerID, Epoch: -1},
	}
}

// markersBackoff waits for the markers of the last transaction, which take a few milliseconds.
var markersBackoff = wait.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}

// try makes one try at the transaction's coordinator, which it gives time to finish the last transaction.
func (c *coordinator) try(ctx context.Context, request func(context.Context, *route.Conn) error) error {
	for failures := 1; ; failures++ {
		err := c.cluster.OnTransactionCoordinator(ctx, c.self.TransactionalID, func(conn *route.Conn) error {
			return c.noteSilence(request(ctx, conn))
		})
		if !errors.Is(err, kerr.ConcurrentTransactions) || !wait.Sleep(ctx, markersBackoff.After(failures)) {
			return asFenced(err)
		}
	}
}

func (c *coordinator) noteSilence(err error) error {
	if errs.IsAny(err, wire.ErrConnection, kerr.RequestTimedOut) {
		c.staleEpoch = true
	}
	return err
}

func (c *coordinator) retry(ctx context.Context, request func(context.Context, *route.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	return c.cluster.Retry(ctx, func() error { return c.try(ctx, request) })
}

// asFenced takes both codes, since only the newer versions of a request have PRODUCER_FENCED.
func asFenced(err error) error {
	if errs.IsAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch) && !errors.Is(err, ErrFenced) {
		return fmt.Errorf("%w: %w", ErrFenced, err)
	}
	return err
}

// renewEpoch gets the first epoch, or bumps a stale one.
func (c *coordinator) renewEpoch(ctx context.Context) error {
	if !c.staleEpoch {
		return nil
	}
	err := c.retry(ctx, func(ctx context.Context, conn *route.Conn) (err error) {
		c.self, err = conn.InitTransactions(ctx, c.self, c.timeout)
		return err
	})
	switch {
	case err == nil:
		c.staleEpoch = false
		return nil
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		return fmt.Errorf("transaction.timeout.ms=%d is above the brokers' transaction.max.timeout.ms: %w", c.timeout.Milliseconds(), err)
	case errors.Is(err, kerr.CoordinatorNotAvailable) && c.self.ProducerID == noProducerID:
		return fmt.Errorf("are there as many brokers as transaction.state.log.replication.factor? %w", err)
	}
	return fmt.Errorf("get an epoch for transactional.id %s: %w", c.self.TransactionalID, err)
}

// addPartitions makes one try.
func (c *coordinator) addPartitions(ctx context.Context, partitions []kafka.TopicPartition) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	err := c.try(ctx, func(ctx context.Context, conn *route.Conn) error {
		c.ongoing = true
		return conn.AddPartitionsToTxn(ctx, c.self, partitions)
	})
	if err != nil {
		return fmt.Errorf("add to the transaction: %w", err)
	}
	return nil
}

func (c *coordinator) sendOffsets(ctx context.Context, offsets map[kafka.TopicPartition]int64, member GroupMetadata) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	err := c.retry(ctx, func(ctx context.Context, conn *route.Conn) error {
		c.ongoing = true
		return conn.AddOffsetsToTxn(ctx, c.self, member.Group)
	})
	if err != nil {
		return err
	}
	return asFenced(c.cluster.Retry(ctx, func() error {
		return c.cluster.OnCoordinator(ctx, member.Group, func(conn *route.Conn) error {
			return c.noteSilence(conn.TxnOffsetCommit(ctx, c.self, member, offsets))
		})
	}))
}

// commit reports, beside an error, whether some try may have taken effect all the same.
func (c *coordinator) commit(ctx context.Context) (perhaps bool, err error) {
	if !c.ongoing {
		return false, nil
	}
	err = c.retry(ctx, func(ctx context.Context, conn *route.Conn) error {
		err := conn.EndTxn(ctx, c.self, true)
		perhaps = perhaps || !refusesCommit(err)
		return err
	})
	c.ongoing = err != nil
	return perhaps, err
}

// refusesCommit lists the answers that come before a coordinator writes anything. NOT_COORDINATOR is
// not one: a coordinator gives it too if it loses its place after the write.
func refusesCommit(err error) bool {
	return errs.IsAny(err, kerr.ConcurrentTransactions, kerr.CoordinatorLoadInProgress, kerr.ProducerFenced, kerr.InvalidProducerEpoch,
		kerr.InvalidTxnState, kerr.InvalidProducerIDMapping, kerr.TransactionalIDAuthorizationFailed)
}

func (c *coordinator) abort(ctx context.Context) error {
	if !c.ongoing {
		return nil
	}
	err := c.retry(ctx, func(ctx context.Context, conn *route.Conn) error { return conn.EndTxn(ctx, c.self, false) })
	if errs.IsAny(err, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping) { // It never began there, or the id has expired.
		c.staleEpoch, err = true, nil
	}
	c.ongoing = err != nil
	return err
}
