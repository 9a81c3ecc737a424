package perf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/producer"
)

// stopGrace is how long a run that is cut short gets to deliver what it has sent, or to leave its group.
const stopGrace = 5 * time.Second

// Produce is one run of producer-perf-test.
type Produce struct {
	// Config must have a Logger.
	Config   producer.Config
	Topic    string
	Records  int64
	Payloads Payloads
	// PerSecond, if positive, limits the rate of records.
	PerSecond float64
	// Interval is the time between lines of progress.
	Interval time.Duration
	// TransactionDuration is the age at which a transaction is committed, if Config has a transactional id.
	TransactionDuration time.Duration
}

// Run sends until all records are acknowledged, one fails, or ctx ends, which is no error.
func (job Produce) Run(ctx context.Context, out io.Writer) error {
	p, err := producer.New(ctx, job.Config)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	start := time.Now()
	acks := &acknowledgements{out: out, interval: job.Interval, stop: stop, window: tally{since: start}, total: tally{since: start}}
	closing, cancel := wait.Grace(running, stopGrace)
	defer cancel()
	txn := &transactions{producer: p, duration: job.TransactionDuration, wanted: job.Config.TransactionalID != ""}
	err = job.send(running, closing, txn, acks)
	if running.Err() != nil && errors.Is(err, running.Err()) {
		err = nil
	}
	if err == nil {
		err = txn.commit(closing)
	}
	if closeErr := p.Close(closing); closing.Err() == nil {
		err = errors.Join(err, closeErr)
	}
	acks.printTotal(time.Now())
	if acks.failure != nil {
		return errors.Join(err, fmt.Errorf("%w (%d delivered, %d failed)", acks.failure, acks.total.records, acks.failed))
	}
	if acks.abandoned > 0 {
		job.Config.Logger.Warnf("Stopped with %d records undelivered", acks.abandoned)
	}
	return err
}

// send stops with ctx, but lets a commit go on until closing ends.
func (job Produce) send(ctx, closing context.Context, txn *transactions, acks *acknowledgements) error {
	pace := pacer{perSecond: job.PerSecond, start: time.Now()}
	sending := ctx
	if txn.wanted {
		sending = closing // A Send that is cut short would abort the transaction.
	}
	for n := range job.Records {
		if pause := pace.next(time.Now()); pause > 0 {
			wait.Sleep(ctx, pause)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := txn.begin(closing); err != nil {
			return err
		}
		record := producer.Record{Topic: job.Topic, Value: job.Payloads(n), Timestamp: time.Now()}
		size, sent := len(record.Value), record.Timestamp
		if err := txn.producer.Send(sending, record, func(_ producer.Result, err error) { acks.count(size, sent, time.Now(), err) }); err != nil {
			return err
		}
		if err := txn.commitIfDue(closing); err != nil {
			return err
		}
	}
	return nil
}

// transactions divides a run's records among transactions, if they are wanted.
type transactions struct {
	producer *producer.Producer
	wanted   bool
	duration time.Duration
	// began is zero while none is open.
	began time.Time
}

func (t *transactions) begin(ctx context.Context) error {
	if !t.wanted || !t.began.IsZero() {
		return nil
	}
	t.began = time.Now()
	return t.producer.BeginTransaction(ctx)
}

func (t *transactions) commitIfDue(ctx context.Context) error {
	if !t.wanted || time.Since(t.began) < t.duration {
		return nil
	}
	return t.commit(ctx)
}

func (t *transactions) commit(ctx context.Context) error {
	if t.began.IsZero() {
		return nil
	}
	t.began = time.Time{}
	return t.producer.CommitTransaction(ctx)
}

// pacer spaces records evenly. Each has its own due time, so that late wake-ups do not add up.
type pacer struct {
	perSecond float64
	start     time.Time
	sent      int64
}

// next returns how long the next record must wait.
func (p *pacer) next(now time.Time) time.Duration {
	if p.perSecond <= 0 {
		return 0
	}
	const longestWait = 1e9 // Seconds that a Duration can hold.
	seconds := min(float64(p.sent)/p.perSecond-now.Sub(p.start).Seconds(), longestWait)
	p.sent++
	return time.Duration(seconds * float64(time.Second))
}

// acknowledgements belongs to the producer's callbacks, which run one at a time, until it is closed.
type acknowledgements struct {
	out      io.Writer
	interval time.Duration
	stop     func()

	window, total     tally
	latencies         histogram
	failed, abandoned int64
	failure           error
}

func (a *acknowledgements) count(size int, sent, now time.Time, err error) {
	switch {
	case errors.Is(err, producer.ErrClosed):
		a.abandoned++
		return
	case err != nil:
		if a.failed++; a.failed == 1 {
			a.failure = err
			a.stop()
		}
		return
	}
	latency := now.Sub(sent)
	a.window.add(size, latency)
	a.total.add(size, latency)
	a.latencies.add(latency)
	if w, took := &a.window, now.Sub(a.window.since); took >= a.interval {
		fmt.Fprintf(a.out, "%d records sent, %.1f records/sec (%.2f MB/sec), %.1f ms avg latency, %.1f ms max latency.\n",
			w.records, perSecond(w.records, took), perSecond(w.megabytes(), took), w.meanLatency(), millis(w.slowest))
		a.window = tally{since: now}
	}
}

func (a *acknowledgements) printTotal(now time.Time) {
	t, took := &a.total, now.Sub(a.total.since)
	fmt.Fprintf(a.out, "%d records sent, %f records/sec (%.2f MB/sec), %.2f ms avg latency, %.2f ms max latency, "+
		"%d ms 50th, %d ms 95th, %d ms 99th, %d ms 99.9th.\n",
		t.records, perSecond(t.records, took), perSecond(t.megabytes(), took), t.meanLatency(), millis(t.slowest),
		a.latencies.quantile(0.5), a.latencies.quantile(0.95), a.latencies.quantile(0.99), a.latencies.quantile(0.999))
}
