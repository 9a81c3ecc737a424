package consumer

import (
	"context"
	"fmt"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
)

// lookUp finds where partitions start: at the group's commit, or else where Config.Reset says.
func (f *fetcher) lookUp(ctx context.Context, reads []read) (outcomes []outcome) {
	var fresh, uncommitted, adrift []read
	for _, r := range reads {
		if r.outOfRange == unknown {
			fresh = append(fresh, r)
		} else {
			adrift = append(adrift, r) // Its commit is no guide.
		}
	}
	id := f.assignment.whoAmI()
	committed := f.store.read(ctx, id, partitionsOf(fresh))
	for _, r := range fresh {
		switch result := committed[r.tp]; {
		case result.State == offsets.Committed:
			outcomes = append(outcomes, outcome{read: r, next: result.Offset})
		case result.State == offsets.NoCommit && r.start != unknown:
			outcomes = append(outcomes, outcome{read: r, next: r.start})
		case result.State == offsets.NoCommit:
			uncommitted = append(uncommitted, r)
		default:
			outcomes = append(outcomes, r.failed(result.Err))
		}
	}
	outcomes = append(outcomes, f.startUncommitted(ctx, id, uncommitted)...)
	return append(outcomes, f.reset(ctx, adrift, f.config.Reset.bound())...)
}

func (f *fetcher) startUncommitted(ctx context.Context, id identity, reads []read) (outcomes []outcome) {
	elsewhere := f.store.readOther(ctx, id, partitionsOf(reads))
	byBound, topicBounds := map[int64][]read{}, map[string]int64{}
	for _, r := range reads {
		if err := f.checkUncommitted(r.tp, elsewhere[r.tp]); err != nil {
			outcomes = append(outcomes, r.failed(err))
			continue
		}
		if end, noted := f.origin.end(r.tp); noted {
			outcomes = append(outcomes, outcome{read: r, next: end})
			continue
		}
		bound, known := topicBounds[r.tp.Topic]
		if !known {
			var err error
			if bound, err = f.boundOf(ctx, id, r); err != nil {
				outcomes = append(outcomes, r.failed(err))
				continue
			}
			topicBounds[r.tp.Topic] = bound
		}
		byBound[bound] = append(byBound[bound], r)
	}
	for bound, reads := range byBound {
		outcomes = append(outcomes, f.reset(ctx, reads, bound)...)
	}
	for i := range outcomes {
		outcomes[i].uncommittedStart = outcomes[i].err == nil && f.config.Reset == NoSkip
	}
	return outcomes
}

// checkUncommitted refuses to guess where a partition starts, unless the settings allow it.
func (f *fetcher) checkUncommitted(tp TopicPartition, elsewhere offsets.Result) error {
	asked := f.config.Reset == Earliest || f.config.Reset == Latest
	switch {
	case elsewhere.State == offsets.Committed && asked:
		f.log.Warnf("Ignoring offset %d of %s, which only the other store has; to keep it, run gregor migrate", elsewhere.Offset, tp)
	case elsewhere.State == offsets.Committed:
		return fmt.Errorf("%w in %s, but the other store has offset %d: run gregor migrate, or set dual.commit.enabled or auto.offset.reset",
			ErrNoOffset, f.config.Storage, elsewhere.Offset)
	case f.config.Reset == NoReset:
		return fmt.Errorf("%w, and auto.offset.reset is none", ErrNoOffset)
	case asked || elsewhere.Err == nil:
	case transient(elsewhere.Err) || elsewhere.State == offsets.Malformed:
		return fmt.Errorf("look for an offset in the other store, since auto.offset.reset is not set: %w", elsewhere.Err)
	default:
		f.log.WithError(elsewhere.Err).Warnf("Cannot look for an offset of %s in the other store", tp)
	}
	return nil
}

// boundOf says at which end of its log a partition without a commit starts. With NoSkip, one that
// was given to Assign starts at the end only if the group has no commit in its topic.
func (f *fetcher) boundOf(ctx context.Context, id identity, r read) (int64, error) {
	if f.config.Reset != NoSkip || !r.manual {
		return f.config.Reset.bound(), nil
	}
	siblings, err := f.cluster.TopicPartitions(ctx, r.tp.Topic)
	if err != nil {
		return 0, err
	}
	results := f.store.read(ctx, id, siblings)
	if unread(results) {
		return 0, results.Err()
	}
	if len(results.Offsets()) > 0 || results.Err() != nil {
		return route.Earliest, nil //nolint:nilerr // An offset that cannot be read is still a commit.
	}
	return route.Latest, nil
}

// reset starts partitions at one end of their logs.
func (f *fetcher) reset(ctx context.Context, reads []read, bound int64) []outcome {
	// ListOffsets would keep the others waiting for a partition that has no leader.
	byLeader, outcomes := f.sortByLeader(ctx, reads)
	var led []read
	for _, reads := range byLeader {
		led = append(led, reads...)
	}
	if len(led) == 0 {
		return outcomes
	}
	starts, err := f.cluster.ListOffsetsIsolated(ctx, partitionsOf(led), bound, f.config.isolation())
	for _, r := range led {
		switch start, found := starts[r.tp]; {
		case !found:
			outcomes = append(outcomes, r.failed(offsets.ErrorOf(err, r.tp)))
		case start < 0:
			outcomes = append(outcomes, r.failed(route.ErrLeftOut))
		default:
			f.reportJump(r, start)
			outcomes = append(outcomes, outcome{read: r, next: start})
		}
	}
	return outcomes
}

func (f *fetcher) reportJump(r read, start int64) {
	switch {
	case r.outOfRange == unknown:
	case f.config.Reset == Latest:
		f.log.Warnf("Offset %d is outside the log of %s; going on from its end, %d", r.outOfRange, r.tp, start)
	case r.outOfRange < start:
		f.log.Warnf("Offsets %d to %d of %s were deleted before they were read; going on from %d", r.outOfRange, start-1, r.tp, start)
	default:
		f.log.Warnf("Offset %d is past the end of %s, so the log was cut or made anew; going on from its start, %d", r.outOfRange, r.tp, start)
	}
}

func partitionsOf(reads []read) []TopicPartition {
	partitions := make([]TopicPartition, len(reads))
	for i, r := range reads {
		partitions[i] = r.tp
	}
	return partitions
}
