package producer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

// transactionSettings suit a lone broker.
func transactionSettings(zooKeeper, listener, tap string) map[string]string {
	return map[string]string{
		"zookeeper.connect": zooKeeper, "listeners": "PLAINTEXT://" + listener, "advertised.listeners": "PLAINTEXT://" + tap,
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1",
		"offsets.topic.num.partitions": "1", "group.min.session.timeout.ms": "10", "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
	}
}

// stage is a broker, Gregor's or Kafka's, behind a tap, with a topic and a transactional id for one test.
type stage struct {
	*testing.T
	ctx                       context.Context
	zooKeeper, listener, name string
	tap                       *fakebroker.Broker
}

// testTransactions runs the scenarios on the broker that start makes from the settings.
func testTransactions(t *testing.T, zooKeeper string, start func(settings map[string]string)) {
	listener := testenv.FreeAddr(t)
	forward := func(call fakebroker.Call) kmsg.Response { return call.Forward(listener) }
	tap := fakebroker.Start(t, forward)
	start(transactionSettings(zooKeeper, listener, tap.Addr))
	for name, scenario := range map[string]func(stage){
		"only-commits-are-read": stage.onlyCommitsAreRead, "misuse": stage.misuse, "failed-send": stage.failedSend,
		"fenced": stage.fenced, "timed-out": stage.timedOut, "late-end": stage.lateEnd, "late-write": stage.lateWrite,
		"unknown-outcome": stage.unknownOutcome, "unknown-and-fenced": stage.unknownAndFenced, "lost-answers": stage.lostAnswers,
		"small-limit": stage.smallLimit, "offsets": stage.offsets, "close": stage.closeAborts,
	} {
		t.Run(name, func(t *testing.T) {
			defer tap.Handle(forward)
			scenario(stage{T: t, ctx: testenv.Context(t), zooKeeper: zooKeeper, listener: listener, name: name, tap: tap})
		})
	}
}

func TestTransactions(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 0, nil)
	testTransactions(t, c.ZooKeeper, func(settings map[string]string) { c.Add(settings) })
}

func TestATransactionOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3, map[string]string{"transaction.state.log.num.partitions": "1"})
	c.CreateTopic("t", 1, 3, nil)
	s := stage{T: t, ctx: testenv.Context(t), name: "t"}
	p := open(t, viaZooKeeper(c), "transactional.id=t")
	s.write(p, "0")
	c.Stop(c.Leader(kafka.TransactionsTopic, 0))
	testenv.Must(t, p.Send(s.ctx, numbered("t", 1), nil))
	testenv.Must(t, p.CommitTransaction(s.ctx))
	s.commit(p, "2")
	wantNumbers(t, read(t, c.Bootstrap(), "t", 3, kgo.FetchIsolationLevel(kgo.ReadCommitted())))
}

func (s stage) open(pairs ...string) *producer.Producer {
	return open(s, append([]string{"bootstrap.servers=" + s.tap.Addr, "transactional.id=" + s.name}, pairs...)...)
}

// begin opens a transaction and sends the values.
func (s stage) begin(p *producer.Producer, values ...string) {
	s.Helper()
	testenv.Must(s, p.BeginTransaction(s.ctx))
	for _, value := range values {
		testenv.Must(s, p.Send(s.ctx, producer.Record{Topic: s.name, Value: []byte(value)}, nil))
	}
}

func (s stage) write(p *producer.Producer, values ...string) {
	s.Helper()
	s.begin(p, values...)
	testenv.Must(s, p.Flush(s.ctx))
}

func (s stage) commit(p *producer.Producer, values ...string) {
	s.Helper()
	s.begin(p, values...)
	testenv.Must(s, p.CommitTransaction(s.ctx))
}

