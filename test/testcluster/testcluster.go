// Package testcluster runs brokers inside a test's process, where the race detector and the
// leak check see them. To kill or freeze a broker, use localcluster.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// Cluster lasts as long as its test. Broker ids count from 1.
type Cluster struct {
	// ZooKeeper is the connect string.
	ZooKeeper string
	// ZK is a session for looking at znodes.
	ZK *zkmeta.Conn

	t       testing.TB
	log     *logrus.Logger
	shared  map[string]string
	members []*member
}

type member struct {
	addr     string
	settings map[string]string
	running  *broker.Broker
}

// Start runs brokers that have the settings in common. Unless these name a ZooKeeper, the
// cluster gets its own.
func Start(t testing.TB, brokers int, settings map[string]string) *Cluster {
	t.Helper()
	c := &Cluster{ZooKeeper: settings["zookeeper.connect"], t: t, log: testenv.Logger(t)}
	if c.ZooKeeper == "" {
		c.ZooKeeper = zktest.Connect(t)
	}
	c.shared = map[string]string{
		"zookeeper.connect":                c.ZooKeeper,
		"offsets.topic.replication.factor": strconv.Itoa(min(3, max(1, brokers))),
		"group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(c.shared, settings)

	var err error
	c.ZK, err = zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: c.ZooKeeper, CreateChroot: true})
	testenv.Must(t, err)
	t.Cleanup(c.ZK.Close)
	for range brokers {
		c.Add(nil)
	}
	return c
}

// Add starts one more broker, with settings of its own, and returns its id.
func (c *Cluster) Add(settings map[string]string) int32 {
	c.t.Helper()
	id := int32(len(c.members) + 1)
	m := &member{addr: testenv.FreeAddr(c.t)}
	m.settings = map[string]string{
		"broker.id": strconv.Itoa(int(id)),
		"listeners": "PLAINTEXT://" + m.addr,
		"log.dirs":  c.t.TempDir(),
	}
	maps.Copy(m.settings, c.shared)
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
	m, ctx := c.members[id-1], testenv.Context(c.t)
	config, err := broker.NewConfig(m.settings)
	testenv.Must(c.t, err)
	m.running, err = broker.Start(ctx, config, c.log.WithField("broker", id))
	testenv.Must(c.t, err)
	testenv.Must(c.t, m.running.Ready(ctx))
}

// Stop shuts the broker down after it has handed over its partitions.
func (c *Cluster) Stop(id int32) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	c.stop(ctx, id)
}

// Abort shuts the broker down without handing anything over.
func (c *Cluster) Abort(id int32) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	c.stop(ctx, id)
}

func (c *Cluster) stop(ctx context.Context, id int32) {
	c.t.Helper()
	m := c.members[id-1]
	if m.running == nil {
		return
	}
	if err := m.running.Stop(ctx); err != nil {
		c.t.Errorf("stop broker %d: %v", id, err)
	}
	m.running = nil
}

// Addr is where the broker listens.
func (c *Cluster) Addr(id int32) string { return c.members[id-1].addr }

// LogDir is the broker's log.dirs.
func (c *Cluster) LogDir(id int32) string { return c.members[id-1].settings["log.dirs"] }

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

// Client returns a franz-go client, which shares no code with Gregor's own clients.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return testenv.NewClient(c.t, c.Bootstrap(), options...)
}

// CreateTopic returns once every running broker knows a leader for each partition.
func (c *Cluster) CreateTopic(name string, partitions int32, replicationFactor int16, config map[string]string) {
	c.t.Helper()
	ctx := testenv.Context(c.t)
	spec := topics.Spec{Name: name, Partitions: partitions, ReplicationFactor: replicationFactor, Config: config}
	_, err := topics.Create(ctx, c.ZK, spec)
	testenv.Must(c.t, err)
	for _, addr := range c.Bootstrap() {
		testenv.Eventually(c.t, "leaders of "+name+" at "+addr, func() error { return knowsLeaders(ctx, addr, name, partitions) })
	}
}

// Leader waits until the partition has a leader, and returns it.
func (c *Cluster) Leader(topic string, partition int32) (leader int32) {
	c.t.Helper()
	ctx := testenv.Context(c.t)
	testenv.Eventually(c.t, "a leader", func() error {
		state, err := c.ZK.PartitionState(ctx, zkmeta.TopicPartition{Topic: topic, Partition: partition})
		if leader = state.Leader; err == nil && leader == zkmeta.NoLeader {
			return errors.New("the partition is offline")
		}
		return err
	})
	return leader
}

func knowsLeaders(ctx context.Context, addr, topic string, partitions int32) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).Metadata(ctx, topic)
	if err != nil {
		return err
	}
	for partition := range partitions {
		if known, ok := metadata.Topics[topic].Partitions[partition]; !ok || known.Leader < 0 {
			return fmt.Errorf("partition %d has none", partition)
		}
	}
	return nil
}
