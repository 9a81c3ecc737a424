package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/tools/internal/study/narrate"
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
	defer run.close()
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
	stores, err := r.openStores()
	if err != nil {
		return err
	}
	summaries, failures := []groups.Summary{}, []error{}
	for _, store := range stores {
		listed, err := store.List(r.ctx())
		failures = append(failures, err)
		for _, summary := range listed {
			if summary.State == "" && r.Bool("state") { // Brokers before 2.6 do not list it.
				group, err := store.Describe(r.ctx(), summary.Name)
				summary.State, failures = group.State, append(failures, err)
			}
			if len(states) == 0 || slices.Contains(states, strings.ToLower(summary.State)) {
				summaries = append(summaries, summary)
			}
		}
	}
	return errors.Join(append(failures, printGroupList(r.Context, summaries, len(stores) > 1))...)
}

// names returns the groups that the flags select. Some may come back beside an error.
func (r *groupsRun) names(stores ...groups.Store) ([]string, error) {
	names, failures := slices.Clone(r.StringSlice("group")), []error{}
	for _, store := range stores {
		if r.Bool("all-groups") {
			listed, err := store.List(r.ctx())
			failures = append(failures, err)
			for _, summary := range listed {
				names = append(names, summary.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), errors.Join(failures...)
}

func (r *groupsRun) describe() error {
	views := slices.DeleteFunc([]string{"offsets", "members", "state"}, func(view string) bool { return !r.Bool(view) })
	if len(views) > 1 {
		return usagef(r.Context, "give only one of --offsets, --members and --state")
	}
	stores, err := r.openStores()
	if err != nil {
		return err
	}
	names, err := r.names(stores...)
	described, failures := []groups.Group{}, []error{err}
	for _, name := range names {
		found, err := r.describeIn(stores, name)
		described, failures = append(described, found...), append(failures, err)
	}
	switch {
	case len(described) == 0 && !wantsJSON(r.Context):
		err = nil
	case r.Bool("members"):
		err = printGroupMembers(r.Context, described)
	case r.Bool("state"):
		err = printGroupStates(r.Context, described)
	default:
		positions, lookupErr := groups.Positions(r.ctx(), r, described...)
		err = errors.Join(lookupErr, printPositions(r.Context, positions, r.stores))
	}
	return errors.Join(append(failures, err)...)
}

// describeIn returns the group from each store that has it. Being in neither is an error.
func (r *groupsRun) describeIn(stores []groups.Store, name string) (found []groups.Group, err error) {
	var failures, absences []error
	for _, store := range stores {
		group, err := store.Describe(r.ctx(), name)
		switch {
		case errors.Is(err, groups.ErrNotFound):
			absences = append(absences, err)
			continue
		case err != nil:
			failures = append(failures, err)
			continue
		case len(group.Members) == 0:
			r.tell("Consumer group %q has no active members in %s.", name, group.Store)
		case group.State != groups.Stable:
			r.tell("Consumer group %q is rebalancing.", name)
		case len(group.Offsets) == 0 && len(stores) == 1 && group.Store == groups.InZooKeeper:
			r.tell("Consumer group %q has no offsets here. If it has offsets.storage=kafka, add --bootstrap-server.", name)
		}
		found, failures = append(found, group), append(failures, group.Unreadable...)
	}
	if len(absences) == len(stores) && !r.Bool("all-groups") {
		if err = errors.Join(absences...); len(stores) == 1 {
			err = fmt.Errorf("%w (give both --zookeeper and --bootstrap-server to look in both stores)", err)
		}
		return nil, err
	}
	return found, errors.Join(failures...)
}

func (r *groupsRun) delete() error {
	return r.changeEach(func(store groups.Store, name string) (string, error) {
		return "Deleted group", store.Delete(r.ctx(), name)
	})
}

func (r *groupsRun) deleteOffsets() error {
	if err := requireFlags(r.Context, "topic"); err != nil {
		return err
	}
	selections, err := r.selections()
	if err != nil {
		return err
	}
	return r.changeEach(func(store groups.Store, name string) (string, error) {
		group, err := store.Describe(r.ctx(), name)
		if err != nil {
			return "", err
		}
		partitions := group.Selected(selections)
		if len(partitions) == 0 && !r.Bool("all-groups") {
			return "", fmt.Errorf("group %q has no offsets in %s", name, strings.Join(r.StringSlice("topic"), ", "))
		}
		if len(partitions) > 0 {
			err = store.DeleteOffsets(r.ctx(), name, partitions)
		}
		return "Deleted " + narrate.Count(len(partitions), "offset") + " of group", err
	})
}

// changeEach goes through the selected groups, whichever of them fail, and prints what was done.
func (r *groupsRun) changeEach(change func(store groups.Store, name string) (done string, err error)) error {
	store, err := r.openStoreToChange()
	if err != nil {
		return err
	}
	names, err := r.names(store)
	failures, changed, lines := []error{err}, []groups.Summary{}, []string{}
	for _, name := range names {
		var done string
		if err = r.checkNoOldMembers(name); err == nil {
			done, err = change(store, name)
		}
		if failures = append(failures, err); err == nil {
			changed = append(changed, groups.Summary{Name: name, Store: store.Name()})
			lines = append(lines, fmt.Sprintf("%s %q in %s.", done, name, store.Name()))
		}
	}
	return errors.Join(append(failures, printChangedGroups(r.Context, changed, lines))...)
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
