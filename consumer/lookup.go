package consumer

import (
	"context"
	"errors"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
)

// lookUp finds where partitions start: at the group's commit, or else where Config.Reset says.
func (f *fetcher) lookUp(ctx context.Context, reads []read) []outcome {
	var fresh []TopicPartition
	for _, r := range reads {
		if !r.resetting {
			fresh = append(fresh, r.tp)
		}
	}
	id := f.held.whoAmI()
	committed, err := f.store.read(ctx, id, fresh)
	uncommitted := slices.DeleteFunc(fresh, func(tp TopicPartition) bool {
		_, found := committed[tp]
		return found || errorOf(tp, err) != nil
	})
	var outcomes []outcome
	var adrift []read
	for _, r := range reads {
		offset, found := committed[r.tp]
		switch err := errorOf(r.tp, err); {
		case err != nil && !r.resetting:
			outcomes = append(outcomes, r.failed(err))
		case found:
			outcomes = append(outcomes, outcome{read: r, next: offset})
		case f.config.Reset == NoReset:
			outcomes = append(outcomes, r.failed(ErrNoOffset))
		default:
			adrift = append(adrift, r)
		}
	}
	f.store.warnOfUnmigrated(ctx, id, uncommitted)
	return append(outcomes, f.reset(ctx, adrift)...)
}

func (f *fetcher) reset(ctx context.Context, reads []read) []outcome {
	// ListOffsets would keep the others waiting for a partition that has no leader.
	byLeader, outcomes := f.sortByLeader(ctx, reads)
	var led []read
	var partitions []TopicPartition
	for _, reads := range byLeader {
		for _, r := range reads {
			led, partitions = append(led, r), append(partitions, r.tp)
		}
	}
	if len(led) == 0 {
		return outcomes
	}
	at := route.Latest
	if f.config.Reset == Earliest {
		at = route.Earliest
	}
	offsets, err := f.cluster.ListOffsets(ctx, partitions, at)
	for _, r := range led {
		offset, found := offsets[r.tp]
		switch {
		case !found:
			outcomes = append(outcomes, r.failed(errorOf(r.tp, err)))
			continue
		case offset < 0:
			outcomes = append(outcomes, r.failed(errUnanswered))
			continue
		case r.resetting:
			f.log.Warnf("The position in %s was out of range; going on from the %s offset, %d", r.tp, f.config.Reset, offset)
		}
		outcomes = append(outcomes, outcome{read: r, next: offset})
	}
	return outcomes
}

// errorOf picks one partition's error out of an error that may be about several.
func errorOf(tp TopicPartition, err error) error {
	if each, ok := errors.AsType[route.PartitionErrors](err); ok {
		return each[tp]
	}
	return err
}
