package broker_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// startFrom starts a broker from the variables of a compose file, one a line. Each port of five digits
// or in the 9000s becomes a free one, which addrs gives, and the hosts become loopback.
func startFrom(t *testing.T, variables string) (b lone, addrs map[string]string) {
	t.Helper()
	addrs = map[string]string{}
	if strings.Contains(variables, "zookeeper:2181") {
		variables = strings.ReplaceAll(variables, "zookeeper:2181", "ZOOKEEPER")
		addrs["2181"] = zktest.Connect(t)
	}
	variables = regexp.MustCompile(`(kafka|localhost)?:\d?9\d\d\d`).ReplaceAllStringFunc(variables, func(address string) string {
		_, port, _ := strings.Cut(address, ":")
		if addrs[port] == "" {
			addrs[port] = testenv.FreeAddr(t)
		}
		return addrs[port]
	})
	environment := regexp.MustCompile(`\n\s*`).Split(strings.ReplaceAll(variables, "ZOOKEEPER\n", addrs["2181"]+"\n"), -1)
	config, err := broker.LoadConfig("", environment, values{"log.dirs": t.TempDir(), "offsets.topic.num.partitions": "2"})
	testenv.Must(t, err)
	if warnings := config.Warnings(); len(warnings) > 0 {
		t.Errorf("warnings: %q", warnings)
	}
	b, err = startConfig(t, config)
	testenv.Must(t, err)
	return b, addrs
}

func TestTheVariablesOfOtherImages(t *testing.T) {
	for name, variables := range map[string]string{
		"cp-kafka": `KAFKA_BROKER_ID=1
			KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181
			KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092,PLAINTEXT_HOST://localhost:9092
			KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
			KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1
			KAFKA_CONFLUENT_SUPPORT_METRICS_ENABLE=false
			KAFKA_JMX_HOSTNAME=localhost`,
		"bitnami": `KAFKA_ENABLE_KRAFT=yes
			KAFKA_KRAFT_CLUSTER_ID=abcdefghijklmnopqrstuv
			KAFKA_CFG_NODE_ID=0
			KAFKA_CFG_PROCESS_ROLES=controller,broker
			KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@kafka:9093
			KAFKA_CFG_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093
			KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://:9092
			KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
			KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CONTROLLER
			ALLOW_PLAINTEXT_LISTENER=yes`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, addrs := startFrom(t, variables)
			dialRaw(t, addrs["9092"]).create("t").produce("t", 9, "x")
		})
	}
}

func TestInitialTopicsWaitForTheirBrokers(t *testing.T) {
	t.Parallel()
	b, addrs := startFrom(t, `KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181
		KAFKA_PORT=0
		KAFKA_AUTO_CREATE_TOPICS_ENABLE=false
		KAFKA_CREATE_TOPICS=orders:3:1;keys:1:2:compact
		KAFKA_CREATE_TOPICS_SEPARATOR=;`)
	r := dialRaw(t, b.Addr()).create("orders")
	b.awaitLog(t, "topic keys will be created once 2 brokers are up")
	startLone(t, values{"zookeeper.connect": addrs["2181"]})
	r.awaitReplicas("keys", 2, 2)
	listed, err := b.admin(t).ListTopics(t.Context())
	if err != nil || len(listed["orders"].Partitions) != 3 {
		t.Errorf("got %v, %v", listed, err)
	}
	stored, _, err := dialZooKeeper(t, lone{settings: values{"zookeeper.connect": addrs["2181"]}}, "").Get(t.Context(), "/config/topics/keys")
	testenv.Must(t, err)
	testenv.WantPhrases(t, string(stored), `"cleanup.policy":"compact"`)

	for bad, want := range map[string]string{"a:1": "name:partitions:replicas", "a:0:1": "a:0:1: want", "a/b:1:1": "a/b", "a:1:1:shred": "cleanup.policy"} {
		_, err := broker.LoadConfig("", []string{"KAFKA_CREATE_TOPICS=" + bad}, nil)
		testenv.WantError(t, err, want)
	}
}

