package main

import (
	"strings"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

func TestAProgressBarIsRedrawnNowAndThenAndClearedAtTheEnd(t *testing.T) {
	t.Parallel()
	var screen strings.Builder
	clock := time.Unix(1, 0)
	now := func() time.Time { return clock }
	progressBar(&screen, "alone", 1, now)()
	step := progressBar(&screen, "copying", 4, now)
	for _, pause := range []time.Duration{2 * time.Second, time.Millisecond, 4 * time.Second, 0} {
		clock = clock.Add(pause)
		step()
	}
	testenv.WantEqual(t, "lines", strings.Split(screen.String(), "\r\x1b[K"), []string{
		"",
		"copying  25% |█████               | (1/4) [2s:6s]",
		"copying  75% |███████████████     | (3/4) [6s:2s]",
		"",
	})
}
