package network

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The first byte of a test's frame says how it is served.
const (
	echo      = 'e'
	pipelined = 'p' // echoed too, but pipelined
	twinned   = 't' // pipelined, and echoed together with its twins
	deferred  = 'd' // answered when the test says so
	capped    = 'c' // may have at most cappedBytes
	asBroker  = 'b'
	custom    = 'x' // served by rig.custom
	refused   = 'r'

	cappedBytes = 100
)

// rig is a server with a session that needs no protocol.
type rig struct {
	t        testing.TB
	server   *Server
	dial     func() (net.Conn, error)
	deferred chan *Reply
	custom   func(*Conn) error
	twins    atomic.Int32 // how many were taken
	// needsLogin leaves connections unestablished.
	needsLogin bool
}

func newRig(t testing.TB, limits Limits) *rig {
	r := &rig{t: t, deferred: make(chan *Reply, 2*maxPendingReplies)}
	r.server = NewServer(limits, func(c *Conn) Session {
		if !r.needsLogin {
			c.Establish()
		}
		return rigSession{r, c}
	}, testenv.Logger(t))
	t.Cleanup(r.server.Close)
	return r
}

// onLoopback serves a real socket.
func (r *rig) onLoopback() *rig {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(r.t, err)
	r.server.Serve(Listener{Socket: socket})
	r.dial = func() (net.Conn, error) { return net.Dial("tcp", socket.Addr().String()) }
	return r
}

// onTLS serves a real socket with TLS.
func (r *rig) onTLS() *rig {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(r.t, err)
	authority := testcert.NewAuthority(r.t)
	r.server.Serve(Listener{Socket: socket, TLS: &tls.Config{Certificates: []tls.Certificate{authority.Issue(r.t, "127.0.0.1").TLS()}}})
	r.dial = func() (net.Conn, error) {
		return tls.Dial("tcp", socket.Addr().String(), &tls.Config{RootCAs: authority.Pool()})
	}
	return r
}

// onPipes serves connections in memory, for tests on a fake clock.
func (r *rig) onPipes(reserved bool) *rig {
	listener := &pipeListener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	r.server.Serve(Listener{Socket: listener, Reserved: reserved})
	r.dial = func() (net.Conn, error) {
		near, far := net.Pipe()
		listener.accepted <- far
		return near, nil
	}
	return r
}

type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }
func (l *pipeListener) Close() error   { close(l.closed); return nil }

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type rigSession struct {
	rig  *rig
	conn *Conn
}

func (s rigSession) Admit(head []byte) (Admission, error) {
	switch {
	case len(head) == 0 || head[0] == refused:
		return Admission{}, errors.New("refused")
	case head[0] == capped:
		return Admission{MaxBytes: cappedBytes}, nil
	case head[0] == asBroker:
		s.conn.MarkAsBroker()
	}
	return Admission{MaxBytes: 1 << 30, Pipelined: head[0] == deferred || head[0] == pipelined || head[0] == twinned}, nil
}

func (s rigSession) Serve(frame []byte) error {
	if frame[0] == custom {
		return s.rig.custom(s.conn)
	}
	frames := [][]byte{frame}
	for twin := s.conn.PeekTwin(); twin != nil && frame[0] == twinned; twin = s.conn.PeekTwin() {
		s.conn.TakeTwin()
		s.rig.twins.Add(1)
		frames = append(frames, twin)
	}
	for _, frame := range frames {
		s.echo(frame)
	}
	return nil
}

func (s rigSession) echo(frame []byte) {
	reply := s.conn.NewReply()
	reply.Grow(len(frame))
	reply.Bytes = append(reply.Bytes, frame...)
	if frame[0] == deferred {
		s.rig.deferred <- reply
	} else {
		reply.Send()
	}
}

type client struct {
	net.Conn
	t testing.TB
}

func (r *rig) connect() client {
	r.t.Helper()
	conn, err := r.dial()
	testenv.Must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return client{conn, r.t}
}

func framed(payloads ...[]byte) (stream []byte) {
	for _, payload := range payloads {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(payload))), payload...)
	}
	return stream
}

func filled(kind byte, size int) []byte { return bytes.Repeat([]byte{kind}, size) }

func (c client) send(stream []byte) {
	c.t.Helper()
	_, err := c.Write(stream)
	testenv.Must(c.t, err)
}

func (c client) receive() ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(testenv.Patience)); err != nil {
		return nil, err
	}
	var length [lengthSize]byte
	if _, err := io.ReadFull(c, length[:]); err != nil {
		return nil, err
	}
	payload := make([]byte, binary.BigEndian.Uint32(length[:]))
	_, err := io.ReadFull(c, payload)
	return payload, err
}

func (c client) expect(want []byte) {
	c.t.Helper()
	got, err := c.receive()
	testenv.Must(c.t, err)
	if !bytes.Equal(got, want) {
		c.t.Fatalf("got a reply of %d bytes, %.20q; want %d bytes, %.20q", len(got), got, len(want), want)
	}
}

func (c client) exchange(payload []byte) {
	c.t.Helper()
	c.send(framed(payload))
	c.expect(payload)
}

func (c client) expectHangUp() {
	c.t.Helper()
	if got, err := c.receive(); !isHangUp(err) {
		c.t.Fatalf("got %.20q, %v; want the connection closed", got, err)
	}
}
