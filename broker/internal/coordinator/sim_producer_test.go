package coordinator

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

var (
	simInput   = kafka.TopicPartition{Topic: "in"}
	simOutputs = []kafka.TopicPartition{{Topic: "out"}, {Topic: "out", Partition: 1}}
	simOffsets = kafka.TopicPartition{Topic: kafka.OffsetsTopic}
)

// outputsOf says where an input's results go.
func outputsOf(input int64) []kafka.TopicPartition {
	return [][]kafka.TopicPartition{simOutputs, simOutputs[:1], simOutputs, simOutputs[1:]}[input%4]
}

// attempt is one transaction as its producer meant it: one input's outputs, and the offset after it.
type attempt struct {
	input                      int64
	askedToCommit, toldSuccess bool
}

// application is one run of a read-process-write program. Runs overlap, since a stalled one is taken for dead.
type application struct {
	*cluster
	producer    txnlog.Producer
	coordinator int
	// connected has the time of each connection: one for each broker, and last the group's coordinator.
	connected [simBrokers + 1]time.Time
}

func (c *cluster) startApplication() {
	c.spawn(c.upTo(10*time.Millisecond), func() {
		a := &application{cluster: c, producer: txnlog.NoProducer, coordinator: c.findCoordinator()}
		c.newest = a
		for err := a.init(); err == nil && !c.stopping; {
			err = a.process()
		}
		if c.newest == a && !c.stopping {
			c.startApplication()
		}
	})
}

// retry sends a request until it has an answer that is final. Like every real client, it gives up the
// connection along with a request.
func (a *application) retry(broker func() int, serve func(broker int, from Sender) error) error {
	for ; ; a.sleep(a.upTo(5 * time.Millisecond)) {
		a.stallSometimes()
		to := broker()
		if a.connected[to].IsZero() {
			a.connected[to] = a.now
		}
		from := Sender{a.producer, a.connected[to]}
		err := a.call(func() error { return serve(to, from) })
		if errors.Is(err, kerr.RequestTimedOut) || errors.Is(err, ErrSuperseded) {
			a.connected[to] = time.Time{}
		}
		if !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		if a.fault(20) {
			return errCrashed
		}
		a.coordinator = a.findCoordinator()
	}
}

func (a *application) stallSometimes() {
	if a.fault(400) {
		if a.IntN(2) == 0 {
			a.startApplication()
		}
		a.sleep(a.upTo(2 * simTimeout))
	}
}

func (a *application) askCoordinator(decide func(t transaction, from Sender) (transaction, error)) (decided transaction, err error) {
	err = a.retry(func() int { return a.coordinator }, func(broker int, from Sender) error {
		t := a.brokers[broker]
		if t == nil || t.resigned {
			return kerr.NotCoordinator
		}
		if !a.has(endsConnection) {
			from.Connected = a.now
		}
		next, err := t.change(func(state transaction) (transaction, error) { return decide(state, from) })
		return answer{next, err}
	})
	if got, is := errors.AsType[answer](err); is {
		return got.state, got.err
	}
	return decided, err
}

// answer carries a coordinator's state back beside the outcome.
type answer struct {
	state transaction
	err   error
}

func (a answer) Error() string { return "answer" }
func (a answer) Unwrap() error { return a.err }

// init begins with a new epoch, or raises it.
func (a *application) init() error {
	for {
		state, err := a.askCoordinator(func(t transaction, from Sender) (transaction, error) {
			a.producerIDs++
			return t.init(a.now, from.Producer, simTimeout, a.producerIDs)
		})
		if err != nil || !state.isPrepared() {
			a.producer = state.Producer
			return err
		}
	}
}

func (a *application) add(partitions ...kafka.TopicPartition) error {
	_, err := a.askCoordinator(func(t transaction, from Sender) (transaction, error) { return t.add(a.now, from, partitions) })
	return err
}

func (a *application) end(commit bool) error {
	_, err := a.askCoordinator(func(t transaction, from Sender) (transaction, error) { return t.end(a.now, from, commit) })
	return err
}

// position is OffsetFetch.
func (a *application) position() int64 {
	offsets := a.partitions[simOffsets]
	for a.has(stableOffsets) && len(offsets.group.pending) > 0 && a.now.Before(a.giveUpAt) {
		a.sleep(time.Millisecond)
	}
	return offsets.group.offsets[simInput].Offset
}

// process runs one transaction. An error ends the run.
func (a *application) process() error {
	try := &attempt{input: a.position()}
	a.attempts = append(a.attempts, try)
	for _, tp := range outputsOf(try.input) {
		if err := a.add(tp); err != nil {
			return err
		}
		if err := a.produce(tp, try); errors.Is(err, errGaveUp) { // Its sequence number is in doubt (KIP-360).
			if a.fault(2) {
				a.failOver()
				a.coordinator = a.leader.broker
			}
			if err := a.end(false); err != nil {
				return err
			}
			a.sleep(a.upTo(requestTimeout))
			return a.init()
		} else if err != nil {
			return err
		}
	}
	if err := a.add(simOffsets); err != nil {
		return err
	}
	err := a.retry(func() int { return simBrokers }, func(_ int, from Sender) error {
		if !a.has(offsetsConnection) {
			from.Connected = a.now.Add(time.Hour)
		}
		return a.partitions[simOffsets].append(from, try)
	})
	if err != nil {
		return err
	}
	try.askedToCommit = a.IntN(4) > 0
	err = a.end(try.askedToCommit)
	try.toldSuccess = err == nil
	return err
}

var errGaveUp, errCrashed = errors.New("delivery timed out"), errors.New("crashed")

func (a *application) produce(tp kafka.TopicPartition, try *attempt) error {
	for from := (Sender{Producer: a.producer}); ; a.sleep(time.Millisecond) {
		err := a.call(func() error { return a.partitions[tp].append(from, try) })
		if !kerr.IsRetriable(err) {
			return err
		}
		if a.fault(2) {
			return errGaveUp
		}
	}
}