func TestUsersComeFromTheJAASFileInKafkaOpts(t *testing.T) {
	t.Parallel()
	file := testenv.WriteFile(t, "kafka_server_jaas.conf", `
		KafkaServer {
			org.apache.kafka.common.security.plain.PlainLoginModule required
			username="admin" password="admin-secret" user_admin="admin-secret" user_alice="alice-secret";
		};
		outside.KafkaServer { org.apache.kafka.common.security.plain.PlainLoginModule required user_bob="bob-secret"; };
		Client {};`)
	_, addrs := startFrom(t, `KAFKA_ZOOKEEPER_CONNECT=zookeeper:2181
		KAFKA_ADVERTISED_LISTENERS=INSIDE://kafka:9092,OUTSIDE://localhost:9093
		KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=INSIDE:SASL_PLAINTEXT,OUTSIDE:SASL_PLAINTEXT
		KAFKA_INTER_BROKER_LISTENER_NAME=INSIDE
		KAFKA_OPTS=-Xss1m -Djava.security.auth.login.config=`+file)
	for _, login := range []struct {
		port, user string
		admitted   bool
	}{{"9092", "alice", true}, {"9093", "bob", true}, {"9093", "alice", false}} {
		mechanism := plain.Auth{User: login.user, Pass: login.user + "-secret"}.AsMechanism()
		_, err := kadm.NewClient(testenv.NewClient(t, []string{addrs[login.port]}, kgo.SASL(mechanism))).ListBrokers(t.Context())
		if refused := strings.Contains(fmt.Sprint(err), kerr.SaslAuthenticationFailed.Message); (err == nil) != login.admitted || refused == login.admitted {
			t.Errorf("%+v: %v", login, err)
		}
	}
}

func TestUsersComeFromBitnamisVariables(t *testing.T) {
	t.Parallel()
	const quoted = `b"o\b`
	_, addrs := startFrom(t, `KAFKA_CFG_ZOOKEEPER_CONNECT=zookeeper:2181
		KAFKA_ZOOKEEPER_PROTOCOL=PLAINTEXT
		KAFKA_CFG_LISTENERS=INTERNAL://kafka:9092,CLIENT://localhost:9093
		KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=INTERNAL:SASL_PLAINTEXT,CLIENT:SASL_PLAINTEXT
		KAFKA_CFG_INTER_BROKER_LISTENER_NAME=INTERNAL
		KAFKA_INTER_BROKER_USER=broker
		KAFKA_INTER_BROKER_PASSWORD=between us
		KAFKA_CLIENT_USERS=alice, bob
		KAFKA_CLIENT_PASSWORDS_FILE=`+testenv.WriteFile(t, "passwords", "secret;"+quoted+"\n"))
	create := func(topic string, login sasl.Mechanism) error { // That needs the brokers' own login too.
		_, err := kadm.NewClient(testenv.NewClient(t, []string{addrs["9093"]}, kgo.SASL(login))).CreateTopic(t.Context(), 1, 1, nil, topic)
		return err
	}
	testenv.Must(t, create("a", plain.Auth{User: "alice", Pass: "secret"}.AsMechanism()))
	testenv.Must(t, create("b", scram.Auth{User: "bob", Pass: quoted}.AsSha512Mechanism()))
	testenv.WantError(t, create("c", plain.Auth{User: "bob", Pass: "secret"}.AsMechanism()), kerr.SaslAuthenticationFailed.Message)
}

// Compose stops services at once unless one depends on the other, and kills what is slow to stop.
func TestALoneBrokerDoesNotWaitForAZooKeeperThatStoppedWithIt(t *testing.T) {
	t.Parallel()
	link := testenv.NewProxy(t, startKeeper(t, keeper.Config{Listen: "127.0.0.1:0", InMemory: true}).Addr())
	b := startLone(t, values{"zookeeper.connect": link.Addr(), "zookeeper.session.timeout.ms": "40000"})
	link.Cut()
	testenv.Must(t, b.Stop(testenv.Context(t)))
	if log := b.log.String(); strings.Contains(log, "without having handed over") && !strings.Contains(log, "no other broker is up") {
		t.Errorf("it waited to hand over to nobody:\n%s", log)
	}
}

func TestABrokerWaitsForZooKeeperAndSaysWhenItIsBack(t *testing.T) {
	t.Parallel()
	link := testenv.NewProxy(t, startKeeper(t, keeper.Config{Listen: "127.0.0.1:0", InMemory: true}).Addr())
	link.Cut()
	config, err := broker.NewConfig(loneSettings(t, values{"zookeeper.connect": link.Addr()}))
	testenv.Must(t, err)
	watched, log := watchedLog(t)
	started := make(chan error, 1)
	go func() {
		var err error
		watched.Broker, err = broker.Start(testenv.Context(t), config, log)
		started <- err
	}()
	lone{log: watched.log}.awaitLog(t, "waiting for ZooKeeper")
	link.Heal()
	testenv.Must(t, <-started)
	testenv.Cleanup(t, watched.abort)
	testenv.Must(t, watched.Ready(testenv.Context(t)))

	const back = "the connection to ZooKeeper is back"
	if strings.Contains(watched.log.String(), back) {
		t.Error("a connection that was never lost is reported back")
	}
	testenv.Eventually(t, "word of the reconnection", func() error {
		link.Cut() // Again and again, in case the first came before the broker was watching.
		link.Heal()
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		if _, err := watched.admin(t).CreateTopics(ctx, 1, 1, nil, "t"); err != nil { // It needs ZooKeeper.
			return err
		}
		return contains(watched.log.String(), back)
	})
}
