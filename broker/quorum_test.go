package broker_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/zkmeta"
)

func TestRolesThatMakeNoSenseAreRefused(t *testing.T) {
	const voters = "controller.quorum.voters=1@127.0.0.1:1 "
	for pairs, want := range map[string]string{
		voters + "node.id=1":                                                         "need process.roles",
		voters + "node.id=1 process.roles=voter":                                     "want broker, controller or both",
		voters + "process.roles=broker":                                              "needs node.id",
		voters + "node.id=1 process.roles=broker":                                    "that of a controller",
		voters + "node.id=2 process.roles=controller":                                "must list it",
		voters + "node.id=2 process.roles=broker keeper.listen=:1":                   "needs the role controller",
		voters + "node.id=2 process.roles=broker zookeeper.connect=z":                "not both",
		"node.id=1 process.roles=controller":                                         "needs node.id, and controller.quorum.voters",
		"controller.quorum.voters=host:1":                                            "id@host:port",
		"node.id=1 broker.id=2 zookeeper.connect=z":                                  "differ",
		voters + "node.id=2 process.roles=broker controller.listener.names=SASL_SSL": "cannot use SASL",
	} {
		settings := values{}
		for pair := range strings.FieldsSeq(pairs) {
			key, value, _ := strings.Cut(pair, "=")
			settings[key] = value
		}
		_, err := broker.NewConfig(settings)
		expectRefusal(t, err, want)
	}
}

func startNode(t *testing.T, layers ...values) lone {
	t.Helper()
	settings := values{"port": "0", "log.dirs": t.TempDir()}
	for _, layer := range layers {
		maps.Copy(settings, layer)
	}
	node, err := tryStart(t, settings)
	testenv.Must(t, err)
	return node
}

func produceOne(t *testing.T, addr string) (offset int64) {
	t.Helper()
	client, err := kgo.NewClient(append(testenv.ImpatientClient(addr), kgo.AllowAutoTopicCreation())...)
	testenv.Must(t, err)
	defer client.Close()
	record, err := client.ProduceSync(testenv.Context(t), &kgo.Record{Topic: "haha"}).First()
	testenv.Must(t, err)
	return record.Offset
}

func TestNodeWithBothRolesNeedsNothingMore(t *testing.T) {
	node := startNode(t, values{"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@" + testenv.FreeAddr(t)})
	produceOne(t, node.Addr())
	testenv.Must(t, node.Stop(testenv.Context(t)))

	node = startNode(t, node.settings)
	if offset := produceOne(t, node.Addr()); offset != 1 {
		t.Errorf("after a restart the record got offset %d", offset)
	}
	_, err := os.Stat(filepath.Join(node.settings["log.dirs"], "__cluster_metadata-0", "raft.db"))
	testenv.Must(t, err)
	if log := node.log.String(); strings.Contains(log, "level=warn") {
		t.Errorf("it warns:\n%s", log)
	}
}

func TestOnlyAControllerNodeBecomesTheController(t *testing.T) {
	authority := testcert.NewAuthority(t)
	node := authority.Issue(t, "127.0.0.1")
	port, plainPort, metrics := testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	shared := values{
		"controller.quorum.voters":                                "9@" + port,
		"controller.listener.names":                               "CONTROLLER",
		"listener.security.protocol.map":                          "CONTROLLER:SSL",
		"listener.name.controller.ssl.keystore.key":               node.KeyPEM,
		"listener.name.controller.ssl.keystore.certificate.chain": node.CertPEM,
		"listener.name.controller.ssl.truststore.certificates":    authority.CertPEM,
	}
	controller := startNode(t, shared, values{
		"process.roles": "controller", "node.id": "9", "listeners": "CONTROLLER://" + port, "keeper.listen": plainPort, "gregor.http.listen": metrics,
	})
	first := startNode(t, shared, values{"process.roles": "broker", "node.id": "1"})
	produceOne(t, first.Addr())
	awaitSamples(t, metrics, "gregor_controller_active 1", "gregor_offline_partitions 0")

	// While the seat is empty the broker would take it, if it stood.
	testenv.Must(t, controller.Stop(testenv.Context(t)))
	startNode(t, controller.settings)
	second := startNode(t, shared, values{"process.roles": "broker", "node.id": "2"})
	for _, node := range []lone{first, second} {
		if log := node.log.String(); strings.Contains(log, "Elected controller") || strings.Contains(log, "unknown setting") {
			t.Errorf("broker %d logged:\n%s", node.ID(), log)
		}
	}
	ctx := testenv.Context(t)
	zk, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: plainPort})
	testenv.Must(t, err)
	defer zk.Close()
	if id, err := zk.Controller(ctx); err != nil || id != 9 {
		t.Errorf("the controller is %d, %v", id, err)
	}

	client, err := kgo.NewClient(testenv.ImpatientClient(second.Addr())...)
	testenv.Must(t, err)
	defer client.Close()
	testenv.Eventually(t, "clients to be told of the brokers alone", func() error {
		cluster, err := kadm.NewClient(client).BrokerMetadata(ctx)
		if err == nil && (len(cluster.Brokers) != 2 || cluster.Controller != 1) {
			return fmt.Errorf("%+v", cluster)
		}
		return err
	})

	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(ctx, 1, 1, nil, "moved")
	testenv.Must(t, err)
	moves, err := admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{"moved": {0: {2, 1}}})
	testenv.Must(t, errors.Join(err, moves.Error()))
	testenv.Eventually(t, "a reassignment that a broker passed on", func() error {
		topic, err := zk.Topic(ctx, "moved")
		if err == nil && !slices.Equal(topic.Replicas[0], []int32{2, 1}) {
			return fmt.Errorf("%+v", topic)
		}
		return err
	})
}

func TestAHandOverEndsWhenTheOtherVotersStop(t *testing.T) {
	t.Parallel()
	ctx, ports := testenv.Context(t), []string{testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)}
	var nodes [3]lone
	var starting errgroup.Group
	for i := range nodes {
		starting.Go(func() (err error) {
			nodes[i], err = tryStart(t, values{
				"process.roles": "broker,controller", "node.id": fmt.Sprint(i + 1), "port": "0", "log.dirs": t.TempDir(),
				"controller.quorum.voters":     fmt.Sprintf("1@%s,2@%s,3@%s", ports[0], ports[1], ports[2]),
				"zookeeper.session.timeout.ms": "60000", "controlled.shutdown.max.retries": "100",
			})
			return err
		})
	}
	testenv.Must(t, starting.Wait())
	awaitController := func(line string) {
		testenv.Eventually(t, "the controller", func() error { return contains(fmt.Sprint(nodes[0].log, nodes[1].log, nodes[2].log), line) })
	}

	// Node 1 leads a partition whose other replica is registered, and never catches up.
	zk, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: ports[0]})
	testenv.Must(t, err)
	defer zk.Close()
	testenv.Must(t, zk.Put(ctx, "/brokers/topics/t", []byte(`{"version":1,"partitions":{"0":[1,4]}}`)))
	r := dialRaw(t, nodes[0].Addr())
	testenv.Eventually(t, "a leader", func() error { return kerr.ErrorForCode(r.listOffsets("t", -1, 1).ErrorCode) })
	registerAbsentBroker(t, zk, 4)
	awaitController("Broker 4 is up")

	stopped := make(chan error, 1)
	go func() { stopped <- nodes[0].Stop(ctx) }()
	awaitController("Broker 1 is shutting down")
	testenv.Must(t, errors.Join(nodes[1].abort(), nodes[2].abort(), <-stopped))
	testenv.Must(t, contains(nodes[0].log.String(), "most voters have stopped"))
}
