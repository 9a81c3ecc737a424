package console

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// link holds the connections that the console shares. Only watchPartitions makes them, so that
// however many viewers there are, a cluster that is down is dialled once at a time.
type link struct {
	config  route.Config
	routes  atomic.Pointer[route.Cluster]
	session atomic.Pointer[zkmeta.Conn]
}

func (l *link) source() string {
	return strings.TrimSpace(l.config.ZooKeeper + " " + strings.Join(l.config.Bootstrap, ","))
}

func (l *link) usesZooKeeper() bool { return l.config.ZooKeeper != "" }

func (l *link) connectZooKeeper(ctx context.Context) (*zkmeta.Conn, error) {
	if conn := l.session.Load(); conn != nil {
		select {
		case <-conn.Lost():
			conn.Close()
		default:
			return l.zooKeeper()
		}
	}
	conn, err := zkmeta.Dial(ctx, l.config.ZooKeeperConfig())
	l.session.Store(conn)
	return conn, err
}

func (l *link) connectCluster(ctx context.Context) (cluster *route.Cluster, err error) {
	if cluster = l.routes.Load(); cluster == nil {
		cluster, err = route.Open(ctx, l.config)
		l.routes.Store(cluster)
	}
	return cluster, err
}

func (l *link) zooKeeper() (*zkmeta.Conn, error) {
	if !l.usesZooKeeper() {
		return nil, badRequest("this needs a console that was started with --zookeeper")
	}
	if conn := l.session.Load(); conn != nil && conn.Sure() {
		return conn, nil
	}
	return nil, errors.New("there is no connection to ZooKeeper")
}

func (l *link) cluster() (*route.Cluster, error) {
	if cluster := l.routes.Load(); cluster != nil {
		return cluster, nil
	}
	return nil, errors.New("the cluster has not been reached yet")
}

func (l *link) close() {
	if cluster := l.routes.Load(); cluster != nil {
		cluster.Close()
	}
	if conn := l.session.Load(); conn != nil {
		conn.Close()
	}
}

// explain words an error for the page.
func explain(err error) string {
	return clip(strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "no answer in time"))
}
