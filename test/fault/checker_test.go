package fault

import (
	"errors"
	"testing"

	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCheckerFindsEachKindOfBreach(t *testing.T) {
	a0, a1, b0 := stamp{"a", 0}, stamp{"a", 1}, stamp{"b", 0}
	at := groupPartition{"g", 0}
	nothing := func(*history) {}
	for name, c := range map[string]struct {
		log  []stamp
		told func(*history)
		want error
	}{
		"a sound history": {[]stamp{a0, b0, a1}, func(h *history) {
			for offset, s := range []stamp{a0, b0, a1} {
				h.sent(sighting{0, int64(offset), s}, nil)
				h.received("g", sighting{0, int64(offset), s})
			}
			h.committing(at, 3)()
			h.fetchedOffset(at, 3, h.now())
		}, nil},
		"a record cut off":     {[]stamp{a0}, func(h *history) { h.sent(sighting{0, 1, a1}, nil) }, errLost},
		"a record overwritten": {[]stamp{b0}, func(h *history) { h.sent(sighting{0, 0, a0}, nil) }, errLost},
		"a record twice":       {[]stamp{a0, b0, a0}, nothing, errRepeated},
		"records swapped":      {[]stamp{a1, a0}, nothing, errReordered},
		"a dirty read":         {[]stamp{b0}, func(h *history) { h.received("g", sighting{0, 0, a0}) }, errChanged},
		"a gap":                {[]stamp{a0, a1}, func(h *history) { h.received("g", sighting{0, 1, a1}) }, errSkipped},
		"a start at the end": {[]stamp{a0, a1}, func(h *history) {
			h.latestStarts = []int64{1}
			h.received("g", sighting{0, 1, a1})
		}, nil},
		"a gap after a start at the end": {[]stamp{a0, a1}, func(h *history) {
			h.latestStarts = []int64{2}
			h.received("g", sighting{0, 0, a0})
		}, errSkipped},
		"a failed send": {nil, func(h *history) { h.sent(sighting{0, -1, a0}, errors.New("no")) }, errSendFailed},
		"a commit undone": {nil, func(h *history) {
			h.committing(at, 1)()
			h.committing(at, 2)()
			h.fetchedOffset(at, 1, h.now())
		}, errWentBack},
		"a commit that was still on its way": {nil, func(h *history) {
			h.committing(at, 1)()
			succeeded, askedAt := h.committing(at, 2), h.now()
			succeeded()
			h.fetchedOffset(at, 1, askedAt)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory()
			c.told(h)
			if err := h.check([][]stamp{c.log}); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}
