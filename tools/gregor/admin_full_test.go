//go:build interop && full

package main

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
)

func TestFullManagingTopicsOnKafka(t *testing.T) {
	t.Run("3.9 through ZooKeeper", func(t *testing.T) {
		zooKeeper := peers.StartZooKeeper(t).Addr
		peers.StartKafka(t, peers.Kafka39, map[string]string{"zookeeper.connect": zooKeeper})
		operator{t, []string{"--zookeeper", zooKeeper}}.manageTopics()
	})
	t.Run("4 through its brokers", func(t *testing.T) {
		o := operator{t, []string{"--bootstrap-server", peers.StartKafka(t, peers.Kafka4, nil).Addr}}
		o.inspectLogs()
		o.do("topics --delete --topic logs|blank")
		o.manageTopics()
		o.do("topics --describe --at-min-isr-partitions", "axb")
		o.do("reassign-partitions --list", "No partition")
	})
}
