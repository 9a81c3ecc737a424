package coordinator

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
	"github.com/gregor/gregor/test/testenv"
)

// bench is a transaction coordinator on a fake clock and a fake journal, whose markers the test takes.
type bench struct {
	*Transactions
	t       *testing.T
	log     *fakeJournal
	markers chan txnlog.Transaction
	lastID  int64
}

func withBench(t *testing.T, test func(b *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b, config := &bench{t: t, log: newFakeJournal(), markers: make(chan txnlog.Transaction)}, DefaultTransactionConfig()
		config.MaxIDs = 2
		b.Transactions = newTransactions(config, b.log, b.offerMarkers, testenv.Logger(t))
		defer b.host.Close()
		b.Lead(0, 0)
		test(b)
	})
}

func (b *bench) offerMarkers(ctx context.Context, prepared txnlog.Transaction, _ func() int32) error {
	select {
	case b.markers <- prepared:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *bench) want(got, want error) {
	b.t.Helper()
	if !errors.Is(got, want) {
		b.t.Fatalf("got %v, want %v", got, want)
	}
}

// wantMarkers lets them be written. Empty stands for none being due.
func (b *bench) wantMarkers(want txnlog.State) {
	b.t.Helper()
	var prepared txnlog.Transaction
	synctest.Wait()
	select {
	case prepared = <-b.markers:
		synctest.Wait()
	default:
	}
	if prepared.State != want {
		b.t.Fatalf("markers are due for %s, want %s", prepared.State, want)
	}
}

func (b *bench) init(id string, claim txnlog.Producer) (txnlog.Producer, error) {
	return b.Init(b.t.Context(), id, InitRequest{claim, time.Minute, func() (int64, error) { b.lastID++; return b.lastID, nil }})
}

func (b *bench) add(from Sender) error {
	return b.Add(b.t.Context(), "tx", from, []kafka.TopicPartition{t0})
}

func (b *bench) commit(from Sender) error { return b.End(b.t.Context(), "tx", from, true) }

// begin has a new producer open a transaction.
func (b *bench) begin() Sender {
	b.t.Helper()
	producer, err := b.init("tx", txnlog.NoProducer)
	b.want(err, nil)
	from := Sender{producer, time.Now()}
	b.want(b.add(from), nil)
	return from
}

func (b *bench) vouch(from Sender, coordinatorEpoch int32) error {
	return b.Vouch(b.t.Context(), Claim{TransactionalID: "tx", Producer: from.Producer, Partitions: []kafka.TopicPartition{t0}, CoordinatorEpoch: coordinatorEpoch})[t0]
}

func (b *bench) stall(stalled bool) { b.log.change(func() { b.log.stalled = stalled }) }

func (b *bench) failover() {
	b.Resign(0)
	advance(time.Millisecond)
	b.Lead(0, b.log.failOver())
	synctest.Wait()
}

func TestTheNextTransactionIsHeldForTheMarkersAndTakesThePlaceOfComplete(t *testing.T) {
	withBench(t, func(b *bench) {
		from := b.begin()
		b.want(b.commit(from), nil)
		b.want(b.add(from), kerr.ConcurrentTransactions)
		began, before := time.Now(), b.log.length()
		held := background(func() error { return b.add(from) })
		b.wantMarkers(txnlog.PrepareCommit)
		b.want(<-held, nil)
		testenv.WantEqual(t, "the wait", time.Since(began), 0)
		advance(time.Second)
		testenv.WantEqual(t, "new records", b.log.length()-before, 1)

		b.want(b.commit(from), nil)
		b.wantMarkers(txnlog.PrepareCommit)
		advance(time.Second)
		b.failover()
		advance(time.Second)
		b.wantMarkers(txnlog.Empty)
		b.want(b.commit(from), nil)
	})
}

func TestNothingFollowsFromARecordThatIsNotReplicated(t *testing.T) {
	withBench(t, func(b *bench) {
		from := b.begin()
		b.stall(true)
		b.want(b.commit(from), kerr.CoordinatorNotAvailable)
		b.wantMarkers(txnlog.Empty)
		b.stall(false)
		advance(time.Second)
		b.wantMarkers(txnlog.PrepareCommit)

		b.stall(true)
		b.want(b.commit(from), kerr.CoordinatorNotAvailable) // A deposed coordinator would not know of a later transaction.
		b.want(b.add(from), kerr.CoordinatorNotAvailable)
		b.want(b.vouch(from, -1), kerr.CoordinatorNotAvailable)
		b.stall(false)
		b.want(b.vouch(from, 0), nil)
		b.want(b.vouch(from, 1), kerr.NotCoordinator)
	})
}

func TestTheNextCoordinatorFinishesWhatWasDecidedAndTimesOutTheRest(t *testing.T) {
	withBench(t, func(b *bench) {
		from := b.begin()
		b.failover()
		b.want(b.commit(from), ErrSuperseded)
		from.Connected = time.Now()
		b.want(b.commit(from), nil)
		before := b.log.length()
		b.failover()
		advance(time.Millisecond)
		testenv.WantEqual(t, "records before the markers", b.log.length()-before, 1)
		b.wantMarkers(txnlog.PrepareCommit)

		b.want(b.add(from), nil)
		advance(50 * time.Second)
		b.failover()
		b.log.change(func() { b.log.appendErr = kerr.NotEnoughReplicas })
		advance(10 * time.Second)
		b.wantMarkers(txnlog.Empty)
		b.log.change(func() { b.log.appendErr = nil })
		advance(time.Second)
		b.wantMarkers(txnlog.PrepareAbort)
		b.want(b.commit(from), kerr.ProducerFenced)
		testenv.WantEqual(t, "the counts", b.Stats(), TransactionStats{IDs: 1, Committed: 1, Aborted: 1, TimedOut: 1})
	})
}

func TestAnEpochThatIsAskedForAgainAbortsNothing(t *testing.T) {
	withBench(t, func(b *bench) {
		first := b.begin().Producer
		_, err := b.init("tx", first)
		b.want(err, kerr.ConcurrentTransactions)
		b.wantMarkers(txnlog.PrepareAbort)
		second, err := b.init("tx", first)
		b.want(err, nil)
		from := Sender{second, time.Now()}
		b.want(b.add(from), nil)

		again, err := b.init("tx", first)
		b.want(err, nil)
		testenv.WantEqual(t, "the answer to a late copy", again, txnlog.Producer{ID: first.ID, Epoch: first.Epoch + 1})
		_, err = b.init("tx", txnlog.Producer{ID: first.ID, Epoch: 77})
		b.want(err, kerr.ProducerFenced)
		b.want(b.commit(from), nil)
	})
}

func TestAProducerWhoseEpochsRunOutGetsANewID(t *testing.T) {
	for _, state := range []txnlog.State{txnlog.Empty, txnlog.Ongoing} {
		withBench(t, func(b *bench) {
			worn := txnlog.Producer{ID: 1000, Epoch: lastEpoch}
			key, value, err := txnlog.Encode("tx", &txnlog.Transaction{Producer: worn, State: state, Timeout: time.Hour, Started: time.Now(), Updated: time.Now()})
			b.want(err, nil)
			b.log.plant(key, value)
			b.failover()
			if state == txnlog.Ongoing {
				go func() { <-b.markers }()
			}
			for range 2 {
				fresh, err := b.init("tx", worn)
				b.want(err, nil)
				testenv.WantEqual(t, "the producer", fresh, txnlog.Producer{ID: 1})
			}
			b.want(b.add(Sender{Producer: worn}), kerr.InvalidProducerIDMapping)
		})
	}
}

func TestIDsAreLimitedAndExpire(t *testing.T) {
	withBench(t, func(b *bench) {
		for id, want := range []error{nil, nil, kerr.PolicyViolation} {
			_, err := b.init(string(rune('a'+id)), txnlog.NoProducer)
			b.want(err, want)
		}
		advance(time.Hour)
		_, err := b.init("b", txnlog.NoProducer)
		b.want(err, nil)
		advance(b.config.IDExpiration - time.Minute)
		b.failover()
		listed, err := b.List(b.t.Context())
		if _, kept := listed["b"]; err != nil || len(listed) != 1 || !kept {
			t.Fatalf("the ids are %v (%v)", listed, err)
		}
	})
}

func TestAnIDWhoseLastRecordCannotBeReadIsLeftAlone(t *testing.T) {
	withBench(t, func(b *bench) {
		from := b.begin()
		key, _, err := txnlog.Encode("tx", nil)
		b.want(err, nil)
		b.log.plant([]byte{0, 9}, nil)
		b.log.plant(key, []byte{0, 9})
		b.failover()
		advance(time.Hour)
		b.wantMarkers(txnlog.Empty)
		b.want(b.commit(from), kerr.UnknownServerError)
		_, err = b.init("another", txnlog.NoProducer)
		b.want(err, nil)
	})
}
