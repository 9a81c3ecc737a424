package producer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// forgetfulAfter is an idle time well short of that after which a broker forgets a producer.
const forgetfulAfter = time.Minute

// stamp is what lets a broker recognise a batch that it already has. The zero value is no stamp.
type stamp struct {
	set        bool
	producerID int64
	epoch      int16
	sequence   int32
}

// queue is one partition's undelivered batches, oldest first. It keeps them in order:
//
//   - Without idempotence, one shipment at a time is on the wire.
//   - With it, up to five are, since the broker refuses any that would leave a gap. But a broker
//     that does not know the producer takes any sequence number, so batches go one at a time until
//     the present leader has acknowledged one.
//   - A batch is resent unchanged, and leaves the queue only after all those before it.
type queue struct {
	kafka.TopicPartition
	leader  int32
	batches []*batch
	listed  bool // In outbox.busy.

	onWire    int
	pipelined bool
	next      stamp // For the next batch that has none.
	// plain is set once the broker has refused a stamp, for the topic's format or the user's rights.
	plain bool
	// refusedSize is that of the last joined shipment that was too large for the broker.
	refusedSize int
	// transaction is the last that the coordinator has added the partition to, as outbox.transactions counts them.
	transaction uint64

	retryAt time.Time
	// movedAt is when the queue last delivered a batch, or stopped being empty.
	movedAt time.Time
	// obstacle is the latest reason why it did not.
	obstacle error
}

func (q *queue) setLeader(leader int32) {
	if leader != q.leader {
		q.leader, q.pipelined, q.retryAt = leader, false, time.Time{}
	}
}

func (q *queue) push(b *batch, now time.Time) {
	if len(q.batches) == 0 {
		q.pipelined = q.pipelined && now.Sub(q.movedAt) < forgetfulAfter
		q.movedAt, q.obstacle = now, nil
	}
	q.batches = append(q.batches, b)
}

// window is the batches that may be sent. It counts from the oldest, which the broker must still
// recognise if it is resent.
func (q *queue) window() []*batch { return q.batches[:min(len(q.batches), route.MaxInFlight)] }

// candidate returns the batch to send next, if order allows any.
func (q *queue) candidate() *batch {
	if q.onWire > 0 && !q.pipelined {
		return nil
	}
	var firstDisputed *batch
	for _, b := range q.window() {
		switch {
		case b.state == disputed && firstDisputed == nil:
			firstDisputed = b
		case b.state == waiting && (b.stamp.set || firstDisputed == nil):
			return b
		}
	}
	return firstDisputed
}

// join makes a batch's shipment from it and the backlog behind it, up to a size. A partition's
// throughput would otherwise be a few times batch.size for each round trip.
func (q *queue) join(first *batch, limits *limits) {
	if first.shipment != nil {
		return
	}
	limit := limits.joinedSize
	if q.refusedSize > 0 {
		limit = min(limit, q.refusedSize/2)
	}
	latest := first.opened.Add(limits.deliveryTimeout / 10) // They all time out with the first.
	start := slices.Index(q.batches, first)
	end, size, records := start+1, first.size, len(first.records)
	for _, b := range q.batches[end:] {
		size, records = size+b.size, records+len(b.records)
		if b.shipment != nil || b.state != waiting || b.opened.After(latest) || size > limit || records > maxBatchRecords {
			break
		}
		end++
	}
	first.shipment = slices.Clone(q.batches[start:end])
	q.batches = slices.Delete(q.batches, start+1, end)
}

// split undoes join, for a shipment that the broker does not have.
func (q *queue) split(first *batch) {
	q.batches = slices.Insert(q.batches, slices.Index(q.batches, first)+1, first.shipment[1:]...)
	first.state, first.stamp, first.shipment, first.oversized = waiting, stamp{}, nil, false
}

// stamp numbers a shipment that is about to be sent, unless it has its number.
func (q *queue) stamp(b *batch, producerID int64) {
	if !q.next.set {
		q.next = stamp{set: true, producerID: producerID}
	}
	if !b.stamp.set {
		b.stamp = q.next
		q.next.sequence = (q.next.sequence + int32(b.shipment.count())) & math.MaxInt32
	}
}

// startOver moves to a new epoch, in which the broker expects sequence number 0 again and refuses
// any straggler from the old one. It fails if that needs a new producer id.
func (q *queue) startOver(producerID int64) bool {
	switch {
	case q.next.epoch < math.MaxInt16-1:
		q.next.epoch, q.next.sequence = q.next.epoch+1, 0
	case q.next.producerID != producerID:
		q.next = stamp{}
	default:
		return false
	}
	for _, b := range slices.Clone(q.window()) {
		if b.state == disputed {
			q.split(b)
		}
	}
	return true
}

