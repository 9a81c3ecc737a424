package acls

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/zkmeta"
)

// Set has the entries of each pattern.
type Set map[Pattern][]Entry

// denyAll stands in for the entries of a malformed znode, which may have held a denial.
var denyAll = Entry{AnyUser, Wildcard, kmsg.ACLOperationAll, kmsg.ACLPermissionTypeDeny}

// Select lists the ACLs that pass a filter, with those of one pattern together.
func (s Set) Select(filter Filter) []Binding {
	var selected []Binding
	for pattern, entries := range s {
		for _, entry := range entries {
			if filter.matchesPattern(pattern) && filter.matchesEntry(entry) {
				selected = append(selected, Binding{pattern, entry})
			}
		}
	}
	slices.SortFunc(selected, compareBindings)
	return selected
}

// Patterns lists those that have a znode.
func Patterns(ctx context.Context, r zkmeta.Reader) ([]Pattern, error) {
	var patterns []Pattern
	for _, patternType := range patternTypes {
		for _, kind := range resourceTypes {
			names, err := r.Children(ctx, Pattern{Type: kind, PatternType: patternType}.parent())
			if errs.Unless(err, zkmeta.ErrNoNode) != nil {
				return nil, err
			}
			for _, name := range names {
				patterns = append(patterns, Pattern{kind, name, patternType})
			}
		}
	}
	return patterns, nil
}

// Read gives the entries of each pattern, which are none if it has no znode. One whose znode is
// malformed denies everything to everyone, and is named in an error that matches zkmeta.ErrMalformed.
func Read(ctx context.Context, r zkmeta.Reader, patterns []Pattern) (Set, error) {
	paths := make([]string, len(patterns))
	for i, pattern := range patterns {
		paths[i] = pattern.Path()
	}
	nodes, err := r.GetAll(ctx, paths)
	if err != nil {
		return nil, err
	}
	set := make(Set, len(patterns))
	var malformed []error
	for i, node := range nodes {
		entries, err := decodeEntries(node)
		if err != nil {
			entries, malformed = []Entry{denyAll}, append(malformed, err)
		}
		set[patterns[i]] = entries
	}
	return set, errors.Join(malformed...)
}

// List reads the ACLs that pass a filter. It treats a malformed znode as Read does.
func List(ctx context.Context, r zkmeta.Reader, filter Filter) ([]Binding, error) {
	patterns, err := matchingPatterns(ctx, r, filter)
	if err != nil {
		return nil, err
	}
	set, err := Read(ctx, r, patterns)
	return set.Select(filter), err
}

func matchingPatterns(ctx context.Context, r zkmeta.Reader, filter Filter) ([]Pattern, error) {
	if err := filter.Validate(); err != nil {
		return nil, err
	}
	patterns, err := Patterns(ctx, r)
	return slices.DeleteFunc(patterns, func(p Pattern) bool { return !filter.matchesPattern(p) }), err
}
