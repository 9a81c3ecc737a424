package commitlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka/record"
)

// play appends a batch for each word: a letter is a record of that producer, and with + or - its commit or abort.
// It returns where each batch starts in one file, and where the last ends.
func (f *fixture) play(script string) (positions []int) {
	positions = []int{0}
	for word := range strings.FieldsSeq(script) {
		offset, id := f.log.EndOffset(), int64(word[0]-'a')
		batch := record.Marker{ProducerID: id, Commit: word[1:] == "+"}.Batch(f.nowMs.Load())
		if len(word) == 1 {
			batch = f.numbered(offset)
			batch.SetTransactionalProducer(id, 0, int32(offset))
		}
		batch.Stamp(offset, 0)
		_, err := f.log.AppendReplicated(batch)
		must(f.t, err)
		positions = append(positions, positions[len(positions)-1]+len(batch))
	}
	f.log.SetHighWatermark(noBound)
	return positions
}

// view is the offsets that a reader of committed records gets, and where it stops.
func (f *fixture) view() string {
	f.log.SetHighWatermark(noBound)
	offsets := []int64{}
	for _, e := range readCommitted(f.t, f.log, 0, 1000) {
		offsets = append(offsets, e.offset)
	}
	return fmt.Sprint(offsets, " to ", f.log.LastStableOffset())
}

// reopenWithoutIndexes makes the log learn its transactions from the batches that it can read.
func (f *fixture) reopenWithoutIndexes() {
	must(f.t, f.store.Close())
	for _, name := range f.names(logPath) {
		if strings.HasSuffix(name, format.TxnIndex) || strings.HasSuffix(name, format.Snapshot) {
			must(f.t, f.disk.Remove(logPath+"/"+name))
		}
	}
	must(f.t, f.log.distrustTxnIndexes())
	must(f.t, f.open())
}

// wantViewEverywhere checks the log, the same after a restart and a rebuild, and a new replica of it.
func (f *fixture) wantViewEverywhere(want string) {
	f.t.Helper()
	equal(f.t, "at once", f.view(), want)
	f.restart()
	equal(f.t, "after a restart", f.view(), want)
	f.reopenWithoutIndexes()
	equal(f.t, "after a rebuild", f.view(), want)
	follower := newFixture(f.t)
	_, err := follower.log.AppendReplicated(f.allBytes())
	must(f.t, err)
	equal(f.t, "on a new replica", follower.view(), want)
}

func wipe(from, to int) func([]byte) []byte {
	return func(data []byte) []byte { clear(data[from:to]); return data }
}

// damagedAt plays a script, and spoils the bytes of some batches. A log that has forgotten has since been read over that damage.
func damagedAt(t tester, script string, first, next int, spoil func(from, to int) func([]byte) []byte, forgotten bool) *fixture {
	f := newFixture(t, "index.interval.bytes=1")
	positions := f.play(script)
	f.restart()
	f.edit(f.log.pathOf(0, format.Log), spoil(positions[first], positions[next]))
	if forgotten {
		f.reopenWithoutIndexes()
	}
	f.log.SetHighWatermark(noBound)
	must(t, f.log.audit(unpaced))
	return f
}

func flipLastBit(_, to int) func([]byte) []byte { return flipBit(8*to - 1) }

func TestGivingUpAMarkerLeavesNoTransactionToTheNext(t *testing.T) {
	for _, c := range []struct {
		name, script          string
		first, next           int
		spoil                 func(from, to int) func([]byte) []byte
		remembered, forgotten string
	}{
		{"a commit before an abort", "a a+ a a- a a+", 1, 2, wipe, "[0 4] to 6", "[4] to 6"},
		{"an abort before a commit", "a a- a a+ a a+", 1, 2, wipe, "[2 4] to 6", "[2 4] to 6"},
		{"a producer's last commit", "a a+ b b+ b b+", 1, 2, wipe, "[0 2 4] to 6", "[2 4] to 6"},
		{"a commit before an open transaction", "a a+ b b+ a", 1, 2, wipe, "[0 2] to 4", "[2] to 4"},
		{"a whole transaction too", "a a+ a a- a a- b b+", 1, 4, wipe, "[0 6] to 8", "[6] to 8"},
		{"the start of an aborted one too", "a a+ a a a- b b+", 1, 3, wipe, "[0 5] to 7", "[5] to 7"},
		{"two producers' markers", "a b a- b+ a b a+ b-", 2, 4, wipe, "[1 4] to 8", "[4] to 8"},
		{"one bit of one of three", "a b c b+ a+ c+ b b-", 3, 4, flipLastBit, "[0 1 2] to 8", "[0 1 2] to 8"},
		{"a record between others", "a b c a+ b+ c+", 2, 3, wipe, "[0 1] to 6", "[0 1] to 6"},
	} {
		for forgotten, want := range map[bool]string{false: c.remembered, true: c.forgotten} {
			t.Run(fmt.Sprint(c.name, ", forgotten=", forgotten), func(t *testing.T) {
				f := damagedAt(t, c.script, c.first, c.next, c.spoil, forgotten)
				must(t, f.log.Mend(t.Context(), noGoodCopy, true))
				for _, itsOwn := range []bool{false, true} {
					other := damagedAt(t, c.script, c.first, c.next, c.spoil, itsOwn)
					must(t, other.log.Mend(t.Context(), copierOf(f.allBytes(), new(int)), false))
					equal(t, "on a replica with the same damage", other.view(), want)
				}
				f.wantViewEverywhere(want)
			})
		}
	}
}

