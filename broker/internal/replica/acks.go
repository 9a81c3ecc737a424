package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica/role"
)

// ack is an append that waits for the ISR.
type ack struct {
	leaderEpoch int32
	nextOffset  int64
	deadline    time.Time
	done        func(error)
	err         error // the answer, once it is out of the queue
}

// ackQueue holds a partition's waiting appends. They are all of the present leader epoch.
type ackQueue struct {
	waiting []ack // by offset
	// One timer serves the whole queue. It is not stopped as appends settle, so under load it
	// costs nothing for each.
	timer   *time.Timer
	firesAt time.Time // zero unless the timer runs
}

func (q *ackQueue) add(a ack, onTimer func()) {
	at := len(q.waiting)
	for at > 0 && q.waiting[at-1].nextOffset > a.nextOffset {
		at--
	}
	q.waiting = slices.Insert(q.waiting, at, a)
	if q.timer == nil {
		q.timer, q.firesAt = time.AfterFunc(time.Until(a.deadline), onTimer), a.deadline
	}
	q.fireBy(a.deadline)
}

func (q *ackQueue) fireBy(deadline time.Time) {
	if q.firesAt.IsZero() || deadline.Before(q.firesAt) {
		q.firesAt = deadline
		q.timer.Reset(time.Until(deadline))
	}
}

// takeSettled removes the appends whose answer is known.
func (q *ackQueue) takeSettled(replica *role.Replica, minISR int32) []ack {
	count := 0
	for ; count < len(q.waiting); count++ {
		a := &q.waiting[count]
		settled, err := replica.Acknowledge(a.leaderEpoch, a.nextOffset, minISR)
		if !settled {
			break
		}
		a.err = err
	}
	taken := q.waiting[:count:count]
	q.waiting = q.waiting[count:]
	return taken
}

// takeExpired removes the appends whose time is up, and sets the timer for the rest.
func (q *ackQueue) takeExpired(now time.Time) (expired []ack) {
	q.firesAt = time.Time{}
	q.waiting = slices.DeleteFunc(q.waiting, func(a ack) bool {
		if a.deadline.After(now) {
			q.fireBy(a.deadline)
			return false
		}
		a.err = kerr.RequestTimedOut
		expired = append(expired, a)
		return true
	})
	return expired
}

func (q *ackQueue) stopTimer() {
	if q.timer != nil {
		q.timer.Stop()
		q.firesAt = time.Time{}
	}
}

func answer(acks []ack) {
	for i := range acks {
		acks[i].done(acks[i].err)
	}
	clear(acks)
}
