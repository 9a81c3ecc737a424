//go:build interop

package controller_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

const (
	topicCommand    = "org.apache.kafka.tools.TopicCommand"
	configCommand   = "kafka.admin.ConfigCommand"
	reassignCommand = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
	electionCommand = "org.apache.kafka.tools.LeaderElectionCommand"
)

// tool runs one of Kafka 3.9's commands, and checks that it prints each of the phrases.
func (c cluster) tool(class, args string, phrases ...string) {
	c.t.Helper()
	output := peers.Output(c.t, peers.Kafka39.Java(c.t, class, append(strings.Fields(args), "--bootstrap-server", c.Addr(1))...))
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(output), " "), phrase) {
			c.t.Fatalf("%s %s does not print %q:\n%s", class, args, phrase, output)
		}
	}
}

func (c cluster) config(entity zkmeta.Entity) map[string]string {
	config, err := c.ZK.Config(testenv.Context(c.t), entity)
	testenv.Must(c.t, err)
	return config
}

func TestInteropKafkasTopicAndConfigCommands(t *testing.T) {
	c := startCluster(t, 2, nil)
	c.tool(topicCommand, "--create --topic t --replica-assignment 2:1 --config retention.ms=86400000", "Created topic t.")
	c.tool(topicCommand, "--alter --topic t --partitions 2")
	c.tool(configCommand, "--alter --topic t --add-config segment.bytes=4096,cleanup.policy=[compact,delete] --delete-config retention.ms", "Completed updating")
	c.tool(topicCommand, "--describe --topic t", "TopicId: "+c.topicID("t").String(), "PartitionCount: 2 ReplicationFactor: 2",
		"segment.bytes=4096", "Partition: 0 Leader: 2 Replicas: 2,1 Isr: 2,1", "Partition: 1 Leader: 1 Replicas: 1,2")
	expect(t, "settings", c.config(zkmeta.TopicEntity("t")), map[string]string{"segment.bytes": "4096", "cleanup.policy": "compact,delete"})

	c.tool(configCommand, "--alter --broker 2 --add-config log.retention.ms=1000000", "Completed updating")
	c.tool(configCommand, "--describe --broker 2", "log.retention.ms=1000000 sensitive=false synonyms={DYNAMIC_BROKER_CONFIG:log.retention.ms=1000000")
	c.tool(topicCommand, "--delete --topic t")
	c.awaitHolders(t0, 2)
}

func TestInteropKafkasReassignmentAndElectionCommands(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2]}}`)
	c.produce(t0, 0, 100)
	plan := "--reassignment-json-file " + testenv.WriteFile(t, "plan.json", `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3,2]}]}`)

	c.tool(reassignCommand, "--execute --throttle 1000000 "+plan, "Successfully started partition reassignment for t-0")
	expect(t, "throttle", c.config(zkmeta.BrokerEntity(3))["follower.replication.throttled.rate"], "1000000")
	expect(t, "throttled replicas", c.config(zkmeta.TopicEntity("t"))["follower.replication.throttled.replicas"], "0:3")
	c.await(t0, "leader 3, isr [2 3], replicas [3 2]")
	c.tool(reassignCommand, "--verify "+plan, "Reassignment of partition t-0 is completed")
	expect(t, "throttles left", len(c.config(zkmeta.BrokerEntity(3)))+len(c.config(zkmeta.TopicEntity("t"))), 0)

	c.Restart(3)
	c.await(t0, "leader 2, isr [2 3], replicas [3 2]")
	c.tool(electionCommand, "--election-type preferred --all-topic-partitions", "Successfully completed leader election (PREFERRED) for partitions t-0")
	c.expectRecords(t0, 100)
}

// Every znode and field of our own is there when Kafka takes over.
func TestInteropKafkaStartsOnOurZnodes(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"unclean.leader.election.enable": "true"})
	ctx := testenv.Context(t)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,1]}}`)
	c.CreateTopic("doomed", 1, 2, nil)
	c.produce(t0, 0, 10)
	c.Stop(1)
	c.Stop(2)
	c.Restart(1)
	c.await(t0, "leader 1, isr [1], replicas [2 1]")
	deleted, err := c.admin().DeleteTopic(ctx, "doomed")
	testenv.Must(t, errors.Join(err, deleted.Err))
	state, err := c.ZK.PartitionState(ctx, t0)
	testenv.Must(t, err)
	expect(t, "unclean epoch", state.UncleanEpoch, state.LeaderEpoch)
	id := c.topicID("t")
	c.Stop(1)

	successor := peers.StartKafka(t, peers.Kafka39, map[string]string{"zookeeper.connect": c.ZooKeeper, "broker.id": "1", "log.dirs": c.LogDir(1)})
	client, err := kgo.NewClient(testenv.ImpatientClient(successor.Addr)...)
	testenv.Must(t, err)
	defer client.Close()
	testenv.Eventually(t, "Kafka to lead", func() error {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, "t")
		if end := ends["t"][0]; err == nil && end.Offset != 10 {
			return fmt.Errorf("the log ends at %+v", end)
		}
		return err
	})
	expect(t, "topic id", c.topicID("t"), id)
	successor.Kill()
}
