package wait

import (
	"math/rand/v2"
	"time"
)

// Backoff spaces out the tries of something that keeps failing. It holds no state, so that logic
// which only counts failures can share one.
type Backoff struct{ First, Longest time.Duration }

// After returns the pause after so many failures in a row: First after one, doubling up to Longest.
// Up to a fifth is taken off at random, so that those who failed together do not retry together.
func (b Backoff) After(failures int) time.Duration {
	pause := b.Longest
	if doublings := max(failures-1, 0); b.First <= b.Longest>>doublings {
		pause = b.First << doublings
	}
	return pause - rand.N(pause/5+1)
}
