package quorum

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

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
}

func (n *Node) callTimeout() time.Duration { return 10 * n.config.ElectionTimeout }
func (n *Node) retryPause() time.Duration  { return n.config.ElectionTimeout / 5 }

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

// Dial connects to a keeper, through TLS if that is given. The deadline stays set on the
// connection, which is also closed when ctx ends.
func Dial(ctx context.Context, addr string, security *tls.Config, deadline time.Time) (net.Conn, error) {
	plain := &net.Dialer{Deadline: deadline}
	dial := plain.DialContext
	if security != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: security}).DialContext
	}
	conn, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if err := conn.SetDeadline(deadline); err != nil {
		conn.Close()
		return nil, err
	}
	return notifyingConn{Conn: conn, onClose: context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

// servePort tells voters from clients by their first bytes.
func (n *Node) servePort(conn net.Conn, serveClient func(net.Conn)) {
	log := n.config.Logger.WithField("remote", conn.RemoteAddr())
	if n.config.TLS != nil {
		mutual := n.config.TLS.Clone()
		mutual.ClientAuth = tls.RequireAndVerifyClientCert
		conn = tls.Server(conn, mutual)
	}
	reader := bufio.NewReader(conn)
	conn = bufferedConn{conn, reader}
	err := conn.SetDeadline(time.Now().Add(n.callTimeout()))
	var first []byte
	if err == nil {
		first, err = reader.Peek(len(voterMagic))
	}
	switch {
	case err != nil:
	case string(first) == voterMagic:
		if _, err = reader.Discard(len(voterMagic)); err == nil {
			err = n.serveVoter(conn)
		}
	default:
		serveClient(conn)
	}
	if err != nil {
		log.WithError(err).Debug("Closed a connection to the quorum's port")
	}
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

// probe is what a voter said of itself, or why it did not.
type probe struct {
	id int32
	welcome
	err error
}

// probeAll asks every voter at once, and returns the answers in order of id.
func (n *Node) probeAll(ctx context.Context) []probe {
	ctx, cancel := context.WithTimeout(ctx, 4*n.config.ElectionTimeout)
	defer cancel()
	ids := n.store.current().Voters
	probes := make([]probe, len(ids))
	var asking sync.WaitGroup
	for i, id := range ids {
		if id == n.config.ID {
			probes[i] = probe{id: id, welcome: n.describe()}
			continue
		}
		asking.Go(func() {
			conn, answer, err := n.dial(ctx, newMember(id, ""), forProbe)
			if err == nil {
				conn.Close()
			} else if ctx.Err() != nil {
				err = fmt.Errorf("%s: no answer", n.config.Voters[id])
			}
			probes[i] = probe{id: id, welcome: answer, err: err}
		})
	}
	asking.Wait()
	return probes
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

type notifyingConn struct {
	net.Conn
	onClose func() bool
}

func (c notifyingConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}
