package commitlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/kafka/record"
)

// compactedWithout is what another replica has of a script once some offsets are compacted away. With
// emptied, the markers among them leave their headers.
func compactedWithout(t tester, script string, emptied bool, gone ...int64) Copier {
	sound := newFixture(t)
	sound.play(script)
	var left []byte
	for batch := range record.Batches(sound.allBytes()) {
		switch {
		case !slices.Contains(gone, batch.BaseOffset()):
			left = append(left, batch...)
		case emptied && batch.IsMarker():
			header, err := new(record.Builder).Sift(batch, record.Sieve{MaxDecompressed: 1 << 10, Keep: func(*record.Record) bool { return false }})
			must(t, err)
			left = append(left, header...)
		}
	}
	return copierOf(left, new(int))
}

func TestMendingFromACompactedReplicaEndsEachTransaction(t *testing.T) {
	for _, c := range []struct {
		name, script          string
		first, next           int
		gone                  []int64
		remembered, forgotten string
	}{
		{"a commit before an abort", "a a+ a a- a a+", 1, 2, []int64{0, 1}, "[0 4] to 6", "[4] to 6"},
		{"an abort before a commit", "a a- a a+", 1, 2, []int64{0, 1}, "[2] to 4", "[2] to 4"},
		{"a producer's last commit", "a a+ b b+", 1, 2, []int64{0, 1}, "[0 2] to 4", "[2] to 4"},
		{"a commit before an open transaction", "a a+ b b+ a", 1, 2, []int64{0, 1}, "[0 2] to 4", "[2] to 4"},
		{"the next abort is gone too", "a a+ a a- b b+", 1, 4, []int64{0, 1, 2, 3}, "[0 4] to 6", "[4] to 6"},
		{"the next abort is copied", "a a+ a a- b b+", 1, 4, []int64{0, 1}, "[0 4] to 6", "[4] to 6"},
		{"beside one that goes on", "b a a+ b b+ a a-", 2, 3, []int64{1, 2}, "[0 1 3] to 7", "[0 3] to 7"},
		{"in the order of need", "b a a+ a b+ a- c c+", 2, 6, []int64{0, 1, 2, 4}, "[0 1 6] to 8", "[6] to 8"},
	} {
		for forgotten, want := range map[bool]string{false: c.remembered, true: c.forgotten} {
			for _, emptied := range []bool{false, true} {
				t.Run(fmt.Sprint(c.name, ", forgotten=", forgotten, ", emptied=", emptied), func(t *testing.T) {
					f := damagedAt(t, c.script, c.first, c.next, wipe, forgotten)
					must(t, f.log.Mend(t.Context(), compactedWithout(t, c.script, emptied, c.gone...), false))
					f.wantViewEverywhere(want)
				})
			}
		}
	}
}

func TestACommitThatEndsASegmentIsPutBack(t *testing.T) {
	const script = "b b+ a a+"
	f := damagedAt(t, script, 3, 4, wipe, false)
	must(t, f.log.Mend(t.Context(), compactedWithout(t, script, false, 2, 3), false))
	f.wantViewEverywhere("[0 2] to 4")
}

func TestACopyThatIsCompactedMeanwhileIsMadeAgain(t *testing.T) {
	const script = "a a+ a a- b b+"
	f, before, after, asked := damagedAt(t, script, 1, 2, wipe, false), compactedWithout(t, script, false), compactedWithout(t, script, false, 0, 1), 0
	copier := func(ctx context.Context, first, next int64, add func(record.Batch) error) error {
		if asked++; asked <= 2 { // The trial, and the survey.
			return before(ctx, first, next, add)
		}
		return after(ctx, first, next, add)
	}
	wantError(t, f.log.Mend(t.Context(), copier, false), errCopyChanged)
	must(t, f.log.Mend(t.Context(), copier, false))
	f.wantViewEverywhere("[0 4] to 6")
}

// compactable picks records at random, and the markers of most transactions that then have none left.
func compactable(words []string, random *rand.Rand) (gone []int64) {
	kept := map[byte]bool{}
	for offset, word := range words {
		goes := random.IntN(4) > 0
		if len(word) == 1 {
			kept[word[0]] = kept[word[0]] || !goes
		} else {
			goes, kept[word[0]] = goes && !kept[word[0]], false
		}
		if goes {
			gone = append(gone, int64(offset))
		}
	}
	return gone
}

func TestNoCompactedCopyChangesTheFateOfARecord(t *testing.T) {
	for seed := range uint64(200) {
		label, random := "", rand.New(rand.NewPCG(seed, 1))
		var words []string
		for range 24 {
			words = append(words, string(rune('a'+random.IntN(3)))+[]string{"", "", "+", "-"}[random.IntN(4)])
		}
		script, gone, first, forgotten := strings.Join(words, " ")+" a+ b- c+", compactable(words, random), random.IntN(18), seed%2 == 0
		next, t := first+1+random.IntN(6), labelled{t, &label}
		label = fmt.Sprintf("%s without %d to %d, from a copy without %d, forgotten=%t", script, first, next-1, gone, forgotten)
		sound := newFixture(t)
		sound.play(script)
		committed := readCommitted(t, sound.log, 0, 1000)
		f := damagedAt(t, script, first, next, wipe, forgotten)
		err := f.log.Mend(context.Background(), compactedWithout(t, script, seed%4 < 2, gone...), false)
		if forgotten && errors.Is(err, errTooCompacted) {
			continue
		}
		must(t, err)
		shown := readCommitted(t, f.log, 0, 1000)
		missed := func(e entry) bool {
			mayGo := slices.Contains(gone, e.offset) && (forgotten || int64(first) <= e.offset && e.offset < int64(next))
			return !mayGo && !slices.Contains(shown, e)
		}
		if slices.ContainsFunc(shown, func(e entry) bool { return !slices.Contains(committed, e) }) || slices.ContainsFunc(committed, missed) {
			t.Fatalf("shows %v of %v", shown, committed)
		}
		equal(t, "last stable offset", f.log.LastStableOffset(), f.log.EndOffset())
		f.wantViewEverywhere(f.view())
	}
}
