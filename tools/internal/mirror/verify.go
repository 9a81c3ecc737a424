package mirror

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// Verify compares both clusters' records, through the map. It gives a run a moment to copy what the source had at the start.
func (m *Mirror) Verify(ctx context.Context) ([]Partition, error) {
	names, err := m.someTopics(ctx)
	if err != nil {
		return nil, err
	}
	mapped := m.newOffsetMap(true)
	partitions, err := mapped.awaitCopied(ctx, names)
	if err != nil {
		return nil, err
	}
	return partitions, wait.Pipeline(ctx, len(partitions), atOnce, func(ctx context.Context, i int) error {
		if p := &partitions[i]; p.head.begun() && p.Copied >= 0 {
			compared, err := mapped.compareCopy(ctx, *p, math.MaxInt64)
			if p.Compared = &compared; err != nil {
				p.Problem = cmp.Or(p.Problem, new(migrate.ProblemOf(err)))
			}
		}
		return ctx.Err()
	})
}

// compareCopy compares a partition's last so many offsets; of a compacted one all, since any may be a key that was deleted.
func (o *offsetMap) compareCopy(ctx context.Context, p Partition, last int64) (Comparison, error) {
	both, err := o.settings.of(ctx, p.Topic)
	if err != nil {
		return Comparison{}, err
	}
	all := o.runsOf(p.TopicPartition)
	if !p.head.Opened {
		if err := o.checkDropped(ctx, p, all, both); err != nil {
			return Comparison{}, err
		}
	}
	if both.compacted() {
		last = p.landed
	}
	return o.compare(ctx, p.sides, p.head.withTail(all), max(all[0].target, p.landed-last), p.landed, supersededMayLack.ifCompacted(both.compacted()))
}

// checkDropped looks for copies that the target has deleted, and whose originals the source is not about to.
func (m *Mirror) checkDropped(ctx context.Context, p Partition, all runs, both bothSettings) error {
	first, _ := all.targetOf(p.sides.source.start)
	next := min(p.sides.target.start, p.landed)
	if first >= next {
		return nil
	}
	for r, err := range m.source.Records(ctx, p.TopicPartition, max(p.sides.source.start, all.sourceOf(first)), all.sourceOf(next-1)+1, route.ReadCommitted) {
		target := both.target.parsed()
		byAge, bySize := both.source.outlasts(target)
		due := err == nil && target.Delete && (target.RetentionBytes >= 0 || target.Retention >= 0 && time.Since(time.UnixMilli(r.Timestamp)) > target.Retention)
		if err == nil && (byAge || bySize || !due) && target.Delete {
			err = CodeRetention.Errorf("the target has deleted its copies of offsets %d to %d, which the source still has", r.Offset, all.sourceOf(next-1))
		}
		return err
	}
	return nil
}

// awaitCopied waits for as long as the copy keeps moving towards the source's first ends. What falls short gets a problem.
func (o *offsetMap) awaitCopied(ctx context.Context, names []string) ([]Partition, error) {
	goals := map[kafka.TopicPartition]migrate.Offset{}
	for moved, least := time.Now(), int64(math.MaxInt64); ; {
		partitions, err := o.look(ctx, names)
		if err != nil {
			return nil, err
		}
		var short int64
		for i := range partitions {
			p := &partitions[i]
			if _, seen := goals[p.TopicPartition]; !seen && p.SourceEnd >= 0 {
				goals[p.TopicPartition] = p.SourceEnd
			}
			switch goal := goals[p.TopicPartition]; {
			case p.Problem != nil:
			case p.State == NotStarted:
				p.fail(p.State, errNotMirrored)
			case p.Copied < goal:
				p.fail(p.State, migrate.CodeNotCopied.Errorf("offsets %d to %d are not copied yet", p.Copied, goal-1))
				short += int64(goal - p.Copied)
			}
		}
		if short < least {
			moved, least = time.Now(), short
		}
		if short == 0 || time.Since(moved) > o.timing.doubt/2 {
			return partitions, o.confirm(ctx, partitions)
		}
		if !wait.Sleep(ctx, 200*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

var errNotMirrored = migrate.CodeNotMirrored.Errorf("its copy has not begun; `gregor mirror run` begins it")
