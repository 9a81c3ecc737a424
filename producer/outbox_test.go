package producer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/client/wire"
)

// modelLog is a partition with a broker's rules for sequence numbers. Records are numbers.
type modelLog struct {
	records []uint32
	// recent holds the producer's last five batches.
	recent []storedBatch
}

type storedBatch struct {
	stamp  stamp
	count  int32
	offset int64
}

func (l *modelLog) append(at stamp, records []uint32) outcome {
	if at.set && len(l.recent) > 0 { // A producer that it does not know may start anywhere.
		last := l.recent[len(l.recent)-1]
		if i := slices.IndexFunc(l.recent, func(b storedBatch) bool { return b.stamp == at }); i >= 0 {
			return outcome{offset: l.recent[i].offset}
		}
		switch {
		case at.epoch < last.stamp.epoch:
			return withoutOffset(kerr.InvalidProducerEpoch)
		case at.epoch > last.stamp.epoch && at.sequence == 0:
			l.recent = nil
		case at.epoch > last.stamp.epoch, at.sequence != (last.stamp.sequence+last.count)&math.MaxInt32:
			return withoutOffset(kerr.OutOfOrderSequenceNumber)
		}
	}
	offset := int64(len(l.records))
	l.records = append(l.records, records...)
	l.recent = append(l.recent[max(0, len(l.recent)-4):], storedBatch{at, int32(len(records)), offset})
	return outcome{offset: offset}
}

// mostRecords stands for a topic's max.message.bytes, which only joined batches pass.
const mostRecords = 8

// parcel is a shipment as it was put on the wire.
type parcel struct {
	shipment  shipment
	partition int32
	stamp     stamp
	records   []uint32
}

// simulation runs an outbox against two brokers that share the logs, under seeded faults.
type simulation struct {
	outbox
	random *rand.Rand
	now    time.Time
	// lossy lets batches fail for good. Otherwise requests may arrive after their connection broke.
	lossy bool

	queues     []*queue
	logs       []modelLog
	leaders    []int32
	wires      [2][][]parcel
	stragglers []parcel

	sent    []uint32
	results [][]Result
	errs    [][]error
}

func newSimulation(seed uint64, idempotent, lossy bool) *simulation {
	const partitions = 2
	s := &simulation{
		outbox: outbox{limits: limits{
			batchSize: 130, requestSize: 200, retries: math.MaxInt32, backoff: time.Millisecond, deliveryTimeout: time.Hour, idempotent: idempotent,
		}},
		random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1, 0), lossy: lossy,
		logs: make([]modelLog, partitions), leaders: make([]int32, partitions),
		sent: make([]uint32, partitions), results: make([][]Result, partitions), errs: make([][]error, partitions),
	}
	if seed/8%2 == 0 {
		s.joinedSize = 400
	}
	if lossy {
		s.deliveryTimeout = 60 * time.Millisecond
	}
	for id := range int32(partitions) {
		q := &queue{next: stamp{set: true, sequence: math.MaxInt32 - 20}} // It wraps around during the run.
		q.Partition = id
		s.queues = append(s.queues, q)
	}
	return s
}

func (s *simulation) send(partition int) {
	record := Record{Value: binary.BigEndian.AppendUint32(nil, s.sent[partition]), Timestamp: time.UnixMilli(int64(s.sent[partition]))}
	s.sent[partition]++
	s.add(s.queues[partition], &record, wireSize(&record), nil, s.now)
}

func (s *simulation) request(broker int) {
	if len(s.wires[broker]) == route.MaxInFlight {
		return
	}
	batches, _ := s.take(int32(broker), s.now)
	var request []parcel
	for _, taken := range batches {
		shipped := parcel{shipment: taken, partition: taken.queue().Partition, stamp: taken[0].stamp}
		for record := range taken.entries {
			shipped.records = append(shipped.records, binary.BigEndian.Uint32(record.value))
		}
		request = append(request, shipped)
	}
	if request != nil {
		s.wires[broker] = append(s.wires[broker], request)
	}
}

func (s *simulation) handle(broker int, shipped parcel, faulty bool) outcome {
	roll := s.random.IntN(20)
	switch {
	case s.leaders[shipped.partition] != int32(broker):
		return withoutOffset(kerr.NotLeaderForPartition)
	case faulty && roll == 0:
		return withoutOffset(kerr.NotEnoughReplicas)
	case faulty && roll == 1 && s.lossy && len(shipped.shipment) == 1, len(shipped.records) > mostRecords:
		return withoutOffset(kerr.MessageTooLarge)
	}
	result := s.logs[shipped.partition].append(shipped.stamp, shipped.records)
	if faulty && roll == 2 && result.err == nil {
		return withoutOffset(kerr.RequestTimedOut)
	}
	return result
}

