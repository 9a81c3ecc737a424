//go:build interop && full

package console

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// runConsole runs a command of the binary that serves a console, for the length of the test.
func runConsole(t *testing.T, args ...string) (v viewer) {
	var output testenv.Buffer
	cmd := exec.Command(testenv.Binary(t), append(args, "--http", "127.0.0.1:0")...)
	cmd.Stdout, cmd.Stderr = &output, &output
	testenv.Must(t, cmd.Start())
	testenv.Cleanup(t, func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) })
	testenv.Eventually(t, "the console's address", func() error {
		match := regexp.MustCompile(`Console +(\S+)\n`).FindStringSubmatch(output.String())
		if match == nil {
			return errors.New(output.String())
		}
		v = viewer{t, match[1]}
		return nil
	})
	return v
}

func TestFullConsoleOnKafka(t *testing.T) {
	t.Run(string(peers.Kafka08), func(t *testing.T) { lookAtBothStores(t, peers.Kafka08, "", map[string]string{}) })
	t.Run(string(peers.Kafka39)+" over SASL_SSL", func(t *testing.T) {
		authority := testcert.NewAuthority(t)
		server := authority.Issue(t, "127.0.0.1")
		// The space in its name must survive the command that the page suggests.
		login := testenv.WriteFile(t, "alice login.properties", fmt.Sprintf(`security.protocol=SASL_SSL
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="alice" password="secret";
ssl.truststore.type=PEM
ssl.truststore.location=%s
`, testenv.WriteFile(t, "ca.pem", authority.CertPEM)))
		plain := testenv.FreeAddr(t)
		lookAtBothStores(t, peers.Kafka39, plain, map[string]string{
			"listeners":               "PLAINTEXT://" + plain + ",SASL_SSL://" + testenv.FreeAddr(t),
			"sasl.enabled.mechanisms": "PLAIN",
			"ssl.keystore.type":       "PEM", "ssl.keystore.location": testenv.WriteFile(t, "server.pem", server.KeyPEM+server.CertPEM),
			"listener.name.sasl_ssl.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`,
		}, "--command-config", login, "--listener-name", "SASL_SSL")
	})
	t.Run(string(peers.Kafka4), func(t *testing.T) {
		addr := peers.StartKafka(t, peers.Kafka4, nil).Addr
		lookAtKafka(serve(t, nil, "", addr), addr, 0)
	})
}

// lookAtBothStores runs `gregor console` on a broker that has a ZooKeeper, and uses it in a browser.
// Settings that name the listeners come with the address of the plain one.
func lookAtBothStores(t *testing.T, release peers.Release, plain string, settings map[string]string, flags ...string) {
	zooKeeper := peers.StartZooKeeper(t).Addr
	settings["zookeeper.connect"] = zooKeeper
	server := peers.NewKafka(t, release, settings)
	server.Addr = cmp.Or(plain, server.Addr)
	server.Start()
	addr := server.Addr
	v := runConsole(t, append([]string{"console", "--zookeeper", zooKeeper}, flags...)...)
	conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: zooKeeper})
	testenv.Must(t, err)
	defer conn.Close()
	commit := func(offset int64) {
		testenv.Must(t, conn.CommitOffsets(testenv.Context(t), "g", "", groups.Offsets{haha0: offset}))
	}
	commit(0)
	await[groupDetail](v, "group?name=g", nil) // Looking for it in Kafka must create no topic.

	lookAtKafka(v, addr, 1)
	commit(20)
	if shown := await[overview](v, "cluster", nil).Picture.Brokers[0].Addr; (shown == addr) != (len(flags) == 0) {
		t.Errorf("the console dials %s, and the plain listener is %s", shown, addr)
	}
	v.browse("kafka.cjs", scene{Gregor: testenv.Binary(t)}, "everyView")
}

func lookAtKafka(v viewer, addr string, segments int) {
	t, ctx := v.t, testenv.Context(v.t)
	config := producer.DefaultConfig()
	config.Bootstrap, config.Compression = []string{addr}, producer.Gzip
	sender, err := producer.New(ctx, config)
	testenv.Must(t, err)
	for range 60 {
		testenv.Must(t, sender.Send(ctx, producer.Record{Topic: "haha", Value: []byte("hello")}, nil))
	}
	testenv.Must(t, sender.Close(ctx))

	if o := v.awaitEnds(1, 60); len(o.Picture.Topics) != 1 || o.Quorum != nil || o.Picture.Controller != o.Picture.Brokers[0].ID {
		t.Errorf("%+v, with the quorum %+v", o.Picture, o.Quorum)
	}
	if page := v.wantPage("topic=haha", 59, 10, 50); *page.Records[0].Value != "hello" || len(page.Segments) != segments {
		t.Errorf("%+v", page)
	}
	commitToKafka(t, config.Bootstrap, "g", 5)
	await(v, "group?name=g", func(g groupDetail) bool { return g.lags(groups.InKafka, 55) })
	await(v, "cluster", func(o overview) bool { return len(o.Problems) == 0 })
}
