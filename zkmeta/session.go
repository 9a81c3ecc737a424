package zkmeta

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

// leastOutage is the shortest silence after which a session is given up without word from a server.
const leastOutage = 10 * time.Second

// session tracks what is known about the life of one ZooKeeper session.
type session struct {
	alive context.Context // its cause is an ErrSessionLost
	end   context.CancelCauseFunc

	mu        sync.Mutex
	timeout   time.Duration
	connected latch
	// confirmed is when the newest answered request was sent. A server heard from us
	// after that, so it cannot expire the session before confirmed + timeout.
	confirmed time.Time
	sure      latch
	unsure    latch       // always the opposite of sure
	doubt     *time.Timer // ends sure; nil until that first holds
}

// latch is a condition to wait for: its channel is closed while it holds.
type latch struct {
	holds bool
	ch    chan struct{}
}

func newLatch() latch { return latch{ch: make(chan struct{})} }

func (l *latch) set(holds bool) (changed bool) {
	switch {
	case holds == l.holds:
		return false
	case holds:
		close(l.ch)
	default:
		l.ch = make(chan struct{})
	}
	l.holds = holds
	return true
}

func newSession(timeout time.Duration) *session {
	s := &session{timeout: timeout, connected: newLatch(), sure: newLatch(), unsure: newLatch()}
	s.alive, s.end = context.WithCancelCause(context.Background())
	s.unsure.set(true)
	return s
}

func (s *session) err() error { return context.Cause(s.alive) }

func (s *session) lose(why error) {
	s.end(fmt.Errorf("%w: %w", ErrSessionLost, why))
	s.isSure()
}

func (s *session) setConnected(connected bool) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.connected.set(connected)
}

func (s *session) setTimeout(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeout = timeout
}

// confirm records that a server has answered what was sent at the given time.
func (s *session) confirm(sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent.After(s.confirmed) {
		s.confirmed = sent
	}
	if !s.sure.holds {
		s.review()
	}
}

func (s *session) isSure() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sure.holds && s.alive.Err() == nil && s.sureFor() > 0 {
		return true
	}
	s.review()
	return s.sure.holds
}

// sureFor leaves an owner the last third of the timeout to stop in.
func (s *session) sureFor() time.Duration {
	return time.Until(s.confirmed.Add(s.timeout * 2 / 3))
}

// review brings the latches in line with the clock, and arranges to do so again when due.
func (s *session) review() {
	left := s.sureFor()
	sure := left > 0 && s.alive.Err() == nil
	s.sure.set(sure)
	s.unsure.set(!sure)
	if s.doubt != nil {
		s.doubt.Stop()
	}
	if sure {
		s.doubt = time.AfterFunc(left, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.review()
		})
	}
}

func (s *session) awaitConnected(ctx context.Context) error { return s.await(ctx, &s.connected) }

func (s *session) await(ctx context.Context, condition *latch) error {
	s.mu.Lock()
	holds := condition.ch
	s.mu.Unlock()
	select {
	case <-holds:
	case <-ctx.Done():
	case <-s.alive.Done():
	}
	if err := s.err(); err != nil {
		return err
	}
	return ctx.Err()
}

// keepConfirming asks a trivial question now and then until the session is lost. The library's
// own pings do not say when they were sent, so a paused process would trust a stale answer.
func (c *Conn) keepConfirming() {
	s := c.session
	if s.awaitConnected(s.alive) != nil {
		return
	}
	for s.err() == nil {
		// A cut-off client never hears of expiry, and a wiped ensemble never accepts it again.
		// A restarted one revives sessions, though, so giving up early would do harm too.
		outage := max(2*c.SessionTimeout(), leastOutage)
		ctx, cancel := context.WithTimeout(s.alive, outage)
		_, err := retry(ctx, c, func() (bool, error) {
			exists, _, err := c.client.Exists("/")
			return exists, err
		})
		if err != nil && ctx.Err() != nil {
			s.lose(fmt.Errorf("no server has answered for %v", outage))
		}
		cancel()
		wait.Sleep(s.alive, c.SessionTimeout()/5)
	}
}

// SessionID is the EphemeralOwner of this session's nodes.
func (c *Conn) SessionID() int64 { return c.client.SessionID() }

// SessionTimeout is the timeout that the server chose.
func (c *Conn) SessionTimeout() time.Duration {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return c.session.timeout
}

// Lost is closed when the session has expired, was closed, or has had no answer for twice its
// timeout (10 s at least). From then on every call gives ErrSessionLost.
func (c *Conn) Lost() <-chan struct{} { return c.session.alive.Done() }

// Sure reports whether the session will last for another third of its timeout at least. Whoever
// owns something through an ephemeral node should act as its owner only while this holds.
// It reads the clock, so it is right even just after the process was paused.
func (c *Conn) Sure() bool { return c.session.isSure() }

// Unsure returns a channel that is closed once Sure is false. After AwaitSure, ask for a new one.
func (c *Conn) Unsure() <-chan struct{} {
	c.session.isSure()
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return c.session.unsure.ch
}

// AwaitSure waits until Sure holds, or the session is lost.
func (c *Conn) AwaitSure(ctx context.Context) error {
	for !c.Sure() {
		if err := c.session.await(ctx, &c.session.sure); err != nil {
			return err
		}
	}
	return nil
}
