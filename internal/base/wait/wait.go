// Package wait has the idioms that loops here need: a pause that can be cut short, a wake-up call
// that never blocks, a signal to all who wait, and time to finish after being stopped.
package wait

import (
	"context"
	"time"
)

// Sleep reports whether the time passed before ctx ended.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// Wake leaves a token in a channel with room for one, unless one is there already.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

// Grace returns a context that ends so long after ctx does, or after this call if that is later.
func Grace(ctx context.Context, length time.Duration) (context.Context, context.CancelFunc) {
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(grace, length)
		cancel()
	})
	return grace, func() { stop(); cancel() }
}
