package server

import (
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// silences holds how long the leader has not heard from each session. It counts ticks rather than
// reading a clock, so a leader that was itself paused does not blame its clients.
type silences map[int64]time.Duration

// advance notes that a tick has passed, and returns the sessions that have timed out.
// One that it has not met before starts with its whole timeout.
func (s silences) advance(tick time.Duration, timeouts map[int64]time.Duration, heard map[int64]struct{}) []int64 {
	maps.DeleteFunc(s, func(id int64, _ time.Duration) bool { return timeouts[id] == 0 })
	var expired []int64
	for id, timeout := range timeouts {
		_, known := s[id]
		if _, spoke := heard[id]; spoke || !known {
			s[id] = 0
		} else if s[id] += tick; s[id] >= timeout {
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	return expired
}

// tickFor is short enough to expire each session within a small part of its timeout.
func tickFor(timeouts map[int64]time.Duration) time.Duration {
	const ticksPerTimeout = 12
	tick := 200 * time.Millisecond
	for _, timeout := range timeouts {
		tick = min(tick, timeout/ticksPerTimeout)
	}
	return tick
}

// timeSessions ticks while there are sessions. The leader expires the silent ones; any other voter
// reports those that spoke.
func (s *Server) timeSessions() {
	var term uint64
	silent := silences{}
	timeouts := map[int64]time.Duration{}
	for {
		tick := tickFor(timeouts)
		ticked, woken := time.After(tick), s.sessionsChanged
		if len(timeouts) == 0 {
			ticked = nil
		} else {
			woken = nil
		}
		select {
		case <-s.ctx.Done():
			return
		case <-ticked:
		case <-woken:
		}

		if now := s.node.Leading(); now != term {
			term, silent = now, silences{}
		}
		var heard map[int64]struct{}
		timeouts, heard = s.tick(term != 0)
		if term == 0 {
			wait.Wake(s.reportDue)
		} else if expired := silent.advance(tick, timeouts, heard); len(expired) > 0 {
			s.expire(term, expired)
		}
	}
}

// tick returns the sessions, and those heard from since the last tick.
func (s *Server) tick(leading bool) (map[int64]time.Duration, map[int64]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reviewUnconfirmed(leading)
	heard := s.heard
	s.heard = map[int64]struct{}{}
	return s.tree.Timeouts(), heard
}

func (s *Server) expire(term uint64, sessions []int64) {
	entry := tree.Entry{TimeMillis: time.Now().UnixMilli()}
	for _, id := range sessions {
		entry.Commands = append(entry.Commands, tree.Command{Kind: tree.Expire, Caller: tree.Caller{Session: id}})
	}
	if err := s.node.CommitAsLeader(term, entry.Encode()); err != nil {
		s.config.Logger.WithError(err).Debug("Sessions were not expired")
		return
	}
	for _, id := range sessions {
		s.config.Logger.Infof("Session %#x has expired", id)
	}
}
