package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/admin"
	"github.com/gregor/gregor/zkmeta"
)

func (o operator) want(line, printed string) {
	o.t.Helper()
	testenv.WantEqual(o.t, line, o.do(line), printed)
}

// inspectLogs needs only one broker, with id 1, of Kafka 3.0 or later.
func (o operator) inspectLogs() {
	o.do("topics --create --topic logs --replica-assignment 1")
	o.do("topics --create --topic blank --replica-assignment 1,1,1")
	mustProduce(o.t, "a\nb\nc\n", append(o.address, "--topic", "logs")...)
	o.want("get-offsets", "blank:0:0\nblank:1:0\nblank:2:0\nlogs:0:3\n")
	o.want("get-offsets --topic b.* --partitions 0,2", "blank:0:0\nblank:2:0\n")
	o.want("get-offsets --topic-partitions blank:1-2,logs --time 1", "logs:0:0\n")
	o.do("get-offsets --topic logs --time max-timestamp", "logs:0:")
	o.try("get-offsets --topic logs --partitions 1").wantFailure(o.t, exitFailed, "partition 1")
	o.try("get-offsets --topic absent").wantFailure(o.t, exitFailed, "does not exist")

	deletion := func(entries string) string {
		return "delete-records --offset-json-file " + testenv.WriteFile(o.t, "offsets.json", "\ufeff{\"version\":1,\r\n\"partitions\":["+entries+"]}")
	}
	const logs = `{"topic":"logs","partition":0`
	o.try(deletion(logs+`}`)).wantFailure(o.t, exitFailed, `needs an "offset"`)
	o.try(deletion(logs+`,"offset":9}`)).wantFailure(o.t, exitFailed, "ends before offset 9")
	o.try(deletion(logs+`,"offset":2},{"topic":"typo","partition":0,"offset":1}`)).wantFailure(o.t, exitFailed, "typo")
	o.want(deletion(logs+`,"offset":1}`), "partition: logs-0\tlow_watermark: 1\n")
	o.want("get-offsets --topic logs --time -2", "logs:0:1\n")
	o.want("simple-consumer-shell --topic logs --no-wait-at-logend", "b\nc\n")
	o.try("simple-consumer-shell --topic logs --offset 0").wantFailure(o.t, exitFailed, "logs-0 at offset 0")

	var sizes struct{ Brokers []admin.BrokerDirs }
	testenv.Must(o.t, json.Unmarshal([]byte(strings.Split(o.do("log-dirs --describe --topic-list logs --broker-list 1"), "\n")[2]), &sizes))
	if replicas := sizes.Brokers[0].Dirs[0].Replicas; len(sizes.Brokers) != 1 || len(replicas) != 1 || replicas[0].Partition != "logs-0" || replicas[0].Bytes == 0 {
		o.t.Errorf("log-dirs gave %+v", sizes)
	}
	o.try("log-dirs --describe --broker-list 1,7").wantFailure(o.t, exitFailed, "broker 7 is not running")
	o.do("broker-api-versions", " (id: 1 rack: null) -> (\n\tProduce(0): 0 to ", "\tApiVersions(18): 0 to ")
	o.do("leader-election --election-type PREFERRED --topic logs --partition 0", "led by its preferred")
	o.do("leader-election --election-type unclean --all-topic-partitions", "has a leader")
}

func TestInspectingLogs(t *testing.T) {
	bothWays(t, func(o operator, _ *testcluster.Cluster) { o.inspectLogs() })
}

