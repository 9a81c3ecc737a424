package network

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/wait"
)

const (
	lengthSize = 4
	headSize   = 4
)

// What a connection's goroutine is doing, for the sweeper.
const (
	unused    int32 = iota // waiting for the first request
	idle                   // waiting for another
	receiving              // waiting for the rest of one
	serving                // not waiting for the peer
)

// Conn is one accepted connection, as its session sees it.
type Conn struct {
	server   *Server
	listener *Listener
	socket   net.Conn
	// stream is the socket, or TLS over it.
	stream net.Conn
	// underTLS is nil without TLS.
	underTLS *socketUnderTLS
	// direct is nil where the system's calls cannot be used on the socket.
	direct   *directSocket
	host     netip.Addr
	accepted time.Time

	ctx     context.Context
	cancel  context.CancelFunc
	closing sync.Once

	in  inbox
	out outbox
	// frame is being served, on these terms. It is the first of the inbox's unread bytes, after its length.
	frame []byte
	terms Admission
	// pause is how long to wait after the frame that is being served.
	pause time.Duration

	opened                                      time.Duration
	phase                                       atomic.Int32
	lastRead, frameBegan, lastServed, lastWrite instant
	established, ofBroker, writing              atomic.Bool
}

func newConn(s *Server, socket net.Conn, listener *Listener) *Conn {
	c := &Conn{server: s, listener: listener, socket: socket, stream: socket, accepted: time.Now(), opened: s.now()}
	// Not a child of the server's context, whose lock every connection would then share.
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.out.progress.L = &c.out.mu
	c.lastRead.set(c.opened)
	c.lastServed.set(c.opened)
	if address, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.host = address.AddrPort().Addr().Unmap()
	}
	if listener.TLS != nil {
		c.underTLS = &socketUnderTLS{Conn: socket}
		c.stream = tls.Server(c.underTLS, listener.TLS)
	} else {
		c.direct = newDirectSocket(c)
	}
	return c
}

// Context ends when the connection is closed.
func (c *Conn) Context() context.Context { return c.ctx }

// Listener names the listener that accepted the connection.
func (c *Conn) Listener() string { return c.listener.Name }

// Host is the peer's address.
func (c *Conn) Host() netip.Addr { return c.host }

// Accepted is when the connection began, on the monotonic clock.
func (c *Conn) Accepted() time.Time { return c.accepted }

// noSubject keeps the holder of a certificate without a subject from the rights of those who show none.
const noSubject = "NO_SUBJECT"

// CertificateSubject names the holder of the peer's verified certificate, or is empty.
func (c *Conn) CertificateSubject() string {
	if encrypted, ok := c.stream.(*tls.Conn); ok {
		if chains := encrypted.ConnectionState().VerifiedChains; len(chains) > 0 {
			return cmp.Or(security.Subject(chains[0][0]), noSubject)
		}
	}
	return ""
}

// Establish records that the peer has authenticated, or need not. Until then it is on a deadline.
func (c *Conn) Establish() { c.established.Store(true) }

// MarkAsBroker moves the connection to the brokers' budget, and keeps it from being displaced.
func (c *Conn) MarkAsBroker() { c.ofBroker.Store(true) }

// Pause has the connection read nothing for a while after this frame, whose reply is not held up. Only Serve may call it.
func (c *Conn) Pause(length time.Duration) { c.pause = length }

func (c *Conn) sitOutPause() {
	c.Flush()
	c.shrinkInbox(1)
	wait.Sleep(c.ctx, c.pause)
	c.pause = 0
}

func (c *Conn) budget() *budget {
	if c.ofBroker.Load() {
		return c.server.brokers
	}
	return c.server.clients
}

func (c *Conn) run() {
	c.serve()
	c.close(nil)
	c.in.discard()
	if c.underTLS != nil {
		c.underTLS.ahead.giveBack()
	}
	c.abandonReplies()
}

// serve recovers from no panic. One under a lock would leave a broker that is registered and does
// nothing, where the end of the process lets another take over.
func (c *Conn) serve() {
	if encrypted, ok := c.stream.(*tls.Conn); ok {
		if err := encrypted.Handshake(); err != nil {
			c.close(fmt.Errorf("TLS handshake: %w", err))
			return
		}
	}
	session := c.server.newSession(c)
	for c.ctx.Err() == nil {
		if err := c.serveFrame(session); err != nil {
			if !isHangUp(err) {
				c.in.discard()
				c.awaitReplies(0)
			}
			c.close(err)
		}
	}
}

func (c *Conn) serveFrame(session Session) error {
	size, terms, err := c.admitFrame(session)
	if err != nil {
		return err
	}
	if err := c.receive(lengthSize + size); err != nil {
		return err
	}
	c.phase.Store(serving)
	if terms.Pipelined {
		c.awaitReplies(maxPendingReplies)
	} else {
		c.shrinkInbox(1) // The request may wait for long.
		c.awaitReplies(0)
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	c.frame, c.terms = c.in.unread()[lengthSize:][:size:size], terms
	err = session.Serve(c.frame)
	c.in.start += lengthSize + len(c.frame)
	c.frame = nil
	if c.pause > 0 && err == nil {
		c.sitOutPause()
	}
	now := c.server.now()
	c.lastServed.set(now)
	c.lastRead.set(now)
	c.frameBegan.set(now)
	c.in.charge.since.set(now)
	return err
}

// admitFrame reads enough of the next frame to decide whether the rest may follow.
func (c *Conn) admitFrame(session Session) (size int, terms Admission, err error) {
	if err := c.receive(lengthSize); err != nil {
		return 0, terms, err
	}
	length := int32(binary.BigEndian.Uint32(c.in.unread()))
	if limit := c.server.limits.MaxRequestBytes; length < 0 || length > limit {
		return 0, terms, lengthError(length, limit)
	}
	head := min(int(length), headSize)
	if err := c.receive(lengthSize + head); err != nil {
		return 0, terms, err
	}
	if terms, err = session.Admit(c.in.unread()[lengthSize:][:head]); err != nil {
		return 0, terms, err
	}
	if length > terms.MaxBytes {
		return 0, terms, fmt.Errorf("it announced a request of %d bytes; the limit for its kind is %d", length, terms.MaxBytes)
	}
	return int(length), terms, nil
}

func lengthError(length, limit int32) error {
	const tlsHandshakeStart = 0x1603
	if length>>16 == tlsHandshakeStart {
		return errors.New("it speaks TLS, and this listener does not")
	}
	return fmt.Errorf("it announced a request of %d bytes; socket.request.max.bytes is %d", length, limit)
}

// close may be called from any goroutine. The first cause is the one reported.
func (c *Conn) close(cause error) {
	c.closing.Do(func() {
		if cause != nil && !isHangUp(cause) && !errors.Is(cause, errIdle) {
			c.server.counters.dropped.Add(1)
			c.server.complain(c.socket.RemoteAddr(), "closing a connection", cause)
		}
		c.cancel()
		c.socket.Close() // Not the stream: closing TLS writes, and so can wait for the peer.
		c.out.mu.Lock()
		defer c.out.mu.Unlock()
		c.out.progress.Broadcast()
	})
}

// isHangUp tells the ordinary ends of a connection from those worth a line in the log.
func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, io.ErrClosedPipe) || errors.Is(err, context.Canceled) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
