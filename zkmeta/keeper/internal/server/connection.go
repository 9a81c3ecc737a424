package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

const (
	handshakeTimeout = 10 * time.Second
	maxConnectBytes  = 1 << 10
	// maxPacketBytes bounds a request, and so a znode, as in ZooKeeper.
	maxPacketBytes = 1<<20 - 1
	// A request holds its size plus requestOverhead of the window until its response is sent,
	// so a client that does not read is soon not read from.
	windowBytes     = 4 << 20
	requestOverhead = 1 << 10
)

// connection is a client's socket, bound to a session.
type connection struct {
	id      int64
	socket  net.Conn
	timeout time.Duration
	// After the handshake only the reading goroutine changes caller, and under Server.mu.
	caller tree.Caller
	ctx    context.Context
	hangUp context.CancelFunc
	window *semaphore.Weighted
	// attached delivers whether the log gave the session to this connection.
	attached chan bool
	// These two wake the writing and the reading goroutine.
	hasOutput, wasConfirmed chan struct{}

	// Server.mu guards the rest.
	pending    []pending // starts with a write, unless it is empty
	output     []output
	watching   map[watch]struct{}
	watchBytes int
	// eventBytes weighs the notifications in output, which the window does not bound.
	eventBytes int
	// The leader has heard all that the client said before confirmed. It last spoke at spoke.
	spoke, confirmed time.Time
}

// output is a packet to send. It is encoded only then, so until then it shares the tree's memory.
type output struct {
	message interface{ Packet() []byte }
	weight  int64 // to give back to the window
	isLast  bool
}

func (c *connection) send(out output) {
	c.output = append(c.output, out)
	wait.Wake(c.hasOutput)
}

// ServeConn serves a client until either side hangs up. The caller closes the socket.
func (s *Server) ServeConn(socket net.Conn) {
	log := s.config.Logger.WithField("client", socket.RemoteAddr())
	defer s.open.Add(-1)
	if s.open.Add(1) > int64(s.config.MaxConnections) {
		log.Warnf("Refused a client: %d are connected", s.config.MaxConnections)
		return
	}
	ctx, hangUp := context.WithCancel(s.ctx)
	defer hangUp()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	c := &connection{
		id: randomID(), socket: socket, ctx: ctx, hangUp: hangUp,
		window:   semaphore.NewWeighted(windowBytes + maxPacketBytes),
		attached: make(chan bool, 1), watching: map[watch]struct{}{},
		hasOutput: make(chan struct{}, 1), wasConfirmed: make(chan struct{}, 1),
	}
	switch err := s.serve(c); {
	case errors.Is(err, protocol.ErrMalformed), errors.Is(err, errOverLimit):
		log.WithError(err).Warn("Hung up on a client")
	case err != nil && !errors.Is(err, io.EOF):
		log.WithError(err).Debug("A client's connection ended")
	}
}

func (s *Server) serve(c *connection) error {
	if err := c.socket.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	reader := bufio.NewReader(c.socket)
	first, err := reader.Peek(4)
	if err != nil {
		return err
	}
	if answer, isWord := s.answerWord(c.ctx, string(first)); isWord {
		_, err := io.WriteString(c.socket, answer)
		return err
	}

	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(c)
	}()
	if err := s.handshake(c, reader); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		defer c.hangUp()
		written <- s.writeOutput(c)
	}()
	err = s.readRequests(c, reader)
	if err != nil {
		c.hangUp()
	}
	return errors.Join(err, <-written)
}

func (s *Server) handshake(c *connection, reader io.Reader) error {
	packet, err := protocol.ReadPacket(reader, maxConnectBytes)
	if err != nil {
		return err
	}
	connect, err := protocol.ParseConnect(packet)
	if err != nil {
		return err
	}
	c.timeout = min(max(time.Duration(connect.TimeoutMillis)*time.Millisecond, MinSessionTimeout), s.config.MaxSessionTimeout)
	connect.TimeoutMillis = int32(c.timeout.Milliseconds())
	kind := tree.Resume
	if connect.Session == 0 {
		kind, connect.Session, connect.Password = tree.Open, randomID(), randomBytes(protocol.PasswordSize)
	}
	c.caller.Session = connect.Session
	attached, err := s.attach(c, tree.Command{Kind: kind, Caller: c.caller, Connection: c.id, Timeout: c.timeout, Payload: connect.Password})
	if err != nil {
		return err
	}
	if !attached {
		expired := protocol.Connect{Password: make([]byte, protocol.PasswordSize), HasReadOnly: connect.HasReadOnly}
		_, err := c.socket.Write(expired.Response())
		return errors.Join(fmt.Errorf("session %#x has expired", connect.Session), err)
	}
	if remote, err := netip.ParseAddrPort(c.socket.RemoteAddr().String()); err == nil {
		c.caller.Identities = []protocol.Identity{{Scheme: tree.SchemeIP, ID: remote.Addr().Unmap().String()}}
	}
	if _, err := c.socket.Write(connect.Response()); err != nil {
		return err
	}
	return c.socket.SetDeadline(time.Time{})
}

// attach waits only briefly for a leader, since the client may find one through another voter.
func (s *Server) attach(c *connection, command tree.Command) (bool, error) {
	briefly, cancel := context.WithTimeout(c.ctx, min(c.timeout/6, time.Second))
	defer cancel()
	if err := s.node.AwaitLeader(briefly); err != nil {
		return false, fmt.Errorf("the quorum has no leader: %w", err)
	}
	s.mu.Lock()
	s.connections[c.id] = c
	c.confirmed = time.Now() // No leader can apply the command any earlier.
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(c.ctx, min(max(c.timeout/2, time.Second), handshakeTimeout))
	defer cancel()
	if _, err := s.proposals.add(ctx, command); err != nil {
		return false, err
	}
	select {
	case attached := <-c.attached:
		return attached, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (s *Server) writeOutput(c *connection) error {
	writer := bufio.NewWriter(c.socket)
	for {
		select {
		case <-c.ctx.Done():
			return nil
		case <-c.hasOutput:
		}
		s.mu.Lock()
		outputs := c.output
		c.output, c.eventBytes = nil, 0
		s.mu.Unlock()
		if err := c.socket.SetWriteDeadline(time.Now().Add(s.config.MaxSessionTimeout)); err != nil {
			return err
		}
		for _, out := range outputs {
			if _, err := writer.Write(out.message.Packet()); err != nil {
				return err
			}
			if out.isLast {
				return writer.Flush()
			}
			c.window.Release(out.weight)
		}
		if err := writer.Flush(); err != nil {
			return err
		}
	}
}

// drop hangs up and forgets the connection. Its session lives on. The caller holds s.mu.
func (s *Server) drop(c *connection) {
	c.hangUp()
	delete(s.connections, c.id)
	s.watches.removeAll(c)
}
