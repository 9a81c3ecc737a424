package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/groups"
)

func groupsCommand() *cli.Command {
	return &cli.Command{
		Name:      "consumer-groups",
		Aliases:   []string{"groups"},
		Category:  categoryManage,
		Usage:     "list, describe, reset and delete consumer groups of either era",
		ArgsUsage: "[STATE,... after --list --state]",
		Description: "With --zookeeper it works on the groups under /consumers, and with --bootstrap-server on those in\n" +
			"__consumer_offsets. With both, it shows the two side by side, and --store says which to change.",
		Flags: withClusterFlags(slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "list", Usage: "list the groups"},
			&cli.BoolFlag{Name: "describe", Usage: "show each partition's offset, lag and owner"},
			&cli.BoolFlag{Name: "reset-offsets", Usage: "move the offsets of groups that have no members"},
			&cli.BoolFlag{Name: "delete-offsets", Usage: "remove the offsets in each --topic"},
			&cli.BoolFlag{Name: "delete", Usage: "remove groups that have no members, with their offsets"},
			&cli.StringSliceFlag{Name: "group", Usage: "a group's `NAME`; may be repeated"},
			&cli.BoolFlag{Name: "all-groups", Usage: "every group"},
			&cli.StringSliceFlag{Name: "topic", Usage: "`TOPIC`[:0,1,2] to reset or remove; may be repeated"},
			&cli.BoolFlag{Name: "offsets", Usage: "with --describe: show partitions (the default)"},
			&cli.BoolFlag{Name: "members", Usage: "with --describe: show members"},
			&cli.BoolFlag{Name: "state", Usage: "with --describe or --list: show the group's state"},
			&cli.BoolFlag{Name: "verbose", Usage: "with --members: show their partitions"},
			&cli.StringFlag{Name: "store", Usage: "use only this `STORE`: zookeeper or kafka"},
			&cli.BoolFlag{Name: "new-consumer", Usage: "accepted for old scripts; --bootstrap-server implies it"},
			&cli.IntFlag{Name: "timeout", Value: 9000, Usage: "`MILLISECONDS` that each step may take"},
			outputFlag(),
		}, resetFlags())...),
		Action: runGroups,
	}
}

var groupsActions = actionFlags{
	"list":           {"state"},
	"describe":       {"group", "all-groups", "offsets", "members", "state", "verbose"},
	"delete":         {"group", "all-groups"},
	"delete-offsets": {"group", "all-groups", "topic"},
	"reset-offsets":  append([]string{"group", "all-groups", "topic", "all-topics", "dry-run", "execute", "export"}, resetTargets...),
}

func runGroups(c *cli.Context) error {
	action, err := groupsActions.chosen(c)
	if err != nil {
		return err
	}
	if action != "list" {
		if _, err := exactlyOne(c, "group", "all-groups"); err != nil {
			return err
		}
	}
	if action != "list" || !c.Bool("state") {
		if err := refuseArguments(c); err != nil {
			return err
		}
	}
	run, err := newGroupsRun(c)
	if err != nil {
		return err
	}
	defer run.connections.Close()
	return map[string]func() error{
		"list": run.list, "describe": run.describe, "delete": run.delete, "delete-offsets": run.deleteOffsets, "reset-offsets": run.reset,
	}[action]()
}

func (r *groupsRun) list() error {
	states := settings.SplitList(strings.ToLower(strings.Join(r.Args().Slice(), ",")))
	for _, state := range states {
		if !slices.Contains([]string{"stable", "empty", "preparingrebalance", "completingrebalance", "assigning", "reconciling", "dead"}, state) {
			return usagef(r.Context, "%q is not a state, such as Stable, Empty or PreparingRebalance", state)
		}
	}
	manager, err := r.manage()
	if err != nil {
		return err
	}
	summaries, err := manager.List(r.ctx(), r.Bool("state"), states)
	return errors.Join(err, printGroupList(r.Context, summaries, len(r.stores) > 1))
}

func (r *groupsRun) describe() error {
	views := slices.DeleteFunc([]string{"offsets", "members", "state"}, func(view string) bool { return !r.Bool(view) })
	if len(views) > 1 {
		return usagef(r.Context, "give only one of --offsets, --members and --state")
	}
	manager, err := r.manage()
	if err != nil {
		return err
	}
	described, failed := manager.Describe(r.ctx(), r.choice())
	switch {
	case len(described) == 0 && !wantsJSON(r.Context):
	case r.Bool("members"):
		err = printGroupMembers(r.Context, described)
	case r.Bool("state"):
		err = printGroupStates(r.Context, described)
	default:
		positions, lookupErr := groups.Positions(r.ctx(), manager.Logs, described...)
		err = errors.Join(lookupErr, printPositions(r.Context, positions, r.stores))
	}
	return errors.Join(failed, err)
}

func (r *groupsRun) delete() error {
	manager, err := r.manageOneStore()
	if err != nil {
		return err
	}
	deleted, err := manager.Delete(r.ctx(), r.choice())
	return errors.Join(err, printDeletions(r.Context, deleted))
}

func (r *groupsRun) deleteOffsets() error {
	if err := requireFlags(r.Context, "topic"); err != nil {
		return err
	}
	selections, err := r.selections()
	if err != nil {
		return err
	}
	manager, err := r.manageOneStore()
	if err != nil {
		return err
	}
	deleted, err := manager.DeleteOffsets(r.ctx(), r.choice(), selections)
	return errors.Join(err, printDeletions(r.Context, deleted))
}

func (r *groupsRun) selections() ([]groups.Selection, error) {
	var selections []groups.Selection
	for _, text := range r.StringSlice("topic") {
		selection, err := groups.ParseSelection(text)
		if err != nil {
			return nil, usagef(r.Context, "--topic: %v", err)
		}
		selections = append(selections, selection)
	}
	return selections, nil
}
