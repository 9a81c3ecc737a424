package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// groupsRun is one run of consumer-groups.
type groupsRun struct {
	*cli.Context
	connections groups.Connections
	// stores are those that the flags ask for, ZooKeeper first.
	stores []groups.StoreName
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
	r := &groupsRun{Context: c, connections: groups.Connections{Config: config}}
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

func (r *groupsRun) choice() groups.Choice {
	return groups.Choice{Names: r.StringSlice("group"), All: r.Bool("all-groups")}
}

// manage connects, and says where it looks: the same name may be another group in the other store.
func (r *groupsRun) manage() (groups.Manager, error) {
	manager, err := r.connections.Manage(r.ctx(), r.stores, func(remark string) { fmt.Fprintln(r.App.ErrWriter, remark) })
	where := map[groups.StoreName]string{groups.InZooKeeper: "ZooKeeper, under /consumers", groups.InKafka: "Kafka, in " + kafka.OffsetsTopic}
	for _, store := range manager.Stores {
		manager.Remark("Store: " + where[store.Name()] + ".")
	}
	return manager, err
}

func (r *groupsRun) manageOneStore() (groups.Manager, error) {
	if len(r.stores) > 1 {
		return groups.Manager{}, usagef(r.Context, "with both addresses, say which to change: --store zookeeper or --store kafka")
	}
	return r.manage()
}
