package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

var resetTargets = []string{"to-earliest", "to-latest", "to-current", "to-offset", "to-datetime", "shift-by", "by-duration", "from-file"}

func resetFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "all-topics", Usage: "reset every partition that the group has an offset in"},
		&cli.BoolFlag{Name: "to-earliest", Usage: "reset to the start of the log"},
		&cli.BoolFlag{Name: "to-latest", Usage: "reset to the end of the log"},
		&cli.BoolFlag{Name: "to-current", Usage: "reset to the committed offset, as for --export"},
		&cli.Int64Flag{Name: "to-offset", Base: 10, DefaultText: "none", Usage: "reset to this `OFFSET`"},
		&cli.StringFlag{Name: "to-datetime", Usage: "reset to a `TIME` such as 2020-09-13T12:26:40.000; UTC unless a zone follows"},
		&cli.Int64Flag{Name: "shift-by", Base: 10, DefaultText: "none", Usage: "move on by `N` records, or back if N is negative"},
		&cli.StringFlag{Name: "by-duration", Usage: "reset to a `DURATION` ago, such as PT1H30M"},
		&cli.StringFlag{Name: "from-file", Usage: "reset to the offsets in a `FILE` of [group,]topic,partition,offset"},
		&cli.BoolFlag{Name: "dry-run", Usage: "only show the reset (the default)"},
		&cli.BoolFlag{Name: "execute", Usage: "carry out the reset"},
		&cli.BoolFlag{Name: "export", Usage: "print the new offsets as CSV, for --from-file"},
	}
}

// resetRequest is what the flags ask for: rows from a file, or else a target.
type resetRequest struct {
	rows       []groups.Row
	target     groups.Target
	selections []groups.Selection
}

func (r *groupsRun) resetRequest() (request resetRequest, err error) {
	c := r.Context
	flag, err := exactlyOne(c, resetTargets...)
	switch {
	case err != nil:
		return request, err
	case c.Bool("dry-run") && c.Bool("execute"):
		return request, usagef(c, "give --dry-run or --execute, not both")
	case c.Bool("export") && wantsJSON(c):
		return request, usagef(c, "give --export or --output json, not both")
	case flag == "from-file" && c.IsSet("topic"):
		return request, usagef(c, "--topic does not go with --from-file, which names its own partitions")
	case flag == "from-file":
		request.rows, err = groups.ReadCSV(c.String(flag))
		return request, err
	}
	if _, err := exactlyOne(c, "topic", "all-topics"); err != nil {
		return request, err
	}
	if request.target, err = resetTarget(c, flag); err != nil {
		return request, usagef(c, "--%s: %v", flag, err)
	}
	request.selections, err = r.selections()
	return request, err
}

func resetTarget(c *cli.Context, flag string) (groups.Target, error) {
	switch flag {
	case "to-earliest":
		return groups.ToEarliest(), nil
	case "to-latest":
		return groups.ToLatest(), nil
	case "to-current":
		return groups.ToCurrent(), nil
	case "to-offset":
		return groups.ToOffset(c.Int64(flag)), nil
	case "shift-by":
		return groups.ShiftBy(c.Int64(flag)), nil
	case "to-datetime":
		at, err := groups.ParseDateTime(c.String(flag))
		return groups.ToTime(at), err
	}
	ago, err := groups.ParseDuration(c.String(flag))
	return groups.ToTime(time.Now().Add(-ago)), err
}

// reset plans every group before it writes any, so a file with a bad line changes nothing.
func (r *groupsRun) reset() error {
	request, err := r.resetRequest()
	if err != nil {
		return err
	}
	store, err := r.openStoreToChange()
	if err != nil {
		return err
	}
	names := groups.GroupsOf(request.rows)
	if !r.Bool("all-groups") || names == nil {
		if names, err = r.names(store); err != nil {
			return err
		}
	}
	var plans [][]groups.Move
	var failures []error
	for _, name := range names {
		if moves, err := r.planReset(store, name, request); err != nil {
			failures = append(failures, err)
		} else if len(moves) > 0 {
			plans = append(plans, moves)
		}
	}
	if request.rows != nil && failures != nil {
		return fmt.Errorf("nothing was changed: %s: %w", r.String("from-file"), errors.Join(failures...))
	}
	if r.Bool("execute") {
		plans = slices.DeleteFunc(plans, func(moves []groups.Move) bool {
			err := store.Commit(r.ctx(), moves[0].Group, groups.Destinations(moves))
			failures = append(failures, err)
			return err != nil
		})
	} else if plans != nil {
		r.tell("This is a dry run, and nothing was changed. Add --execute to carry it out.")
	}
	return errors.Join(append(failures, printMoves(r.Context, slices.Concat(plans...), len(names) > 1 || r.Bool("all-groups")))...)
}

func (r *groupsRun) planReset(store groups.Store, name string, request resetRequest) ([]groups.Move, error) {
	group, err := store.Describe(r.ctx(), name)
	// Offsets may be set for a group that has yet to start.
	if errors.Is(err, groups.ErrNotFound) && (request.rows != nil || request.selections != nil) {
		r.tell("Consumer group %q does not exist in %s yet.", name, store.Name())
	} else if err != nil {
		return nil, err
	}
	if err := r.checkNoOldMembers(name); err != nil {
		return nil, err
	}
	var partitions []kafka.TopicPartition
	target := request.target
	switch {
	case request.rows != nil:
		partitions, target, err = groups.FromRows(r.ctx(), r, name, request.rows)
	case request.selections != nil:
		partitions, err = groups.Resolve(r.ctx(), r, request.selections...)
	default:
		partitions, err = group.Existing(r.ctx(), r)
	}
	if err != nil {
		return nil, err
	}
	if len(partitions) == 0 && !r.Bool("all-groups") {
		return nil, fmt.Errorf("group %q has no offsets in any topic that exists; name one with --topic", name)
	}
	moves, err := groups.PlanReset(r.ctx(), r, group, partitions, target)
	for _, move := range moves {
		if move.Asked != move.To {
			r.tell("Offset %d is outside the log of %s; group %q gets the nearest, %d.", move.Asked, move.TopicPartition, name, move.To)
		}
	}
	return moves, err
}
