package mirror

import (
	"context"
	"sync"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/tools/internal/migrate"
	"github.com/gregor/gregor/zkmeta"
)

// sourceZooKeeper is a session that is opened again when it has been lost: a mirror runs for weeks.
type sourceZooKeeper struct {
	config zkmeta.Config

	mu   sync.Mutex
	conn *zkmeta.Conn
}

// use marks each failure as one that may pass, but for a right that is lacking.
func (z *sourceZooKeeper) use(ctx context.Context, do func(*zkmeta.Conn) error) error {
	conn, err := z.session(ctx)
	if err == nil {
		err = do(conn)
	}
	if err == nil || errs.IsAny(err, zkmeta.ErrNoAuth, zkmeta.ErrMalformed) {
		return err
	}
	return migrate.CodeUnavailable.Errorf("%w", err)
}

func (z *sourceZooKeeper) session(ctx context.Context) (conn *zkmeta.Conn, err error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.conn != nil {
		select {
		case <-z.conn.Lost():
			z.conn.Close()
		default:
			return z.conn, nil
		}
	}
	z.conn, err = zkmeta.Dial(ctx, z.config)
	return z.conn, err
}

func (z *sourceZooKeeper) close() {
	if z != nil && z.conn != nil {
		z.conn.Close()
	}
}
