//go:build interop

package route_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestInteropOperationsOnKafka08(t *testing.T) {
	connect := zktest.Connect(t)
	broker := peers.StartKafka(t, peers.Kafka08, map[string]string{"zookeeper.connect": connect, "offsets.topic.num.partitions": "1"})
	old := []kgo.Opt{kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite()}
	wantOperations(t, open(t, "zookeeper.connect="+connect), "a", false, old...)
	wantOperations(t, open(t, "bootstrap.servers="+broker.Addr), "b", false, old...)
}

// securedListeners adds a listener of each secured kind to a broker, with alice as its user.
func securedListeners(t *testing.T, authority testcert.Identity, plain string) (settings map[string]string, ssl, sasl string) {
	ssl, sasl = testenv.FreeAddr(t), testenv.FreeAddr(t)
	server := authority.Issue(t, "127.0.0.1")
	return map[string]string{
		"listeners":               fmt.Sprintf("PLAINTEXT://%s,SSL://%s,SASL_SSL://%s", plain, ssl, sasl),
		"ssl.keystore.type":       "PEM",
		"ssl.keystore.location":   testenv.WriteFile(t, "server.pem", server.KeyPEM+server.CertPEM),
		"ssl.truststore.type":     "PEM",
		"ssl.truststore.location": testenv.WriteFile(t, "ca.pem", authority.CertPEM),
		"ssl.client.auth":         "required",
		"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",

		"listener.name.sasl_ssl.plain.sasl.jaas.config":         `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`,
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
	}, ssl, sasl
}

func TestInteropOperationsAndSecurityOnKafka39(t *testing.T) {
	authority, plain := testcert.NewAuthority(t), testenv.FreeAddr(t)
	settings, ssl, sasl := securedListeners(t, authority, plain)
	settings["zookeeper.connect"], settings["offsets.topic.num.partitions"] = zktest.Connect(t), "1"
	broker := peers.NewKafka(t, peers.Kafka39, settings)
	broker.Addr = plain
	broker.Start()
	zooKeeper := "zookeeper.connect=" + settings["zookeeper.connect"]
	wantOperations(t, open(t, zooKeeper), "a", true)
	wantOperations(t, open(t, "bootstrap.servers="+plain), "b", true)

	client, trust := authority.Issue(t, "client"), "ssl.truststore.certificates="+authority.CertPEM
	wantCommitted(t, open(t, zooKeeper, "security.protocol=SSL", trust, "ssl.keystore.key="+client.KeyPEM+client.CertPEM), "none", nil)
	_, err := tryOpen(t, "bootstrap.servers="+ssl)
	wantError(t, err, nil, "security.protocol")
	_, err = tryOpen(t, "bootstrap.servers="+sasl, "security.protocol=SSL", trust)
	wantError(t, err, nil, "if it needs a login")
	_, err = tryOpen(t, "bootstrap.servers="+plain, "security.protocol=SASL_PLAINTEXT", "sasl.username=alice", "sasl.password=secret")
	wantError(t, err, wire.ErrRefused, "takes no login")

	admin, err := kgo.NewClient(kgo.SeedBrokers(plain))
	testenv.Must(t, err)
	defer admin.Close()
	for _, hash := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := kadm.NewClient(admin).AlterUserSCRAMs(testenv.Context(t), nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: hash, Iterations: 4096, Password: "secret"}})
		testenv.Must(t, errors.Join(err, altered.Error()))
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		logIn := func(password string) error {
			_, err := tryOpen(t, "bootstrap.servers="+sasl, "security.protocol=SASL_SSL", trust, "sasl.mechanism="+mechanism,
				`sasl.jaas.config=AnyLoginModule required username="alice" password="`+password+`";`)
			return err
		}
		testenv.Eventually(t, "a login with "+mechanism, func() error { return logIn("secret") })
		wantError(t, logIn("wrong"), wire.ErrRefused, "check the user name and password")
	}
}
