//go:build interop && full

package topicadmin_test

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/tools/topicadmin"
)

func TestFullOnKafka08ThroughZooKeeper(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t).Addr
	peers.StartKafka(t, peers.Kafka08, map[string]string{"zookeeper.connect": zooKeeper, "delete.topic.enable": "true"})
	topicsLife(t, topicadmin.Cluster{ZooKeeper: zooKeeper}, "orders", 1, func() {})
}

func TestFullOnKafka4ThroughItsBrokers(t *testing.T) {
	topicsLife(t, topicadmin.Cluster{Bootstrap: []string{peers.StartKafka(t, peers.Kafka4, nil).Addr}}, "orders", 1, func() {})
}
