package quorum

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/gregor/gregor/internal/base/wait"
)

// stream gives the library its connections, each already checked to be with the right member.
type stream struct {
	node     *Node
	accepted chan net.Conn
}

var errUnreachable = errors.New("voter is unreachable")

func (s *stream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, _, err := s.node.dial(s.node.ctx, member(address), forRaft)
	if err != nil {
		wait.Wake(s.node.dialFailed)
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	}
	return conn, nil
}

// serve lends a connection to the library and waits until that closes it.
func (s *stream) serve(conn net.Conn) {
	ctx, cancel := context.WithCancel(s.node.ctx)
	defer cancel()
	select {
	case s.accepted <- notifyingConn{Conn: conn, onClose: cancel}:
		<-ctx.Done()
	case <-ctx.Done():
	}
}

func (s *stream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.node.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *stream) Close() error   { return nil } // The node's context ends it.
func (s *stream) Addr() net.Addr { return s.node.store.member }

func (m member) Network() string { return "quorum" }
func (m member) String() string  { return string(m) }

// transport is the library's own, made patient with voters that are down.
type transport struct {
	*raft.NetworkTransport
	node *Node
	raft atomic.Pointer[raft.Raft]
}

func newTransport(n *Node, logger hclog.Logger) *transport {
	return &transport{node: n, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: n.stream, Logger: logger, Timeout: n.callTimeout(), MaxPool: 3,
		MaxRPCsInFlight:         1, // Proposers batch already, and a pipeline would bypass AppendEntries below.
		MsgpackUseNewTimeFormat: true,
	})}
}

// AppendEntries keeps dialing for as long as the request stands. Left to itself the library backs
// off to 10 s, and a voter that returns would wait that long for its first entry.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	for {
		err := t.NetworkTransport.AppendEntries(id, target, request, response)
		if !errors.Is(err, errUnreachable) || !wait.Sleep(t.node.ctx, t.node.retryPause()) {
			return err
		}
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != request.Term || !slices.Contains(members(r), member(id)) {
			return err
		}
	}
}

// SetHeartbeatHandler declines the library's fast path, which handles a heartbeat outside its main
// loop: there it can race with an election, or write to the store after Close.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}
