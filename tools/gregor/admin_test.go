package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
)

func bothWays(t *testing.T, test func(operator, *testcluster.Cluster)) {
	t.Parallel()
	for _, flag := range []string{"--zookeeper", "--bootstrap-server"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			cluster := testcluster.Start(t, 3, nil)
			address := map[string]string{"--zookeeper": cluster.ZooKeeper, "--bootstrap-server": cluster.Addr(1)}[flag]
			test(operator{t, []string{flag, address}}, cluster)
		})
	}
}

// manageTopics needs only one broker, with id 1.
func (o operator) manageTopics() {
	o.do("topics --create --topic a.b --partitions 2 --replication-factor 1 --config cleanup.policy=compact,delete", "Created topic a.b.")
	o.do("topics --create --topic axb --replica-assignment 1")
	o.do("topics --create --topic axb --if-not-exists")
	o.try("topics --create --topic axb").wantFailure(o.t, exitFailed, "already exists")
	o.try("topics --create --topic wide --replication-factor 9").wantFailure(o.t, exitFailed, "9")
	o.try("topics --create --topic odd --config retention.ms=soon").wantFailure(o.t, exitFailed, "retention.ms")
	o.try("topics --describe --topic missing").wantFailure(o.t, exitFailed, "does not exist")
	o.await("topics --list --output json", "[\n  \"a.b\",\n  \"axb\"\n]")

	o.do("topics --alter --topic axb --partitions 2 --replica-assignment 1,1 --config retention.ms=5000")
	o.await("topics --describe --topic axb", "PartitionCount: 2\tReplicationFactor: 1\tConfigs: retention.ms=5000\n")
	o.await("topics --describe --topic axb", "Partition: 1\tLeader: 1\tReplicas: 1\tIsr: 1\tOsr: \n")
	o.try("topics --alter --topic axb --partitions 1").wantFailure(o.t, exitFailed, "2")

	o.do("configs --alter --topic axb --add-config cleanup.policy=[compact,delete],segment.ms=9000 --delete-config retention.ms")
	o.await("configs --describe --entity-type topics --entity-name axb", "are cleanup.policy=compact,delete,segment.ms=9000\n")
	o.do("configs --alter --broker 1 --add-config leader.replication.throttled.rate=1000")
	o.await("configs --describe --entity-type brokers", "'1' are leader.replication.throttled.rate=1000\n")

	o.do("topics --delete --topic a.b", "Deleted topic a.b.") // A name is not an expression, so axb stays.
	o.await("topics --list --output json", "[\n  \"axb\"\n]")
	o.do("topics --delete --topic nothing.* --if-exists")
}

func TestManagingTopics(t *testing.T) {
	bothWays(t, func(o operator, _ *testcluster.Cluster) { o.manageTopics() })
}

func TestOutOfSyncReplicasAndPreferredLeaders(t *testing.T) {
	bothWays(t, func(o operator, cluster *testcluster.Cluster) {
		o.do("topics --create --topic haha --replica-assignment 2:1:3,1:3:2")
		o.do("topics --create --topic lone --replica-assignment 2")
		cluster.Stop(2)
		o.await("topics --describe --under-replicated-partitions", "Partition: 0\tLeader: 1\tReplicas: 2,1,3\tIsr: 1,3\tOsr: 2\n")
		o.await("topics --describe --unavailable-partitions", "lone")
		var unavailable []admin.Topic
		testenv.Must(o.t, json.Unmarshal([]byte(o.do("topics --describe --unavailable-partitions --output json")), &unavailable))
		if len(unavailable) != 1 || unavailable[0].Partitions[0].Leader != -1 {
			o.t.Errorf("unavailable: %+v", unavailable)
		}
		o.try("preferred-replica-election").wantFailure(o.t, exitFailed, "2 partitions")

		cluster.Restart(2)
		o.await("topics --describe --under-replicated-partitions --output json", "[]\n")
		o.await("preferred-replica-election", "")
		o.await("topics --describe --topic haha", "Partition: 0\tLeader: 2")
	})
}

func TestPartitionsAtAndUnderTheirMinimumISR(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 2, map[string]string{"min.insync.replicas": "2"})
	o := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	o.do("topics --create --topic strict --replica-assignment 1:2")
	o.do("topics --create --topic lax --replica-assignment 1:2 --config min.insync.replicas=1")
	wantOnly := func(filter, topic string) {
		t.Helper()
		o.await("topics --describe "+filter, topic)
		if got := o.do("topics --describe " + filter); strings.Count(got, "\n") != 1 {
			t.Errorf("%s shows more than %s:\n%s", filter, topic, got)
		}
	}
	wantOnly("--at-min-isr-partitions", "strict")
	o.do("topics --describe --under-min-isr-partitions --output json", "[]\n")
	cluster.Stop(2)
	wantOnly("--under-min-isr-partitions", "strict")
	o.await("topics --describe --at-min-isr-partitions", "lax")
}

func TestTheZooKeeperFlagOutranksBrokersInAFile(t *testing.T) {
	t.Parallel()
	file := testenv.WriteFile(t, "client.properties", "bootstrap.servers="+testenv.FreeAddr(t))
	o := operator{t, []string{"--zookeeper", testcluster.Start(t, 1, nil).ZooKeeper, "--command-config", file}}
	o.do("topics --create --topic haha")
	mustProduce(t, "one\n", append(o.address, "--topic", "haha")...)
	o.do("consume --topic haha --from-beginning --max-messages 1", "one\n")
}

func TestBrokersWithoutAdminRequestsPointToZooKeeper(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"gregor.era": "0.8"})
	gregor(t, "", "topics", "--create", "--topic", "t", "--bootstrap-server", cluster.Addr(1)).wantFailure(t, exitFailed, "with --zookeeper")
}

func TestScramUsersAreManagedWithoutKafkasTools(t *testing.T) {
	t.Parallel()
	secured := testenv.FreeAddr(t)
	cluster := testcluster.Start(t, 0, nil)
	cluster.Add(map[string]string{
		"listeners": "PLAINTEXT://" + testenv.FreeAddr(t) + ",SASL_PLAINTEXT://" + secured, "sasl.enabled.mechanisms": "SCRAM-SHA-512",
	})
	login := testenv.WriteFile(t, "client.properties", `security.protocol=SASL_PLAINTEXT
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=ScramLoginModule required username="bob 1@example.org" password="a,b=c";`)
	bob := operator{t, []string{"--bootstrap-server", secured, "--command-config", login}}
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper, "--entity-type", "users", "--entity-name", "bob 1@example.org"}}

	o.try("configs --alter --add-config SCRAM-SHA-512=secret").wantFailure(t, exitFailed, "[password=")
	o.try("configs --alter --add-config request_percentage=1").wantFailure(t, exitFailed, "SCRAM-SHA-256")
	o.do("configs --alter --add-config SCRAM-SHA-512=[iterations=8192,password=a,b=c]")
	bob.await("configs --describe --all --broker 1", "num.partitions=1")
	if got := mustGregor(t, "configs", "--describe", "--entity-type", "users", "--zookeeper", cluster.ZooKeeper); got != "Configs for user 'bob 1@example.org' are SCRAM-SHA-512=iterations=8192\n" {
		t.Errorf("described as %q", got)
	}
	o.do("configs --alter --delete-config SCRAM-SHA-512")
	testenv.Eventually(t, "the login to be refused", func() error {
		if bob.try("topics --list").code == exitDone {
			return errors.New("it was accepted")
		}
		return nil
	})
}
