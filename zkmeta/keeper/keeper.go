// Package keeper is a stand-in for Apache ZooKeeper: its client protocol over a tree that one or
// several voters replicate with Raft.
//
// Any voter serves clients, with ZooKeeper's guarantees: writes are linearizable and need a majority,
// a session's requests run in order, and a read may lag but never goes back in time.
// Several voters are the idea behind Kafka's KRaft mode, but this is not KRaft's wire protocol.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/zkmeta/keeper/internal/acceptor"
	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/server"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// Keeper is a running voter. Its methods are safe for concurrent use.
type Keeper struct {
	addr    string
	server  *server.Server
	node    *quorum.Node
	clients *acceptor.Acceptor // nil without Config.Listen

	failed    chan error
	closing   chan struct{}
	closeOnce sync.Once
	closeErr  error
}

// Start runs a voter. A lone voter is serving when Start returns. One of several serves once the
// quorum has a leader, which the first time takes all of the voters: see WaitReady.
func Start(config Config) (*Keeper, error) {
	k, err := start(config.withDefaults())
	if err != nil {
		return nil, fmt.Errorf("keeper: %w", err)
	}
	return k, nil
}

func start(config Config) (*Keeper, error) {
	quorumConfig, err := config.forQuorum()
	if err = errors.Join(err, config.validate()); err != nil {
		return nil, err
	}
	serverConfig := server.Config{MaxSessionTimeout: config.MaxSessionTimeout, MaxConnections: config.MaxConnections, ReapEvery: config.ReapEvery, Logger: config.Logger}
	k := &Keeper{server: server.New(serverConfig), failed: make(chan error, 1), closing: make(chan struct{})}
	if k.node, err = quorum.Open(quorumConfig, k.server); err != nil {
		return nil, err
	}
	k.server.Start(k.node)
	k.node.Serve(k.server.ServeConn)
	k.addr = k.node.Addr()

	if k.node.IsAlone() {
		err = k.awaitOwnLog()
	}
	if err == nil && config.Listen != "" {
		err = k.listen(config)
	}
	if err != nil {
		return nil, errors.Join(err, k.Close())
	}
	go k.stopOnFailure()
	return k, nil
}

func (k *Keeper) awaitOwnLog() error {
	const patience = 5 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ready := make(chan error, 1)
	go func() { ready <- k.WaitReady(ctx) }()
	select {
	case err := <-ready:
		return err
	case err := <-k.node.Failed():
		return err
	}
}

func (k *Keeper) listen(config Config) error {
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return err
	}
	k.addr = listener.Addr().String()
	k.clients = acceptor.Start(listener, config.MaxConnections, config.Logger, k.server.ServeConn)
	return nil
}

func (k *Keeper) stopOnFailure() {
	select {
	case <-k.closing:
	case err := <-k.node.Failed():
		k.failed <- errors.Join(fmt.Errorf("keeper: %w", err), k.Close())
	}
}

// Addr is the host:port for ZooKeeper's clients: Config.Listen, or else the quorum's port.
func (k *Keeper) Addr() string { return k.addr }

// Failed delivers the cause if the keeper has stopped by itself, as on a log entry it cannot read.
func (k *Keeper) Failed() <-chan error { return k.failed }

// WaitReady waits until a write through this voter has been committed and applied.
func (k *Keeper) WaitReady(ctx context.Context) error {
	if err := k.server.Commit(ctx); err != nil {
		return fmt.Errorf("wait for the quorum: %w", err)
	}
	return nil
}

// Close stops the voter, after handing leadership to another if it can.
// Sessions stay open, and their timeouts start afresh under the next leader.
func (k *Keeper) Close() error {
	k.closeOnce.Do(func() {
		close(k.closing)
		k.server.Close() // First, since it wakes the handlers that wait on the quorum.
		if k.clients != nil {
			k.clients.Close()
		}
		k.node.HandOver()
		k.closeErr = k.node.Close()
	})
	return k.closeErr
}

// Session is a client's session. ID is the ephemeral owner in the stat of its nodes.
type Session struct {
	ID         int64
	Timeout    time.Duration
	Ephemerals []string
}

// Sessions lists the open sessions, on whichever voter their clients are.
func (k *Keeper) Sessions() []Session {
	var sessions []Session
	for _, s := range k.server.Sessions() {
		sessions = append(sessions, Session(s))
	}
	return sessions
}

// ErrNoSession reports a session that is not open.
var ErrNoSession = errors.New("no such session")

// ExpireSession ends a session as if it had timed out. On return this voter has deleted its
// ephemeral nodes. The client is disconnected, and learns of the expiry when it reconnects.
func (k *Keeper) ExpireSession(ctx context.Context, id int64) error {
	err := k.server.Commit(ctx) // The session may have been opened through another voter just now.
	if err == nil && !slices.ContainsFunc(k.Sessions(), func(s Session) bool { return s.ID == id }) {
		err = ErrNoSession
	}
	if err == nil {
		err = k.server.Commit(ctx, tree.Command{Kind: tree.Expire, Caller: tree.Caller{Session: id}})
	}
	if err != nil {
		return fmt.Errorf("expire session %#x: %w", id, err)
	}
	return nil
}
