package producer

import (
	"context"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// link sends one broker its batches, over a connection that it opens when there is work.
type link struct {
	*Producer
	broker route.Broker
	wake   chan struct{}
	stop   context.CancelFunc
	// requests counts those that await an answer. Producer.mu guards it.
	requests int
	encoder  encoder
}

func (p *Producer) startLink(broker route.Broker) *link {
	ctx, stop := context.WithCancel(p.running)
	l := &link{Producer: p, broker: broker, wake: make(chan struct{}, 1), stop: stop}
	p.workers.Go(func() { l.run(ctx) })
	return l
}

func (l *link) run(ctx context.Context) {
	for l.awaitWork(ctx) {
		conn, err := l.cluster.Dial(ctx, l.broker)
		if err == nil {
			err = l.pump(ctx, conn)
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		l.log.WithError(err).Debug("Cannot send")
		l.cluster.Invalidate()
		l.mu.Lock()
		l.outbox.unreachable(l.broker.ID, err)
		l.wakeCallbacks()
		l.mu.Unlock()
		wait.Sleep(ctx, l.outbox.backoff)
	}
}

func (l *link) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		l.mu.Lock()
		hasWork := l.outbox.hasWork(l.broker.ID)
		l.mu.Unlock()
		if hasWork {
			return true
		}
		select {
		case <-ctx.Done():
		case <-l.wake:
		}
	}
	return false
}

// pump sends until the connection breaks or falls idle, and returns with every request answered.
// It hangs up before the broker would, since with acks=0 a request on a closed connection vanishes.
// The failure of a request goes to its batches; an error from pump is one that no batch was told of.
func (l *link) pump(ctx context.Context, conn *route.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Abort)()
	lastSent := time.Now()
	timer := time.NewTimer(route.MaxIdle)
	defer timer.Stop()
	for ctx.Err() == nil && !conn.Broken() {
		now := time.Now()
		next := l.next(now)
		pause := route.MaxIdle - now.Sub(lastSent)
		switch {
		case len(next.request) > 0:
			l.send(ctx, conn, next.request)
			lastSent = now
			continue
		case next.needsID:
			return l.renewProducerID(ctx)
		case pause <= 0 && next.quiet:
			return nil
		case pause <= 0: // The answer will wake the link.
			pause = route.MaxIdle
		}
		if !next.again.IsZero() {
			pause = min(pause, next.again.Sub(now))
		}
		timer.Reset(pause)
		select {
		case <-ctx.Done():
		case <-l.wake:
		case <-timer.C:
		}
	}
	return nil
}

// work is what a link is to do next.
type work struct {
	request []shipment
	// again is when a batch falls due, if that is only a matter of time.
	again time.Time
	// quiet means that no answer is awaited.
	quiet, needsID bool
}

func (l *link) next(now time.Time) (next work) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requests >= min(l.config.maxInFlight, route.MaxInFlight) {
		return work{}
	}
	if next.request, next.again = l.outbox.take(l.broker.ID, now); len(next.request) > 0 {
		l.requests++
	}
	next.quiet = l.requests == 0
	next.needsID = next.quiet && l.outbox.needsID
	return next
}

// answer hands a request's outcomes to the outbox.
func (l *link) answer(request []shipment, outcomeOf func(*queue) outcome) {
	now := time.Now()
	var trouble error
	l.mu.Lock()
	for _, s := range request {
		q := s.queue()
		result := outcomeOf(q)
		if result.err != nil {
			trouble = result.err
		}
		l.outbox.answer(s, result, now)
		if l.links[q.leader] != l {
			l.wakeLink(q.leader)
		}
	}
	l.requests--
	l.wakeCallbacks()
	l.mu.Unlock()
	wait.Wake(l.wake)
	if trouble != nil {
		l.log.WithError(trouble).WithField("broker", l.broker.ID).Debug("A batch was not accepted")
		l.cluster.Invalidate()
	}
}
