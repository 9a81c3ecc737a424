// Package quorum replicates a state machine over a fixed set of voters with hashicorp/raft.
//
// To the library it adds a port shared by Raft and clients, forwarding to the leader, founding a
// new quorum, and replacing a lost disk. The last rests on one rule: Raft knows a voter by its id
// and by a random name kept beside its log. A voter that lost its log is therefore a stranger,
// whose votes and acknowledgements count for nothing until the leader has made it a member.
package quorum

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/zkmeta/keeper/internal/acceptor"
)

// Config describes one voter. Every field but Dir, ReserveBytes, Listen and TLS is required.
type Config struct {
	ID int32
	// Voters gives the address of each voter's port, this one's included.
	Voters map[int32]string
	// Listen is where to bind that port. A lone voter can do without.
	Listen string
	// Dir holds the log and the snapshots. If it is empty they stay in memory.
	Dir string
	// ReserveBytes is how much room is kept in Dir against a full disk.
	ReserveBytes    int64
	TLS             *tls.Config
	ElectionTimeout time.Duration
	SnapshotEvery   int
	// Format is the latest format of entries and snapshots that the Machine reads.
	Format         int32
	MaxConnections int
	Logger         logrus.FieldLogger
}

// Machine is what the quorum replicates. Apply, Snapshot and Restore are called one at a time.
type Machine interface {
	// Validate checks an entry from another voter before it goes in the log.
	Validate(entry []byte) error
	// Apply runs a committed entry. An error stops this voter, which may not skip an entry.
	Apply(entry []byte) error
	Snapshot() []byte
	Restore(snapshot []byte) error
	// Heard tells the leader's machine of sessions that spoke to another voter.
	Heard(sessions []int64)
}

// Node is a running voter.
type Node struct {
	config  Config
	machine *machineAdapter
	store   *store
	raft    *raft.Raft

	listener  net.Listener
	port      *acceptor.Acceptor
	stream    *stream
	transport *transport

	// handshakeWarnings keeps a node that dials again and again from filling the log.
	handshakeWarnings rate.Sometimes

	view atomic.Pointer[view]
	// dialFailed wakes the leader to look for a voter that came back as a stranger.
	dialFailed chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open loads the voter's state into the machine and binds its port. Call Serve next.
func Open(config Config, machine Machine) (_ *Node, err error) {
	n := &Node{config: config, machine: newMachineAdapter(machine, config.SnapshotEvery), dialFailed: make(chan struct{}, 1)}
	n.handshakeWarnings.Interval = n.noticePause()
	logger := raftLogger(config.Logger)
	if n.store, err = openStore(config, logger); err != nil {
		return nil, err
	}
	if config.Listen != "" {
		if n.listener, err = net.Listen("tcp", config.Listen); err != nil {
			return nil, errors.Join(err, n.store.close())
		}
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.view.Store(newView(n.ctx, "", 0))
	n.stream = &stream{node: n, accepted: make(chan net.Conn)}
	n.transport = newTransport(n, logger)
	if n.raft, err = n.startRaft(logger); err != nil {
		n.cancel()
		if n.listener != nil {
			n.listener.Close()
		}
		return nil, errors.Join(fmt.Errorf("load %s: %w", config.Dir, err), n.transport.Close(), n.store.close())
	}
	n.transport.raft.Store(n.raft)
	return n, nil
}

func (n *Node) startRaft(logger hclog.Logger) (_ *raft.Raft, err error) {
	defer func() {
		// The library panics on a log that it cannot read.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the log is damaged: %v", cause)
		}
	}()
	c := raft.DefaultConfig()
	c.LocalID, c.Logger = raft.ServerID(n.store.member), logger
	c.HeartbeatTimeout, c.ElectionTimeout = n.config.ElectionTimeout, n.config.ElectionTimeout
	c.LeaderLeaseTimeout = n.config.ElectionTimeout
	c.CommitTimeout = n.config.ElectionTimeout / 2
	c.SnapshotInterval = 24 * time.Hour // machineAdapter asks for snapshots instead.
	c.TrailingLogs = uint64(n.config.SnapshotEvery/8 + 1)
	c.ShutdownOnRemove = false
	if n.IsAlone() {
		// Leave room to shorten the timeout, which makes the library hold its election at once.
		c.HeartbeatTimeout, c.ElectionTimeout = 2*c.HeartbeatTimeout, 2*c.ElectionTimeout
	}
	return raft.NewRaft(c, n.machine, fragileLog{n.store.logs, n.machine.fail}, n.store.stable, n.store.snapshots, n.transport)
}

func (n *Node) callTimeout() time.Duration { return 10 * n.config.ElectionTimeout }

func (n *Node) retryPause() time.Duration { return n.config.ElectionTimeout / 5 }

// noticePause is the least time between two warnings about the same thing.
func (n *Node) noticePause() time.Duration { return 20 * n.config.ElectionTimeout }

// IsAlone tells whether this is the only voter.
func (n *Node) IsAlone() bool { return len(n.config.Voters) == 1 }

// Serve starts taking part in the quorum. Connections to the port that are not from a voter go to serveClient.
func (n *Node) Serve(serveClient func(net.Conn)) {
	if n.listener != nil {
		const reservedForVoters = 256
		n.port = acceptor.Start(n.listener, n.config.MaxConnections+reservedForVoters, n.config.Logger, func(conn net.Conn) {
			if err := n.servePort(conn, serveClient); err != nil {
				n.config.Logger.WithError(err).Debugf("Closed a connection from %s to the quorum's port", conn.RemoteAddr())
			}
		})
	}
	n.running.Go(n.watchLeader)
	n.running.Go(n.takeSnapshots)
	n.running.Go(n.agreeOnFormat)
	n.running.Go(func() {
		if err := n.found(); err != nil {
			n.machine.fail(fmt.Errorf("found the quorum: %w", err))
		}
	})
}

// Addr is the address of the voter's port, or "" if it has none.
func (n *Node) Addr() string {
	if n.listener == nil {
		return ""
	}
	return n.listener.Addr().String()
}

// Failed delivers the error that has left this voter unable to go on. The receiver must Close it.
func (n *Node) Failed() <-chan error { return n.machine.failed }

// HandOver passes leadership to another voter, which spares the quorum an election timeout.
func (n *Node) HandOver() {
	if n.IsAlone() || n.raft.State() != raft.Leader {
		return
	}
	if err := n.raft.LeadershipTransfer().Error(); err != nil {
		n.config.Logger.WithError(err).Info("No other voter took over the quorum")
	}
}

// Close stops the voter. No other call may be under way.
func (n *Node) Close() error {
	n.cancel()
	transportErr := n.transport.Close()
	if n.port != nil {
		n.port.Close()
	}
	// The library may leave a future unanswered once it is shut down, so those who wait go first.
	n.running.Wait()
	return errors.Join(transportErr, n.raft.Shutdown().Error(), n.store.close())
}

// raftLogger shows the library's lines at debug level: most repeat, many times a second, that a
// voter is down. Failures of the disk are the exception.
func raftLogger(log logrus.FieldLogger) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.Info, DisableTime: true, Output: logWriter{log}})
}

type logWriter struct{ log logrus.FieldLogger }

func (w logWriter) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	aboutDisk := strings.Contains(text, "snapshot") || strings.Contains(text, " logs")
	if message, isError := strings.CutPrefix(text, "[ERROR] "); isError && aboutDisk {
		w.log.Warn(message)
	} else {
		w.log.Debug(text)
	}
	return len(line), nil
}
