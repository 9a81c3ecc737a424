package coordinator

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/txnlog"
)

const (
	simBrokers    = 3
	simTimeout    = 400 * time.Millisecond
	simExpiration = time.Minute
)

// tenure is one broker's time as the coordinator. It drives the real state machine as transactionShard does.
// Once deposed it goes on answering for a while, but replicates nothing.
type tenure struct {
	*cluster
	state     transaction
	broker    int
	epoch     int32
	log       [][]byte
	committed int
	resigned  bool
	// alarms counts the timers set; only the last one counts.
	alarms int
}

// failOver elects a replica that has all that was committed, and any part of the rest.
func (c *cluster) failOver() {
	old := c.leader
	c.tails = append(c.tails, old.log)
	log := c.tails[c.IntN(len(c.tails))]
	log = slices.Clone(log[:old.committed+c.IntN(len(log)-old.committed+1)])
	t := &tenure{cluster: c, state: newTransaction(c.now), broker: c.IntN(simBrokers), epoch: old.epoch + 1, log: log, committed: old.committed}
	if former := c.brokers[t.broker]; former != nil {
		former.resigned = true
	}
	c.leader, c.deposed, c.brokers[t.broker] = t, old, t
	c.after(c.upTo(5*requestTimeout), func() { old.resigned = true })
	if len(log) > 0 && log[len(log)-1] != nil {
		_, stored, err := txnlog.Decode(simKey, log[len(log)-1])
		c.must(err)
		t.state.restore(c.now, *stored)
	}
	t.setAlarm()
}

var simKey, _, _ = txnlog.Encode("id", nil)

func (t *tenure) setAlarm() {
	t.alarms++
	alarm, deadline := t.alarms, t.state.deadline(simExpiration)
	if deadline.IsZero() {
		return
	}
	t.after(max(0, deadline.Sub(t.now)), func() {
		if alarm == t.alarms && !t.resigned && t.write(t.state.due(t.now, simExpiration)) != nil {
			t.state.postpone(t.now)
			t.setAlarm()
		}
	})
}

func (t *tenure) write(next transaction) error {
	if t.fault(200) {
		return kerr.CoordinatorNotAvailable
	}
	batch, err := encodeTransaction("id", &next)
	t.must(err)
	records, err := batch.Decode(record.DefaultMaxDecompressed)
	t.must(err)
	t.log = append(t.log, records[0].Value)
	if end := len(t.log); t.state.adopt(next) {
		t.spawn(0, func() { t.finish(next.Transaction, end) })
	}
	t.setAlarm()
	return nil
}

func (t *tenure) replicate(end int) error {
	if end <= t.committed {
		return nil
	}
	t.sleep(t.latency())
	if t == t.leader && t.fault(40) { // The worst moment for it.
		t.failOver()
	}
	if t != t.leader || t.fault(100) {
		return kerr.NotCoordinator
	}
	t.committed, t.tails = max(t.committed, end), nil
	return nil
}

func (t *tenure) change(decide func(transaction) (transaction, error)) (transaction, error) {
	next, err := decide(t.state)
	if err == nil {
		err = t.write(next)
	}
	if err == nil && t.has(answerAfterReplication) {
		err = t.replicate(len(t.log))
	}
	return next, err
}

func (t *tenure) finish(prepared txnlog.Transaction, end int) {
	defer t.setAlarm()
	if t.has(markAfterReplication) && t.replicate(end) != nil {
		t.state.unconfirmed(t.now)
		return
	}
	t.serial++
	marker, serial := markerOf(prepared), t.serial
	marker.CoordinatorEpoch = t.epoch
	for _, tp := range prepared.Partitions {
		for p := t.partitions[tp]; ; t.sleep(5 * time.Millisecond) {
			if t.resigned {
				return
			}
			leaderEpoch := p.leaderEpoch
			if needsNoMarker(t.call(func() error { return p.appendMarker(marker, serial, leaderEpoch) })) {
				break
			}
		}
	}
	t.state.marked(t.now)
}

// verify is a partition's question. Its leader's metadata may be stale.
func (c *cluster) verify(producer txnlog.Producer, tp kafka.TopicPartition, coordinatorEpoch int32) error {
	broker := c.findCoordinator()
	return asVerdict(c.call(func() error {
		t := c.brokers[broker]
		if t == nil || t.resigned || t.epoch < coordinatorEpoch && c.has(vouchingEpoch) {
			return kerr.NotCoordinator
		}
		if err := t.state.vouch(producer, tp); err != nil {
			return err
		}
		return t.replicate(len(t.log))
	}))
}

