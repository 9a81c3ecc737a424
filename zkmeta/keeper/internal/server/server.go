// Package server serves ZooKeeper's clients from one voter's copy of the tree.
//
// Writes, and the opening or resuming of a session, go through the log. The voter answers one when
// it applies it itself, so it is never behind what its clients have seen. Reads are answered from
// its own tree, after the connection's earlier writes and before its later ones. An entry whose
// fate is unknown is proposed again, so a connection outlives a change of leader.
package server

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// MinSessionTimeout is the least that a client is granted.
const MinSessionTimeout = 200 * time.Millisecond

// Config holds the limits on clients. Every field is required.
type Config struct {
	MaxSessionTimeout time.Duration
	MaxConnections    int
	ReapEvery         time.Duration
	Logger            logrus.FieldLogger
}

// Server is the quorum's state machine on one voter, together with that voter's clients.
type Server struct {
	config    Config
	node      *quorum.Node
	proposals *proposals
	open      atomic.Int64 // client sockets
	// hasExtended is set once this voter lets a container or TTL node into the log. There is no way back from that.
	hasExtended atomic.Bool
	// formatWarnings keeps a client that retries from filling the log.
	formatWarnings rate.Sometimes

	// mu orders every response and notification with the changes to the tree.
	// It also guards the fields of each connection that say so.
	mu          sync.Mutex
	tree        *tree.Tree
	connections map[int64]*connection
	watches     watches
	// heard holds the sessions that have spoken since the last tick.
	heard map[int64]struct{}
	// nextEntry is closed when another entry has been applied.
	nextEntry chan struct{}

	sessionsChanged chan struct{}
	reportDue       chan struct{}
	ctx             context.Context
	cancel          context.CancelFunc
	running         sync.WaitGroup
}

// New returns a server with a new tree, ready to be given to quorum.Open.
func New(config Config) *Server {
	s := &Server{
		config: config, proposals: newProposals(), tree: tree.New(),
		connections: map[int64]*connection{}, watches: watches{}, heard: map[int64]struct{}{},
		nextEntry: make(chan struct{}), sessionsChanged: make(chan struct{}, 1), reportDue: make(chan struct{}, 1),
	}
	s.formatWarnings.Interval = time.Minute
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Start must come before ServeConn.
func (s *Server) Start(node *quorum.Node) {
	s.node = node
	s.running.Go(func() { s.proposals.run(s.ctx, node.Commit) })
	s.running.Go(s.timeSessions)
	s.running.Go(s.reportSessions)
	s.running.Go(s.reapNodes)
}

// Close hangs up on every client and stops using the quorum. Sessions stay open.
func (s *Server) Close() {
	s.cancel()
	s.running.Wait()
}

// Validate implements quorum.Machine.
func (s *Server) Validate(data []byte) error {
	_, err := tree.DecodeEntry(data)
	return err
}

// Apply implements quorum.Machine.
func (s *Server) Apply(data []byte) error {
	entry, err := tree.DecodeEntry(data)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree.Apply(entry, s.applied)
	s.wakeWaiters()
	return nil
}

func (s *Server) applied(command tree.Command, outcome tree.Outcome) {
	if !command.IsRequest() && command.Kind != tree.Reap && !outcome.Refused {
		s.heard[command.Session] = struct{}{}
		wait.Wake(s.sessionsChanged)
	}
	if displaced := s.connections[outcome.Displaced]; displaced != nil {
		s.drop(displaced)
	}
	for _, event := range outcome.Events {
		s.notify(event)
	}
	c := s.connections[command.Connection]
	switch {
	case c == nil:
	case !command.IsRequest():
		c.attached <- !outcome.Refused
	case outcome.Refused:
		s.drop(c)
	default:
		s.answerWrite(c, outcome.Result)
	}
}

// Snapshot implements quorum.Machine.
func (s *Server) Snapshot() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Snapshot()
}

// Restore implements quorum.Machine. A snapshot skips over the entries that would have fired
// watches and answered writes, so clients must reconnect and set their watches again.
func (s *Server) Restore(snapshot []byte) error {
	restored, err := tree.Restore(snapshot)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree = restored
	for _, c := range s.connections {
		s.drop(c)
	}
	wait.Wake(s.sessionsChanged)
	s.wakeWaiters()
	return nil
}

// Heard implements quorum.Machine.
func (s *Server) Heard(sessions []int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range sessions {
		if s.tree.HasSession(id) {
			s.heard[id] = struct{}{}
		}
	}
}

func (s *Server) wakeWaiters() {
	close(s.nextEntry)
	s.nextEntry = make(chan struct{})
}

// Session describes an open session.
type Session struct {
	ID         int64
	Timeout    time.Duration
	Ephemerals []string
}

// Sessions lists the open sessions of all voters, in order of id.
func (s *Server) Sessions() []Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	timeouts := s.tree.Timeouts()
	var sessions []Session
	for _, id := range slices.Sorted(maps.Keys(timeouts)) {
		sessions = append(sessions, Session{ID: id, Timeout: timeouts[id], Ephemerals: s.tree.Ephemerals(id)})
	}
	return sessions
}

// Commit runs commands through the log and waits until this voter has applied them.
// With none, it waits until this voter has caught up.
func (s *Server) Commit(ctx context.Context, commands ...tree.Command) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	origin, err := s.proposals.add(ctx, commands...)
	for err == nil {
		s.mu.Lock()
		applied, next := s.tree.HasApplied(origin), s.nextEntry
		s.mu.Unlock()
		if applied {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// randomID is positive, and too sparse to repeat, even on a keeper that has lost its data.
func randomID() int64 {
	return int64(binary.BigEndian.Uint64(randomBytes(8))>>1) | 1
}

func randomBytes(count int) []byte {
	b := make([]byte, count)
	_, _ = rand.Read(b) // It never fails.
	return b
}
