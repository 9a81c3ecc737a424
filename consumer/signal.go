package consumer

import (
	"sync"
	"time"
)

// signal wakes all who wait for a consumer's state to change.
type signal struct {
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// next is closed at the next change. Take it before looking at the state.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *signal) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// pollTimer enforces max.poll.interval.ms.
type pollTimer struct {
	limit   time.Duration
	changed *signal

	mu       sync.Mutex
	polling  bool
	lastPoll time.Time
}

func (p *pollTimer) setPolling(polling bool, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if polling && now.Sub(p.lastPoll) > p.limit {
		p.changed.wake() // A member that left for want of polls is waiting for this one.
	}
	p.polling, p.lastPoll = polling, now
}

// expired reports whether the application has stayed away from Poll for too long.
func (p *pollTimer) expired(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.polling && now.Sub(p.lastPoll) > p.limit
}
