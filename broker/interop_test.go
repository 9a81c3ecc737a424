//go:build interop

package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

func TestInteropKafka08GivesTheTranscriptThatEra08Follows(t *testing.T) {
	kafka := peers.StartKafka(t, peers.Kafka08, with(era08Settings, values{"zookeeper.connect": peers.StartZooKeeper(t).Addr}))
	expectEra08(t, kafka.Addr)
}

// attempt is one way for a client to come in.
type attempt struct {
	protocol, mechanism, password string
	trusted, own                  *testcert.Identity
	refused                       bool
	// refusal is what the broker logs, if it is the broker that refuses.
	refusal string
}

func (a attempt) String() string {
	return strings.TrimSpace(fmt.Sprint(a.protocol, " ", a.mechanism, " ", a.refusal))
}

func attempts(t *testing.T, authority testcert.Identity) []attempt {
	alice, stranger := authority.Issue(t, "alice"), testcert.NewAuthority(t)
	// It bears the real authority's name, or clients would not even offer what it signs.
	forger := testcert.NewAuthority(t)
	forger.Certificate.RawSubject = authority.Certificate.RawSubject
	all := []attempt{
		{protocol: "SSL", trusted: &authority, own: &alice},
		{protocol: "SSL", trusted: &authority, own: new(forger.Issue(t, "alice")), refused: true, refusal: "failed to verify certificate"},
		{protocol: "SSL", trusted: &stranger, own: &alice, refused: true},
	}
	for _, mechanism := range mechanisms {
		all = append(all,
			attempt{protocol: "SASL_PLAINTEXT", mechanism: mechanism, password: alicePassword},
			attempt{protocol: "SASL_SSL", mechanism: mechanism, password: alicePassword, trusted: &authority},
			attempt{protocol: "SASL_SSL", mechanism: mechanism, password: "wrong", trusted: &authority, refused: true, refusal: mechanism + ": unknown user"})
	}
	return all
}

func TestInteropKcatOverTLSAndSASL(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	b.dial(t, "PLAINTEXT", nil).create("t")
	for _, a := range attempts(t, b.authority) {
		args := []string{"-b", b.addrs[a.protocol], "-t", "t", "-X", "security.protocol=" + a.protocol}
		if a.trusted != nil {
			args = append(args, "-X", "ssl.ca.location="+truststoreOf(t, *a.trusted))
		}
		if a.own != nil {
			args = append(args, "-X", "ssl.key.location="+keystoreOf(t, *a.own), "-X", "ssl.certificate.location="+truststoreOf(t, *a.own))
		}
		if a.mechanism != "" {
			args = append(args, "-X", "sasl.mechanism="+a.mechanism, "-X", "sasl.username=alice", "-X", "sasl.password="+a.password)
		}
		produce := peers.Kcat(t, append(args, "-P")...)
		produce.Stdin = strings.NewReader(a.String() + "\n")
		if a.refused {
			if output, err := produce.CombinedOutput(); err == nil {
				t.Errorf("%s was let in: %s", a, output)
			}
			b.awaitLog(t, a.refusal)
			continue
		}
		peers.Output(t, produce)
		if got := peers.Output(t, peers.Kcat(t, append(args, "-C", "-o", "-1", "-c", "1")...)); got != a.String()+"\n" {
			t.Errorf("%s read %q", a, got)
		}
	}
}

func TestInteropJavaClientOverTLSAndSASL(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	b.dial(t, "PLAINTEXT", nil).create("t")
	all := attempts(t, b.authority)
	var files []string
	for _, a := range all {
		files = append(files, testenv.WriteFile(t, "client.properties", javaSettings(t, b.addrs[a.protocol], a)))
	}
	program := peers.Kafka4.Compile(t, "testdata/SecureClient.java")
	lines := strings.Split(peers.Output(t, program.Command(t, "SecureClient", files...)), "\n")
	for i, a := range all {
		if a.refused && !strings.Contains(lines[i], "AuthenticationException") || !a.refused && lines[i] != "ok" {
			t.Errorf("%s: %s", a, lines[i])
		}
		b.awaitLog(t, a.refusal)
	}
}

func javaSettings(t *testing.T, addr string, a attempt) string {
	lines := []string{"bootstrap.servers=" + addr, "security.protocol=" + a.protocol, "fetch.max.wait.ms=10"}
	if a.trusted != nil {
		lines = append(lines, "ssl.truststore.type=PEM", "ssl.truststore.location="+truststoreOf(t, *a.trusted))
	}
	if a.own != nil {
		lines = append(lines, "ssl.keystore.type=PEM", "ssl.keystore.location="+keystoreOf(t, *a.own))
	}
	if a.mechanism != "" {
		module := "scram.ScramLoginModule"
		if a.mechanism == "PLAIN" {
			module = "plain.PlainLoginModule"
		}
		lines = append(lines, "sasl.mechanism="+a.mechanism,
			fmt.Sprintf(`sasl.jaas.config=org.apache.kafka.common.security.%s required username="alice" password=%q;`, module, a.password))
	}
	return strings.Join(lines, "\n")
}

func TestInteropAUserThatKafkasToolAddsCanLogIn(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	peers.Output(t, peers.Kafka39.Java(t, "kafka.admin.ConfigCommand", "--zookeeper", b.settings["zookeeper.connect"],
		"--alter", "--entity-type", "users", "--entity-name", "bob+1@example.org", "--add-config", "SCRAM-SHA-512=[password=pencil]"))
	testenv.Eventually(t, "the login", func() error {
		return b.dial(t, "SASL_SSL", nil).logIn(credentials("SCRAM-SHA-512", "bob+1@example.org", "pencil"), 2)
	})
}
