//go:build interop && full

package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

func startKafkaForGroups(t *testing.T, release peers.Release) (broker *peers.Kafka, viaZooKeeper, viaBrokers groupsTool) {
	settings := map[string]string{"num.partitions": "2", "offsets.topic.num.partitions": "2", "log.retention.hours": "500000"}
	if release != peers.Kafka4 {
		settings["zookeeper.connect"] = peers.StartZooKeeper(t).Addr
	}
	broker = peers.StartKafka(t, release, settings)
	if release == peers.Kafka08 {
		for _, partition := range []string{"0", "1"} {
			kcat := peers.Kcat(t, "-P", "-b", broker.Addr, "-t", "haha", "-p", partition, "-X", "api.version.request=false", "-X", "broker.version.fallback=0.8.2")
			kcat.Stdin = strings.NewReader(strings.Repeat("record\n", 10))
			peers.Output(t, kcat)
		}
	} else {
		fillForGroups(t, append(testenv.ImpatientClient(broker.Addr), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1))...)
	}
	return broker, groupsTool{t, []string{"--zookeeper", settings["zookeeper.connect"]}}, groupsTool{t, []string{"--bootstrap-server", broker.Addr}}
}

func TestFullGroupsOnKafka08(t *testing.T) {
	_, viaZooKeeper, viaBrokers := startKafkaForGroups(t, peers.Kafka08)
	viaZooKeeper.want("--list")
	checkGroupEditing(viaZooKeeper, "zookeeper")
	checkGroupEditing(viaBrokers, "kafka")
	checkStoppedGroupsAreListed(viaBrokers)
	viaBrokers.run("--delete --group edited").wantFailure(t, exitFailed, "before Kafka 1.1")
}

func TestFullGroupsOnKafka39(t *testing.T) {
	broker, viaZooKeeper, viaBrokers := startKafkaForGroups(t, peers.Kafka39)
	for store, tool := range map[string]groupsTool{"zookeeper": viaZooKeeper, "kafka": viaBrokers} {
		checkGroupEditing(tool, store)
		checkGroupTimesAndDeletion(tool, store)
	}
	checkLiveGroup(viaBrokers, broker.Addr)
}

func TestFullGroupsOnKafka4(t *testing.T) {
	broker, _, viaBrokers := startKafkaForGroups(t, peers.Kafka4)
	checkGroupEditing(viaBrokers, "kafka")
	checkGroupTimesAndDeletion(viaBrokers, "kafka")
	checkLiveGroup(viaBrokers, broker.Addr)

	member, err := kgo.NewClient(append(testenv.ImpatientClient(broker.Addr), kgo.ConsumerGroup("new"), kgo.ConsumeTopics("haha"),
		kgo.DisableAutoCommit(), kgo.ServerSideBalancer())...)
	testenv.Must(t, err)
	defer member.Close()
	testenv.Must(t, member.PollFetches(testenv.Context(t)).Err())
	testenv.WantPhrases(t, viaBrokers.want("--describe --group new --state").stdout, "uniform")
	testenv.WantPhrases(t, viaBrokers.want("--describe --group new --members --verbose").stdout, "haha(0,1)")
}
