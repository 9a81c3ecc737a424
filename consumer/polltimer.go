package consumer

import (
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

// pollTimer enforces max.poll.interval.ms.
type pollTimer struct {
	limit   time.Duration
	changed *wait.Signal

	mu       sync.Mutex
	polling  bool
	lastPoll time.Time
}

func (p *pollTimer) setPolling(polling bool, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if polling && now.Sub(p.lastPoll) > p.limit {
		p.changed.Wake() // A member that left for want of polls is waiting for this one.
	}
	p.polling, p.lastPoll = polling, now
}

// expired reports whether the application has stayed away from Poll for too long.
func (p *pollTimer) expired(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.polling && now.Sub(p.lastPoll) > p.limit
}
