package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// Deletion is a group that was deleted, or that lost some offsets.
type Deletion struct {
	Summary
	Offsets int `json:"-"`
}

// Delete removes groups that have no members, with their offsets.
func (m Manager) Delete(ctx context.Context, choice Choice) ([]Deletion, error) {
	return m.deleteEach(ctx, choice, func(store Store, name string) (int, error) { return 0, store.Delete(ctx, name) })
}

// DeleteOffsets removes a group's selected offsets: all of them or, if it reads any of their topics, none.
func (m Manager) DeleteOffsets(ctx context.Context, choice Choice, selections []Selection) ([]Deletion, error) {
	return m.deleteEach(ctx, choice, func(store Store, name string) (int, error) {
		group, err := store.Describe(ctx, name)
		if err != nil {
			return 0, err
		}
		partitions := group.Selected(selections)
		switch {
		case len(partitions) == 0 && choice.All:
			return 0, nil
		case len(partitions) == 0:
			return 0, fmt.Errorf("group %q has no offsets in %s", name, describeSelections(selections))
		case slices.ContainsFunc(partitions, group.readsTopicOf):
			return 0, group.CheckInactive()
		}
		return len(partitions), store.DeleteOffsets(ctx, name, partitions)
	})
}

func (g Group) readsTopicOf(tp kafka.TopicPartition) bool {
	return slices.ContainsFunc(g.Members, func(member Member) bool {
		return slices.ContainsFunc(member.Partitions, func(claim Claim) bool { return claim.Topic == tp.Topic })
	})
}

func describeSelections(selections []Selection) string {
	texts := make([]string, len(selections))
	for i, selection := range selections {
		texts[i] = selection.Topic
		if selection.Partitions != nil {
			texts[i] += ":" + strings.ReplaceAll(strings.Trim(fmt.Sprint(selection.Partitions), "[]"), " ", ",")
		}
	}
	return strings.Join(texts, ", ")
}

func (m Manager) deleteEach(ctx context.Context, choice Choice, remove func(Store, string) (offsets int, err error)) ([]Deletion, error) {
	store := m.Stores[0]
	names, err := m.names(ctx, choice)
	done, failures := []Deletion{}, []error{err}
	for _, name := range names {
		deletion := Deletion{Summary: Summary{Name: name, Store: store.Name()}}
		err := m.checkOldMembers(ctx, name)
		if err == nil {
			deletion.Offsets, err = remove(store, name)
		}
		if err == nil {
			done = append(done, deletion)
		}
		failures = append(failures, err)
	}
	return done, errors.Join(failures...)
}
