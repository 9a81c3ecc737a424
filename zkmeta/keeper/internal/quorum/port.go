package quorum

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// voterMagic opens a connection from another voter. As a length it is far too large for a client's
// first packet, and it is no four-letter word, so one port can serve both.
const voterMagic = "GRQ1"

const maxGreetingBytes = 64 << 10

type purpose string

const (
	forProbe   purpose = "probe"
	forRaft    purpose = "raft"
	forForward purpose = "forward"
)

// hello follows voterMagic, as JSON in a packet.
type hello struct {
	Purpose purpose `json:"purpose"`
	Quorum  string  `json:"quorum"`
	Voters  []int32 `json:"voters"`
	// To is the member that the caller wants. A probe leaves the directory out.
	To member `json:"to"`
}

// welcome answers a hello.
type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Member  member `json:"member"`
	Quorum  string `json:"quorum"`
	Role    Role   `json:"role"`
	Term    uint64 `json:"term"`
	Commit  uint64 `json:"commit"`
	Applied uint64 `json:"applied"`
	// Format is the latest that the voter reads, and Agreed the latest that it knows all voters to read.
	// A release that reads only the first format sends neither.
	Format int32 `json:"format"`
	Agreed int32 `json:"agreed"`
}

// dial connects to a member. The connection is closed when ctx ends.
func (n *Node) dial(ctx context.Context, to member, why purpose) (net.Conn, welcome, error) {
	var answer welcome
	addr := n.config.Voters[to.id()]
	deadline := time.Now().Add(n.callTimeout())
	conn, err := Dial(ctx, addr, n.config.TLS, deadline)
	if err != nil {
		return nil, answer, err
	}
	self := n.store.current()
	err = writeJSON(conn, voterMagic, hello{Purpose: why, Quorum: self.Quorum, Voters: self.Voters, To: to})
	if err == nil {
		err = readJSON(conn, &answer)
	}
	if err == nil && answer.Refusal != "" {
		err = errors.New(answer.Refusal)
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, answer, fmt.Errorf("%s: %w", addr, err)
	}
	return conn, answer, nil
}

// servePort tells voters from clients by their first bytes.
func (n *Node) servePort(conn net.Conn, serveClient func(net.Conn)) error {
	if err := conn.SetDeadline(time.Now().Add(n.callTimeout())); err != nil {
		return err
	}
	conn, err := n.secure(conn)
	if err != nil {
		return err
	}
	reader := bufio.NewReader(conn)
	conn = bufferedConn{conn, reader}
	first, err := reader.Peek(len(voterMagic))
	if err != nil {
		return err
	}
	if string(first) != voterMagic {
		serveClient(conn)
		return nil
	}
	if _, err := reader.Discard(len(voterMagic)); err != nil {
		return err
	}
	return n.serveVoter(conn)
}

// secure demands a certificate, if the port takes TLS. It warns of a failure, since a voter
// whose own certificate the others refuse has no other way to learn why it is left alone.
func (n *Node) secure(conn net.Conn) (net.Conn, error) {
	if n.config.TLS == nil {
		return conn, nil
	}
	mutual := n.config.TLS.Clone()
	mutual.ClientAuth = tls.RequireAndVerifyClientCert
	secured := tls.Server(conn, mutual)
	err := secured.Handshake()
	if errs.Unless(err, io.EOF, net.ErrClosed, syscall.ECONNRESET) != nil { // Those are health checks and shutdowns.
		n.handshakeWarnings.Do(func() {
			n.config.Logger.WithError(err).Warnf("TLS with %s failed on the quorum's port", conn.RemoteAddr())
		})
	}
	return secured, err
}

func (n *Node) serveVoter(conn net.Conn) error {
	var h hello
	if err := readJSON(conn, &h); err != nil {
		return err
	}
	answer := n.describe()
	refusal := n.checkHello(h)
	if refusal != nil {
		answer.Refusal = refusal.Error()
	}
	if err := errors.Join(refusal, writeJSON(conn, "", answer), conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	switch h.Purpose {
	case forForward:
		return n.serveFollower(conn)
	case forRaft:
		n.stream.serve(conn)
	}
	return nil
}

func (n *Node) checkHello(h hello) error {
	self := n.store.current()
	switch {
	case h.To.id() != self.ID || !slices.Equal(h.Voters, self.Voters):
		return fmt.Errorf("this is voter %d of %v, not voter %d of %v", self.ID, self.Voters, h.To.id(), h.Voters)
	case h.Purpose == forProbe && (h.Quorum == "" || self.Quorum == ""):
		return nil
	case h.Purpose != forProbe && h.To != n.store.member:
		return errors.New("it has a new directory, and is not the member that was called")
	default:
		return n.store.join(h.Quorum, func() error { return nil })
	}
}

func writeJSON[T hello | welcome](conn net.Conn, prefix string, message T) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	e := protocol.Encoder{Bytes: []byte(prefix)}
	e.Buffer(data)
	_, err = conn.Write(e.Bytes)
	return err
}

func readJSON[T hello | welcome](conn net.Conn, message *T) error {
	data, err := protocol.ReadPacket(conn, maxGreetingBytes)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, message)
}
