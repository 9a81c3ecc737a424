package server

import (
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

// A client takes any answer as proof that its session is safe for another timeout. Only the leader
// can promise that, so any other voter answers only while the leader has heard of the session lately.

// hear notes that the client has spoken, and waits for the leader to know if it has not for a while.
func (s *Server) hear(c *connection) error {
	s.mu.Lock()
	c.spoke = time.Now()
	s.heard[c.caller.Session] = struct{}{}
	s.mu.Unlock()
	for s.node.Leading() == 0 && s.isOverdue(c) {
		wait.Wake(s.reportDue)
		select {
		case <-c.wasConfirmed:
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
	return nil
}

func (s *Server) isOverdue(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.spoke.Sub(c.confirmed) > c.timeout/8
}

func (c *connection) confirm(upTo time.Time) {
	c.confirmed = upTo
	wait.Wake(c.wasConfirmed)
}

// reviewUnconfirmed hangs up on clients whose words have long failed to reach the leader, while they
// still have time to try another voter. The caller holds s.mu.
func (s *Server) reviewUnconfirmed(leading bool) {
	now := time.Now()
	for _, c := range s.connections {
		switch {
		case !c.spoke.After(c.confirmed):
		case leading:
			c.confirm(c.spoke)
		case now.Sub(c.confirmed) > c.timeout*2/3 && now.Sub(c.spoke) > c.timeout/8:
			s.config.Logger.Infof("Hung up on session %#x: this voter cannot reach a leader", c.caller.Session)
			s.drop(c)
		}
	}
}

// reportSessions has a goroutine of its own, so that ticks go on while the leader does not answer.
func (s *Server) reportSessions() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.reportDue:
		}
		var sessions []int64
		spoke := map[*connection]time.Time{}
		s.mu.Lock()
		for _, c := range s.connections {
			if c.spoke.After(c.confirmed) {
				sessions, spoke[c] = append(sessions, c.caller.Session), c.spoke
			}
		}
		s.mu.Unlock()
		if len(sessions) == 0 {
			continue
		}
		if err := s.node.Report(s.ctx, sessions); err != nil {
			s.config.Logger.WithError(err).Debug("Sessions were not reported to the leader")
			continue
		}
		s.mu.Lock()
		for c, when := range spoke {
			c.confirm(when)
		}
		s.mu.Unlock()
	}
}
