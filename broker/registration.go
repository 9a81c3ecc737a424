package broker

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/zkmeta"
)

// registration is the ZooKeeper session in which the broker is registered, whichever that is now.
type registration struct {
	epoch   atomic.Int64
	last    atomic.Pointer[zkmeta.Conn] // It may be lost.
	renewed wait.Signal
}

// set stores the epoch first, so that whoever has the session finds its epoch.
func (r *registration) set(conn *zkmeta.Conn, epoch int64) {
	r.epoch.Store(epoch)
	r.last.Store(conn)
	r.renewed.Wake()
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
	if conn := r.last.Load(); isLive(conn) {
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
		renewed := r.renewed.Next()
		if conn := r.live(); conn != nil {
			return conn, nil
		}
		select {
		case <-renewed:
		case <-ctx.Done():
			return nil, fmt.Errorf("this broker has no ZooKeeper session: %w", ctx.Err())
		}
	}
}
