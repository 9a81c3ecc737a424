package zkmeta

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

const dialTimeout = 3 * time.Second

var backoff = wait.Backoff{First: 20 * time.Millisecond, Longest: 500 * time.Millisecond}

// transport is the library's host provider and dialer. It resolves names at each dial, backs off
// more briefly than the library would, and refuses to dial once the session is lost, which is
// what keeps the library from opening a second one.
type transport struct {
	tls      *tls.Config
	session  *session
	lastZxid atomic.Int64

	// Only the library's connecting goroutine uses these.
	servers  []string
	next     int
	attempts int // since the last handshake that succeeded

	mu      sync.Mutex
	socket  *socket
	failure error
}

func (t *transport) Init(shuffled []string) error { t.servers = shuffled; return nil }
func (t *transport) Len() int                     { return len(t.servers) }
func (t *transport) Connected()                   { t.attempts = 0 }

// Next reports the end of a pass only once the session is lost: that is the one place where a
// disconnected library notices that it was closed.
func (t *transport) Next() (server string, endOfPass bool) {
	t.next = (t.next + 1) % len(t.servers)
	lost := t.session.err() != nil
	if lost {
		time.Sleep(5 * time.Millisecond) // A close request queued by now is refused, not waited on for 1 s.
	}
	return t.servers[t.next], lost
}

func (t *transport) dial(network, address string, _ time.Duration) (net.Conn, error) {
	t.close() // The library leaves the socket of an expired session open.
	passes := t.attempts / len(t.servers)
	t.attempts++
	if passes > 0 {
		wait.Sleep(t.session.alive, backoff.After(passes))
	}
	ctx, cancel := context.WithTimeout(t.session.alive, dialTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if t.tls != nil {
		dial = (&tls.Dialer{Config: t.tls}).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return nil, t.fail(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.socket = newSocket(conn, t)
	return t.socket, nil
}

func (t *transport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.socket != nil {
		t.socket.Close()
	}
}

func (t *transport) fail(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = err
	return err
}

func (t *transport) lastFailure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure
}
