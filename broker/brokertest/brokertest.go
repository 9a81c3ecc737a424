// Package brokertest runs a cluster inside a Go test: real brokers on free loopback ports, with
// the keeper in place of ZooKeeper. All of it ends with the test.
//
//	cluster := brokertest.Start(t, brokertest.Config{Brokers: 3})
//	cluster.CreateTopic("orders", 1, 3, nil)
//	cluster.Stop(cluster.Leader("orders", 0))
//
// A method that fails ends the test, so call them from the test's own goroutine.
package brokertest

import (
	"context"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// patience bounds each call. Only a failing test reaches it.
const patience = 2 * time.Minute

// Config describes a cluster.
type Config struct {
	// Brokers is how many to start. With none, Add starts each with settings of its own.
	Brokers int
	// Settings go to every broker, as in server.properties. With zookeeper.connect among them,
	// the cluster uses that ZooKeeper. group.initial.rebalance.delay.ms is 0 unless it is here.
	Settings map[string]string
	// Logger gets what the brokers log. By default their warnings go to the test's output.
	Logger logrus.FieldLogger
}

// Cluster lasts as long as its test. Broker ids count from 1.
type Cluster struct {
	// ZooKeeper is the connect string.
	ZooKeeper string

	t        testing.TB
	log      logrus.FieldLogger
	settings map[string]string
	conn     *zkmeta.Conn
	members  []*member
}

// member is one broker, through all its restarts.
type member struct {
	addr     string
	settings map[string]string
	running  *broker.Broker // nil while it is stopped
}

// Start returns once every broker has joined the cluster.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := &Cluster{ZooKeeper: config.Settings["zookeeper.connect"], t: t, log: config.Logger}
	if c.log == nil {
		warnings := logrus.New()
		warnings.Out, warnings.Level = t.Output(), logrus.WarnLevel
		c.log = warnings
	}
	if c.ZooKeeper == "" {
		running, err := keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true, Logger: c.log})
		c.must(err)
		t.Cleanup(func() { c.must(running.Close()) })
		c.ZooKeeper = running.Addr()
	}
	c.settings = map[string]string{"zookeeper.connect": c.ZooKeeper, "group.initial.rebalance.delay.ms": "0"}
	maps.Copy(c.settings, config.Settings)

	ctx, cancel := withPatience()
	defer cancel()
	var err error
	c.conn, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: c.ZooKeeper, CreateChroot: true, Digest: c.settings["zookeeper.digest"], Logger: c.log})
	c.must(err)
	t.Cleanup(c.conn.Close)
	for range config.Brokers {
		c.Add(nil)
	}
	return c
}

// Add starts one more broker, with settings of its own, and returns its id.
func (c *Cluster) Add(settings map[string]string) int32 {
	c.t.Helper()
	addr, release, err := loopback.FreeAddr()
	c.must(err)
	c.t.Cleanup(func() { c.must(release()) })
	id := int32(len(c.members) + 1)
	m := &member{addr: addr, settings: map[string]string{
		"broker.id": strconv.Itoa(int(id)),
		"listeners": "PLAINTEXT://" + addr,
		"log.dirs":  c.t.TempDir(),
	}}
	maps.Copy(m.settings, c.settings)
	maps.Copy(m.settings, settings)
	c.members = append(c.members, m)
	c.t.Cleanup(func() { c.Abort(id) })
	c.Restart(id)
	return id
}

// Restart stops the broker if it runs, and starts it on the same address and directory.
func (c *Cluster) Restart(id int32) {
	c.t.Helper()
	c.Stop(id)
	m := c.member(id)
	config, err := broker.NewConfig(m.settings)
	c.must(err)
	ctx, cancel := withPatience()
	defer cancel()
	m.running, err = broker.Start(ctx, config, c.log.WithField("broker", id))
	c.must(err)
	c.must(m.running.Ready(ctx))
	m.addr = m.running.Addr() // The settings may have named another.
}

// Stop shuts the broker down after it has handed its partitions to other brokers.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	ctx, cancel := withPatience()
	defer cancel()
	c.stop(ctx, id)
}

// Abort shuts the broker down without handing anything over, so the others must fail over.
func (c *Cluster) Abort(id int32) {
	c.t.Helper()
	ctx, cancel := withPatience()
	cancel()
	c.stop(ctx, id)
}

func (c *Cluster) stop(ctx context.Context, id int32) {
	c.t.Helper()
	m := c.member(id)
	if m.running == nil {
		return
	}
	if err := m.running.Stop(ctx); err != nil {
		c.t.Errorf("stop broker %d: %v", id, err)
	}
	m.running = nil
}

// Addr is the host:port at which clients reach the broker.
func (c *Cluster) Addr(id int32) string {
	c.t.Helper()
	return c.member(id).addr
}

// LogDir is the broker's log.dirs.
func (c *Cluster) LogDir(id int32) string {
	c.t.Helper()
	return c.member(id).settings["log.dirs"]
}

// Bootstrap lists the addresses of the running brokers.
func (c *Cluster) Bootstrap() []string {
	var addrs []string
	for _, m := range c.members {
		if m.running != nil {
			addrs = append(addrs, m.addr)
		}
	}
	return addrs
}

func (c *Cluster) member(id int32) *member {
	c.t.Helper()
	if id < 1 || int(id) > len(c.members) {
		c.t.Fatalf("there is no broker %d: ids count from 1, and the cluster has %d", id, len(c.members))
	}
	return c.members[id-1]
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// withPatience does not start from the test's context, which has ended when clean-ups run.
func withPatience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), patience)
}
