package mirror

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

var errCaughtUp = errors.New("caught up")

// watch follows a run from outside, as status does, so that it sees the work of every process.
type watch struct {
	*runner
	show   func(Progress)
	finite bool

	mu    sync.Mutex
	names []string

	last Progress
	// goals are the source's ends as they were first seen, and earlier the stops that were in the map then.
	goals   map[kafka.TopicPartition]migrate.Offset
	earlier map[kafka.TopicPartition]time.Time
	// troubled says since when each partition has had a problem that no mirror has recorded.
	troubled map[kafka.TopicPartition]time.Time
}

// keepPrepared looks for new topics and partitions. A run that is to end takes on no new topic.
func (w *watch) keepPrepared(ctx context.Context) error {
	for began := time.Now(); ; began = time.Now() {
		names, err := w.topics(ctx)
		if err == nil {
			w.mu.Lock()
			if !w.finite {
				w.names = slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.names, names))))
			}
			names = w.names
			w.mu.Unlock()
			err = w.prepare(ctx, names)
		}
		if err != nil && ctx.Err() == nil && w.warnings.Allow() {
			w.log.WithError(err).Warn("Cannot look for new topics; trying again")
		}
		if !wait.Sleep(ctx, max(w.timing.topics, min(time.Since(began), w.timing.retry))) {
			return ctx.Err()
		}
	}
}

func (w *watch) run(ctx context.Context) error {
	pause := time.Second
	if w.finite {
		pause = 100 * time.Millisecond
	}
	for {
		began := time.Now()
		err := w.look(ctx)
		if err == nil && w.finite && w.done() {
			if err = w.confirm(ctx, w.last.Partitions); err == nil && w.done() {
				return errCaughtUp
			}
		}
		if err != nil && ctx.Err() == nil && w.warnings.Allow() {
			w.log.WithError(err).Warn("Cannot tell how far the copy has come; trying again")
		}
		// Looking is to take a small part of the time, however many partitions there are.
		if !wait.Sleep(ctx, max(pause, min(4*time.Since(began), 5*time.Second))) {
			return ctx.Err()
		}
	}
}

func (w *watch) look(ctx context.Context) error {
	w.mu.Lock()
	names := w.names
	w.mu.Unlock()
	partitions, err := w.mapped.look(ctx, names)
	if err != nil {
		return err
	}
	first := w.goals == nil
	if first {
		w.goals, w.earlier, w.troubled = map[kafka.TopicPartition]migrate.Offset{}, map[kafka.TopicPartition]time.Time{}, map[kafka.TopicPartition]time.Time{}
	}
	for i := range partitions {
		p := &partitions[i]
		if _, seen := w.goals[p.TopicPartition]; !seen && p.SourceEnd >= 0 {
			w.goals[p.TopicPartition] = p.SourceEnd
		}
		if first && p.head.Stopped != nil {
			w.earlier[p.TopicPartition] = p.head.Stopped.Time
		}
		w.settle(p)
	}
	w.last = Progress{partitions, w.records.Load(), w.bytes.Load()}
	w.show(w.last)
	return nil
}

// settle leaves a partition stopped only if this run has come to that: it may yet mend what an earlier one left.
func (w *watch) settle(p *Partition) {
	_, refusal := w.work.state(p.Topic)
	switch stopped := p.head.Stopped; {
	case refusal.Code != "" && (p.State == NotStarted || p.State == Stopped || p.State == Copying && !w.copies(p)):
		p.State, p.Problem = Stopped, &refusal.Problem
	case p.State != Stopped:
		delete(w.troubled, p.TopicPartition)
	case stopped != nil && !p.head.Opened:
		if stopped.Time.Equal(w.earlier[p.TopicPartition]) {
			p.State, p.Problem = Copying, nil
		}
	case w.troubled[p.TopicPartition].IsZero():
		w.troubled[p.TopicPartition] = time.Now()
		fallthrough
	case time.Since(w.troubled[p.TopicPartition]) < w.timing.doubt:
		p.State = Unknown
	}
}

func (w *watch) copies(p *Partition) bool {
	prepared, _ := w.work.state(p.Topic)
	return int(p.Partition) < prepared
}

func (w *watch) done() bool {
	return !slices.ContainsFunc(w.last.Partitions, func(p Partition) bool {
		// A stop in the map, even an old one, is there until a round has got past it.
		reached := p.Problem == nil && p.head.Stopped == nil && !p.head.awaitsAudit() && p.State != NotStarted && p.Copied >= w.goals[p.TopicPartition]
		return !reached && p.State != Stopped
	})
}
