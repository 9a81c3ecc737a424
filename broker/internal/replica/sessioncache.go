package replica

import (
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Session epochs with a meaning of their own.
const (
	epochNewSession int32 = 0
	epochNoSession  int32 = -1
)

// Limits on sessions. A client that would pass one goes on with full fetches.
const (
	maxConsumerSessionEntries = 200_000
	maxFollowerSessions       = 1000
	maxFollowerSessionEntries = 1_000_000
	maxSessionIdle            = 2 * time.Minute
)

// sessionCache keeps sessions between requests, and lends each to one request at a time.
type sessionCache struct {
	maxSessions, maxEntries int

	mu       sync.Mutex
	sessions map[int32]*session
	entries  int
}

func newSessionCache(maxSessions, maxEntries int) *sessionCache {
	return &sessionCache{maxSessions: maxSessions, maxEntries: maxEntries, sessions: map[int32]*session{}}
}

// acquire returns the request's session, with its partitions up to date. Release it afterwards.
func (c *sessionCache) acquire(request *FetchRequest, now time.Time) (*session, error) {
	if request.SessionEpoch == epochNewSession || request.SessionEpoch == epochNoSession {
		if request.SessionID != 0 {
			c.evict(func(s *session) bool {
				return s.id == request.SessionID && s.isFollower() == (request.ReplicaID >= 0) && s.owner == request.Owner
			})
		}
		if request.SessionEpoch == epochNoSession {
			return newSession(0, request), nil
		}
		return c.create(request, now), nil
	}
	s, err := c.borrow(request, now)
	if err != nil {
		return nil, err
	}
	s.amend(request)
	if len(s.entries) != s.size && !c.resize(s) {
		c.release(s, false)
		return nil, kerr.FetchSessionIDNotFound
	}
	return s, nil
}

func (c *sessionCache) create(request *FetchRequest, now time.Time) *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sessions) >= c.maxSessions || c.entries+len(request.Partitions) > c.maxEntries {
		return newSession(0, request)
	}
	// Random ids keep a client from taking up another's session after this broker restarts.
	var id int32
	for id == 0 || c.sessions[id] != nil {
		id = rand.Int32()
	}
	s := newSession(id, request)
	s.nextEpoch, s.busy, s.size, s.usedAt = 1, true, len(s.entries), now
	c.sessions[id] = s
	c.entries += s.size
	return s
}

func (c *sessionCache) borrow(request *FetchRequest, now time.Time) (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[request.SessionID]
	switch {
	case s == nil || s.replicaID != request.ReplicaID || s.owner != request.Owner:
		return nil, kerr.FetchSessionIDNotFound
	case s.byID != (request.TopicNames != nil):
		return nil, kerr.FetchSessionTopicIDError
	case s.busy || s.nextEpoch != request.SessionEpoch:
		return nil, kerr.InvalidFetchSessionEpoch
	}
	s.nextEpoch, s.busy, s.usedAt = nextSessionEpoch(s.nextEpoch), true, now
	return s, nil
}

func nextSessionEpoch(epoch int32) int32 { return epoch%math.MaxInt32 + 1 }

// resize accounts for a busy session's entries, and reports whether there is room for them.
func (c *sessionCache) resize(s *session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[s.id] != s {
		return false
	}
	c.entries += len(s.entries) - s.size
	s.size = len(s.entries)
	return c.entries <= c.maxEntries
}

// release ends a request's use of a session, and unless keep is set, the session too.
func (c *sessionCache) release(s *session, keep bool) {
	if s.id == 0 || !c.giveBack(s, keep) {
		s.detach()
	}
}

func (c *sessionCache) giveBack(s *session, keep bool) (kept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions[s.id] != s {
		return false
	}
	s.busy = false
	if !keep {
		c.drop(s)
	}
	return keep
}

func (c *sessionCache) drop(s *session) {
	delete(c.sessions, s.id)
	c.entries -= s.size
}

// evict ends the chosen sessions. A busy one is detached by its request.
func (c *sessionCache) evict(chosen func(*session) bool) {
	var idle []*session
	c.mu.Lock()
	for _, s := range c.sessions {
		if chosen(s) {
			c.drop(s)
			s.close()
			if !s.busy {
				idle = append(idle, s)
			}
		}
	}
	c.mu.Unlock()
	for _, s := range idle {
		s.detach()
	}
}

func (c *sessionCache) expire(now time.Time) {
	c.evict(func(s *session) bool { return !s.busy && now.Sub(s.usedAt) > maxSessionIdle })
}

// rouse makes every waiting request look again for the partitions that it did not find.
func (c *sessionCache) rouse() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions {
		s.notify(nil, plenty)
	}
}

func (c *sessionCache) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions)
}