func TestElectionsAndReadingOneReplica(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 3, map[string]string{"auto.leader.rebalance.enable": "false"})
	o := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	o.do("topics --create --topic t --replica-assignment 2:3")
	mustProduce(t, "k:a\nk:b\nk:c\n", append(o.address, "--topic", "t", "--property", "parse.key=true", "--property", "key.separator=:")...)
	o.want("simple-consumer-shell --topic t --replica 3 --offset 1 --max-messages 2 --print-offsets --property print.key=true --skip-message-on-error",
		"next offset = 2\nk\tb\nnext offset = 3\nk\tc\n")
	o.try("simple-consumer-shell --topic t --replica 1").wantFailure(t, exitFailed, "broker 1 has no replica")
	o.want("get-offsets --topic t --offsets 5", "t:0:3,0\n")

	cluster.Stop(2)
	cluster.Restart(2)
	o.await("topics --describe --under-replicated-partitions --output json", "[]\n")
	o.await("leader-election --election-type preferred --all-topic-partitions", "")
	o.await("topics --describe --topic t", "Leader: 2")

	cluster.Stop(3)
	o.await("topics --describe --topic t", "Isr: 2\t")
	cluster.Stop(2)
	cluster.Restart(3)
	o.await("topics --describe --unavailable-partitions", "Topic: t")
	o.await("leader-election --election-type unclean --topic t --partition 0", "(UNCLEAN) for partition t-0")
	o.await("topics --describe --topic t", "Leader: 3")
}

func TestConsumerOffsetChecker(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "1"})
	cluster.CreateTopic("t", 3, 1, nil)
	writer := cluster.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for i := range int32(15) {
		testenv.Must(t, writer.ProduceSync(testenv.Context(t), &kgo.Record{Topic: "t", Partition: i % 3}).FirstErr())
	}
	for path, data := range map[string]string{"offsets/t/0": "1", "offsets/t/1": "2", "offsets/gone/0": "7"} {
		zktest.Put(t, cluster.ZK, "/consumers/g/"+path, data)
	}
	testenv.Must(t, cluster.ZK.Multi(t.Context(), zkmeta.EphemeralOp("/consumers/g/owners/t/1", []byte("g_host-0"))))
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	check := func(flags, want string) {
		t.Helper()
		testenv.WantEqual(t, flags, strings.Join(strings.Fields(o.do("consumer-offset-checker --group g "+flags)), " "),
			"Group Topic Pid Offset logSize Lag Owner "+want)
	}
	check("", "g t 0 1 5 4 none g t 1 2 5 3 g_host-0 g t 2 unknown 5 unknown none")
	o.want("topics --list", "t\n")

	testenv.Must(t, cluster.ZK.DeleteTree(t.Context(), "/consumers/g/owners"))
	o.do("consumer-groups --store kafka --reset-offsets --group g --topic t:1 --to-offset 4 --execute")
	check("--topic t --broker-info", "g t 0 1 5 4 none g t 1 4 5 1 none g t 2 unknown 5 unknown none BROKER INFO 1 -> "+cluster.Addr(1))
	o.try("consumer-offset-checker --group nobody").wantFailure(t, exitFailed, "no such group")
	o.try("consumer-offset-checker --group g --topic gone").wantFailure(t, exitFailed, "gone")
}

func TestFlagsOfOldTutorialsWork(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	o := operator{t, []string{"--broker-list", cluster.Addr(1)}}
	mustProduce(t, "first\n", append(o.address, "--topic", "t", "--new-producer")...)
	o.do("producer-perf-test --topics t --messages 9 --message-size 20 --compression-codec 2 --request-num-acks -1 --new-producer", "9 records sent")
	o.want("consume --topic t --from-beginning --max-messages 1 --skip-message-on-error", "first\n")
	o.want("get-offsets --topic t --time -1 --max-wait-ms 1000", "t:0:10\n")
	testenv.WantPhrases(t, strings.ToLower(mustGregor(t, "dump-log", cluster.LogDir(1)+"/t-0")), "snappy")
}

