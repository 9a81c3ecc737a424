package wait

import (
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLimitWithJitter(t *testing.T) {
	backoff := Backoff{First: time.Second, Longest: 5 * time.Second}
	for failures, seconds := range map[int]time.Duration{0: 1, 1: 1, 2: 2, 3: 4, 4: 5, 64: 5, math.MaxInt: 5} {
		most, seen := seconds*time.Second, map[time.Duration]bool{}
		for range 100 {
			pause := backoff.After(failures)
			if pause > most || pause < most*4/5 {
				t.Fatalf("after %d failures: %v, want up to a fifth less than %v", failures, pause, most)
			}
			seen[pause] = true
		}
		if len(seen) == 1 {
			t.Errorf("after %d failures the pause is always the same", failures)
		}
	}
	if pause := (Backoff{First: time.Second}).After(1); pause != 0 {
		t.Errorf("with a limit of zero the pause is %v", pause)
	}
}