func (c *cluster) findCoordinator() int {
	if c.fault(3) {
		return c.deposed.broker
	}
	return c.leader.broker
}

// entry is a record of a model partition: a marker, or what an attempt wrote.
type entry struct {
	producerID int64
	marker     *record.Marker
	*attempt
}

// modelPartition keeps the rules of a leader's log. The offsets partition feeds the real group.
type modelPartition struct {
	*cluster
	kafka.TopicPartition
	leaderEpoch int32
	entries     []entry
	writers     map[int64]*writer
	group       *group
}

type writer struct {
	epoch            int16
	coordinatorEpoch int32
	open             bool
	markers          int
	// serial is forgotten with the leader.
	serial int64
}

func (p *modelPartition) writer(id int64) *writer {
	if p.writers[id] == nil {
		p.writers[id] = &writer{coordinatorEpoch: -1}
	}
	return p.writers[id]
}

func (p *modelPartition) changeLeader() {
	p.leaderEpoch++
	for _, w := range p.writers {
		w.serial = 0
	}
	if p.Topic == kafka.OffsetsTopic {
		p.group = newGroup("g", nil, nil)
		p.group.loadedAt = p.now
		for _, e := range p.entries {
			p.feedGroup(e)
		}
	}
}

func (p *modelPartition) feedGroup(e entry) {
	switch {
	case p.group == nil:
	case e.marker != nil:
		p.group.applyMarker(e.producerID, e.marker.Commit)
	default:
		p.group.applyPending(e.producerID, simInput, offsetlog.Offset{Offset: e.input + 1})
	}
}

func (p *modelPartition) add(e entry) {
	p.entries = append(p.entries, e)
	p.feedGroup(e)
}

func (p *modelPartition) appendMarker(marker record.Marker, serial int64, leaderEpoch int32) error {
	w := p.writer(marker.ProducerID)
	switch {
	case leaderEpoch != p.leaderEpoch && p.has(markersLeaderEpoch):
		return kerr.NotLeaderForPartition
	case marker.ProducerEpoch < w.epoch:
		return kerr.InvalidProducerEpoch
	case marker.CoordinatorEpoch < w.coordinatorEpoch && p.has(markersCoordinatorEpoch):
		return kerr.TransactionCoordinatorFenced
	case marker.CoordinatorEpoch == w.coordinatorEpoch && serial <= w.serial && p.has(markersSerial):
		return nil
	}
	*w = writer{epoch: marker.ProducerEpoch, coordinatorEpoch: marker.CoordinatorEpoch, markers: w.markers + 1, serial: serial}
	p.add(entry{producerID: marker.ProducerID, marker: &marker})
	return nil
}

// append takes an attempt's output or offset.
func (p *modelPartition) append(from Sender, a *attempt) error {
	w := p.writer(from.Producer.ID)
	for verified := !p.has(verification); ; {
		if err := p.admit(w, from, a); err != nil {
			return ignoreRepeat(err)
		}
		if w.open || verified {
			break
		}
		markers, leaderEpoch := w.markers, p.leaderEpoch
		if err := p.verify(from.Producer, p.TopicPartition, w.coordinatorEpoch); err != nil {
			return err
		}
		verified = w.markers == markers && p.leaderEpoch == leaderEpoch
	}
	w.epoch, w.open = from.Producer.Epoch, true
	p.add(entry{producerID: from.Producer.ID, attempt: a})
	if p.group != nil {
		p.group.heardFrom(p.now, from)
	}
	return nil
}

func (p *modelPartition) admit(w *writer, from Sender, a *attempt) error {
	switch {
	case from.Producer.Epoch < w.epoch:
		return kerr.InvalidProducerEpoch
	case p.group != nil: // Offsets have no sequence numbers.
		return p.group.allowPending(outsider, from)
	case slices.ContainsFunc(p.entries, func(e entry) bool { return e.attempt == a }):
		return kerr.DuplicateSequenceNumber
	}
	return nil
}

func ignoreRepeat(err error) error {
	if errors.Is(err, kerr.DuplicateSequenceNumber) {
		return nil
	}
	return err
}
