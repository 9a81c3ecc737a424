package wait

import "sync"

// Signal wakes all who wait for some state to change. The zero value is ready for use.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{} // nil while nobody waits
}

// Next is closed at the next change. Take it before looking at the state.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Wake tells of a change.
func (s *Signal) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
