package producer

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
)

// sender sends one broker its batches, over a connection that it opens when there is work.
type sender struct {
	*Producer
	broker route.Broker
	wake   chan struct{}
	stop   context.CancelFunc
	// requests counts those that await an answer. Producer.mu guards it.
	requests int
	encoder  encoder
}

func (p *Producer) startSender(broker route.Broker) *sender {
	ctx, stop := context.WithCancel(p.running)
	w := &sender{Producer: p, broker: broker, wake: make(chan struct{}, 1), stop: stop}
	w.encoder.codec = record.Codec(slices.Index(compressions, p.config.Compression))
	w.encoder.transactional = p.transaction != nil
	p.workers.Go(func() { w.run(ctx) })
	return w
}

func (w *sender) run(ctx context.Context) {
	for w.awaitWork(ctx) {
		conn, err := w.cluster.Dial(ctx, w.broker)
		if err == nil {
			err = w.pump(ctx, conn)
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		w.log.WithError(err).Debug("Cannot send")
		w.cluster.Invalidate()
		w.mu.Lock()
		w.outbox.unreachable(w.broker.ID, err)
		w.wakeCallbacks()
		w.mu.Unlock()
		wait.Sleep(ctx, w.outbox.backoff)
	}
}

func (w *sender) awaitWork(ctx context.Context) bool {
	for ctx.Err() == nil {
		w.mu.Lock()
		hasWork := w.outbox.hasWork(w.broker.ID)
		w.mu.Unlock()
		if hasWork {
			return true
		}
		select {
		case <-ctx.Done():
		case <-w.wake:
		}
	}
	return false
}

// pump sends until the connection breaks or falls idle, and returns with every request answered.
// It hangs up before the broker would, since with acks=0 a request on a closed connection vanishes.
// The failure of a request goes to its batches; an error from pump is one that no batch was told of.
func (w *sender) pump(ctx context.Context, conn *route.Conn) error {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Abort)()
	lastSent := time.Now()
	timer := time.NewTimer(route.MaxIdle)
	defer timer.Stop()
	for ctx.Err() == nil && !conn.Broken() {
		now := time.Now()
		next := w.next(conn, now)
		pause := route.MaxIdle - now.Sub(lastSent)
		var err error
		switch {
		case len(next.request) > 0:
			w.send(conn, next.request)
			lastSent, pause = now, 0
		case next.quiet && pause <= 0:
			return nil
		case next.needsLogin:
			err, pause = conn.RenewLogin(ctx), 0
		case next.needsID:
			err, pause = w.renewProducerID(ctx, conn), 0
		case !next.again.IsZero():
			pause = next.again.Sub(now)
		case !next.quiet: // The answer will wake the sender.
			pause = route.MaxIdle
		}
		if err != nil {
			return err
		}
		if pause > 0 {
			timer.Reset(pause)
			select {
			case <-ctx.Done():
			case <-w.wake:
			case <-timer.C:
			}
		}
	}
	return nil
}

// work is what a sender is to do next.
type work struct {
	request []shipment
	// again is when a batch falls due, if that is only a matter of time.
	again time.Time
	// quiet means that no answer is awaited.
	quiet bool
	// needsLogin and needsID are set only while it is quiet, since they take a round trip.
	needsLogin, needsID bool
}

func (w *sender) next(conn *route.Conn, now time.Time) (next work) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if throttled := conn.Throttled(); throttled > 0 {
		w.outbox.unreachable(w.broker.ID, kerr.ThrottlingQuotaExceeded)
		return work{again: now.Add(throttled)}
	}
	if conn.LoginDue() {
		return work{quiet: w.requests == 0, needsLogin: w.requests == 0}
	}
	if w.requests >= min(w.config.maxInFlight, route.MaxInFlight) {
		return work{}
	}
	next.request, next.again = w.outbox.take(w.broker.ID, now)
	if len(next.request) > 0 {
		w.requests++
	}
	next.quiet = w.requests == 0
	next.needsID = next.quiet && w.outbox.needsID
	return next
}

// answer hands a request's outcomes to the outbox.
func (w *sender) answer(request []shipment, sent time.Time, outcomeOf func(*queue) outcome) {
	now := time.Now()
	w.config.Hooks.reportAttempts(w.broker.ID, request, now.Sub(sent), outcomeOf)
	var trouble, refusal error
	w.mu.Lock()
	for _, s := range request {
		q := s.queue()
		result := outcomeOf(q)
		if result.err != nil {
			trouble = result.err
		}
		w.outbox.answer(s, result, now)
		if q.plain && result.err != nil && s[0].stamp.set {
			refusal = result.err
		}
		if w.senders[q.leader] != w {
			w.wakeSender(q.leader)
		}
	}
	w.requests--
	w.wakeCallbacks()
	w.mu.Unlock()
	wait.Wake(w.wake)
	if refusal != nil {
		w.warnOfRepeats(refusal)
	}
	if trouble != nil {
		w.log.WithError(trouble).WithField("broker", w.broker.ID).Debug("A batch was not accepted")
		w.cluster.Invalidate()
	}
}
