package mirror

import (
	"encoding/json"
	"slices"
	"sort"
)

// run says that so many offsets in a row, from one of the source, are at those from one of the target.
type run struct{ source, target, length int64 }

// MarshalJSON implements json.Marshaler.
func (r run) MarshalJSON() ([]byte, error) {
	return json.Marshal([3]int64{r.source, r.target, r.length})
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *run) UnmarshalJSON(data []byte) error {
	var numbers [3]int64
	err := json.Unmarshal(data, &numbers)
	*r = run{numbers[0], numbers[1], numbers[2]}
	return err
}

// runs rise on both sides, and leave no gap in the target. Only the first may be empty: it says where a copy is to begin.
// No method changes its receiver's array, but add.
type runs []run

// end is the target's offset after the last run, of which there must be one.
func (all runs) end() int64 {
	last := all[len(all)-1]
	return last.target + last.length
}

func (all *runs) add(next run) {
	if last := len(*all) - 1; last >= 0 {
		switch r := &(*all)[last]; {
		case r.length == 0:
			*r = next
			return
		case r.source+r.length == next.source:
			r.length += next.length
			return
		}
	}
	*all = append(*all, next)
}

// joined is all with more after them.
func (all runs) joined(more runs) runs {
	result := slices.Clone(all)
	for _, r := range more {
		result.add(r)
	}
	return result
}

// sourceOf gives the source's offset of one of the target's, which the runs must cover.
func (all runs) sourceOf(target int64) int64 {
	r := all[max(0, sort.Search(len(all), func(i int) bool { return all[i].target > target })-1)]
	return r.source + target - r.target
}

// targetOf gives where the first offset at or after one of the source's is, or the end. exact is false if that is a later one.
func (all runs) targetOf(source int64) (target int64, exact bool) {
	i := sort.Search(len(all), func(i int) bool { return all[i].source+all[i].length > source })
	if i == len(all) {
		return all.end(), false
	}
	return all[i].target + max(0, source-all[i].source), source >= all[i].source
}

// between gives what lies from one of the target's offsets and below another, with no empty run.
func (all runs) between(from, to int64) (part runs) {
	for _, r := range all {
		if first, next := max(from, r.target), min(to, r.target+r.length); first < next {
			part = append(part, run{r.source + first - r.target, first, next - first})
		}
	}
	return part
}
