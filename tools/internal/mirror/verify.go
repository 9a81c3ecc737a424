package mirror

import (
	"context"
	"errors"
	"math"
	"sync"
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
	compacts := m.newCompaction()
	return partitions, wait.Pipeline(ctx, len(partitions), atOnce, func(ctx context.Context, i int) error {
		p := &partitions[i]
		if p.State == NotStarted || p.Copied < 0 {
			return nil
		}
		compacted, err := compacts.of(ctx, p.Topic)
		if err == nil {
			all := mapped.runsOf(p.TopicPartition)
			p.Compared = new(Comparison)
			*p.Compared, err = m.compare(ctx, p.sides, all, all[0].target, p.landed, compacted)
		}
		if err == nil && p.sides.target.end < p.head.Settled {
			err = m.checkStillShort(ctx, p)
		}
		if err != nil {
			p.Problem = new(migrate.ProblemOf(err))
		}
		return ctx.Err()
	})
}

// checkStillShort tells a target that has lost records from one that a run has added to since it was asked.
func (m *Mirror) checkStillShort(ctx context.Context, p *Partition) error {
	now := spansOf(ctx, m.target, []kafka.TopicPartition{p.TopicPartition}, route.ReadUncommitted)[p.TopicPartition]
	if now.err == nil && now.end < p.head.Settled {
		return CodeTargetLost.Errorf("the target's log ends at offset %d, and had reached %d", now.end, p.head.Settled)
	}
	return now.err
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

// compaction remembers which topics either cluster compacts.
type compaction struct {
	*Mirror
	mu     sync.Mutex
	topics map[string]bool
}

func (m *Mirror) newCompaction() *compaction {
	return &compaction{Mirror: m, topics: map[string]bool{}}
}

func (c *compaction) of(ctx context.Context, topic string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if compacted, known := c.topics[topic]; known {
		return compacted, nil
	}
	source, sourceErr := c.sourceSettings(ctx, topic)
	target, targetErr := settingsOf(ctx, c.target, topic)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return false, err
	}
	c.topics[topic] = source.parsed().Compact || target.parsed().Compact
	return c.topics[topic], nil
}
