package broker_test

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/zkmeta"
)

const (
	alicePassword  = "alice-secret"
	brokerPassword = "broker-secret"
)

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// secured is a broker with a listener of every protocol.
type secured struct {
	lone
	authority testcert.Identity
	addrs     map[string]string // by protocol
}

func startSecured(t testing.TB, authority testcert.Identity, own values) secured {
	t.Helper()
	b := secured{authority: authority, addrs: map[string]string{}}
	var listeners []string
	for _, protocol := range []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"} {
		b.addrs[protocol] = testenv.FreeAddr(t)
		listeners = append(listeners, protocol+"://"+b.addrs[protocol])
	}
	settings := values{
		"listeners": strings.Join(listeners, ","), "inter.broker.listener.name": "SASL_SSL",
		"ssl.keystore.location":   keystoreOf(t, authority.Issue(t, "broker"+own["broker.id"], "127.0.0.1")),
		"ssl.truststore.location": truststoreOf(t, authority), "ssl.client.auth": "required",
		"sasl.enabled.mechanisms": strings.Join(mechanisms, ","),
		"sasl.jaas.config":        fmt.Sprintf(`LoginModule required username="broker" password=%q user_alice=%q;`, brokerPassword, alicePassword),
	}
	maps.Copy(settings, own)
	b.lone = startLone(t, settings)
	return b
}

func (b secured) dial(t testing.TB, protocol string, certificate *testcert.Identity) *raw {
	t.Helper()
	r := dialRaw(t, b.addrs[protocol])
	if strings.HasSuffix(protocol, "SSL") {
		r.overTLS(b.clientTLS(certificate))
	}
	return r
}

// clientTLS shows the certificate, if there is one, whoever issued it.
func (b secured) clientTLS(certificate *testcert.Identity) *tls.Config {
	config := &tls.Config{RootCAs: b.authority.Pool(), ServerName: "127.0.0.1"}
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return new(certificate.TLS()), nil }
	}
	return config
}

func keystoreOf(t testing.TB, id testcert.Identity) string {
	return testenv.WriteFile(t, "keystore.pem", id.KeyPEM+id.CertPEM)
}

func truststoreOf(t testing.TB, id testcert.Identity) string {
	return testenv.WriteFile(t, "truststore.pem", id.CertPEM)
}

func credentials(mechanism, user, password string) sasl.Mechanism {
	switch mechanism {
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

// bareTokens stands for a version of SaslAuthenticate where, after handshake v0, there is none.
const bareTokens = -1

func (r *raw) logIn(client sasl.Mechanism, version int16) error {
	r.t.Helper()
	handshake := ask[*kmsg.SASLHandshakeResponse](r, &kmsg.SASLHandshakeRequest{Mechanism: client.Name()}, min(version+1, 1))
	if err := kerr.ErrorForCode(handshake.ErrorCode); err != nil {
		return err
	}
	session, message, err := client.Authenticate(r.t.Context(), "")
	for done := false; !done && err == nil; {
		var answer []byte
		if answer, err = r.saslStep(message, version); err == nil {
			done, message, err = session.Challenge(answer)
		}
	}
	return err
}

func (r *raw) saslStep(message []byte, version int16) ([]byte, error) {
	if version != bareTokens {
		response := ask[*kmsg.SASLAuthenticateResponse](r, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}, version)
		return response.SASLAuthBytes, kerr.ErrorForCode(response.ErrorCode)
	}
	if _, err := r.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)); err != nil {
		return nil, err
	}
	return r.frame()
}

