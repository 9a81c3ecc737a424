package mirror

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/client/route"
)

// connsPerLeader is how many connections write records to one broker at a time.
const connsPerLeader = 2

// fullTrip is a number of partitions beyond which a request gains nothing, and only takes memory.
const fullTrip = 16

// courier sends the deliveries of all shards that wait for the same broker together. A request holds one
// batch for each partition, so that is what makes small batches cheap for the broker.
type courier struct {
	target *route.Cluster

	mu     sync.Mutex
	queues map[route.Broker]*queue
}

type queue struct {
	turns chan struct{}
	// next is the trip that deliveries can still join, or nil.
	next *trip
}

type trip struct {
	deliveries []*delivery
	until      time.Time
	done       chan struct{}
}

func newCourier(target *route.Cluster) *courier {
	return &courier{target: target, queues: map[route.Broker]*queue{}}
}

// deliver writes batches, and sends none after a time. Those who share a courier must share their context.
func (c *courier) deliver(ctx context.Context, deliveries []*delivery, until time.Time) {
	byLeader := map[route.Broker][]*delivery{}
	for _, d := range deliveries {
		if d.origin = d.numbering.origin; d.numbering.forgotten {
			d.origin = d.batches[0].BaseOffset()
		}
		var leader route.Broker
		if leader, d.err = c.target.Leader(ctx, d.tp); d.err == nil {
			byLeader[leader] = append(byLeader[leader], d)
		}
	}
	var sending sync.WaitGroup
	for leader, led := range byLeader {
		sending.Go(func() { c.carry(ctx, leader, led, until) })
	}
	sending.Wait()
}

// carry joins the next trip to a broker. Whoever begins a trip makes it.
func (c *courier) carry(ctx context.Context, leader route.Broker, deliveries []*delivery, until time.Time) {
	if slices.ContainsFunc(deliveries, func(d *delivery) bool { return len(d.batches[0].Batch) >= wholeFrom }) { // Company would only take memory.
		c.travel(ctx, leader, &trip{deliveries: deliveries, until: until})
		return
	}
	c.mu.Lock()
	if c.queues[leader] == nil {
		c.queues[leader] = &queue{turns: make(chan struct{}, connsPerLeader)}
	}
	q := c.queues[leader]
	if t := q.next; t != nil && len(t.deliveries) < fullTrip {
		if t.deliveries = append(t.deliveries, deliveries...); until.Before(t.until) {
			t.until = until
		}
		c.mu.Unlock()
		<-t.done
		return
	}
	t := &trip{deliveries, until, make(chan struct{})}
	q.next = t
	c.mu.Unlock()

	q.turns <- struct{}{}
	c.mu.Lock()
	if q.next == t {
		q.next = nil
	}
	c.mu.Unlock()
	c.travel(ctx, leader, t)
	<-q.turns
	close(t.done)
}

func (c *courier) travel(ctx context.Context, leader route.Broker, t *trip) {
	err := c.target.OnBroker(ctx, leader, func(conn *route.Conn) error {
		return (&sender{conn: conn, deliveries: t.deliveries, until: t.until}).send(ctx)
	})
	for _, d := range t.deliveries {
		if d.err == nil && d.landed < len(d.batches) {
			d.err = err
		}
		if route.Retriable(d.err) {
			c.target.Invalidate()
		}
	}
}