// wantCommitted needs the last value to be the last that was sent, so that nothing can hide behind it.
func (s stage) wantCommitted(want ...string) {
	s.Helper()
	var got []string
	for _, record := range read(s.T, []string{s.tap.Addr}, s.name, len(want), kgo.FetchIsolationLevel(kgo.ReadCommitted())) {
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		s.Errorf("read %.200q, want %.200q", got, want)
	}
}

// swallow hangs up on so many requests of a kind, after passing them on if they are to arrive. It keeps the first.
func (s stage) swallow(key kmsg.Key, count int32, arrive bool) <-chan kmsg.Request {
	var seen atomic.Int32
	first := make(chan kmsg.Request, 1)
	s.tap.Handle(func(call fakebroker.Call) kmsg.Response {
		if call.Request.Key() != key.Int16() || seen.Add(1) > count {
			return call.Forward(s.listener)
		}
		if arrive {
			// One that is refused for its connection's age has not taken effect, and is sent again.
			if ended, is := call.Forward(s.listener).(*kmsg.EndTxnResponse); is && ended.ErrorCode == kerr.CoordinatorNotAvailable.Code {
				return ended
			}
		}
		select {
		case first <- call.Request:
		default:
		}
		return nil
	})
	return first
}

func (s stage) client() *kgo.Client { return testenv.NewClient(s, []string{s.tap.Addr}) }

func (s stage) onlyCommitsAreRead() {
	p := open(s, "zookeeper.connect="+s.zooKeeper, "transactional.id="+s.name, "compression.type=lz4")
	s.commit(p, "a", "b")
	s.write(p, "written and aborted")
	testenv.Must(s, p.AbortTransaction(s.ctx))
	s.begin(p, "aborted at once")
	testenv.Must(s, p.AbortTransaction(s.ctx))
	s.commit(p)
	s.commit(p, "c")
	s.wantCommitted("a", "b", "c")
	if all := read(s.T, []string{s.tap.Addr}, s.name, 4); string(all[2].Value) != "written and aborted" {
		s.Errorf("the aborted record is not in the log: found %q", all[2].Value)
	}
}

func (s stage) misuse() {
	p := s.open()
	testenv.WantError(s, p.Send(s.ctx, producer.Record{Topic: s.name}, nil), "call BeginTransaction")
	testenv.WantError(s, p.CommitTransaction(s.ctx), "call BeginTransaction")
	testenv.Must(s, p.AbortTransaction(s.ctx))
	s.begin(p, "a")
	testenv.WantError(s, p.BeginTransaction(s.ctx), "open already")
	testenv.Must(s, p.CommitTransaction(s.ctx))
	s.wantCommitted("a")
	testenv.WantError(s, open(s, "bootstrap.servers="+s.tap.Addr).BeginTransaction(s.ctx), "no transactional.id")
	_, err := producer.New(s.ctx, configOf(s, "bootstrap.servers="+s.tap.Addr, "transactional.id=long", "transaction.timeout.ms=2000000000"))
	testenv.WantError(s, err, "transaction.max.timeout.ms")
}

func (s stage) failedSend() {
	p := s.open("max.request.size=4000000")
	s.write(p, "before a record that Send refuses")
	testenv.WantErrorIs(s, p.Send(s.ctx, producer.Record{Topic: s.name, Value: make([]byte, 5<<20)}, nil), producer.ErrTooLarge)
	testenv.WantErrorIs(s, p.Send(s.ctx, producer.Record{Topic: s.name}, nil), producer.ErrTooLarge, "can only be aborted")
	testenv.WantErrorIs(s, p.CommitTransaction(s.ctx), producer.ErrAborted, "max.request.size")

	s.write(p, "before a record that the broker refuses")
	testenv.Must(s, p.Send(s.ctx, producer.Record{Topic: s.name, Value: make([]byte, 2<<20)}, func(producer.Result, error) {}))
	testenv.WantErrorIs(s, p.CommitTransaction(s.ctx), producer.ErrAborted, "too large for the broker")
	s.commit(p, "a") // Its sequence number would leave a gap in the old epoch.
	s.wantCommitted("a")
}

