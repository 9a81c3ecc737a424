package fault

import (
	"errors"
	"slices"
	"testing"
)

// TestCheckerFindsEachBreachOfATransaction doctors a history in which transaction 0 aborts, 1
// commits the first two inputs, and 2 commits the third without being told so.
func TestCheckerFindsEachBreachOfATransaction(t *testing.T) {
	made := func(partition int32, offset int64, transaction int, input int64) result {
		return result{position{partition, offset}, transaction, position{0, input}}
	}
	aborted, first, second, third := made(0, 0, 0, 0), made(0, 2, 1, 0), made(1, 2, 1, 1), made(0, 4, 2, 2)
	again := made(0, 4, 2, 1)
	sound := []result{first, second, third}
	for name, c := range map[string]struct {
		live, final []result
		latest      int
		want        error
	}{
		"a sound history":                   {sound, sound, 2, nil},
		"an aborted record read live":       {[]result{aborted, first, second, third}, sound, 2, errAbortedRead},
		"an aborted record in the end":      {nil, []result{aborted, first, second, third}, 2, errAbortedRead},
		"a record that nobody wrote":        {nil, append(slices.Clone(sound), parseResult(position{2, 0}, []byte("?"))), 2, errAbortedRead},
		"a record in doubt that went again": {sound, []result{first, second}, 1, errChanged},
		"a commit undone":                   {nil, []result{third}, 2, errCommitLost},
		"a commit in one partition of two":  {nil, []result{first, third}, 2, errTorn},
		"a commit that compaction undid":    {sound, sound, 1, errTorn},
		"an input twice":                    {nil, []result{first, second, again}, 2, errRepeated},
		"an input left out":                 {nil, []result{first, second}, 1, errSkipped},
		"a reader that skips a commit":      {[]result{second, third}, sound, 2, errSkipped},
	} {
		t.Run(name, func(t *testing.T) {
			h := &txnHistory{transactions: []transaction{{"a", 1, "k", uncommitted}, {"a", 2, "k", committed}, {"a", 1, "k", inDoubt}}}
			for _, r := range c.live {
				h.received("reader", parseResult(r.at, r.value()))
			}
			final := output{results: results{}, latest: map[string]int{"k": c.latest}}
			for _, r := range c.final {
				final.results[r.at.partition] = append(final.results[r.at.partition], r)
			}
			if err := h.check(final, []string{"a"}, []int64{3}); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestCheckerFindsARecordReadBeforeItsCommit(t *testing.T) {
	var h txnHistory
	number := h.begin(transaction{application: "a", results: 1})
	h.received("reader", result{transaction: number})
	h.learn(number, committed)
	if err := h.breachesSoFar(); !errors.Is(err, errAbortedRead) {
		t.Errorf("got %v", err)
	}
}
