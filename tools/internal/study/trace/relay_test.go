package trace

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

const anyPort = "127.0.0.1:0"

// relayedZooKeeper returns a recorder, and the connect string of its relay.
func relayedZooKeeper(t *testing.T) (r *Recorder, connect string) {
	servers, chroot, err := znode.ParseConnect(zktest.Connect(t))
	testenv.Must(t, err)
	r = newRecorder(t, Config{Chroot: chroot})
	addr, err := r.RelayZooKeeper(anyPort, servers[0], "")
	testenv.Must(t, err)
	return r, addr + chroot
}

func TestLoginsAndRecordsPassButAreNotRecorded(t *testing.T) {
	r, connect := relayedZooKeeper(t)
	ctx, listen := testenv.Context(t), testenv.FreeAddr(t)
	addr, err := r.RelayBroker(anyPort, listen, 1)
	testenv.Must(t, err)
	config, err := broker.NewConfig(map[string]string{
		"broker.id": "1", "log.dirs": t.TempDir(), "zookeeper.connect": connect, "zookeeper.digest": "gregor:" + secret, "zookeeper.set.acl": "true",
		"listeners": "SASL_PLAINTEXT://" + listen, "advertised.listeners": "SASL_PLAINTEXT://" + addr, "sasl.enabled.mechanisms": "PLAIN",
		"sasl.mechanism.inter.broker.protocol": "PLAIN",
		"sasl.jaas.config":                     `PlainLoginModule required username="broker" password="` + secret + `" user_alice="` + secret + `";`,
	})
	testenv.Must(t, err)
	running, err := broker.Start(ctx, config, testenv.Logger(t))
	testenv.Must(t, err)
	defer func() { testenv.Must(t, running.Stop(ctx)) }()
	testenv.Must(t, running.Ready(ctx))

	client := testenv.NewClient(t, []string{addr}, kgo.SASL(plain.Auth{User: "alice", Pass: secret}.AsMechanism()), kgo.ClientID("app"),
		kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConsumeTopics("haha"))
	sent := &kgo.Record{Topic: "haha", Key: []byte(secret), Value: []byte(secret), Headers: []kgo.RecordHeader{{Key: secret, Value: []byte(secret)}}}
	testenv.Must(t, client.ProduceSync(ctx, sent).FirstErr())
	fetched := client.PollFetches(ctx)
	testenv.Must(t, fetched.Err())
	testenv.WantEqual(t, "the value that came through", string(fetched.Records()[0].Value), secret)

	for _, name := range []string{"SaslAuthenticate", "Produce", "Fetch"} {
		find(t, r, name, func(e Exchange) bool {
			return e.Name == name && e.From == "app" && e.To == "broker 1" && e.Error == "" && (e.Records == 1 || name == "SaslAuthenticate")
		})
	}
	find(t, r, "the login to ZooKeeper", named("auth"))
	find(t, r, "the controller's watch", func(e Exchange) bool { return e.Name == WatchEvent && e.To == "broker 1" && e.Path == znode.TopicsPath })
	find(t, r, "the controller's order", func(e Exchange) bool {
		return e.Name == "LeaderAndIsr" && e.From == "broker 1" && e.Summary == "haha-0: leader 1, ISR [1]"
	})
	wantNoSecret(t, r)
	for _, e := range r.Since(0).Exchanges {
		if purposes[e.Name] == "" && e.Error != NoAnswer {
			t.Errorf("%s has no sentence on its purpose", e.Name)
		}
	}
}

func TestAMultiThatFailsShowsTheCause(t *testing.T) {
	r, connect := relayedZooKeeper(t)
	conn := zktest.Dial(t, zkmeta.Config{Connect: connect})
	testenv.WantErrorIs(t, conn.Multi(testenv.Context(t), zkmeta.CreateOp("/a", nil), zkmeta.CreateOp("/a", nil), zkmeta.CreateOp("/b", nil)), zkmeta.ErrNodeExists)
	e := find(t, r, "the multi", named("multi"))
	testenv.WantEqual(t, "the multi", []string{e.Summary, e.Error}, []string{"create /a, create /a, create /b", "NodeExists"})
}

func TestAClientThatHasFinishedSendingGetsItsAnswer(t *testing.T) {
	r, connect := relayedZooKeeper(t)
	addr, _, _ := strings.Cut(connect, "/")
	conn, err := net.Dial("tcp", addr)
	testenv.Must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "srvr")
	testenv.Must(t, err)
	testenv.Must(t, conn.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(conn)
	testenv.Must(t, err)
	testenv.WantPhrases(t, string(answer), "Mode: standalone")
	testenv.WantEqual(t, "the word", find(t, r, "the word", named("fourLetterWord")).Summary, "srvr")
}

func TestTLSPassesUndecoded(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	t.Cleanup(server.Close)
	r := newRecorder(t, Config{})
	addr, err := r.RelayBroker(anyPort, server.Listener.Addr().String(), 1)
	testenv.Must(t, err)
	conn, err := tls.Dial("tcp", addr, server.Client().Transport.(*http.Transport).TLSClientConfig)
	testenv.Must(t, err)
	testenv.Cleanup(t, conn.Close)
	testenv.WantPhrases(t, find(t, r, "a word on TLS", named(Undecoded)).Summary, "TLS")
}

func TestOnlyTheFirstDialOfABrokerThatIsDownIsNews(t *testing.T) {
	r := newRecorder(t, Config{})
	addr, err := r.RelayBroker(anyPort, testenv.FreeAddr(t), 1)
	testenv.Must(t, err)
	for _, routine := range []bool{false, true} {
		conn, err := net.Dial("tcp", addr)
		testenv.Must(t, err)
		_, err = conn.Read(make([]byte, 1))
		conn.Close()
		testenv.WantErrorIs(t, err, io.EOF)
		if e := r.Since(r.Last() - 1).Exchanges[0]; e.Name != Dial || e.Error != Refused || e.Routine != routine {
			t.Errorf("got %+v, want a refusal with routine=%t", e, routine)
		}
	}
}
