package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
	"github.com/gregor/gregor/zkmeta"
)

// transactionalID names the field in the log.
const transactionalID = "transactional.id"

// TransactionDeps are the parts of the broker that a transaction coordinator works through.
type TransactionDeps struct {
	Deps
	BrokerID int32
	Groups   *Coordinator
	// Dialer and Listener reach the other brokers.
	Dialer   wire.Dialer
	Listener string
	// ZooKeeper returns the broker's session, and waits for one if the last was lost.
	ZooKeeper func(context.Context) (*zkmeta.Conn, error)
}

// Transactions serves the transactional ids of one broker, and speaks to other brokers about theirs.
// It is safe for concurrent use.
type Transactions struct {
	*host[*transactionShard]
	*locator
	*marking
	config   TransactionConfig
	limit    limit
	mark     markFunc
	verifier *courier[Claim]
	counters transactionCounters
	// writeComplaints keeps a short ISR from filling the log.
	writeComplaints rate.Sometimes
}

// NewTransactions returns a coordinator that has no ids until Lead is called. Close it before the groups.
func NewTransactions(config TransactionConfig, deps TransactionDeps) *Transactions {
	marking := newMarking(deps)
	c := newTransactions(config, replicatedJournal{kafka.TransactionsTopic, deps.Replicas, deps.Metadata}, marking.markAll, deps.Log)
	c.locator, c.marking = newLocator(config.topic(), deps.Deps), marking
	c.verifier = newCourier(deps, askCoordinator)
	return c
}

func newTransactions(config TransactionConfig, journal journal, mark markFunc, log logrus.FieldLogger) *Transactions {
	c := &Transactions{
		config: config, mark: mark, writeComplaints: rate.Sometimes{Interval: 30 * time.Second},
		limit: newLimit(transactionalID, maxIDsSetting, "lower transactional.id.expiration.ms", config.MaxIDs, log),
	}
	c.host = newHost(journal, func(partition int32) *transactionShard { return newTransactionShard(partition, c, log) })
	return c
}

// Close resigns from everything, and hangs up on the other brokers.
func (c *Transactions) Close() {
	c.host.Close()
	c.courier.close()
	c.verifier.close()
}

// visit runs an event on an id, and returns the shard that it ran on.
func (c *Transactions) visit(ctx context.Context, id string, event func(*transactionShard, *hostedTransaction, time.Time) error) (*transactionShard, error) {
	if id == "" || len(id) > txnlog.MaxIDBytes {
		return nil, fmt.Errorf("a transactional id has 1 to %d bytes: %w", txnlog.MaxIDBytes, kerr.InvalidRequest)
	}
	s, err := c.loadedShard(ctx, id)
	if err != nil {
		return nil, err
	}
	return s, s.update(id, func(t *hostedTransaction, now time.Time) error {
		if t.unreadable != nil {
			return fmt.Errorf("%w: %w", t.unreadable, kerr.UnknownServerError)
		}
		return event(s, t, now)
	})
}

// endPatience is how long a request is held while the previous transaction's markers are written.
// That takes one round of replication, and a client that is refused pauses for 20 ms or more.
const endPatience = time.Second

// change writes the state that decide chooses, and returns it once it is on every in-sync replica.
// After a timeout it may still take effect.
func (c *Transactions) change(ctx context.Context, id string, decide func(transaction, time.Time) (transaction, error)) (next transaction, err error) {
	var written appended
	var ended chan struct{}
	event := func(s *transactionShard, t *hostedTransaction, now time.Time) (err error) {
		next, err = decide(t.transaction, now)
		if errors.Is(err, errEnding) {
			ended = t.whenEnded()
		}
		if err == nil {
			err = s.admit(c.limit, id)
		}
		if err == nil {
			written, err = s.write(t, next)
		}
		return err
	}
	s, err := c.visit(ctx, id, event)
	if ended != nil {
		select {
		case <-ended:
		case <-s.ctx.Done():
		case <-ctx.Done():
		case <-time.After(endPatience):
		}
		s, err = c.visit(ctx, id, event)
	}
	if err != nil {
		return next, err
	}
	return next, s.await(ctx, written.wait)
}

// InitRequest asks for a transactional id.
type InitRequest struct {
	// Claim is txnlog.NoProducer, unless a producer that has the id wants a new epoch (KIP-360).
	Claim   txnlog.Producer
	Timeout time.Duration
	// NewProducerID is called if one is needed, with nothing locked.
	NewProducerID func() (int64, error)
}

// Init fences an id's earlier producers, aborts what they left open, and returns the next one.
func (c *Transactions) Init(ctx context.Context, id string, req InitRequest) (txnlog.Producer, error) {
	if id != "" && (req.Timeout <= 0 || req.Timeout > c.config.MaxTimeout) {
		return txnlog.NoProducer, fmt.Errorf("transaction.max.timeout.ms is %d: %w", c.config.MaxTimeout.Milliseconds(), kerr.InvalidTransactionTimeout)
	}
	const steps = 3 // At most an abort, a new producer id, and the epoch.
	freshID := int64(-1)
	for range steps {
		next, err := c.change(ctx, id, func(t transaction, now time.Time) (transaction, error) {
			return t.init(now, req.Claim, req.Timeout, freshID)
		})
		if errors.Is(err, errNeedsProducerID) {
			freshID, err = req.NewProducerID()
		} else if err == nil && !next.isPrepared() {
			return next.Producer, nil
		}
		if err != nil {
			return txnlog.NoProducer, err
		}
	}
	return txnlog.NoProducer, errEnding
}

// Add puts partitions in an id's transaction, and begins one if none is ongoing.
func (c *Transactions) Add(ctx context.Context, id string, from Sender, partitions []kafka.TopicPartition) error {
	_, err := c.change(ctx, id, func(t transaction, now time.Time) (transaction, error) { return t.add(now, from, partitions) })
	return err
}

// End commits or aborts an id's transaction. It returns once that is decided for good; the markers follow.
func (c *Transactions) End(ctx context.Context, id string, from Sender, commit bool) error {
	_, err := c.change(ctx, id, func(t transaction, now time.Time) (transaction, error) { return t.end(now, from, commit) })
	return err
}