func (s *simulation) respond(broker int, faulty bool) {
	if len(s.wires[broker]) > 0 {
		for _, shipped := range s.wires[broker][0] {
			s.answer(shipped.shipment, s.handle(broker, shipped, faulty), s.now)
		}
		s.wires[broker] = s.wires[broker][1:]
	}
}

func (s *simulation) disconnect(broker int) {
	arrived := s.random.IntN(len(s.wires[broker]) + 1)
	for i, request := range s.wires[broker] {
		for _, shipped := range request {
			if i < arrived {
				s.handle(broker, shipped, true)
			} else if !s.lossy && len(s.logs[shipped.partition].recent) > 0 && len(shipped.records) <= mostRecords {
				s.stragglers = append(s.stragglers, shipped)
			}
			s.answer(shipped.shipment, withoutOffset(wire.ErrConnection), s.now)
		}
	}
	s.wires[broker] = nil
}

func (s *simulation) step() {
	which, roll := s.random.IntN(2), s.random.IntN(100)
	switch log := &s.logs[which]; {
	case roll < 35:
		s.send(which)
	case roll < 62:
		s.request(which)
	case roll < 80:
		s.respond(which, true)
	case roll < 83:
		s.disconnect(which)
	case roll < 84:
		s.leaders[which] = 1 - s.leaders[which]
	case roll < 90:
		s.queues[which].setLeader(s.leaders[which])
	case roll < 93: // A restart: the snapshot holds only the last batch.
		log.recent = log.recent[max(0, len(log.recent)-1):]
	case roll < 95 && len(s.stragglers) > 0:
		s.logs[s.stragglers[0].partition].append(s.stragglers[0].stamp, s.stragglers[0].records)
		s.stragglers = s.stragglers[1:]
	}
	s.tick()
}

func (s *simulation) tick() {
	s.now = s.now.Add(time.Millisecond)
	s.expire(s.now)
	for _, b := range s.finished {
		for i := range b.records {
			id := b.queue.Partition
			s.results[id], s.errs[id] = append(s.results[id], b.result(i)), append(s.errs[id], b.outcome.err)
		}
		if b.reusable {
			b.recycle()
		}
	}
	s.finished = nil
}

// heal ends the faults, and sends one more record, which must arrive.
func (s *simulation) heal() {
	s.deliveryTimeout = time.Hour
	for round := range 400 {
		for i, q := range s.queues {
			q.setLeader(s.leaders[i])
			if round == 200 {
				s.send(i)
			}
			s.request(i)
			s.respond(i, false)
		}
		s.tick()
	}
}

func (s *simulation) check(partition int) error {
	log, results, errs := s.logs[partition].records, s.results[partition], s.errs[partition]
	if len(results) != int(s.sent[partition]) || errs[len(errs)-1] != nil {
		return fmt.Errorf("%d of %d records were reported, or the last failed", len(results), s.sent[partition])
	}
	highest := -1
	for offset, record := range log {
		switch {
		case int(record) > highest:
			highest = int(record)
		case s.idempotent || !slices.Contains(log[:offset], record):
			return fmt.Errorf("record %d is repeated or out of order in %v", record, log)
		}
	}
	for number, result := range results {
		switch err := errs[number]; {
		case result.Timestamp.UnixMilli() != int64(number):
			return fmt.Errorf("report %d is of record %d", number, result.Timestamp.UnixMilli())
		case err != nil && !s.lossy:
			return fmt.Errorf("record %d failed: %w", number, err)
		case err == nil && (!slices.Contains(log, uint32(number)) || result.Offset != NoOffset && log[result.Offset] != uint32(number)):
			return fmt.Errorf("record %d was acknowledged at %d, and the log is %v", number, result.Offset, log)
		}
	}
	return nil
}

