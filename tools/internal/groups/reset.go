package groups

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Target says where a reset puts each offset. Make one with the functions below.
type Target struct {
	// at, unless it is zero, has each partition's offset for that time looked up.
	at     time.Time
	choose func(facts) (int64, error)
}

// facts is what a Target may choose by.
type facts struct {
	partition  kafka.TopicPartition
	current    *int64
	start, end int64
	// atTime is the first offset at or after the Target's time, or the end.
	atTime int64
}

// ToEarliest is the start of the log, which retention moves.
func ToEarliest() Target { return Target{choose: func(f facts) (int64, error) { return f.start, nil }} }

// ToLatest is the end of the log.
func ToLatest() Target { return Target{choose: func(f facts) (int64, error) { return f.end, nil }} }

// ToOffset is the same offset in every partition.
func ToOffset(offset int64) Target {
	return Target{choose: func(facts) (int64, error) { return offset, nil }}
}

// ToOffsets has an offset for each partition.
func ToOffsets(offsets Offsets) Target {
	return Target{choose: func(f facts) (int64, error) { return offsets[f.partition], nil }}
}

// ToTime is the first record at or after a time, or the end of the log if there is none.
func ToTime(at time.Time) Target {
	return Target{at: at, choose: func(f facts) (int64, error) { return f.atTime, nil }}
}

// ToCurrent is the committed offset or, as in Kafka, the end of the log without one.
func ToCurrent() Target {
	return Target{choose: func(f facts) (int64, error) {
		if f.current == nil {
			return f.end, nil
		}
		return *f.current, nil
	}}
}

// ShiftBy moves the committed offset.
func ShiftBy(records int64) Target {
	return Target{choose: func(f facts) (int64, error) {
		if f.current == nil {
			return 0, fmt.Errorf("there is no offset in %s to shift", f.partition)
		}
		return *f.current + min(records, math.MaxInt64-*f.current), nil
	}}
}

// Move is one partition's part in a reset.
type Move struct {
	Group string    `json:"group"`
	Store StoreName `json:"store"`
	kafka.TopicPartition
	// From is nil if there was no offset.
	From *int64 `json:"offset"`
	To   int64  `json:"newOffset"`
	// Asked differs from To if it lay outside the log.
	Asked int64 `json:"askedOffset"`
}

// PlanReset works out a reset, and changes nothing. It refuses a group that has members.
func PlanReset(ctx context.Context, logs Logs, group Group, partitions []kafka.TopicPartition, target Target) ([]Move, error) {
	if err := group.CheckInactive(); err != nil {
		return nil, err
	}
	partitions = slices.Compact(slices.SortedFunc(slices.Values(partitions), kafka.TopicPartition.Compare))
	all, err := gather(ctx, logs, partitions, target.at)
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", group.Name, err)
	}
	moves := make([]Move, len(all))
	for i, f := range all {
		if offset, committed := group.Offsets[f.partition]; committed {
			f.current = &offset
		}
		asked, err := target.choose(f)
		if err != nil {
			return nil, fmt.Errorf("group %q: %w", group.Name, err)
		}
		moves[i] = Move{
			Group: group.Name, Store: group.Store, TopicPartition: f.partition,
			From: f.current, To: min(max(asked, f.start), f.end), Asked: asked,
		}
	}
	return moves, nil
}

func gather(ctx context.Context, logs Logs, partitions []kafka.TopicPartition, at time.Time) ([]facts, error) {
	var atTime Offsets
	starts, err := logs.ListOffsets(ctx, partitions, route.Earliest)
	if err == nil && !at.IsZero() {
		atTime, err = logs.ListOffsets(ctx, partitions, max(at.UnixMilli(), 0))
	}
	if err != nil {
		return nil, err
	}
	ends, err := logs.ListOffsets(ctx, partitions, route.Latest) // Last, so that it is past the others.
	if err != nil {
		return nil, err
	}
	all := make([]facts, len(partitions))
	for i, tp := range partitions {
		if all[i] = (facts{partition: tp, start: starts[tp], end: ends[tp], atTime: atTime[tp]}); atTime[tp] == route.NoOffset {
			all[i].atTime = ends[tp]
		}
	}
	return all, nil
}

// Destinations gives the offsets to commit for one group's moves.
func Destinations(moves []Move) Offsets {
	offsets := make(Offsets, len(moves))
	for _, move := range moves {
		offsets[move.TopicPartition] = move.To
	}
	return offsets
}
