package broker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gregor/gregor/zkmeta"
)

// registration is the ZooKeeper session in which the broker is registered, whichever that is now.
type registration struct {
	epoch atomic.Int64

	mu      sync.Mutex
	conn    *zkmeta.Conn
	renewed chan struct{} // closed when conn is replaced; nil if nobody waits
}

func (r *registration) set(conn *zkmeta.Conn, epoch int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conn = conn
	r.epoch.Store(epoch)
	if r.renewed != nil {
		close(r.renewed)
		r.renewed = nil
	}
}

// watch returns the last session, which may be lost, and a sign of the next.
func (r *registration) watch() (*zkmeta.Conn, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.renewed == nil {
		r.renewed = make(chan struct{})
	}
	return r.conn, r.renewed
}

func isLive(conn *zkmeta.Conn) bool {
	if conn == nil {
		return false
	}
	select {
	case <-conn.Lost():
		return false
	default:
		return true
	}
}

// live returns the session, or nil between sessions.
func (r *registration) live() *zkmeta.Conn {
	if conn, _ := r.watch(); isLive(conn) {
		return conn
	}
	return nil
}

func (r *registration) sure() bool {
	conn := r.live()
	return conn != nil && conn.Sure()
}

func (r *registration) await(ctx context.Context) (*zkmeta.Conn, error) {
	for {
		conn, renewed := r.watch()
		if isLive(conn) {
			return conn, nil
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return nil, fmt.Errorf("this broker has no ZooKeeper session: %w", ctx.Err())
		}
	}
}
