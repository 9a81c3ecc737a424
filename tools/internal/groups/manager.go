package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Manager does what consumer-groups does. One group's failure does not stop the others, so its
// calls may return results beside an error. Those that change something use the first store.
type Manager struct {
	Stores []Store
	Logs   Logs
	// CheckOldMembers, if set, looks for pre-0.9 members that commit to Kafka. A coordinator does
	// not know of them.
	CheckOldMembers func(ctx context.Context, group string) error
	// Remark is told what a user should know besides the results.
	Remark func(string)
}

// Choice names groups, or with All takes every one.
type Choice struct {
	Names []string
	All   bool
}

func (m Manager) remark(format string, args ...any) { m.Remark(fmt.Sprintf(format, args...)) }

// List returns the groups in one of the states, which are in lower case, or with none all groups.
// Brokers before 2.6 do not list a group's state; withState has each asked for.
func (m Manager) List(ctx context.Context, withState bool, states []string) ([]Summary, error) {
	summaries, failures := []Summary{}, []error{}
	for _, store := range m.Stores {
		listed, err := store.List(ctx)
		failures = append(failures, err)
		for _, summary := range listed {
			if summary.State == "" && withState {
				group, err := store.Describe(ctx, summary.Name)
				summary.State, failures = group.State, append(failures, err)
			}
			if len(states) == 0 || slices.Contains(states, strings.ToLower(summary.State)) {
				summaries = append(summaries, summary)
			}
		}
	}
	return summaries, errors.Join(failures...)
}

func (m Manager) names(ctx context.Context, choice Choice) (names []string, err error) {
	names = slices.Clone(choice.Names)
	if choice.All {
		var listed []Summary
		listed, err = m.List(ctx, false, nil)
		for _, summary := range listed {
			names = append(names, summary.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Describe returns each group from each store that has it. A named group that none has is an error.
func (m Manager) Describe(ctx context.Context, choice Choice) ([]Group, error) {
	names, err := m.names(ctx, choice)
	described, failures := []Group{}, []error{err}
	for _, name := range names {
		var absences []error
		for _, store := range m.Stores {
			switch group, err := store.Describe(ctx, name); {
			case errors.Is(err, ErrNotFound):
				absences = append(absences, err)
			case err != nil:
				failures = append(failures, err)
			default:
				m.remarkOn(group)
				described, failures = append(described, group), append(failures, group.Unreadable...)
			}
		}
		switch {
		case len(absences) < len(m.Stores) || choice.All:
		case len(m.Stores) == 1:
			failures = append(failures, fmt.Errorf("%w (give both --zookeeper and --bootstrap-server to look in both stores)", absences[0]))
		default:
			failures = append(failures, absences...)
		}
	}
	return described, errors.Join(failures...)
}

func (m Manager) remarkOn(group Group) {
	switch {
	case len(group.Members) == 0:
		m.remark("Consumer group %q has no active members in %s.", group.Name, group.Store)
	case group.State != Stable:
		m.remark("Consumer group %q is rebalancing.", group.Name)
	case len(group.Offsets) == 0 && len(m.Stores) == 1 && group.Store == InZooKeeper:
		m.remark("Consumer group %q has no offsets here. If it has offsets.storage=kafka, add --bootstrap-server.", group.Name)
	}
}

func (m Manager) checkOldMembers(ctx context.Context, group string) error {
	if m.CheckOldMembers == nil {
		return nil
	}
	return m.CheckOldMembers(ctx, group)
}