func TestEveryMechanismInEveryVersion(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	content := strings.Repeat("x", 100_000)
	b.dial(t, "PLAINTEXT", nil).create("t").produce("t", 9, content)
	for _, protocol := range []string{"SASL_PLAINTEXT", "SASL_SSL"} {
		for _, mechanism := range mechanisms {
			for _, version := range append(b.dial(t, protocol, nil).versionsOf(kmsg.SASLAuthenticate), bareTokens) {
				what := fmt.Sprint(protocol, " ", mechanism, " v", version)
				r := b.dial(t, protocol, nil)
				if err := r.logIn(credentials(mechanism, "alice", alicePassword), version); err != nil {
					t.Fatalf("%s: %v", what, err)
				}
				if got := contentsOf(t, r.fetch(fetchRequest("t", 1, 0, 1<<20), 12).RecordBatches); !slices.Equal(got, []string{content}) {
					t.Errorf("%s: fetched %.20q", what, got)
				}
				if at := ask[*kmsg.MetadataResponse](r, metadataRequest(), 1).Brokers[0]; fmt.Sprint(at.Host, ":", at.Port) != b.addrs[protocol] {
					t.Errorf("%s: was sent to %+v, another listener", what, at)
				}

				r = b.dial(t, protocol, nil)
				err := r.logIn(credentials(mechanism, "alice", "wrong-secret"), version)
				if err == nil || version != bareTokens && !errors.Is(err, kerr.SaslAuthenticationFailed) {
					t.Errorf("%s: a wrong password gave %v", what, err)
				}
				r.expectHangUp()
			}
		}
	}
	b.awaitLog(t, "wrong password")
	if log := b.log.String(); strings.Contains(log, "-secret") {
		t.Errorf("a password is in the log:\n%s", log)
	}
}

func TestNothingIsServedBeforeTheLogin(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), values{"listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512"})
	open := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
	for _, key := range ask[*kmsg.ApiVersionsResponse](b.dial(t, "SASL_SSL", nil), kmsg.NewPtrApiVersionsRequest(), 3).ApiKeys {
		if !slices.Contains(open, kmsg.Key(key.ApiKey)) {
			r := b.dial(t, "SASL_SSL", nil)
			ask[*kmsg.SASLHandshakeResponse](r, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}, 1)
			r.send(kmsg.RequestForKey(key.ApiKey), key.MaxVersion)
			r.expectHangUp()
		}
	}
	alice := credentials("PLAIN", "alice", alicePassword)
	if err := b.dial(t, "SASL_PLAINTEXT", nil).logIn(alice, 2); !errors.Is(err, kerr.UnsupportedSaslMechanism) {
		t.Errorf("a mechanism that the listener lacks gave %v", err)
	}
	if err := b.dial(t, "PLAINTEXT", nil).logIn(alice, 2); !errors.Is(err, kerr.IllegalSaslState) {
		t.Errorf("a login on a plaintext listener gave %v", err)
	}
	if _, err := b.dial(t, "SASL_SSL", nil).saslStep([]byte("\x00alice\x00"+alicePassword), 2); !errors.Is(err, kerr.IllegalSaslState) {
		t.Errorf("a login with no handshake gave %v", err)
	}
	r := b.dial(t, "SASL_SSL", nil)
	testenv.Must(t, r.logIn(alice, 2))
	if err := r.logIn(credentials("PLAIN", "broker", brokerPassword), 2); !errors.Is(err, kerr.IllegalSaslState) {
		t.Errorf("a second login gave %v", err)
	}
}

func TestClientCertificates(t *testing.T) {
	authority := testcert.NewAuthority(t)
	b := startSecured(t, authority, nil)
	b.dial(t, "SSL", new(authority.Issue(t, "alice"))).create("t").produce("t", 9, "x")
	for name, certificate := range map[string]*testcert.Identity{"none": nil, "untrusted": new(testcert.NewAuthority(t).Issue(t, "alice"))} {
		r := b.dial(t, "SSL", certificate)
		_, writeErr := r.Write(encodeRequest(metadataRequest(), 1, 1))
		if frame, err := r.frame(); writeErr == nil && err == nil {
			t.Errorf("with certificate %q: got %x", name, frame)
		}
	}
	b.awaitLog(t, "unknown authority")
	if err := tls.Client(dialRaw(t, b.addrs["PLAINTEXT"]), b.clientTLS(nil)).Handshake(); err == nil {
		t.Error("a plaintext listener shook hands")
	}
	b.awaitLog(t, "it speaks TLS")
}

