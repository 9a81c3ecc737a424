// Package feed sends lines of text as records, for console-producer.
package feed

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/producer"
)

// stopGrace is how long the lines already read get to arrive, once the run is cut short.
const stopGrace = 5 * time.Second

// Job is one run.
type Job struct {
	Config producer.Config
	Topic  string
	Format Format
	Input  io.Reader
	// Sync waits for each line's acknowledgement before it reads the next.
	Sync bool
	// FirstWithin, if not zero, gives up when the first line takes longer. A cluster that has never
	// answered is more likely misaddressed than in the middle of a failover.
	FirstWithin time.Duration
	// Prompt is set when a person is typing. An interruption is then the normal way to end.
	Prompt func()
}

// run is a job under way.
type run struct {
	Job
	producer *producer.Producer
	// stop ends the run early.
	stop context.CancelCauseFunc

	mu                sync.Mutex
	delivered, failed int
	firstFailure      error
}

var errFirstLate = errors.New("the first line was not delivered in time")

// Run sends every line, and returns nil only if all were delivered. It stops at the first that
// cannot be. If ctx ends during a read of the input, that read is left behind.
func (j Job) Run(ctx context.Context) error {
	p, err := producer.New(ctx, j.Config)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &run{Job: j, producer: p, stop: stop}

	read := make(chan error, 1)
	go func() { read <- r.sendLines(running) }()
	select {
	case err = <-read:
	case <-running.Done():
		err = running.Err()
	}
	closeErr := r.close(running)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch interrupted := errors.Is(err, context.Canceled); {
	case r.failed > 0:
		return fmt.Errorf("%w (%d delivered, %d failed)", r.firstFailure, r.delivered, r.failed)
	case interrupted && j.Prompt != nil:
	case interrupted:
		return fmt.Errorf("stopped before the end of the input (%d delivered)", r.delivered)
	case err != nil:
		return fmt.Errorf("%w (%d delivered)", err, r.delivered)
	}
	return closeErr
}

// close waits for all records, but not for long once the run has been stopped.
func (r *run) close(running context.Context) error {
	grace := stopGrace
	if errors.Is(context.Cause(running), errFirstLate) {
		grace = 0
	}
	ctx, cancel := wait.Grace(running, grace)
	defer cancel()
	return r.producer.Close(ctx)
}

func (r *run) sendLines(ctx context.Context) error {
	lines := bufio.NewScanner(r.Input)
	const lineEnd = len("\r\n")
	lines.Buffer(nil, r.Config.MaxRequestSize+lineEnd)
	number := 1
	for ; ; number++ {
		if r.Prompt != nil {
			r.Prompt()
		}
		// After a failed read, Scan hands out the piece of a line that came before it.
		if !lines.Scan() || lines.Err() != nil {
			break
		}
		if err := r.sendLine(ctx, number, lines.Bytes()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than max.request.size, %d bytes", number, r.Config.MaxRequestSize)
	case err != nil:
		return fmt.Errorf("read line %d: %w", number, err)
	}
	return nil
}

func (r *run) sendLine(ctx context.Context, number int, line []byte) error {
	if number == 1 {
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	record, err := r.Format.Parse(line)
	if err != nil {
		return err
	}
	record.Topic = r.Topic
	if number == 1 && r.FirstWithin > 0 {
		err = r.sendFirst(ctx, record)
	} else {
		err = r.producer.Send(ctx, record, func(_ producer.Result, err error) { r.count(number, err) })
	}
	if err == nil && r.Sync {
		err = r.producer.Flush(ctx)
	}
	if err == nil {
		err = ctx.Err()
	}
	return err
}

// sendFirst waits for the outcome, so that nothing more is read for a cluster that takes nothing.
func (r *run) sendFirst(ctx context.Context, record producer.Record) error {
	ctx, cancel := context.WithTimeout(ctx, r.FirstWithin)
	defer cancel()
	if err := r.producer.Send(ctx, record, func(_ producer.Result, err error) { r.count(1, err) }); err != nil {
		return err
	}
	if err := r.producer.Flush(ctx); errors.Is(err, context.DeadlineExceeded) {
		r.stop(errFirstLate) // Closing fails the record, with the reason why it was held up.
	}
	return nil
}

func (r *run) count(number int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.delivered++
		return
	}
	if r.failed++; r.failed == 1 {
		r.firstFailure = fmt.Errorf("line %d: %w", number, err)
		r.stop(err)
	}
}