func (s stage) fenced() {
	zombie := s.open()
	s.write(zombie, "the zombie's")
	successor := s.open()
	s.write(successor, "a")
	_, err := zombie.SendSync(s.ctx, producer.Record{Topic: s.name})
	testenv.WantErrorIs(s, err, producer.ErrFenced)
	err = zombie.CommitTransaction(s.ctx)
	testenv.WantErrorIs(s, err, producer.ErrFenced)
	testenv.WantErrorIs(s, err, producer.ErrAborted)
	testenv.WantErrorIs(s, zombie.BeginTransaction(s.ctx), producer.ErrFenced)
	testenv.Must(s, successor.CommitTransaction(s.ctx))
	s.wantCommitted("a")
}

func (s stage) timedOut() {
	_, err := open(s, "bootstrap.servers="+s.tap.Addr).SendSync(s.ctx, producer.Record{Topic: s.name, Value: []byte("a")})
	testenv.Must(s, err)
	p := s.open("transaction.timeout.ms=200")
	s.begin(p, "too slow")
	testenv.Must(s, errs.Unless(p.Flush(s.ctx), producer.ErrFenced))
	_, err = open(s, "bootstrap.servers="+s.tap.Addr).SendSync(s.ctx, producer.Record{Topic: s.name, Value: []byte("b")})
	testenv.Must(s, err)
	s.wantCommitted("a", "b") // The second shows once the transaction is over.
	testenv.WantErrorIs(s, p.CommitTransaction(s.ctx), producer.ErrFenced)
}

// A commit that was held up in the network must not commit the next transaction.
func (s stage) lateEnd() {
	p := s.open()
	held := s.swallow(kmsg.EndTxn, 1, false)
	s.commit(p, "a")
	s.write(p, "aborted")
	_, err := s.client().Broker(1).RetriableRequest(s.ctx, <-held)
	testenv.Must(s, err)
	testenv.Must(s, p.AbortTransaction(s.ctx))
	s.commit(p, "b")
	s.wantCommitted("a", "b")
}

// A write of an aborted transaction that was held up must not join the next.
func (s stage) lateWrite() {
	p := s.open("retries=0")
	s.commit(p, "a")
	held := s.swallow(kmsg.Produce, 1, false)
	s.begin(p, "aborted")
	testenv.WantErrorIs(s, p.CommitTransaction(s.ctx), producer.ErrAborted)
	late := <-held
	var once sync.Once
	s.tap.Handle(func(call fakebroker.Call) kmsg.Response {
		if call.Request.Key() == kmsg.Produce.Int16() { // The partition is in the next transaction by now.
			once.Do(func() {
				if _, err := testenv.NewClient(s, []string{s.listener}).SeedBrokers()[0].Request(s.ctx, late); err != nil {
					s.Error(err)
				}
			})
		}
		return call.Forward(s.listener)
	})
	s.commit(p, "b")
	s.wantCommitted("a", "b")
}

