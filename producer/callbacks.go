package producer

import (
	"context"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/base/wait"
)

// reports tracks what the application has yet to be told. Producer.mu guards it.
type reports struct {
	// pending counts the batches whose callbacks have not all run.
	pending int
	// records counts the records in those batches.
	records int
	flushes []*flush
	// unreported counts the failed records that had no callback, and firstUnreported is the first's error.
	unreported      int
	firstUnreported error

	wake, stopped chan struct{}
}

// flush is a call to Flush, waiting for the batches up to a serial number.
type flush struct {
	upTo    uint64
	pending int
	done    chan struct{}
}

func newReports() reports {
	return reports{wake: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// wakeCallbacks is called under the lock, after anything that may finish a batch.
func (p *Producer) wakeCallbacks() {
	if len(p.outbox.finished) > 0 {
		wait.Wake(p.reports.wake)
	}
}

// stopCallbacks runs the last callbacks. Nothing may finish a batch after it.
func (p *Producer) stopCallbacks() {
	wait.Wake(p.reports.wake)
	close(p.reports.wake)
	<-p.reports.stopped
}

func (p *Producer) runCallbacks() {
	defer close(p.reports.stopped)
	var batches []finishedBatch
	for range p.reports.wake {
		p.mu.Lock()
		batches, p.outbox.finished = p.outbox.finished, batches[:0]
		p.mu.Unlock()
		// Memory is freed first, in case a callback sends. Slow callbacks still hold back the next round.
		for _, b := range batches {
			p.memory.Release(b.memory())
		}
		for _, b := range batches {
			p.report(b.batch)
			if b.reusable {
				b.recycle()
			}
		}
		clear(batches)
	}
}

func (p *Producer) report(b *batch) {
	p.config.Hooks.reportOutcome(b)
	silent := 0
	for i := range b.records {
		if done := b.records[i].done; done == nil {
			silent++
		} else {
			done(b.result(i), b.outcome.err)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.reports
	if b.outcome.err != nil && p.transaction != nil {
		p.transaction.fail(b.outcome.err)
	} else if b.outcome.err != nil && silent > 0 {
		if r.unreported += silent; r.firstUnreported == nil {
			r.firstUnreported = b.outcome.err
		}
	}
	r.pending--
	r.records -= len(b.records)
	r.flushes = slices.DeleteFunc(r.flushes, func(f *flush) bool {
		if b.serial <= f.upTo {
			if f.pending--; f.pending == 0 {
				close(f.done)
			}
		}
		return f.pending == 0
	})
}

// drain waits for the callbacks of every batch opened so far.
func (p *Producer) drain(ctx context.Context) error {
	p.mu.Lock()
	f := &flush{upTo: p.outbox.opened, pending: p.reports.pending, done: make(chan struct{})}
	if f.pending == 0 {
		p.mu.Unlock()
		return nil
	}
	p.reports.flushes = append(p.reports.flushes, f)
	p.outbox.hurry()
	p.wakeAll()
	p.mu.Unlock()

	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		p.reports.flushes = slices.DeleteFunc(p.reports.flushes, func(other *flush) bool { return other == f })
		return fmt.Errorf("records are still undelivered: %w", ctx.Err())
	}
}

func (p *Producer) takeUnreported() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.transaction; t != nil && t.state == open {
		return t.failure
	}
	count, first := p.reports.unreported, p.reports.firstUnreported
	p.reports.unreported, p.reports.firstUnreported = 0, nil
	if count <= 1 {
		return first
	}
	return fmt.Errorf("%d records failed; the first: %w", count, first)
}
