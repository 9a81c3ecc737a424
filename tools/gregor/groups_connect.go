package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// groupsRun is one run of consumer-groups. It connects only to what it turns out to need, so
// the groups in ZooKeeper can be listed while every broker is down.
type groupsRun struct {
	*cli.Context
	config route.Config
	// stores are those that the flags ask for, ZooKeeper first.
	stores []groups.StoreName

	zooKeeper *zkmeta.Conn
	cluster   *route.Cluster
}

func newGroupsRun(c *cli.Context) (*groupsRun, error) {
	config, err := clusterConfig(c, settingSources{bothAddresses: true})
	if err != nil {
		return nil, err
	}
	if timeout := c.Int("timeout"); timeout < 1 || timeout > math.MaxInt32 {
		return nil, usagef(c, "--timeout %d is not a number of milliseconds", timeout)
	}
	config.RequestTimeout = time.Duration(c.Int("timeout")) * time.Millisecond
	r := &groupsRun{Context: c, config: config}
	switch store := groups.StoreName(c.String("store")); {
	case store == groups.InZooKeeper && config.ZooKeeper == "":
		return nil, usagef(c, "--store zookeeper needs --zookeeper")
	case store == groups.InZooKeeper, store == groups.InKafka:
		r.stores = []groups.StoreName{store}
	case c.IsSet("store"):
		return nil, usagef(c, "--store %q is not zookeeper or kafka", store)
	case config.ZooKeeper == "" || c.Bool("new-consumer"):
		r.stores = []groups.StoreName{groups.InKafka}
	case len(config.Bootstrap) == 0:
		r.stores = []groups.StoreName{groups.InZooKeeper}
	default:
		r.stores = []groups.StoreName{groups.InZooKeeper, groups.InKafka}
	}
	return r, nil
}

func (r *groupsRun) ctx() context.Context { return r.Context.Context }

func (r *groupsRun) close() {
	if r.zooKeeper != nil {
		r.zooKeeper.Close()
	}
	if r.cluster != nil {
		r.cluster.Close()
	}
}

// tell prints a remark, apart from the results.
func (r *groupsRun) tell(format string, args ...any) {
	fmt.Fprintf(r.App.ErrWriter, format+"\n", args...)
}

func (r *groupsRun) openZooKeeper() (store groups.ZooKeeperStore, err error) {
	if r.zooKeeper == nil {
		r.zooKeeper, err = zkmeta.Dial(r.ctx(), r.config.ZooKeeperConfig())
	}
	return groups.ZooKeeperStore{Conn: r.zooKeeper, Timeout: r.config.RequestTimeout}, err
}

func (r *groupsRun) openKafka() (store groups.KafkaStore, err error) {
	if r.cluster == nil {
		r.cluster, err = route.Open(r.ctx(), r.config)
	}
	return groups.KafkaStore{Cluster: r.cluster, Timeout: r.config.RequestTimeout}, err
}

// openStores connects, and says where it looks: the same name may be another group in the other store.
func (r *groupsRun) openStores() (stores []groups.Store, err error) {
	for _, name := range r.stores {
		var store groups.Store
		where := "ZooKeeper, under /consumers"
		if name == groups.InZooKeeper {
			store, err = r.openZooKeeper()
		} else {
			store, err = r.openKafka()
			where = "Kafka, in " + kafka.OffsetsTopic
		}
		if err != nil {
			return nil, err
		}
		r.tell("Store: %s.", where)
		stores = append(stores, store)
	}
	return stores, nil
}

func (r *groupsRun) openStoreToChange() (groups.Store, error) {
	if len(r.stores) > 1 {
		return nil, usagef(r.Context, "with both addresses, say which to change: --store zookeeper or --store kafka")
	}
	stores, err := r.openStores()
	if err != nil {
		return nil, err
	}
	return stores[0], nil
}

// checkNoOldMembers looks, if it can, for pre-0.9 members that commit to Kafka. The coordinator
// does not know of them.
func (r *groupsRun) checkNoOldMembers(name string) error {
	if r.config.ZooKeeper == "" || slices.Contains(r.stores, groups.InZooKeeper) {
		return nil
	}
	store, err := r.openZooKeeper()
	if err != nil {
		return err
	}
	return store.CheckInactive(r.ctx(), name)
}

// Partitions implements groups.Logs.
func (r *groupsRun) Partitions(ctx context.Context, topic string) ([]route.Partition, error) {
	if _, err := r.openKafka(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.RequestTimeout)
	defer cancel()
	return r.cluster.Partitions(ctx, topic)
}

// ListOffsets implements groups.Logs.
func (r *groupsRun) ListOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (groups.Offsets, error) {
	if _, err := r.openKafka(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.RequestTimeout)
	defer cancel()
	return r.cluster.ListOffsets(ctx, partitions, at)
}
