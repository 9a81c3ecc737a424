package coordinator

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

// transaction is one transactional id's state machine. It does no I/O and reads no clock.
//
// A method with a value receiver decides the next state. Its caller appends that state's record, adopts
// the state if that worked, and answers once the record is on every in-sync replica. So a repeated
// request is written again too, and a deposed coordinator cannot answer it from what it last knew.
type transaction struct {
	txnlog.Transaction
	// previous asked for the present producer's epoch, and may ask again if the answer was lost (KIP-360).
	previous txnlog.Producer
	// adders are the connections that have added partitions.
	adders succession
	// synced is set once the producer has come to a partition that syncs every write. The id's records, and its offsets, are then synced too.
	synced bool
	// marking is set from the append of a Prepare record until its markers are written, or it has failed.
	marking bool
	// rewriteAt, unless zero, is when to write what the log may lack.
	rewriteAt time.Time
}

const (
	// lastEpoch is the highest that a producer is given. One more is left to fence it with.
	lastEpoch = math.MaxInt16 - 1
	// rewritePause follows a write that failed.
	rewritePause = 250 * time.Millisecond
	// completeLinger delays a Complete record, which the next transaction's first record makes needless.
	// If both are lost, the next coordinator writes the markers again.
	completeLinger = 50 * time.Millisecond
)

var (
	// errEnding asks for a request to be made again when the markers have been written.
	errEnding = fmt.Errorf("the previous transaction is still ending: %w", kerr.ConcurrentTransactions)
	// errNeedsProducerID asks for init to be called again with a fresh id.
	errNeedsProducerID = errors.New("a new producer id is needed")
)

// newTransaction is an id that has no producer, at a coordinator that took over at the given time.
func newTransaction(since time.Time) transaction {
	return transaction{
		Transaction: txnlog.Transaction{Producer: txnlog.NoProducer},
		previous:    txnlog.NoProducer, adders: succession{since: since},
	}
}

// restore takes up a stored record. A Prepare record is written anew before any marker is sent. Every later
// coordinator then finds it, and sends markers of its own, which fence any late ones of this one.
func (t *transaction) restore(now time.Time, stored txnlog.Transaction) {
	t.Transaction = stored
	if t.isPrepared() {
		t.rewriteAt = now
	}
}

// isBlank reports whether the state's record is a tombstone.
func (t *transaction) isBlank() bool { return t.Producer == txnlog.NoProducer }

func (t *transaction) isPrepared() bool {
	return t.State == txnlog.PrepareCommit || t.State == txnlog.PrepareAbort
}

// init gives the id to a new producer, or a new epoch to the one that claims it. freshID is -1 until
// errNeedsProducerID has asked for one. If the result is prepared, call init again once that has ended.
func (t transaction) init(now time.Time, claim txnlog.Producer, timeout time.Duration, freshID int64) (transaction, error) {
	claims := claim != txnlog.NoProducer
	repeats := claims && claim == t.previous
	switch {
	case claims && !repeats && !t.isBlank() && claim != t.Producer:
		return t, kerr.ProducerFenced
	case t.isPrepared():
		return t, errEnding
	case repeats && t.Producer.Epoch <= lastEpoch:
		return t, nil
	case t.State == txnlog.Ongoing:
		t = t.fence(now)
		t.previous = claim
		return t, nil
	case !t.isBlank() && t.Producer.Epoch < lastEpoch:
		t.Producer.Epoch++
	case freshID < 0:
		return t, errNeedsProducerID
	default:
		t.Producer = txnlog.Producer{ID: freshID}
	}
	t.Transaction = txnlog.Transaction{Producer: t.Producer, Timeout: timeout, State: txnlog.Empty, Updated: now}
	t.previous, t.synced = claim, t.synced && claims
	return t, nil
}

// fence aborts an ongoing transaction in a new epoch, so that its producer can do no more.
func (t transaction) fence(now time.Time) transaction {
	t.Producer.Epoch = min(t.Producer.Epoch, lastEpoch) + 1
	t.previous = txnlog.NoProducer
	t.State, t.Updated = txnlog.PrepareAbort, now
	return t
}