// commitUnanswered commits what is open, and gives up once the request has been swallowed.
func (s stage) commitUnanswered(p *producer.Producer, arrive bool) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	swallowed := s.swallow(kmsg.EndTxn, math.MaxInt32, arrive)
	go func() {
		select {
		case <-swallowed:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := p.CommitTransaction(ctx)
	if !errors.Is(err, producer.ErrUnknownOutcome) || errors.Is(err, producer.ErrAborted) {
		s.Fatalf("got %v, want an unknown outcome", err)
	}
	s.swallow(kmsg.EndTxn, 0, false)
}

func (s stage) unknownOutcome() {
	p := s.open()
	s.write(p, "a")
	s.commitUnanswered(p, true)
	testenv.WantErrorIs(s, p.AbortTransaction(s.ctx), producer.ErrUnknownOutcome)
	testenv.Must(s, p.CommitTransaction(s.ctx))
	s.write(p, "b")
	s.commitUnanswered(p, false)
	s.write(p, "c")
	s.commitUnanswered(p, false)
	testenv.Must(s, p.Close(s.ctx))
	s.wantCommitted("a", "b", "c")
}

func (s stage) unknownAndFenced() {
	p := s.open()
	s.write(p, "a")
	s.commitUnanswered(p, true)
	s.wantCommitted("a")
	s.open()
	err := p.CommitTransaction(s.ctx)
	if !errors.Is(err, producer.ErrFenced) || !errors.Is(err, producer.ErrUnknownOutcome) || errors.Is(err, producer.ErrAborted) {
		s.Errorf("a transaction that was committed is reported as: %v", err)
	}
}

func (s stage) lostAnswers() {
	p := s.open("batch.size=100", "batch.max.size=200")
	var requests atomic.Int32
	s.tap.Handle(func(call fakebroker.Call) kmsg.Response {
		response := call.Forward(s.listener)
		if call.ClientID == producer.DefaultConfig().ClientID && requests.Add(1)%13 == 0 {
			return nil
		}
		return response
	})
	var want []string
	for round := range 20 {
		var values []string
		for i := range 20 {
			values = append(values, fmt.Sprint(round, "-", i))
		}
		if round%3 == 0 {
			s.write(p, values...)
			testenv.Must(s, p.AbortTransaction(s.ctx))
			continue
		}
		s.commit(p, values...)
		want = append(want, values...)
	}
	s.wantCommitted(want...)
}

// Joined batches that the topic refuses are sent again in parts, within the transaction.
func (s stage) smallLimit() {
	_, err := kadm.NewClient(s.client()).CreateTopic(s.ctx, 1, 1, map[string]*string{"max.message.bytes": new("20000")}, s.name)
	testenv.Must(s, err)
	var values []string
	for i := range 1000 {
		values = append(values, fmt.Sprint(i, strings.Repeat("x", 1000)))
	}
	s.commit(s.open(), values...)
	s.wantCommitted(values...)
}

func (s stage) offsets() {
	p, tp := s.open(), producer.TopicPartition{Topic: s.name}
	send := func(offset int64, member producer.GroupMetadata) error {
		return p.SendOffsetsToTransaction(s.ctx, map[producer.TopicPartition]int64{tp: offset}, member)
	}
	outsider := producer.GroupMetadata{Group: s.name, Generation: -1}
	s.write(p, "a")
	testenv.Must(s, errors.Join(send(5, outsider), p.CommitTransaction(s.ctx)))
	s.begin(p)
	testenv.Must(s, errors.Join(send(6, outsider), p.AbortTransaction(s.ctx)))
	for phrase, refused := range map[string]func() error{
		"no such place": func() error { return send(-1, outsider) },
		"no group":      func() error { return send(7, producer.GroupMetadata{}) },
		kerr.UnknownMemberID.Message: func() error {
			return send(8, producer.GroupMetadata{Group: s.name, Generation: 3, MemberID: "zombie"})
		},
	} {
		s.write(p, "aborted")
		testenv.WantError(s, refused(), phrase)
		testenv.WantErrorIs(s, p.CommitTransaction(s.ctx), producer.ErrAborted, phrase)
	}
	s.commit(p, "b")
	s.wantCommitted("a", "b")
	stored, err := kadm.NewClient(s.client()).FetchOffsets(s.ctx, s.name)
	testenv.Must(s, err)
	testenv.WantEqual(s, "the group's offset", stored[s.name][0].At, 5)
}

func (s stage) closeAborts() {
	p := s.open("transaction.timeout.ms=600000")
	s.write(p, "left open")
	testenv.WantErrorIs(s, p.Close(s.ctx), producer.ErrAborted, "still open")
	testenv.WantErrorIs(s, p.BeginTransaction(s.ctx), producer.ErrClosed)
	s.commit(s.open("transactional.id=another"), "a")
	s.wantCommitted("a")
}
