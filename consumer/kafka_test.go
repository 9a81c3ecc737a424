//go:build interop && full

package consumer_test

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/peers"
)

func startKafka(t *testing.T, release peers.Release) site {
	s, settings := site{membership: consumer.CoordinatorMembership}, maps.Clone(quickGroups)
	settings["transaction.state.log.replication.factor"], settings["transaction.state.log.min.isr"] = "1", "1"
	if release != peers.Kafka4 {
		s.zooKeeper, s.membership = peers.StartZooKeeper(t).Addr, consumer.ZooKeeperMembership
		s.zk, settings["zookeeper.connect"] = s.stranger(t), s.zooKeeper
	}
	s.bootstrap = []string{peers.StartKafka(t, release, settings).Addr}
	if release == peers.Kafka08 {
		return s.writing(t, kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	}
	return s.writing(t)
}

func TestFullOnKafka08(t *testing.T) {
	s := startKafka(t, peers.Kafka08)
	keepsPromises(t, s)
	offsetStores(t, s)
	withScala(t, s, peers.Kafka08.Compile(t, "testdata/ScalaMember.java"), consumer.RoundRobin)
}

func TestFullOnKafka39(t *testing.T) {
	s := startKafka(t, peers.Kafka39)
	keepsPromises(t, s)
	keepsPromises(t, s.through(consumer.CoordinatorMembership))
	keepsGroupPromises(t, s)
	timesAndHeaders(t, s)
	transacts(t, s)
}

func TestFullOnKafka4(t *testing.T) {
	s := startKafka(t, peers.Kafka4)
	keepsPromises(t, s)
	keepsGroupPromises(t, s)
	timesAndHeaders(t, s)
	transacts(t, s)
	t.Run("java 3.9", func(t *testing.T) { withJava(t, s, peers.Kafka39) })
}
