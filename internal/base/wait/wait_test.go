package wait

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestGraceCountsFromTheEndOfItsParent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		running, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		grace, cancel := Grace(running, time.Second)
		defer cancel()
		if slept := Sleep(grace, time.Hour); slept || time.Since(start) != time.Minute+time.Second {
			t.Errorf("slept to the end: %v; woke after %v", slept, time.Since(start))
		}
	})
}