func TestWhatIsNotOfferedNamesWhatToUse(t *testing.T) {
	for args, want := range map[string]string{
		"consume --topic t --delete-consumer-offsets":                "`gregor consumer-groups --delete",
		"produce --topic t --queue-size 10":                          "use --max-memory-bytes",
		"producer-perf-test --print-metrics":                         "Prometheus",
		"consumer-perf-test --print-metrics":                         "--show-detailed-stats",
		"producer-perf-test --threads 8 --batch-size=200":            "for more load; --batch-size is not offered: use --producer-props",
		"bin/kafka-server-start.sh config/server.properties":         "`gregor broker",
		"kafka-mirror-maker --whitelist t":                           "`gregor mirror`",
		"zookeeper-shell.sh localhost:2181":                          "`gregor zookeeper-shell`",
		"kafka-run-class.sh kafka.tools.GetOffsetShell --topic t":    "`gregor get-offsets`",
		"kafka-run-class.sh kafka.tools.ExportZkOffsets --zkconnect": "`gregor migrate export`",
		"kafka.tools.DumpLogSegments":                                "`gregor dump-log`",
		"get-offsets --time yesterday":                               "earliest (-2)",
		"get-offsets --partitions 0:1":                               "not a partition",
		"leader-election --election-type unclean --topic t":          "go together",
		"log-dirs --broker-list localhost:9092":                      "--bootstrap-server",
		"zookeeper-shell ls /":                                       "address first",
		"forward 9092":                                               "PORT=HOST:PORT",
	} {
		gregor(t, "", strings.Fields(args)...).wantFailure(t, exitUsage, want)
	}
}

func TestAdviceIsGivenOnlyForWhatIsMissing(t *testing.T) {
	app := newApp()
	for name, flags := range oldFlags {
		for flag := range flags {
			if _, err := findFlag(app.Command(name).Flags, flag); err == nil {
				t.Errorf("%s takes --%s", name, flag)
			}
		}
	}
	for script := range oldScripts {
		if app.Command(script) != nil {
			t.Errorf("%s is a command", script)
		}
	}
	for class, name := range classCommands {
		if app.Command(name) == nil {
			t.Errorf("%s leads to %s, which is no command", class, name)
		}
	}
}

func TestALinkNamedAfterAScriptStandsInForIt(t *testing.T) {
	for typed, want := range map[string]string{
		"/usr/bin/kafka-topics.sh --list":                      "topics --list",
		"zookeeper-shell zk ls /":                              "zookeeper-shell zk ls /",
		"kafka-run-class kafka.tools.GetOffsetShell --time -1": "get-offsets --time -1",
		"kafka-run-class.sh my.Own":                            "run-class my.Own",
		"kafka-gregor topics":                                  "topics",
		"/opt/broker topics":                                   "topics",
	} {
		if words := strings.Fields(typed); !slices.Equal(argumentsAs(words[0], words[1:]), strings.Fields(want)) {
			t.Errorf("%s runs %q, want %s", typed, argumentsAs(words[0], words[1:]), want)
		}
	}
}

func TestBrokersMayComeFromAFileAndJunkIsNoBroker(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	zktest.Put(t, cluster.ZK, "/brokers/ids/9", "junk")
	operator{t, []string{"--zookeeper", cluster.ZooKeeper}}.do("topics --create --topic a")
	o := operator{t, []string{"--command-config", testenv.WriteFile(t, "producer.properties", "metadata.broker.list="+cluster.Addr(1))}}
	o.do("topics --create --topic b")
	o.await("topics --describe --at-min-isr-partitions --topic a", "Replicas: 1\t")
	mustProduce(t, "x\n", append(o.address, "--topic", "b")...)
	o.want("consume --topic b --from-beginning --max-messages 1", "x\n")
}

func TestCommandsLogInByTheJAASFileInKafkaOpts(t *testing.T) {
	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	cluster, secured := testcluster.Start(t, 0, nil), testenv.FreeAddr(t)
	cluster.Add(map[string]string{
		"listeners": "PLAINTEXT://" + testenv.FreeAddr(t) + ",SASL_PLAINTEXT://" + secured, "sasl.jaas.config": module + `user_bob="secret";`,
	})
	o := operator{t, []string{"--bootstrap-server", secured, "--command-config", testenv.WriteFile(t, "client.properties", "security.protocol=SASL_PLAINTEXT")}}
	o.try("topics --list").wantFailure(t, exitFailed, "sasl.jaas.config")
	file := testenv.WriteFile(t, "jaas.conf", fmt.Sprintf(`KafkaClient { %s username="bob" password="secret"; };`, module))
	t.Setenv("KAFKA_OPTS", "-Djava.security.auth.login.config="+file)
	o.do("topics --list")
}
