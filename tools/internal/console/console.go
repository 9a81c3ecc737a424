// Package console is the web view of a cluster, Gregor's or Kafka's.
//
// Three loops watch the cluster (partitions, groups and the quorum) and write what they find to a
// board, which every viewer polls, so the load on the cluster does not grow with the audience.
// Znodes, records, migration plans and the trace are read when a page asks. Nothing is written to the
// cluster, except by the actions of a cluster that runs on this machine.
package console

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// ClientID is what the console calls itself to brokers, and so its name in a trace.
const ClientID = "gregor-console"

const (
	maxConnections = 256
	// patience bounds one question to the cluster, so that a frozen server cannot freeze the page.
	patience = 3 * time.Second
)

// Server is a console that has its port.
type Server struct {
	// Trace, if set before Serve, is drawn in the Traffic view.
	Trace *trace.Recorder
	// ReachFlags are those that a command needs to reach the cluster, besides its addresses.
	// The page puts them in the commands that it suggests. Set them before Serve.
	ReachFlags []string

	listener net.Listener
	access   Access
}

// Listen takes the port, unless that would open the cluster to the network by accident.
func Listen(access Access) (*Server, error) {
	if err := access.Validate(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", access.Addr)
	if err != nil {
		return nil, fmt.Errorf("serve the console: %w", err)
	}
	return &Server{listener: listener, access: access}, nil
}

// URL is where a browser on this machine finds the console.
func (s *Server) URL() string {
	if addr, ok := s.listener.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", addr.Port)
	}
	return "http://" + s.listener.Addr().String()
}

// Close gives the port up, for a server that will not serve after all.
func (s *Server) Close() { s.listener.Close() }

// Serve shows a cluster until ctx ends. A cluster that cannot be reached is reported on the page,
// and tried again. The config needs a Logger. Given a local cluster, the page can act on it too.
func (s *Server) Serve(ctx context.Context, config route.Config, local *localcluster.Cluster) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	config.ClientID, config.ConnectTimeout = ClientID, patience
	conns, board := &connections{config: config, zooKeeperForUsers: config.ZooKeeper}, newBoard(config.Logger, time.Now)
	defer conns.close()
	api := &api{conns: conns, board: board, trace: s.Trace, reachFlags: s.ReachFlags, reads: newSlots(maxReads), changes: newSlots(maxChanges)}
	if local != nil {
		conns.zooKeeperForUsers = local.ZooKeeper
		api.playground = &playground{cluster: local, conns: conns, board: board}
		defer api.playground.close()
	}

	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { watchPartitions(ctx, conns, board) })
	watching.Go(func() { watchGroups(ctx, conns, board) })
	watching.Go(func() { watchQuorum(ctx, conns, board) })

	server := &http.Server{
		Handler:     s.access.guard(api.routes()),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: 10 * time.Second, WriteTimeout: 2 * actionPatience, IdleTimeout: 10 * time.Second,
		MaxHeaderBytes: 64 << 10,
	}
	failed := make(chan error, 1)
	watching.Go(func() { failed <- server.Serve(netutil.LimitListener(s.listener, maxConnections)) })
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
		err = server.Close()
	}
	stop()
	// An action that is under way must not start a broker after its cluster was closed.
	api.changes.drain()
	api.reads.drain()
	return err
}

// repeat calls look until ctx ends. It rests for the interval, or as long as the look took if
// that is longer, up to a limit; look may return a channel that cuts the rest short.
func repeat(ctx context.Context, interval time.Duration, look func() <-chan struct{}) {
	// One event is several writes, which read better as one entry of the timeline.
	const settle = 150 * time.Millisecond
	for ctx.Err() == nil {
		began := time.Now()
		changed := look()
		rest, cancel := context.WithTimeout(ctx, max(interval, min(time.Since(began), patience)))
		select {
		case <-changed:
			wait.Sleep(rest, settle)
		case <-rest.Done():
		}
		cancel()
	}
}
