// Package testcluster is brokertest with what only Gregor's own tests need: the ZooKeeper that
// GREGOR_TEST_ZOOKEEPER chooses, a session on it, and a franz-go client. The brokers run in the
// test's process, where the race detector and the leak check see them. To kill or freeze a
// broker, use localcluster.
package testcluster

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/broker/brokertest"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

// Cluster lasts as long as its test. Broker ids count from 1.
type Cluster struct {
	*brokertest.Cluster
	// ZK is a session for looking at znodes.
	ZK *zkmeta.Conn

	t testing.TB
}

// Start runs brokers that have the settings in common. Unless these name a ZooKeeper, the
// cluster gets its own.
func Start(t testing.TB, brokers int, settings map[string]string) *Cluster {
	t.Helper()
	shared := map[string]string{}
	maps.Copy(shared, settings)
	if shared["zookeeper.connect"] == "" {
		shared["zookeeper.connect"] = zktest.Connect(t)
	}
	cluster := brokertest.Start(t, brokertest.Config{Brokers: brokers, Settings: shared, Logger: testenv.Logger(t)})
	return &Cluster{Cluster: cluster, ZK: zktest.Dial(t, zkmeta.Config{Connect: cluster.ZooKeeper}), t: t}
}

// Client returns a franz-go client, which shares no code with Gregor's own clients.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return testenv.NewClient(c.t, c.Bootstrap(), options...)
}