func TestTheOperatorIsToldWhatBecameOfATransaction(t *testing.T) {
	for forgotten, want := range map[bool]string{false: "producer 1 from offset 2 stays committed", true: "producer 1 from offset 2 counts as aborted"} {
		f := damagedAt(t, "a a+ b b+ b b-", 3, 4, wipe, forgotten)
		must(t, f.log.Mend(t.Context(), noGoodCopy, true))
		if told := f.store.Health().LatestSetAsides[0].Reason; !strings.Contains(told, want) {
			t.Errorf("told %q, want %q", told, want)
		}
	}
}

func TestOneLostOffsetAmongManyTransactions(t *testing.T) {
	const script = "a b c b+ a+ c+ b b-"
	f := damagedAt(t, script, 3, 4, wipe, false)
	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	f.wantViewEverywhere("[0 1 2] to 8")

	f = damagedAt(t, script, 3, 4, wipe, true)
	wantError(t, f.log.Mend(t.Context(), noGoodCopy, true), errNoRoomForMarkers)
	equal(t, "last stable offset", f.log.LastStableOffset(), 0)
	equal(t, "set aside", len(f.setAside()), 0)
}

func TestCommitsAreRememberedThroughDamageInSeveralSegments(t *testing.T) {
	f := newFixture(t, "segment.bytes=600", "index.interval.bytes=1")
	positions := f.play(strings.Repeat("a a+ a a- a a+ ", 3))
	f.restart()
	want := f.view()
	for _, s := range slices.Clone(f.log.segments) {
		f.edit(s.file.Path(), wipe(positions[1], positions[2]))
	}
	must(t, f.log.audit(unpaced))
	equal(t, "damaged segments", len(f.log.damagedSegments()), 3)
	must(t, f.log.Mend(t.Context(), noGoodCopy, true))
	f.wantViewEverywhere(want)
}

func TestNoLossShowsAnUncommittedRecord(t *testing.T) {
	for seed := range uint64(150) {
		label, random := "", rand.New(rand.NewPCG(seed, 0))
		var words []string
		for range 24 {
			words = append(words, string(rune('a'+random.IntN(3)))+[]string{"", "", "+", "-"}[random.IntN(4)])
		}
		script, first, forgotten := strings.Join(words, " ")+" a+ b- c+", random.IntN(20), seed%2 == 0
		next, t := first+1+random.IntN(4), labelled{t, &label}
		label = fmt.Sprintf("%s without %d to %d, forgotten=%t", script, first, next-1, forgotten)
		sound := newFixture(t)
		sound.play(script)
		committed := slices.DeleteFunc(readCommitted(t, sound.log, 0, 1000), func(e entry) bool { return int64(first) <= e.offset && e.offset < int64(next) })
		f := damagedAt(t, script, first, next, wipe, forgotten)
		err := f.log.Mend(context.Background(), noGoodCopy, true)
		if forgotten && errors.Is(err, errNoRoomForMarkers) {
			continue
		}
		must(t, err)
		shown := readCommitted(t, f.log, 0, 1000)
		if slices.ContainsFunc(shown, func(e entry) bool { return !slices.Contains(committed, e) }) || !forgotten && len(shown) < len(committed) {
			t.Fatalf("shows %v of %v", shown, committed)
		}
		equal(t, "last stable offset", f.log.LastStableOffset(), f.log.EndOffset())
		f.wantViewEverywhere(f.view())
	}
}
