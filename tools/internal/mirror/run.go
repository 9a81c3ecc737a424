package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Progress is what a run has come to. Records and Bytes are this process's own.
type Progress struct {
	Partitions     []Partition
	Records, Bytes int64
}

type runner struct {
	*Mirror
	mapped  *offsetMap
	work    work
	courier *courier
	audits  *semaphore.Weighted
	// fetchBytes is the most that a partition is asked for, unless a batch is longer.
	fetchBytes int32
	// warnings keeps an outage from filling the log.
	warnings       *rate.Limiter
	records, bytes atomic.Int64
}

func (m *Mirror) newRunner() *runner {
	r := &runner{Mirror: m, mapped: m.newOffsetMap(false), courier: newCourier(m.target), fetchBytes: usualFetchBytes, warnings: rate.NewLimiter(rate.Every(5*time.Second), 1)}
	r.audits = semaphore.NewWeighted(auditsAtOnce)
	r.work.prepared, r.work.refused = map[string]int{}, map[string]stop{}
	if m.limiter != nil {
		r.fetchBytes = int32(m.limiter.Burst())
	}
	return r
}

// pace waits until Options.BytesPerSecond allows for bytes that were read from the source.
func (m *Mirror) pace(ctx context.Context, bytes int) error {
	for left := bytes; left > 0 && m.limiter != nil; left -= m.limiter.Burst() {
		if err := m.limiter.WaitN(ctx, min(left, m.limiter.Burst())); err != nil {
			return err
		}
	}
	return nil
}

// Run copies until ctx ends, which is no error. With untilCaughtUp it returns once all that the source had at
// the start is copied, by whichever process, or the rest has stopped. It shows its progress as it goes, and returns the last.
func (m *Mirror) Run(ctx context.Context, untilCaughtUp bool, show func(Progress)) (Progress, error) {
	r := m.newRunner()
	names, err := r.start(ctx, untilCaughtUp)
	if err != nil {
		return Progress{}, err
	}
	w := &watch{runner: r, show: show, names: names, finite: untilCaughtUp}
	if err := w.look(ctx); err != nil { // What has stopped by now, this run has yet to try.
		return Progress{}, err
	}
	working, workCtx := errgroup.WithContext(ctx)
	working.Go(func() error { return r.share(workCtx) })
	working.Go(func() error { return w.keepPrepared(workCtx) })
	working.Go(func() error { return w.run(workCtx) })
	switch err := working.Wait(); {
	case errors.Is(err, errCaughtUp):
		return w.last, FirstProblem(w.last.Partitions)
	case ctx.Err() == nil:
		return w.last, err
	case untilCaughtUp:
		return w.last, fmt.Errorf("stopped before it had caught up; run it again to go on: %w", ctx.Err())
	}
	return w.last, nil
}

func (r *runner) start(ctx context.Context, untilCaughtUp bool) (names []string, err error) {
	if untilCaughtUp {
		names, err = r.someTopics(ctx)
	} else {
		names, err = r.topics(ctx)
	}
	if err != nil {
		return nil, err
	}
	return names, r.createMap(ctx)
}

// group names the consumer group of the processes that have the same job. It commits nothing.
func (r *runner) group() string {
	job := fmt.Sprint(r.source.ClusterID(), slices.Sorted(slices.Values(r.options.Topics)), r.options.TopicPattern)
	return fmt.Sprintf("%s-%08x", mapTopic, crc32.ChecksumIEEE([]byte(job)))
}

// share runs the shards that the group gives this process. The group only spreads the work: two
// processes that both believe in a shard get in each other's way, and do no harm.
func (r *runner) share(ctx context.Context) error {
	config := consumer.DefaultConfig()
	config.Group, config.Logger, config.AutoCommit, config.Reset = r.group(), r.log, false, consumer.Latest
	config.HeartbeatInterval = time.Second
	if err := config.Apply(r.targetSettings); err != nil {
		return err
	}
	member, err := consumer.New(ctx, config)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	stopShards := func() {}
	release := func(context.Context, *consumer.Consumer, []kafka.TopicPartition) error {
		stopShards()
		running.Wait()
		return nil
	}
	take := func(_ context.Context, c *consumer.Consumer, partitions []kafka.TopicPartition) error {
		if err := c.Pause(partitions...); err != nil {
			return err
		}
		var held context.Context
		held, stopShards = context.WithCancel(ctx)
		for _, tp := range partitions {
			running.Go(func() {
				if err := r.runShard(held, tp.Partition); err != nil {
					fail(err)
				}
			})
		}
		return nil
	}
	err = member.Subscribe(consumer.Subscription{Topics: []string{mapTopic}, Listener: consumer.Listener{Assigned: take, Revoked: release, Lost: release}})
	for err == nil || route.Retriable(err) && wait.Sleep(ctx, time.Second) {
		_, err = member.Poll(ctx)
	}
	closing, cancel := wait.Grace(ctx, 5*time.Second)
	defer cancel()
	if closeErr := errors.Join(release(ctx, nil, nil), member.Close(closing)); closeErr != nil {
		r.log.WithError(closeErr).Warn("Cannot leave the mirrors' group; the others go on once this session has expired")
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("the target's group %s: %w", config.Group, err))
}
