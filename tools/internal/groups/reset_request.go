package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
)

// ResetRequest asks for the offsets in a File, or else for a Target.
type ResetRequest struct {
	Groups Choice
	// File is the name of the file that Rows were read from.
	File   string
	Rows   []Row
	Target Target
	// Selections, if nil, are the partitions that each group has an offset in.
	Selections []Selection
	// Execute is false for a dry run.
	Execute bool
}

// Reset plans every group before it writes any, so a file with a bad line changes nothing. It
// returns the moves that were made, or that would be.
func (m Manager) Reset(ctx context.Context, request ResetRequest) (moves []Move, err error) {
	names := GroupsOf(request.Rows)
	if !request.Groups.All || names == nil {
		if names, err = m.names(ctx, request.Groups); err != nil {
			return nil, err
		}
	}
	var plans [][]Move
	var failures []error
	for _, name := range names {
		if plan, err := m.planReset(ctx, name, request); err != nil {
			failures = append(failures, err)
		} else if len(plan) > 0 {
			plans = append(plans, plan)
		}
	}
	switch {
	case request.Rows != nil && failures != nil:
		return nil, fmt.Errorf("nothing was changed: %s: %w", request.File, errors.Join(failures...))
	case request.Execute:
		plans = slices.DeleteFunc(plans, func(plan []Move) bool {
			err := m.Stores[0].Commit(ctx, plan[0].Group, Destinations(plan))
			failures = append(failures, err)
			return err != nil
		})
	case plans != nil:
		m.remark("This is a dry run, and nothing was changed. Add --execute to carry it out.")
	}
	return slices.Concat(plans...), errors.Join(failures...)
}

func (m Manager) planReset(ctx context.Context, name string, request ResetRequest) ([]Move, error) {
	group, err := m.Stores[0].Describe(ctx, name)
	// Offsets may be set for a group that has yet to start.
	if errors.Is(err, ErrNotFound) && (request.Rows != nil || request.Selections != nil) {
		m.remark("Consumer group %q does not exist in %s yet.", name, group.Store)
	} else if err != nil {
		return nil, err
	}
	if err := m.checkOldMembers(ctx, name); err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	target := request.Target
	switch {
	case request.Rows != nil:
		partitions, target, err = FromRows(ctx, m.Logs, name, request.Rows)
	case request.Selections != nil:
		partitions, err = Resolve(ctx, m.Logs, request.Selections...)
	default:
		partitions, err = group.Existing(ctx, m.Logs)
	}
	if err != nil {
		return nil, err
	}
	if len(partitions) == 0 && !request.Groups.All {
		return nil, fmt.Errorf("group %q has no offsets in any topic that exists; name one with --topic", name)
	}
	moves, err := PlanReset(ctx, m.Logs, group, partitions, target)
	for _, move := range moves {
		if move.Asked != move.To {
			m.remark("Offset %d is outside the log of %s; group %q gets the nearest, %d.", move.Asked, move.TopicPartition, name, move.To)
		}
	}
	return moves, err
}
