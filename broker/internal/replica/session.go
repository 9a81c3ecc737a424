package replica

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
)

// session is the set of partitions that one client fetches. Partitions put themselves on its
// ready list when they change, so a round costs nothing for those that are idle. A fetch without
// a session gets one that lasts for that request.
type session struct {
	id        int32 // 0 if it lasts for one request
	replicaID int32
	owner     string
	byID      bool // its requests name topics by id

	// Guarded by the cache's lock.
	nextEpoch int32
	busy      bool
	size      int
	usedAt    time.Time

	// Owned by the request that made the session busy.
	asked    []entry // those of a full request, until it is answered
	entries  map[entryKey]*entry
	lastRank int64
	spare    []*entry
	timer    *time.Timer

	mu     sync.Mutex
	ready  []*entry
	closed bool
	// arrived bounds the bytes that came since the last look. A sleeping request is woken when
	// they reach awaited.
	arrived, awaited int64
	wake             chan struct{}
}

// entryKey has a topic's name or its id, whichever the client gave.
type entryKey struct {
	kafka.TopicPartition
	topicID kafka.ID
}

func (p *FetchPartition) key() entryKey { return entryKey{p.TopicPartition, p.TopicID} }

// newSession makes a session of the partitions of a full request.
func newSession(id int32, request *FetchRequest) *session {
	count := len(request.Partitions)
	s := &session{
		id: id, replicaID: request.ReplicaID, owner: request.Owner, byID: request.TopicNames != nil,
		awaited: math.MaxInt64, wake: make(chan struct{}, 1),
		asked: make([]entry, 0, count), ready: make([]*entry, 0, count),
	}
	if id != 0 {
		s.entries = make(map[entryKey]*entry, count)
	}
	for _, asked := range request.Partitions {
		if s.entries[asked.key()] == nil {
			s.asked = append(s.asked, entry{})
			s.add(&s.asked[len(s.asked)-1], asked)
		}
	}
	return s
}

func (s *session) isFollower() bool { return s.replicaID >= 0 }

func (s *session) add(e *entry, asked FetchPartition) {
	s.lastRank++
	*e = entry{FetchPartition: asked, session: s, rank: s.lastRank, reportedWatermark: -1, reportedStart: -1}
	if s.entries != nil {
		e.Topic = strings.Clone(e.Topic) // The request's may be part of its frame.
		s.entries[e.key()] = e
	}
	s.notify(e, 0)
}

// amend applies an incremental request.
func (s *session) amend(request *FetchRequest) {
	for _, asked := range request.Partitions {
		if e := s.entries[asked.key()]; e == nil {
			s.add(new(entry), asked)
		} else {
			asked.TopicPartition = e.TopicPartition
			e.FetchPartition = asked
			s.notify(e, 0)
		}
	}
	for _, tp := range request.Forgotten {
		s.forget(entryKey{TopicPartition: tp})
	}
	for _, p := range request.ForgottenByID {
		s.forget(entryKey{kafka.TopicPartition{Partition: p.Partition}, p.TopicID})
	}
}

func (s *session) forget(key entryKey) {
	if e := s.entries[key]; e != nil {
		e.detach()
		e.forgotten = true
		delete(s.entries, key)
	}
}

// notify puts an entry, unless it is nil, on the ready list, with at most this many new bytes.
func (s *session) notify(e *entry, bytes int64) {
	s.mu.Lock()
	if e != nil && !e.queued {
		e.queued = true
		s.ready = append(s.ready, e)
	}
	s.arrived = min(s.arrived+bytes, plenty)
	wake := s.arrived >= s.awaited
	if wake {
		s.awaited = math.MaxInt64
	}
	s.mu.Unlock()
	if wake {
		wait.Wake(s.wake)
	}
}

// takeReady empties the ready list. The result is valid until the next call.
func (s *session) takeReady() []*entry {
	s.mu.Lock()
	taken := s.ready
	s.ready, s.spare = s.spare[:0], taken
	s.arrived, s.awaited = 0, math.MaxInt64
	for _, e := range taken {
		e.queued = false
	}
	s.mu.Unlock()
	taken = slices.DeleteFunc(taken, func(e *entry) bool { return e.forgotten })
	slices.SortFunc(taken, func(a, b *entry) int { return cmp.Compare(a.rank, b.rank) })
	return taken
}

// putBack drops the results of a round that was not enough, and keeps its news for the next.
func (s *session) putBack(looked []*entry) {
	for _, e := range looked {
		if e.unresolved() || s.asked == nil && e.hasNews() {
			s.notify(e, 0)
		}
		e.result.release()
	}
}

// sleep waits until that many bytes may have come.
func (s *session) sleep(ctx context.Context, bytes int64, limit time.Duration) error {
	s.mu.Lock()
	enough := s.arrived >= bytes || s.closed
	s.awaited = bytes
	s.mu.Unlock()
	if enough {
		return ctx.Err()
	}
	if s.timer == nil {
		s.timer = time.NewTimer(limit)
	} else {
		s.timer.Reset(limit)
	}
	defer s.timer.Stop()
	select {
	case <-s.wake:
	case <-s.timer.C:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (s *session) nothingToAwait() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed || s.id == 0 && len(s.asked) == 0
}

// respond hands over the results: all of them for a full request, and otherwise the news.
func (s *session) respond(looked []*entry) *FetchResponse {
	response := &FetchResponse{SessionID: s.id, Partitions: make([]Fetched, 0, max(len(s.asked), len(looked)))}
	for i := range s.asked {
		response.Partitions = append(response.Partitions, s.asked[i].report())
	}
	for _, e := range looked {
		if s.asked == nil && e.hasNews() {
			response.Partitions = append(response.Partitions, e.report())
		}
		// A client that does not move on gets the same answer again.
		if s.id != 0 && e.unresolved() {
			s.notify(e, 0)
		}
	}
	if s.id != 0 {
		s.asked = nil
	}
	return response
}

// close cuts short the request that is waiting, if any.
func (s *session) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.notify(nil, plenty)
}

func (s *session) detach() {
	for i := range s.asked {
		s.asked[i].detach()
	}
	for _, e := range s.entries {
		e.detach()
	}
}
