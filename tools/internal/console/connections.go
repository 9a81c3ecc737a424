package console

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/zkmeta"
)

// connections are those to ZooKeeper and to the brokers, which all viewers share.
// Only watchPartitions makes them, so that a cluster that is down is dialled once at a time.
type connections struct {
	config route.Config
	// zooKeeperForUsers is the address to show. Under a trace, the config has one that is the console's alone.
	zooKeeperForUsers string
	routes            atomic.Pointer[route.Cluster]
	session           atomic.Pointer[zkmeta.Conn]
}

func (c *connections) source() string {
	return strings.TrimSpace(c.zooKeeperForUsers + " " + strings.Join(c.config.Bootstrap, ","))
}

func (c *connections) usesZooKeeper() bool { return c.config.ZooKeeper != "" }

func (c *connections) connectZooKeeper(ctx context.Context) (*zkmeta.Conn, error) {
	if conn := c.session.Load(); conn != nil {
		select {
		case <-conn.Lost():
			conn.Close()
		default:
			return c.zooKeeper()
		}
	}
	conn, err := zkmeta.Dial(ctx, c.config.ZooKeeperConfig())
	c.session.Store(conn)
	return conn, err
}

func (c *connections) connectCluster(ctx context.Context) (cluster *route.Cluster, err error) {
	if cluster = c.routes.Load(); cluster == nil {
		cluster, err = route.Open(ctx, c.config)
		c.routes.Store(cluster)
	}
	return cluster, err
}

func (c *connections) zooKeeper() (*zkmeta.Conn, error) {
	if !c.usesZooKeeper() {
		return nil, badRequest("this needs a console that was started with --zookeeper")
	}
	if conn := c.session.Load(); conn != nil && conn.Sure() {
		return conn, nil
	}
	return nil, errors.New("there is no connection to ZooKeeper")
}

func (c *connections) cluster() (*route.Cluster, error) {
	if cluster := c.routes.Load(); cluster != nil {
		return cluster, nil
	}
	return nil, errors.New("the cluster has not been reached yet")
}

func (c *connections) close() {
	if cluster := c.routes.Load(); cluster != nil {
		cluster.Close()
	}
	if conn := c.session.Load(); conn != nil {
		conn.Close()
	}
}

// explain words an error for the page.
func explain(err error) string {
	return clip(strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "no answer in time"))
}
