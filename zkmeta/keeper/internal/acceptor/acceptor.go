// Package acceptor runs a handler for each connection to a listener, and ends them all on Close.
package acceptor

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/wait"
)

// Acceptor owns a listener and its connections.
type Acceptor struct {
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start serves at most limit connections at a time and hangs up on any more.
// A connection is closed when its handler returns.
func Start(listener net.Listener, limit int, log logrus.FieldLogger, handle func(net.Conn)) *Acceptor {
	ctx, cancel := context.WithCancel(context.Background())
	a := &Acceptor{stop: func() { cancel(); listener.Close() }}
	slots := make(chan struct{}, limit)
	a.running.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil {
				if wait.Sleep(ctx, 100*time.Millisecond) { // It is usually a lack of file descriptors.
					log.WithError(err).Warn("Cannot accept connections")
				}
				continue
			}
			select {
			case slots <- struct{}{}:
				a.running.Go(func() {
					defer func() { <-slots }()
					defer conn.Close()
					defer context.AfterFunc(ctx, func() { conn.Close() })()
					handle(conn)
				})
			default:
				log.Warnf("Refused %s: %d connections are open on %s", conn.RemoteAddr(), limit, listener.Addr())
				conn.Close()
			}
		}
	})
	return a
}

// Close closes the listener and every connection, and waits for the handlers.
func (a *Acceptor) Close() {
	a.stop()
	a.running.Wait()
}