func (t *transaction) checkProducer(producer txnlog.Producer) error {
	switch {
	case t.isBlank() || producer.ID != t.Producer.ID:
		return kerr.InvalidProducerIDMapping
	case producer.Epoch != t.Producer.Epoch || producer.Epoch > lastEpoch:
		return kerr.ProducerFenced
	}
	return nil
}

// add puts partitions in the transaction, and begins one if none is ongoing.
func (t transaction) add(now time.Time, from Sender, partitions []kafka.TopicPartition) (transaction, error) {
	if err := t.checkProducer(from.Producer); err != nil {
		return t, err
	}
	if t.isPrepared() {
		return t, errEnding
	}
	if t.State != txnlog.Ongoing {
		t.State, t.Started, t.Partitions = txnlog.Ongoing, now, nil
	}
	t.Partitions = slices.Concat(t.Partitions, partitions)
	slices.SortFunc(t.Partitions, kafka.TopicPartition.Compare)
	t.Partitions = slices.Compact(t.Partitions)
	t.Updated = now
	t.adders.note(from.Connected)
	return t, nil
}

// end decides the transaction, or confirms what was decided.
func (t transaction) end(now time.Time, from Sender, commit bool) (transaction, error) {
	if err := t.checkProducer(from.Producer); err != nil {
		return t, err
	}
	prepared, completed := txnlog.PrepareAbort, txnlog.CompleteAbort
	if commit {
		prepared, completed = txnlog.PrepareCommit, txnlog.CompleteCommit
	}
	switch t.State {
	case prepared, completed:
		return t, nil
	case txnlog.Ongoing:
		if t.adders.supersedes(from.Connected) {
			return t, ErrSuperseded
		}
		t.State, t.Updated = prepared, now
		return t, nil
	}
	return t, fmt.Errorf("the transaction is %s: %w", t.State, kerr.InvalidTxnState)
}

var errNotAdded = fmt.Errorf("the partition was not added to the transaction: %w", kerr.TransactionAbortable)

// vouch says whether a marker will follow what a producer now writes to a partition (KIP-890).
func (t *transaction) vouch(producer txnlog.Producer, partition kafka.TopicPartition) error {
	if err := t.checkProducer(producer); err != nil {
		return err
	}
	if t.isPrepared() {
		return errEnding
	}
	if _, added := slices.BinarySearchFunc(t.Partitions, partition, kafka.TopicPartition.Compare); !added || t.State != txnlog.Ongoing {
		return errNotAdded
	}
	return nil
}

// adopt moves to a state whose record has been appended. If it returns true, the caller must wait
// for that record to be replicated, write the markers and call marked; or else call unconfirmed.
func (t *transaction) adopt(next transaction) (mark bool) {
	*t = next
	t.rewriteAt = time.Time{}
	mark = t.isPrepared() && !t.marking
	t.marking = t.isPrepared()
	return mark
}

// unconfirmed says that the Prepare record may not have been replicated.
func (t *transaction) unconfirmed(now time.Time) {
	t.marking = false
	t.postpone(now)
}

// marked says that every partition has its marker.
func (t *transaction) marked(now time.Time) {
	if t.State == txnlog.PrepareCommit {
		t.State = txnlog.CompleteCommit
	} else {
		t.State = txnlog.CompleteAbort
	}
	t.Partitions, t.Updated = nil, now
	t.marking, t.rewriteAt = false, now.Add(completeLinger)
}

// postpone says that a record could not be written.
func (t *transaction) postpone(now time.Time) { t.rewriteAt = now.Add(rewritePause) }

// deadline is when to call due, or zero for never. Ids that lie unused for the expiration are removed.
func (t *transaction) deadline(expiration time.Duration) time.Time {
	switch {
	case !t.rewriteAt.IsZero():
		return t.rewriteAt
	case t.isBlank() || t.isPrepared():
		return time.Time{}
	case t.State == txnlog.Ongoing:
		return t.Started.Add(t.Timeout)
	}
	return t.Updated.Add(expiration)
}

// due is the state to write once the deadline has come. If it cannot be written, call postpone.
func (t transaction) due(now time.Time, expiration time.Duration) transaction {
	switch {
	case t.State == txnlog.Ongoing && now.Sub(t.Started) >= t.Timeout:
		return t.fence(now)
	case t.State != txnlog.Ongoing && !t.isPrepared() && now.Sub(t.Updated) >= expiration:
		return newTransaction(t.adders.since)
	}
	return t
}
