package main

import (
	"testing"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestFormatsAreShownAndRaised(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 0, nil)
	zktest.Put(t, cluster.ZK, "/controller_epoch", "1") // All that Kafka 0.8 must have left.
	cluster.Add(nil)
	formats := []string{"formats", "--zookeeper", cluster.ZooKeeper}
	testenv.WantPhrases(t, mustGregor(t, formats...), "keeps the formats of Kafka 0.8.2")
	testenv.WantPhrases(t, mustGregor(t, append(formats, "--output", "json")...), `"held_at": "0.8.2"`)
	testenv.WantPhrases(t, mustGregor(t, append(formats, "--raise")...), "never start Kafka 0.8.2")
	testenv.WantEqual(t, "the second time", mustGregor(t, append(formats, "--raise")...), "The cluster is not held to an old release's formats.\n")

	cluster.CreateTopic("t", 1, 1, map[string]string{"message.format.version": "0.10.2"})
	gregor(t, "", append(formats, "--raise")...).wantFailure(t, exitFailed, "still ask for an old format")
	cluster.Add(map[string]string{"inter.broker.protocol.version": "0.9.0.1"})
	testenv.WantPhrases(t, mustGregor(t, formats...), "topic t has message.format.version=0.10.2", "broker 2 has inter.broker.protocol.version=0.9.0.1")
}
