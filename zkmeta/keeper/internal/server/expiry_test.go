package server

import (
	"slices"
	"testing"
	"time"
)

func TestSessionExpiresAfterAWholeTimeoutOfSilence(t *testing.T) {
	timeouts := map[int64]time.Duration{1: 3 * time.Second, 2: 3 * time.Second}
	silent := silences{}
	for i, tick := range []struct {
		heard   int64
		expired []int64
	}{
		{}, // A new leader meets both here.
		{}, {heard: 2}, {expired: []int64{1}}, {}, {expired: []int64{2}},
	} {
		got := silent.advance(time.Second, timeouts, map[int64]struct{}{tick.heard: {}})
		if !slices.Equal(got, tick.expired) {
			t.Fatalf("tick %d expired %v, want %v", i, got, tick.expired)
		}
		for _, id := range got {
			delete(timeouts, id)
		}
	}
	if silent.advance(time.Second, timeouts, nil); len(silent) > 0 {
		t.Errorf("still timing %v", silent)
	}
}
