//go:build interop && full

package producer_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestFullKafka4(t *testing.T) {
	broker := peers.StartKafka(t, peers.Kafka4, nil)
	wantModernBroker(t, broker.Addr, "bootstrap.servers="+broker.Addr)
}

func putZnodes(t *testing.T, connect string, znodes map[string]string) {
	t.Helper()
	conn := zktest.Dial(t, zkmeta.Config{Connect: connect})
	for path, data := range znodes {
		testenv.Must(t, conn.Put(testenv.Context(t), path, []byte(data)))
	}
}

func TestFullKafka39WithQuotasAndShortSessions(t *testing.T) {
	connect, plain, sasl := zktest.Connect(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	putZnodes(t, connect, map[string]string{"/config/clients/slow": `{"version":1,"config":{"producer_byte_rate":"5000"}}`})
	broker := peers.NewKafka(t, peers.Kafka39, map[string]string{
		"zookeeper.connect": connect, "listeners": "PLAINTEXT://" + plain + ",SASL_PLAINTEXT://" + sasl,
		"sasl.enabled.mechanisms": "PLAIN", "connections.max.reauth.ms": "2000",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`,
	})
	broker.Addr = plain
	broker.Start()

	t.Run("quota", func(t *testing.T) {
		// The first 50 kB are free. Each 5 kB more costs a second, so the last flush outwaits the request timeout.
		p := open(t, "bootstrap.servers="+plain, "client.id=slow", "acks=all", "enable.idempotence=false", "request.timeout.ms=2000")
		ctx, began := testenv.Context(t), time.Now()
		for number := range 81 {
			record := numbered("quota", number)
			record.Key = make([]byte, 1000)
			testenv.Must(t, p.Send(ctx, record, nil))
			if number >= 79 {
				testenv.Must(t, p.Flush(ctx))
			}
		}
		if took := time.Since(began); took < 5*time.Second {
			t.Errorf("the records were through after %v, so the throttle was not waited out", took)
		}
		wantExactly(t, plain, "quota", 81)
	})
	t.Run("sessions", func(t *testing.T) {
		p := open(t, "bootstrap.servers="+sasl, "acks=0", "security.protocol=SASL_PLAINTEXT", "sasl.username=alice", "sasl.password=secret")
		sendNumbers(t, open(t, "bootstrap.servers="+plain), 0, 1, new(receipts)) // Waits for the topic's leader.
		for number := 1; number < 100; number++ {
			sendNumbers(t, p, number, number+1, new(receipts))
			time.Sleep(50 * time.Millisecond)
		}
		wantExactly(t, plain, "t", 100)
	})
}

// Before 2.8 idempotence takes a right of its own, and before 3.0 a topic can keep an old format.
func TestFullKafka11WithoutIdempotence(t *testing.T) {
	connect, plain, sasl := zktest.Connect(t), testenv.FreeAddr(t), testenv.FreeAddr(t)
	putZnodes(t, connect, map[string]string{
		"/kafka-acl/Topic/t":  `{"version":1,"acls":[{"principal":"User:alice","permissionType":"Allow","operation":"Write","host":"*"}]}`,
		"/config/topics/old":  `{"version":1,"config":{"message.format.version":"0.10.2"}}`,
		"/config/topics/t":    `{"version":1,"config":{}}`,
		"/brokers/topics/old": `{"version":1,"partitions":{"0":[1]}}`,
		"/brokers/topics/t":   `{"version":1,"partitions":{"0":[1]}}`,
	})
	broker := peers.NewKafka(t, peers.Kafka11, map[string]string{
		"zookeeper.connect": connect, "listeners": "PLAINTEXT://" + plain + ",SASL_PLAINTEXT://" + sasl, "sasl.enabled.mechanisms": "PLAIN",
		"authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer", "super.users": "User:ANONYMOUS",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`,
	})
	broker.Addr = plain
	broker.Start()
	ctx := testenv.Context(t)
	admin := kadm.NewClient(testenv.NewClient(t, []string{plain}))
	testenv.Eventually(t, "the controller to tell of the topic", func() error { // Until then, asking for it is creating it.
		topics, err := admin.Metadata(ctx)
		if err == nil && !topics.Topics.Has("t") {
			return errors.New("it is not listed")
		}
		return err
	})

	alice := []string{"bootstrap.servers=" + sasl, "security.protocol=SASL_PLAINTEXT", "sasl.username=alice", "sasl.password=secret"}
	sendNumbers(t, open(t, alice...), 0, 100, new(receipts))
	wantExactly(t, plain, "t", 100)
	_, err := producer.New(ctx, configOf(t, append(alice, "enable.idempotence=true")...))
	wantError(t, err, kerr.ClusterAuthorizationFailed, "IdempotentWrite")

	p := open(t, "bootstrap.servers="+plain, "batch.size=300")
	for number := range 100 {
		testenv.Must(t, p.Send(ctx, numbered("old", number), nil))
	}
	testenv.Must(t, p.Flush(ctx))
	_, err = open(t, "bootstrap.servers="+plain, "enable.idempotence=true").SendSync(ctx, numbered("old", 100))
	wantError(t, err, kerr.UnsupportedForMessageFormat, "")
	wantExactly(t, plain, "old", 100)
}

func TestFullTransactionsOnKafka39(t *testing.T) {
	connect := zktest.Connect(t)
	var broker *peers.Kafka
	testTransactions(t, connect, func(settings map[string]string) {
		broker = peers.NewKafka(t, peers.Kafka39, settings)
		broker.Addr = strings.TrimPrefix(settings["listeners"], "PLAINTEXT://")
		broker.Start()
	})
	t.Run("kills", func(t *testing.T) { wantEachWordShoutedOnce(t, broker.Addr, consumer.CooperativeSticky) })
}
