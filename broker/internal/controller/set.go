package controller

import (
	"cmp"
	"maps"
	"slices"
)

// brokerSet is a few broker ids in a meaningful order. Its methods never change it in place,
// so messages can share it.
type brokerSet []int32

func (s brokerSet) has(id int32) bool { return slices.Contains(s, id) }

func (s brokerSet) where(keep func(id int32) bool) brokerSet {
	var kept brokerSet
	for _, id := range s {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	return kept
}

func (s brokerSet) all(holds func(id int32) bool) bool {
	return !slices.ContainsFunc(s, func(id int32) bool { return !holds(id) })
}

func (s brokerSet) without(ids ...int32) brokerSet {
	return s.where(func(id int32) bool { return !slices.Contains(ids, id) })
}

func (s brokerSet) with(ids ...int32) brokerSet {
	return slices.Concat(s, brokerSet(ids).without(s...))
}

func (s brokerSet) sameAs(other brokerSet) bool { return len(s) == len(other) && s.all(other.has) }

type set[T comparable] map[T]struct{}

func setOf[T comparable](items []T) set[T] {
	s := make(set[T], len(items))
	for _, item := range items {
		s.add(item)
	}
	return s
}

func (s set[T]) add(item T) { s[item] = struct{}{} }

func (s set[T]) has(item T) bool {
	_, has := s[item]
	return has
}

func sorted[T cmp.Ordered](s set[T]) []T { return slices.Sorted(maps.Keys(s)) }

func sortedPartitions(s set[*partition]) []*partition {
	return slices.SortedFunc(maps.Keys(s), func(a, b *partition) int { return a.Compare(b.TopicPartition) })
}

// set is with or without.
func (s brokerSet) set(id int32, member bool) brokerSet {
	if member {
		return s.with(id)
	}
	return s.without(id)
}