func TestOrderAndExactlyOnceUnderFaults(t *testing.T) {
	seeds := uint64(2000)
	if testing.Short() {
		seeds = 100
	}
	for seed := range seeds {
		s := newSimulation(seed, seed%4 > 0, seed/4%2 == 0)
		for range 400 {
			s.step()
		}
		s.heal()
		if err := errors.Join(s.check(0), s.check(1)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// newOutbox has one queue, led by broker 0, and records that fill a batch by twos.
func newOutbox(with limits) (o *outbox, q *queue, add func(count int)) {
	record := Record{Timestamp: time.Unix(0, 0)}
	with.batchSize, with.requestSize, with.deliveryTimeout = batchOverhead+2*wireSize(&record), 1000, time.Hour
	o, q = &outbox{limits: with}, &queue{}
	return o, q, func(count int) {
		for range count {
			o.add(q, &record, wireSize(&record), nil, start)
		}
	}
}

var start = time.Unix(1000, 0)

func TestABatchLingersUntilFullFlushedOrDue(t *testing.T) {
	for name, c := range map[string]struct {
		records int
		hurry   bool
		after   time.Duration
		sent    bool
	}{
		"early": {records: 1, after: time.Second - 1}, "due": {records: 1, after: time.Second, sent: true},
		"full": {records: 2, sent: true}, "flushed": {records: 1, hurry: true, sent: true},
	} {
		o, _, add := newOutbox(limits{linger: time.Second})
		if add(c.records); c.hurry {
			o.hurry()
		}
		batches, again := o.take(0, start.Add(c.after))
		if (len(batches) == 1) != c.sent || !c.sent && !again.Equal(start.Add(time.Second)) {
			t.Errorf("%s: took %d batches, and is to ask again at %v", name, len(batches), again)
		}
	}
}

func TestOnlyIdempotentBatchesArePipelined(t *testing.T) {
	for idempotent, want := range map[bool]int{false: 1, true: route.MaxInFlight} {
		o, q, add := newOutbox(limits{idempotent: idempotent})
		add(40)
		first, _ := o.take(0, start)
		if early, _ := o.take(0, start); len(early) > 0 {
			t.Error("a second batch went before the leader had acknowledged one")
		}
		o.answer(first[0], outcome{}, start)
		for range 10 {
			o.take(0, start)
		}
		if q.onWire != want {
			t.Errorf("idempotent=%v: %d batches on the wire, want %d", idempotent, q.onWire, want)
		}
	}
}

func TestABacklogGoesAsOneUntilTheBrokerFindsThatTooLarge(t *testing.T) {
	o, _, add := newOutbox(limits{joinedSize: 1000})
	add(24) // Twelve batches of 99 bytes.
	var joined []int
	for offset := int64(0); offset < 24; {
		request, _ := o.take(0, start)
		if joined = append(joined, len(request[0])); request[0].size() > 300 {
			o.answer(request[0], withoutOffset(kerr.RecordListTooLarge), start)
			continue
		}
		o.answer(request[0], outcome{offset: offset}, start)
		offset += int64(2 * len(request[0]))
	}
	if last := o.finished[11].result(1); !slices.Equal(joined, []int{10, 5, 2, 2, 2, 2, 2, 2}) || last.Offset != 23 {
		t.Errorf("joined %v; the last record is %+v", joined, last)
	}
}

func TestRetriesAreCountedAndSpacedOut(t *testing.T) {
	o, _, add := newOutbox(limits{retries: 2, backoff: time.Second})
	add(1)
	var tries []time.Duration
	for at := start; len(o.finished) == 0; at = at.Add(time.Second / 2) {
		if batches, _ := o.take(0, at); len(batches) > 0 {
			tries = append(tries, at.Sub(start))
			o.answer(batches[0], withoutOffset(kerr.NotEnoughReplicas), at)
		}
	}
	if err := o.finished[0].outcome.err; !slices.Equal(tries, []time.Duration{0, time.Second, 2 * time.Second}) || !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Errorf("tried at %v, and ended with %v", tries, err)
	}
}

func TestTheLastEpochIsFollowedByANewProducerID(t *testing.T) {
	o, q, add := newOutbox(limits{idempotent: true})
	o.producerID, q.next = 7, stamp{set: true, producerID: 7, epoch: math.MaxInt16 - 1, sequence: 9}
	add(1)
	batches, _ := o.take(0, start)
	o.answer(batches[0], withoutOffset(kerr.OutOfOrderSequenceNumber), start)
	if batches, _ = o.take(0, start); len(batches) > 0 || !o.needsID {
		t.Fatalf("took %d batches; needsID=%v", len(batches), o.needsID)
	}
	o.producerID = 8
	if batches, _ = o.take(0, start); batches[0][0].stamp != (stamp{set: true, producerID: 8}) {
		t.Errorf("resent with %+v", batches[0][0].stamp)
	}
}

func TestCrowdedRequestsServeEveryPartitionInTurn(t *testing.T) {
	o := &outbox{limits: limits{requestSize: 1}}
	queues, record := []*queue{{}, {}, {}}, Record{Timestamp: start}
	for range 3 {
		for _, q := range queues {
			o.add(q, &record, wireSize(&record), nil, start)
		}
	}
	var served []int
	for range 6 {
		batches, _ := o.take(0, start)
		for _, b := range batches {
			served = append(served, slices.Index(queues, b.queue()))
			o.answer(b, outcome{}, start)
		}
	}
	if !slices.Equal(served, []int{0, 1, 2, 0, 1, 2}) {
		t.Errorf("served %v", served)
	}
}
