//go:build interop && full

package broker_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// quickstart is era 0.8 on Kafka 0.8's stock server.properties, with free ports and directories of the test's.
type quickstart struct {
	t         *testing.T
	zooKeeper string
	brokers   []lone
}

func (q *quickstart) addBroker() {
	stock, err := settings.ParsePairs(strings.Fields(stockOf08))
	testenv.Must(q.t, err)
	b, err := tryStart(q.t, with(stock, values{
		"gregor.era": "0.8", "broker.id": fmt.Sprint(len(q.brokers)), "port": "0", "log.dirs": q.t.TempDir(), "zookeeper.connect": q.zooKeeper,
	}))
	testenv.Must(q.t, err)
	q.brokers = append(q.brokers, b)
}

// run runs what one of Kafka 0.8's scripts does. ZK and BROKER stand for the addresses.
func (q *quickstart) run(input, commandLine string) string {
	q.t.Helper()
	words := strings.Fields(strings.NewReplacer("ZK", q.zooKeeper, "BROKER", q.brokers[0].Addr()).Replace(commandLine))
	cmd := peers.Kafka08.Java(q.t, "kafka."+words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(input)
	return peers.Output(q.t, cmd)
}

func TestFullTheQuickstartAndToolsOfKafka08WorkInItsEra(t *testing.T) {
	q := &quickstart{t: t, zooKeeper: peers.StartZooKeeper(t).Addr}
	const lines = "This is a message\nThis is another message\n"
	q.addBroker()
	q.run("", "admin.TopicCommand --create --zookeeper ZK --replication-factor 1 --partitions 1 --topic test")
	testenv.WantEqual(t, "the topics", q.run("", "admin.TopicCommand --list --zookeeper ZK"), "test\n")
	q.run(lines, "tools.ConsoleProducer --broker-list BROKER --topic test")
	testenv.WantEqual(t, "the messages", q.run("", "tools.ConsoleConsumer --zookeeper ZK --topic test --from-beginning --max-messages 2"), lines)

	q.addBroker()
	q.addBroker()
	// The assignment is given, so that the leader is the broker that the quickstart kills.
	q.run("", "admin.TopicCommand --create --zookeeper ZK --replica-assignment 1:2:0 --topic my-replicated-topic --config index.interval.bytes=10")
	dialRaw(t, q.brokers[0].Addr()).create("my-replicated-topic")
	const describe = "admin.TopicCommand --describe --zookeeper ZK --topic my-replicated-topic"
	testenv.WantPhrases(t, q.run("", describe), "ReplicationFactor:3", "Leader: 1\tReplicas: 1,2,0\tIsr: 1,2,0")
	q.run(lines, "tools.ConsoleProducer --broker-list BROKER --topic my-replicated-topic --request-required-acks -1")
	q.run(lines, "tools.ConsoleProducer --broker-list BROKER --topic my-replicated-topic --request-required-acks -1 --compression-codec gzip")
	q.wantToolsToWork(lines + lines)

	testenv.Must(t, q.brokers[1].abort())
	const consume = "tools.ConsoleConsumer --zookeeper ZK --from-beginning --topic my-replicated-topic --max-messages 4"
	testenv.WantEqual(t, "the messages after the kill", q.run("", consume), lines+lines)
	testenv.WantPhrases(t, q.run("", describe), "Leader: 2\tReplicas: 1,2,0\tIsr: 2,0")
	q.run("", "admin.TopicCommand --delete --zookeeper ZK --topic test")
	testenv.WantPhrases(t, q.run("", "admin.TopicCommand --list --zookeeper ZK"), "test - marked for deletion")
}

func (q *quickstart) wantToolsToWork(lines string) {
	t := q.t
	const shell = "tools.SimpleConsumerShell --broker-list BROKER --topic my-replicated-topic --partition 0 --max-messages 4"
	testenv.WantEqual(t, "the leader's messages", q.run("", shell), lines)
	testenv.WantEqual(t, "a follower's messages", q.run("", shell+" --replica 2"), lines)

	group := testenv.WriteFile(t, "consumer.properties", "group.id=g")
	q.run("", "tools.ConsoleConsumer --zookeeper ZK --topic test --from-beginning --max-messages 2 --consumer.config "+group)
	checked := strings.Join(strings.Fields(q.run("", "tools.ConsumerOffsetChecker --zookeeper ZK --group g")), " ")
	testenv.WantPhrases(t, checked, "g test 0 2 2 0")

	verify := peers.Kafka08.Java(t, "kafka.tools.ReplicaVerificationTool", "--broker-list", q.brokers[0].Addr(),
		"--topic-white-list", "my-replicated-topic", "--time", "-2", "--report-interval-ms", "100")
	var said testenv.Buffer
	verify.Stdout, verify.Stderr = &said, &said
	testenv.Must(t, verify.Start())
	testenv.Eventually(t, "a report", func() error {
		return contains(said.String(), "max lag is 0 for partition [my-replicated-topic,0] at offset 4")
	})
	testenv.Must(t, verify.Process.Kill())
	testenv.WantError(t, verify.Wait(), "killed")
	if strings.Contains(said.String(), "doesn't match") {
		t.Errorf("ReplicaVerificationTool says:\n%s", said.String())
	}

	segment := filepath.Join(q.brokers[1].settings["log.dirs"], "my-replicated-topic-0", "00000000000000000000")
	dump := q.run("", "tools.DumpLogSegments --deep-iteration --print-data-log --files "+segment+".log")
	testenv.WantPhrases(t, dump, "offset: 0 position: 0 isvalid: true payloadsize: 17 magic: 0", "offset: 3 ", "payload: This is another message")
	testenv.Eventually(t, "the index to be written", func() error {
		// It prints each mismatch between the index and the log to its standard error.
		output, err := peers.Kafka08.Java(t, "kafka.tools.DumpLogSegments", "--files", segment+".index").CombinedOutput()
		if err != nil || strings.Contains(string(output), "Mismatches") {
			t.Fatalf("%v: %s", err, output)
		}
		return contains(string(output), "offset: 2 position: 92")
	})
}
