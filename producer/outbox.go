package producer

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
)

// limits are the settings that the outbox obeys.
type limits struct {
	batchSize, requestSize int
	// joinedSize bounds a shipment of several batches. Zero joins none.
	joinedSize      int
	retries         int
	linger, backoff time.Duration
	deliveryTimeout time.Duration
	// idempotent stamps batches. Unless that is required, a partition that refuses stamps goes without.
	idempotent, idempotenceRequired bool
	// transactional takes epochs from the coordinator, and holds a partition back until that has added it.
	transactional bool
}

// outbox holds every undelivered batch and decides which to send when. It does no I/O, reads no
// clock and takes no lock.
type outbox struct {
	limits
	// busy lists the queues that may hold batches. take starts with those served longest ago.
	busy []*queue
	// finished lists batches for the callbacks, each partition's in order.
	finished []finishedBatch

	// opened counts all batches; those up to hurried do not linger.
	opened, hurried uint64

	producerID int64
	// needsID is set when there is no producerID yet, or a partition has used up its epochs.
	needsID bool

	// transactions counts those that were begun.
	transactions uint64
	// abandoned, once the present transaction is being aborted, fails each batch that is not on the wire.
	abandoned error
}

// add buffers a record, and reports whether that opened a batch, which is news for the leader's sender.
func (o *outbox) add(q *queue, record *Record, size int, done Callback, now time.Time) (opened bool) {
	if count := len(q.batches); count > 0 && q.batches[count-1].accepts(size, o.batchSize) {
		q.batches[count-1].add(record, size, done)
		return false
	}
	o.opened++
	b := newBatch(q, o.opened, now)
	b.add(record, size, done)
	q.push(b, now)
	if !q.listed {
		q.listed, o.busy = true, append(o.busy, q)
	}
	return true
}

// hurry ends the lingering of the batches that are open now.
func (o *outbox) hurry() { o.hurried = o.opened }

// dueAt says when a queue's next batch may be sent.
func (o *outbox) dueAt(q *queue, b *batch) time.Time {
	lingers := o.linger > 0 && b.serial > o.hurried && b == q.batches[len(q.batches)-1] && b.accepts(recordOverhead, o.batchSize)
	if end := b.opened.Add(o.linger); lingers && end.After(q.retryAt) {
		return end
	}
	return q.retryAt
}

// hasWork reports whether a broker leads any partition with batches.
func (o *outbox) hasWork(broker int32) bool {
	return slices.ContainsFunc(o.busy, func(q *queue) bool { return q.leader == broker && len(q.batches) > 0 })
}

// take returns the next request for a broker. Each of its shipments must be answered.
// With none due it returns when to ask again, or the zero time if only an event can change that.
func (o *outbox) take(broker int32, now time.Time) (request []shipment, again time.Time) {
	size := 0
	o.busy = slices.DeleteFunc(o.busy, func(q *queue) bool { q.listed = len(q.batches) > 0; return !q.listed })
	for i, q := range o.busy {
		if q.leader != broker || o.awaitsCoordinator(q) {
			continue
		}
		b := q.candidate()
		if b == nil {
			continue
		}
		if due := o.dueAt(q, b); due.After(now) {
			if again.IsZero() || due.Before(again) {
				again = due
			}
			continue
		}
		if !o.transactional && (b.state == disputed && !q.startOver(o.producerID) || o.idempotent && o.producerID == noProducerID) {
			o.needsID = true
			continue
		}
		q.join(b, &o.limits)
		size += b.shipment.size()
		if size > o.requestSize && len(request) > 0 {
			o.busy = slices.Concat(o.busy[i:], o.busy[:i])
			break
		}
		if o.idempotent && !q.plain {
			q.stamp(b, o.producerID)
		}
		b.state, b.onWire, b.sentTo = sent, true, broker
		q.onWire++
		request = append(request, b.shipment)
	}
	return request, again
}

// answer takes the outcome of a shipment.
func (o *outbox) answer(s shipment, result outcome, now time.Time) {
	q, b := s.queue(), s[0]
	q.onWire--
	b.onWire = false
	if o.transactional {
		result.err = asFenced(result.err)
	}
	if b.state == finished { // It timed out meanwhile.
		q.pipelined = false
	} else {
		q.answer(b, result, &o.limits, now)
	}
	o.popFinished(q)
}

func (o *outbox) popFinished(q *queue) {
	if o.transactional {
		o.settleInTransaction(q)
	}
	o.finished = q.popFinished(o.finished)
}

// unreachable notes why a broker cannot be dialled, and fails its batches if that will not change.
func (o *outbox) unreachable(broker int32, err error) {
	for _, q := range o.busy {
		switch {
		case q.leader != broker:
		case route.Retriable(err):
			q.obstacle = err
		default:
			o.failQueue(q, err)
		}
	}
}

func (o *outbox) failAll(err error) {
	for _, q := range o.busy {
		o.failQueue(q, err)
	}
}

func (o *outbox) failQueue(q *queue, err error) {
	if count := len(q.batches); count > 0 {
		q.failOpenedBefore(q.batches[count-1].opened.Add(1), err)
		o.finished = q.popFinished(o.finished)
	}
}

// stuckAfter is how long a partition may deliver nothing before its route is doubted.
const stuckAfter = time.Second

// expire fails the batches whose time is up, and returns a queue that seems stuck, if any does.
func (o *outbox) expire(now time.Time) (stuck *queue) {
	for _, q := range o.busy {
		if q.leader == route.NoBroker && q.obstacle == nil {
			q.obstacle = kerr.LeaderNotAvailable
		}
		q.failOpenedBefore(now.Add(-o.deliveryTimeout), ErrTimeout)
		o.popFinished(q)
		if len(q.batches) > 0 && now.Sub(q.movedAt)-o.linger > stuckAfter && (stuck == nil || stuck.obstacle == nil) {
			stuck = q
		}
	}
	return stuck
}
