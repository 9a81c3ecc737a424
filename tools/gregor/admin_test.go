package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/testcluster"
	"github.com/gregor/gregor/internal/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
)

// operator runs commands against one address of a cluster.
type operator struct {
	t       *testing.T
	address []string
}

func (o operator) try(line string, more ...string) outcome {
	o.t.Helper()
	return gregor(o.t, "", slices.Concat(strings.Fields(line), more, o.address)...)
}

// do requires exit 0 and the phrases.
func (o operator) do(line string, phrases ...string) string {
	o.t.Helper()
	printed := mustGregor(o.t, append(strings.Fields(line), o.address...)...)
	testenv.WantPhrases(o.t, printed, phrases...)
	return printed
}

// await repeats a command until it exits 0 and prints the phrase.
func (o operator) await(line, phrase string) {
	o.t.Helper()
	testenv.Eventually(o.t, line, func() error {
		if got := o.try(line); got.code != exitDone || !strings.Contains(got.stdout, phrase) {
			return fmt.Errorf("no %q in %+v", phrase, got)
		}
		return nil
	})
}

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

func TestReassigningToANewBroker(t *testing.T) {
	bothWays(t, func(o operator, cluster *testcluster.Cluster) {
		o.do("topics --create --topic haha --replica-assignment 1:2,2:1")
		o.await("topics --list", "haha")
		if got := gregor(o.t, "a\nb\n", "produce", "--zookeeper", cluster.ZooKeeper, "--topic", "haha"); got.code != exitDone {
			o.t.Fatal(got.stderr)
		}
		topics := testenv.WriteFile(o.t, "topics.json", "\ufeff{\"topics\": [{\"topic\": \"haha\"}],\r\n \"version\": 1}")
		generate := "reassign-partitions --generate --topics-to-move-json-file " + topics
		o.try(generate+" --broker-list 1,4").wantFailure(o.t, exitFailed, "broker 4 is not running")
		cluster.Add(nil)
		o.await(generate+" --broker-list 3,4", "Proposed")
		proposal := " --reassignment-json-file " + testenv.WriteFile(o.t, "proposal.json", o.do(generate+" --broker-list 3,4 --output json"))

		o.try("reassign-partitions --verify"+proposal).wantFailure(o.t, exitFailed, "2 of 2")
		o.do("reassign-partitions --execute --throttle 1000000"+proposal, `"replicas":[1,2]`)
		o.await("configs --describe --topic haha", "follower.replication.throttled.replicas=0:")
		o.await("reassign-partitions --verify"+proposal, "done")
		o.await("configs --describe --topic haha", "are \n")
		o.await("configs --describe --broker 3", "are \n")
		o.do("consume --topic haha --from-beginning --max-messages 2", "a\n", "b\n")
	})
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
	o.try("configs --alter --add-config producer_byte_rate=1").wantFailure(t, exitFailed, "SCRAM-SHA-256")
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

func TestBadPlanFilesChangeNothing(t *testing.T) {
	for content, phrase := range map[string]string{
		"{\n\"partitions\": [,]}":                                        "line 2",
		`{"partitions":[{"topic":"t","partition":"0"}]}`:                 "partitions.partition cannot be a JSON string",
		`{"partitions":[]}`:                                              "no partitions",
		`{"partitions":[{"topic":"t","replicas":[1]}]}`:                  `no "partition"`,
		`{"partitions":[{"topic":"t","partition":0}]}`:                   "no replicas",
		`{"partitions":[{"topic":"t","partition":0,"replicas":[1,1]}]}`:  "twice",
		`{"partitions":[{"topic":"../t","partition":0,"replicas":[1]}]}`: "../t",
	} {
		file := testenv.WriteFile(t, "plan.json", content)
		gregor(t, "", "reassign-partitions", "--execute", "--reassignment-json-file", file).wantFailure(t, exitFailed, file, phrase)
	}
}

func TestMigrateCommands(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	testenv.Must(t, cluster.ZK.Put(t.Context(), "/consumers/g/offsets/haha/0", []byte("0")))
	o, dir := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}, t.TempDir()
	writing := " --quiet-period 1ms --journal " + dir + "/journal"

	o.do("migrate plan --group-pattern g.* --output json", `"sourceOffset": 0`, `"targetOffset": null`, `"action": "copy"`)
	o.try("migrate verify --all-groups").wantFailure(t, exitFailed, "haha-0", "no offset")
	o.do("migrate apply --group g --topic haha"+writing, "1 copy")
	o.do("migrate verify --group g --bootstrap-server "+cluster.Addr(1), "1 equal")
	o.do("migrate export --all-groups", "/consumers/g/offsets/haha/0:0\n")
	o.do("migrate export --all-groups --from kafka --file " + dir + "/offsets.csv")
	o.do("migrate rollback --journal "+dir+"/journal", "1 remove")
	o.do("migrate import --dry-run --group g --file "+dir+"/offsets.csv", "1 copy")
	o.do("migrate follow --group g --interval 1ms"+writing, "1 equal")
	o.do("migrate cleanup --group g --quiet-period 0s --file "+dir+"/saved.json", "deleted")
	o.do("migrate import --to zookeeper --quiet-period 0s --journal "+dir+"/back --file "+dir+"/saved.json", "1 copy")
	o.do("zk get /consumers/g/offsets/haha/0", "0\n")
}