// expectImpostorRefused has each new connection pose as the controller or as a follower.
func expectImpostorRefused(t *testing.T, connect func() *raw) {
	t.Helper()
	for request, version := range map[kmsg.Request]int16{
		&kmsg.LeaderAndISRRequest{ControllerEpoch: 99, BrokerEpoch: 1 << 40}:   5,
		&kmsg.StopReplicaRequest{ControllerEpoch: 99, BrokerEpoch: 1 << 40}:    3,
		&kmsg.UpdateMetadataRequest{ControllerEpoch: 99, BrokerEpoch: 1 << 40}: 8,
		&kmsg.ControlledShutdownRequest{BrokerID: 2, BrokerEpoch: 1 << 40}:     3,
	} {
		r := connect()
		r.send(request, version)
		r.expectHangUp()
	}
	following := fetchRequest("t", 1, 0, 1000)
	following.ReplicaID = 2
	for _, version := range []int16{0, 12} {
		r := connect()
		expectCode(t, "posing as a follower", r.fetch(following, version).ErrorCode, kerr.ClusterAuthorizationFailed)
		r.expectHangUp()
	}
}

func TestBrokersReplicateSecurelyAndNobodyElseCanPoseAsOne(t *testing.T) {
	for name, between := range map[string]values{
		"SSL":            {"inter.broker.listener.name": "SSL", "super.users": "User:CN=broker1; User:CN=broker2"},
		"SASL_PLAINTEXT": {"inter.broker.listener.name": "", "security.inter.broker.protocol": "SASL_PLAINTEXT"},
		"SASL_SSL":       {"sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512"},
	} {
		t.Run(name, func(t *testing.T) {
			authority, settings := testcert.NewAuthority(t), values{"broker.id": "1", "default.replication.factor": "2", "min.insync.replicas": "2", "num.partitions": "2"}
			maps.Copy(settings, between)
			b := startSecured(t, authority, settings)
			settings["broker.id"], settings["zookeeper.connect"] = "2", b.settings["zookeeper.connect"]
			startSecured(t, authority, settings)

			alice := authority.Issue(t, "alice")
			asAlice := func(protocol string) *raw {
				r := b.dial(t, protocol, &alice)
				if strings.HasPrefix(protocol, "SASL") {
					testenv.Must(t, r.logIn(credentials("PLAIN", "alice", alicePassword), 2))
				}
				return r
			}
			asAlice(name).create("t")
			expectImpostorRefused(t, func() *raw { return asAlice(name) })
			expectImpostorRefused(t, func() *raw { return asAlice("PLAINTEXT") })
			b.awaitLog(t, "super.users")

			r := asAlice(name)
			for _, p := range ask[*kmsg.MetadataResponse](r, metadataRequest("t"), 1).Topics[0].Partitions {
				if p.Leader == 1 {
					expectCode(t, "acks=all", r.tryProduce(produceRequest("t", p.Partition, -1, recordsFor(9, "x")), 9).ErrorCode, nil)
					return
				}
			}
			t.Error("broker 1 leads nothing")
		})
	}
}

func TestABrokersOwnLoginCountsOnlyOnTheInterBrokerListener(t *testing.T) {
	b := startSecured(t, testcert.NewAuthority(t), nil)
	expectImpostorRefused(t, func() *raw {
		r := b.dial(t, "SASL_PLAINTEXT", nil)
		testenv.Must(t, r.logIn(credentials("PLAIN", "broker", brokerPassword), 2))
		return r
	})
}

func dialZooKeeper(t testing.TB, b lone, digest string) *zkmeta.Conn {
	t.Helper()
	conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: b.settings["zookeeper.connect"], Digest: digest})
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestScramUsersComeAndGoThroughZooKeeper(t *testing.T) {
	// RFC 7677's example, whose password is "pencil".
	const credential = "salt=W22ZaJ0SNY7soEsUEjb6gQ==,stored_key=WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=," +
		"server_key=wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=,iterations=4096"
	b := startSecured(t, testcert.NewAuthority(t), nil)
	conn, user := dialZooKeeper(t, b.lone, ""), zkmeta.Entity{Type: "users", Name: "bob%40example.org"}
	logIn := func() error {
		r := b.dial(t, "SASL_PLAINTEXT", nil)
		defer r.Close()
		return r.logIn(credentials("SCRAM-SHA-256", "bob@example.org", "pencil"), 2)
	}
	testenv.Must(t, conn.UpdateConfig(t.Context(), user, func(config values) error { config["SCRAM-SHA-256"] = credential; return nil }))
	testenv.Eventually(t, "the new user to be let in", logIn)

	testenv.Must(t, b.abort())
	var err error
	b.lone, err = tryStart(t, b.settings)
	testenv.Must(t, errors.Join(err, logIn()))

	testenv.Must(t, conn.UpdateConfig(t.Context(), user, func(config values) error { clear(config); return nil }))
	testenv.Eventually(t, "the user to be shut out", func() error {
		if err := logIn(); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			return fmt.Errorf("the login gave: %w", err)
		}
		return nil
	})
}

