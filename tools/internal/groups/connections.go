package groups

import (
	"context"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Connections reaches only what turns out to be needed, so the groups in ZooKeeper can be listed
// while every broker is down. It is not safe for concurrent use.
type Connections struct {
	Config route.Config

	zooKeeper *zkmeta.Conn
	cluster   *route.Cluster
}

// Manage connects to the stores.
func (c *Connections) Manage(ctx context.Context, names []StoreName, remark func(string)) (Manager, error) {
	m := Manager{Logs: c, Remark: remark}
	for _, name := range names {
		store, err := c.open(ctx, name)
		if err != nil {
			return m, err
		}
		m.Stores = append(m.Stores, store)
	}
	if c.Config.ZooKeeper != "" && c.zooKeeper == nil {
		m.CheckOldMembers = func(ctx context.Context, group string) error {
			store, err := c.open(ctx, InZooKeeper)
			if err != nil {
				return err
			}
			return store.CheckInactive(ctx, group)
		}
	}
	return m, nil
}

func (c *Connections) open(ctx context.Context, name StoreName) (_ Store, err error) {
	if name == InKafka {
		err = c.reachBrokers(ctx)
		return NewKafkaStore(c.cluster, c.Config.RequestTimeout), err
	}
	if c.zooKeeper == nil {
		c.zooKeeper, err = zkmeta.Dial(ctx, c.Config.ZooKeeperConfig())
	}
	return ZooKeeperStore{Conn: c.zooKeeper, Timeout: c.Config.RequestTimeout}, err
}

func (c *Connections) reachBrokers(ctx context.Context) (err error) {
	if c.cluster == nil {
		c.cluster, err = route.Open(ctx, c.Config)
	}
	return err
}

// Close ends whichever connections were made.
func (c *Connections) Close() {
	if c.zooKeeper != nil {
		c.zooKeeper.Close()
	}
	if c.cluster != nil {
		c.cluster.Close()
	}
}

// Partitions implements Logs.
func (c *Connections) Partitions(ctx context.Context, topic string) ([]route.Partition, error) {
	if err := c.reachBrokers(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Config.RequestTimeout)
	defer cancel()
	return c.cluster.Partitions(ctx, topic)
}

// ListOffsets implements Logs.
func (c *Connections) ListOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (Offsets, error) {
	if err := c.reachBrokers(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Config.RequestTimeout)
	defer cancel()
	return c.cluster.ListOffsets(ctx, partitions, at)
}
