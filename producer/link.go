package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/route"
)

// maxIdle is below the ten minutes after which a broker closes an idle connection. With acks=0,
// a request written to a closed one would vanish.
const maxIdle = 5 * time.Minute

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
		l.cluster.Log().WithError(err).Debug("cannot send")
		l.cluster.Invalidate()
		l.mu.Lock()
		l.outbox.unreachable(l.broker.ID, err)
		l.wakeCallbacks()
		l.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-time.After(l.outbox.backoff):
		}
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
// The failure of a request goes to its batches; an error from pump is one that no batch was told of.
func (l *link) pump(ctx context.Context, conn *route.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Abort)()
	lastSent := time.Now()
	timer := time.NewTimer(maxIdle)
	defer timer.Stop()
	for ctx.Err() == nil && !conn.Broken() {
		now := time.Now()
		next := l.next(now)
		switch idleAt := lastSent.Add(maxIdle); {
		case len(next.request) > 0:
			l.send(ctx, conn, next.request)
			lastSent = now
			continue
		case next.needsID:
			return l.renewProducerID(ctx)
		case now.Before(idleAt) && (next.again.IsZero() || next.again.After(idleAt)):
			next.again = idleAt
		case !now.Before(idleAt) && next.quiet:
			return nil
		case next.again.IsZero():
			next.again = now.Add(maxIdle)
		}
		timer.Reset(next.again.Sub(now))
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
	again   time.Time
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
	signal(l.wake)
	if trouble != nil {
		l.cluster.Log().WithError(trouble).WithField("broker", l.broker.ID).Debug("a batch was not accepted")
		l.cluster.Invalidate()
	}
}

func (l *link) renewProducerID(ctx context.Context) error {
	id, err := l.newProducerID(ctx)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outbox.producerID, l.outbox.needsID = id, false
	l.wakeAll()
	return nil
}

func (p *Producer) newProducerID(ctx context.Context) (id int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.connection.ConnectTimeout)
	defer cancel()
	err = p.cluster.Retry(ctx, func() (err error) {
		id, err = route.AskAny(ctx, p.cluster, askProducerID)
		return err
	})
	switch {
	case errors.Is(err, kerr.UnsupportedVersion):
		return 0, fmt.Errorf("enable.idempotence=true needs Kafka 0.11 or later: %w", err)
	case err != nil:
		return 0, fmt.Errorf("get a producer id: %w", err)
	}
	return id, nil
}

func askProducerID(ctx context.Context, conn *route.Conn) (int64, error) {
	version, err := conn.Version(kmsg.InitProducerID, 0, 1)
	if err != nil {
		return 0, err
	}
	response, err := route.Call(ctx, conn, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: version})
	if err != nil {
		return 0, err
	}
	return response.ProducerID, route.Err(response.Err)
}