func TestZooKeeperACLs(t *testing.T) {
	b := startLone(t, values{"zookeeper.set.acl": "true", "zookeeper.digest": "gregor:zk-secret"})
	dialRaw(t, b.Addr()).create("t").produce("t", 9, "x")
	ctx, stranger, tp := testenv.Context(t), dialZooKeeper(t, b, ""), zkmeta.TopicPartition{Topic: "t"}
	for _, path := range []string{"/brokers/ids/1", "/brokers/ids/2", "/brokers/topics/t/partitions/0/state", "/controller", "/admin/delete_topics/t", "/config/topics/t"} {
		if err := stranger.Put(ctx, path, nil); !errors.Is(err, zkmeta.ErrNoAuth) {
			t.Errorf("writing %s without credentials gave %v", path, err)
		}
	}
	if state, err := stranger.PartitionState(ctx, tp); err != nil || state.Leader != 1 {
		t.Errorf("an old client finds leader %d, %v", state.Leader, err)
	}
	testenv.Must(t, stranger.CommitOffsets(ctx, "old-group", "", map[zkmeta.TopicPartition]int64{tp: 1}))
	if strings.Contains(b.log.String(), "zk-secret") {
		t.Error("the digest is in the log")
	}
}

func TestOnlyTheEnabledVersionsOfTLS(t *testing.T) {
	authority := testcert.NewAuthority(t)
	b := startSecured(t, authority, values{"ssl.enabled.protocols": "TLSv1.3", "listener.name.ssl.ssl.enabled.protocols": "TLSv1.2,TLSv1.1"})
	for protocol, enabled := range map[string]uint16{"SSL": tls.VersionTLS12, "SASL_SSL": tls.VersionTLS13} {
		for _, version := range []uint16{tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13} {
			config := b.clientTLS(new(authority.Issue(t, "alice")))
			config.MinVersion, config.MaxVersion = version, version
			err := tls.Client(dialRaw(t, b.addrs[protocol]).Conn, config).HandshakeContext(t.Context())
			if (err == nil) != (version == enabled) {
				t.Errorf("%s with %s: %v", protocol, tls.VersionName(version), err)
			}
		}
	}
}

func TestIncompleteSecurityStopsTheStart(t *testing.T) {
	keystore := keystoreOf(t, testcert.NewAuthority(t).Issue(t, "broker"))
	const ssl, withSASL = "SSL://127.0.0.1:0", "SASL_PLAINTEXT://127.0.0.1:0"
	for want, settings := range map[string]values{
		"set ssl.keystore.location":   {"listeners": ssl},
		"set ssl.truststore.location": {"listeners": ssl, "ssl.keystore.location": keystore, "ssl.client.auth": "required"},
		"needs TLSv1.2 or TLSv1.3":    {"listeners": ssl, "ssl.keystore.location": keystore, "ssl.enabled.protocols": "TLSv1"},
		"PLAIN has no users":          {"listeners": withSASL},
		"no support for Kerberos":     {"listeners": withSASL, "sasl.enabled.mechanisms": "GSSAPI"},
		"username and password":       {"listeners": withSASL, "sasl.jaas.config": `M required user_a="a-secret";`},
		"a quote is not closed":       {"listeners": withSASL, "listener.name.sasl_plaintext.plain.sasl.jaas.config": `M required user_a="a-secret;`},
		"does not start with User:":   {"super.users": "alice"},
	} {
		settings["zookeeper.connect"] = testenv.FreeAddr(t) // Never reached.
		_, err := tryStart(t, loneSettings(t, settings))
		if expectRefusal(t, err, want); strings.Contains(err.Error(), "-secret") {
			t.Errorf("a password is in %q", err)
		}
	}
}