// answer takes a broker's answer for a batch that was on the wire.
func (q *queue) answer(b *batch, result outcome, limits *limits, now time.Time) {
	defer q.settleDisputes()
	if errors.Is(result.err, kerr.DuplicateSequenceNumber) {
		result = withoutOffset(nil)
	}
	if result.err == nil {
		b.state, b.outcome = finished, result
		q.movedAt, q.obstacle = now, nil
		if b == q.batches[0] && b.stamp.set && !q.plain && b.sentTo == q.leader {
			q.pipelined = true
		}
		return
	}
	q.pipelined = false
	switch {
	case b.stamp.set && errs.IsAny(result.err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID):
		q.dispute(b, limits, now)
	case b.stamp.set && !limits.idempotenceRequired && refusesStamps(result.err):
		q.plain = true
		q.dispute(b, limits, now)
	case isTooLarge(result.err) && len(b.shipment) > 1: // The topic's limit is below ours, so try with less.
		q.refusedSize, b.oversized = b.shipment.size(), true
		if b.stamp.set {
			q.dispute(b, limits, now)
		} else {
			q.split(b)
		}
	case route.Retriable(result.err) && b.failures < limits.retries:
		b.state, b.failures = waiting, b.failures+1
		q.obstacle, q.retryAt = result.err, now.Add(limits.backoff)
	case isTooLarge(result.err):
		q.fail(b, fmt.Errorf("%w for the broker: %w", ErrTooLarge, result.err))
	default:
		q.fail(b, result.err)
	}
}

func refusesStamps(err error) bool {
	return errs.IsAny(err, kerr.UnsupportedForMessageFormat, kerr.ClusterAuthorizationFailed, kerr.UnsupportedVersion)
}

func isTooLarge(err error) bool {
	return errs.IsAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge)
}

// dispute handles a sequence number that the broker did not expect. Behind a batch that must be
// resent that is only natural. Otherwise the broker either lacks an earlier batch, which failed for
// good, or has this one but was restarted and remembers only its last. The later batches tell
// which, so they are resent as they are. If it accepts one, it has all before it; if it disputes
// them all, it has none of them, and they start over.
func (q *queue) dispute(b *batch, limits *limits, now time.Time) {
	earlier := q.batches[:slices.Index(q.batches, b)]
	if slices.ContainsFunc(earlier, func(e *batch) bool { return e.state == waiting || e.state == sent }) {
		b.state = waiting
		return
	}
	b.state = disputed
	if b.stamp.sequence == 0 { // Starting over has not helped, or will not; do not spin.
		q.obstacle, q.retryAt = kerr.OutOfOrderSequenceNumber, now.Add(limits.backoff)
	}
}

// settleDisputes applies what later batches have shown. One that failed for good after an earlier
// try may be the last that the broker has, and can no longer tell us; starting over might then
// repeat the batches before it, so they fail too.
func (q *queue) settleDisputes() {
	written, unknowable := false, false
	for _, b := range slices.Backward(q.window()) {
		switch {
		case b.state == finished:
			written = written || b.outcome.err == nil
			unknowable = unknowable || b.failures > 0
		case b.state == disputed && written:
			b.state, b.outcome = finished, withoutOffset(nil)
		case b.state == disputed && unknowable:
			q.fail(b, kerr.OutOfOrderSequenceNumber)
		}
	}
}

func (q *queue) fail(b *batch, err error) {
	b.state, b.outcome = finished, withoutOffset(fmt.Errorf("send to %s: %w", q.TopicPartition, err))
}

// failOpenedBefore fails the unfinished batches that were opened before the limit.
func (q *queue) failOpenedBefore(limit time.Time, err error) {
	for _, b := range q.batches {
		if !b.opened.Before(limit) {
			return
		}
		switch {
		case b.state == finished:
		case q.obstacle != nil:
			q.fail(b, fmt.Errorf("%w: %w", err, q.obstacle))
		default:
			q.fail(b, err)
		}
	}
}

// popFinished moves the finished batches at the front to the list.
func (q *queue) popFinished(list []finishedBatch) []finishedBatch {
	for len(q.batches) > 0 && q.batches[0].state == finished {
		first := q.batches[0]
		list = append(list, finishedBatch{batch: first, reusable: !first.onWire})
		for i := 1; i < len(first.shipment); i++ {
			b, before := first.shipment[i], first.shipment[i-1]
			b.outcome = before.outcome
			if b.outcome.offset != NoOffset {
				b.outcome.offset += int64(len(before.records))
			}
			list = append(list, finishedBatch{batch: b, reusable: !first.onWire})
		}
		q.batches[0] = nil
		q.batches = q.batches[1:]
	}
	return list
}

// finishedBatch awaits its callbacks. It is not reusable while a sender still refers to it.
type finishedBatch struct {
	*batch
	reusable bool
}
