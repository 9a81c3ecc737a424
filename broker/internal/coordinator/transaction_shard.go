package coordinator

import (
	"context"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// replicationPatience is how long a transaction's record or marker may take to be replicated, before it is written again.
const replicationPatience = 5 * time.Second

// markFunc writes a transaction's markers, each with the coordinator's epoch of that moment. It fails only when ctx ends.
type markFunc func(ctx context.Context, prepared txnlog.Transaction, coordinatorEpoch func() int32) error

// transactionShard runs the transactional ids of one partition.
type transactionShard struct {
	*shard[*hostedTransaction]
	owner *Transactions
}

// hostedTransaction is a transactional id with what the shard needs to drive it.
type hostedTransaction struct {
	transaction
	alarm
	id         string
	expiration time.Duration
	// logEnd is where the log ended after the id's last record.
	logEnd int64
	// ended, while requests wait for the markers, is closed once they are written.
	ended chan struct{}
	// unreadable is why the id's last record was not understood. It may hold a decision, so nothing is done without it.
	unreadable error
}

func (t *hostedTransaction) name() string            { return t.id }
func (t *hostedTransaction) isBlank() bool           { return t.transaction.isBlank() && t.unreadable == nil }
func (t *hostedTransaction) nextDeadline() time.Time { return t.deadline(t.expiration) }

func (t *hostedTransaction) whenEnded() chan struct{} {
	if t.ended == nil {
		t.ended = make(chan struct{})
	}
	return t.ended
}

func newTransactionShard(partition int32, owner *Transactions, log logrus.FieldLogger) *transactionShard {
	s := &transactionShard{owner: owner}
	s.shard = newShard(kafka.TopicPartition{Topic: kafka.TransactionsTopic, Partition: partition}, owner.journal, s, replicationPatience, log)
	return s
}

func (s *transactionShard) run() {
	defer s.stop()
	if s.loadUntilDone() {
		<-s.ctx.Done()
	}
}

func (s *transactionShard) blank(id string) *hostedTransaction {
	return &hostedTransaction{transaction: newTransaction(s.began), id: id, expiration: s.owner.config.IDExpiration}
}

func (s *transactionShard) serve(t *hostedTransaction) {
	if t.ended != nil && !t.isPrepared() {
		close(t.ended)
		t.ended = nil
	}
}

func (s *transactionShard) tick(t *hostedTransaction, now time.Time) {
	if deadline := t.nextDeadline(); deadline.IsZero() || now.Before(deadline) {
		return
	}
	before := t.State
	if _, err := s.write(t, t.due(now, t.expiration)); err != nil {
		t.postpone(now)
		s.owner.writeComplaints.Do(func() { s.logOf(t).WithError(err).Warn("cannot write a transaction's state; trying again") })
	} else if before == txnlog.Ongoing && t.isPrepared() {
		s.owner.counters.timedOut.Add(1)
		s.logOf(t).Infof("aborting a transaction that has passed its timeout of %v", t.Timeout)
	}
}

func (s *transactionShard) logOf(t *hostedTransaction) logrus.FieldLogger {
	return s.log.WithField(transactionalID, t.id)
}

var errTransactionTooLarge = fmt.Errorf("%w: the transaction's partitions do not fit in a record; raise max.message.bytes of %s",
	kerr.UnknownServerError, kafka.TransactionsTopic)

// write appends a state's record, and moves the id to that state.
func (s *transactionShard) write(t *hostedTransaction, next transaction) (appended, error) {
	batch, err := encodeTransaction(t.id, &next)
	if err != nil {
		return appended{}, err
	}
	written, err := s.journal.append(s.partition, batch, s.fenced())
	if err != nil {
		return appended{}, forClient(err, errTransactionTooLarge)
	}
	t.logEnd = written.end
	if t.adopt(next) {
		s.tasks.Go(func() { s.finish(t, next.Transaction, written) })
	}
	return written, nil
}

func encodeTransaction(id string, t *transaction) (record.Batch, error) {
	stored := &t.Transaction
	if t.isBlank() {
		stored = nil
	}
	key, value, err := txnlog.Encode(id, stored)
	if err != nil {
		return nil, err
	}
	var builder record.Builder
	var headers []record.Header
	if t.synced {
		headers = append(headers, commitlog.SyncHeader)
	}
	builder.Add(time.Now().UnixMilli(), key, value, headers)
	return builder.Finish(record.None)
}

// finish writes a transaction's markers, once no failover can take back its decision.
func (s *transactionShard) finish(t *hostedTransaction, prepared txnlog.Transaction, decision appended) {
	if s.await(s.ctx, decision.wait) != nil || s.owner.mark(s.ctx, prepared, s.leaderEpoch.Load) != nil {
		s.deliver(t, t.unconfirmed)
		return
	}
	s.owner.counters.countEnd(prepared.State)
	s.deliver(t, t.marked)
}

func (s *transactionShard) load() error {
	started, found := time.Now(), map[string]*hostedTransaction{}
	skipped := 0
	err := s.journal.replay(s.ctx, s.partition, func(batch record.Batch) error {
		for r, err := range batch.Records(record.DefaultMaxDecompressed) {
			if err != nil || batch.Control() {
				return err
			}
			if !s.read(r, started, found) {
				skipped++
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if skipped > 0 {
		s.log.Warnf("skipped %d records whose keys cannot be read; they stay in the log", skipped)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range found {
		if t.unreadable != nil {
			s.logOf(t).WithError(t.unreadable).Error("a transactional id cannot be used, since its last record cannot be read")
		}
		s.settle(t)
	}
	if len(found) > 0 {
		s.log.Infof("loaded %d transactional ids in %v", len(found), time.Since(started).Round(time.Millisecond))
	}
	return nil
}

// read folds one record into found, and reports whether it is about an id.
func (s *transactionShard) read(r *record.Record, now time.Time, found map[string]*hostedTransaction) bool {
	id, stored, err := txnlog.Decode(r.Key, r.Value)
	if id == "" {
		return false
	}
	t := s.blank(id)
	t.logEnd, t.unreadable, t.synced = r.Offset+1, err, commitlog.HasSyncHeader(r)
	if stored != nil {
		t.restore(now, *stored)
	}
	if t.isBlank() {
		delete(found, id)
	} else {
		found[id] = t
	}
	return true
}
