package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
	"github.com/gregor/gregor/test/testenv/testcert"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// modern answers ApiVersions, and leaves the rest to another handler.
func modern(rest fakebroker.Handler) fakebroker.Handler {
	return func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.ApiVersionsRequest); is {
			return fakebroker.Versions(map[kmsg.Key]int16{kmsg.SyncGroup: 5, kmsg.SASLHandshake: 1})
		}
		return rest(call)
	}
}

// echo returns a SyncGroup request's group as its assignment.
func echo(call fakebroker.Call) kmsg.Response {
	if request, is := call.Request.(*kmsg.SyncGroupRequest); is {
		return &kmsg.SyncGroupResponse{MemberAssignment: []byte(request.Group)}
	}
	return call.Request.ResponseKind()
}

func dialWith(t *testing.T, addr string, values map[string]string) (*Conn, error) {
	t.Helper()
	config := security.DefaultConfig()
	_, err := config.Settings().Apply(values)
	testenv.Must(t, err)
	client, err := config.Load()
	testenv.Must(t, err)
	conn, err := Dialer{Security: client, Timeout: testenv.Patience, MaxResponseBytes: 1000}.Dial(testenv.Context(t), addr)
	if err == nil {
		t.Cleanup(conn.Close)
	}
	return conn, err
}

func mustDial(t *testing.T, handler fakebroker.Handler) *Conn {
	t.Helper()
	conn, err := dialWith(t, fakebroker.Start(t, handler).Addr, nil)
	testenv.Must(t, err)
	return conn
}

func wantError(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %q with %q", err, kind, phrase)
	}
}

func TestAResponseOfRequestOutlivesTheNextCall(t *testing.T) {
	conn, ctx := mustDial(t, modern(echo)), testenv.Context(t)
	kept, err := conn.Request(ctx, &kmsg.SyncGroupRequest{Version: 0, Group: "first"})
	testenv.Must(t, err)
	var flexible kmsg.SyncGroupResponse
	testenv.Must(t, conn.RoundTrip(ctx, &kmsg.SyncGroupRequest{Version: 4, Group: "later"}, &flexible))
	if got := string(kept.(*kmsg.SyncGroupResponse).MemberAssignment) + " " + string(flexible.MemberAssignment); got != "first later" {
		t.Errorf("got %q", got)
	}
}

func TestARequestThatCannotBeSentLeavesTheConnectionUsable(t *testing.T) {
	conn, ctx := mustDial(t, modern(echo)), testenv.Context(t)
	_, err := conn.Request(ctx, &kmsg.SyncGroupRequest{Version: 6})
	wantError(t, err, kerr.UnsupportedVersion, "SyncGroup v6")
	_, err = conn.Request(ctx, &kmsg.SyncGroupRequest{Group: strings.Repeat("g", 40_000)})
	wantError(t, err, kerr.InvalidRequest, "too long")
	_, err = conn.Request(ctx, &kmsg.SyncGroupRequest{})
	testenv.Must(t, err)
}

func TestPickTakesTheHighestCommonVersion(t *testing.T) {
	versions := Versions{kmsg.Produce: {Least: 3, Most: 12}}
	for ours, want := range map[Span]int16{{0, 7}: 7, {5, 20}: 12, {0, 3}: 3} {
		if got, err := versions.Pick(kmsg.Produce, ours.Least, ours.Most); got != want || err != nil {
			t.Errorf("%v: got %d, %v; want %d", ours, got, err, want)
		}
	}
	_, err := versions.Pick(kmsg.Produce, 0, 2)
	wantError(t, err, kerr.UnsupportedVersion, "v3 to v12")
	_, err = versions.Pick(kmsg.Fetch, 0, 2)
	wantError(t, err, kerr.UnsupportedVersion, "Fetch")
}

func TestOnlyABrokerThatKeepsHangingUpAtApiVersionsIsOld(t *testing.T) {
	for hangUps, wantOld := range map[int32]bool{1: false, 100: true} {
		var asked atomic.Int32
		conn := mustDial(t, func(call fakebroker.Call) kmsg.Response {
			if _, is := call.Request.(*kmsg.ApiVersionsRequest); is && asked.Add(1) <= hangUps {
				return nil
			}
			return modern(echo)(call)
		})
		if _, isNew := conn.Versions()[kmsg.SyncGroup]; isNew == wantOld {
			t.Errorf("after %d hang-ups the versions are %v", hangUps, conn.Versions())
		}
		_, err := conn.Request(testenv.Context(t), kmsg.NewPtrListOffsetsRequest())
		testenv.Must(t, err)
	}
	_, err := dialWith(t, fakebroker.Start(t, func(fakebroker.Call) kmsg.Response { return nil }).Addr, nil)
	wantError(t, err, ErrConnection, "security.protocol")
}

func TestKafka09IsToldFromASlowBroker(t *testing.T) {
	ignoring := mustDial(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.ApiVersionsRequest); is {
			return fakebroker.Ignore
		}
		return echo(call)
	})
	slow := mustDial(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.ApiVersionsRequest); is {
			time.Sleep(silenceBeforeProbe * 3 / 2)
		}
		return modern(echo)(call)
	})
	for conn, want := range map[*Conn]int16{ignoring: 0, slow: 5} {
		if got, err := conn.Versions().Pick(kmsg.SyncGroup, 0, 9); got != want || err != nil {
			t.Errorf("SyncGroup is at v%d, %v; want v%d", got, err, want)
		}
		_, err := conn.Request(testenv.Context(t), &kmsg.SyncGroupRequest{})
		testenv.Must(t, err)
	}
}

func TestABadResponseClosesTheConnection(t *testing.T) {
	for phrase, raw := range map[string]string{
		"the limit is 1000": "\x00\x00\x03\xe9",
		"4294967295 bytes":  "\xff\xff\xff\xff",
		"a Kafka broker":    "HTTP/1.1 400 Bad Request",
		"hung up":           "\x00\x00\x00\x09\x00",
		"does not answer":   "\x00\x00\x00\x04\x00\x00\x00\x63",
		"decode":            "\x00\x00\x00\x05\x00\x00\x00\x02\x00",
	} {
		conn := mustDial(t, modern(func(call fakebroker.Call) kmsg.Response {
			_, _ = call.Conn.Write([]byte(raw))
			return nil
		}))
		_, err := conn.Request(testenv.Context(t), &kmsg.SyncGroupRequest{})
		if wantError(t, err, ErrConnection, phrase); !conn.Closed() {
			t.Errorf("still open after %q", raw)
		}
	}
}

func TestSilenceEndsWithTheContextOrTheDialTimeout(t *testing.T) {
	ctx, cancel := context.WithCancel(testenv.Context(t))
	silent := func(call fakebroker.Call) kmsg.Response {
		cancel()
		<-call.Done
		return nil
	}
	_, err := mustDial(t, modern(silent)).Request(ctx, &kmsg.SyncGroupRequest{})
	wantError(t, err, context.Canceled, "connection failed")
	_, err = Dialer{Timeout: 20 * time.Millisecond}.Dial(testenv.Context(t), fakebroker.Start(t, silent).Addr)
	wantError(t, err, ErrConnection, "no answer within 20ms")
}

func TestTLSChecksBothSides(t *testing.T) {
	authority, stranger := testcert.NewAuthority(t), testcert.NewAuthority(t)
	client := authority.Issue(t, "client")
	serve := func(name string) string {
		config := &tls.Config{Certificates: []tls.Certificate{authority.Issue(t, name).TLS()}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool()}
		return fakebroker.StartTLS(t, config, modern(echo)).Addr
	}
	named, misnamed := serve("127.0.0.1"), serve("elsewhere")
	for _, c := range []struct {
		addr, algorithm string
		trusted         testcert.Identity
		key, refusal    string
	}{
		{named, "https", authority, client.KeyPEM + client.CertPEM, ""},
		{named, "https", authority, "", "certificate required"},
		{named, "https", stranger, client.KeyPEM + client.CertPEM, "unknown authority"},
		{misnamed, "https", authority, client.KeyPEM + client.CertPEM, "127.0.0.1 because"},
		{misnamed, "", authority, client.KeyPEM + client.CertPEM, ""},
		{misnamed, "", stranger, client.KeyPEM + client.CertPEM, "unknown authority"},
	} {
		_, err := dialWith(t, c.addr, map[string]string{
			"security.protocol": "SSL", "ssl.endpoint.identification.algorithm": c.algorithm,
			"ssl.truststore.certificates": c.trusted.CertPEM, "ssl.keystore.key": c.key,
		})
		if c.refusal == "" {
			testenv.Must(t, err)
		} else {
			wantError(t, err, ErrRefused, c.refusal)
		}
	}
}

// plainLogin takes alice's password, with the messages in SaslAuthenticate or, at version 0, bare.
func plainLogin(version int16, mechanism string) fakebroker.Handler {
	const alice = "\x00alice\x00right"
	return func(call fakebroker.Call) kmsg.Response {
		switch request := call.Request.(type) {
		case *kmsg.ApiVersionsRequest:
			return fakebroker.Versions(map[kmsg.Key]int16{kmsg.SASLHandshake: version, kmsg.SASLAuthenticate: 0})
		case *kmsg.SASLAuthenticateRequest:
			if string(request.SASLAuthBytes) != alice {
				return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.SaslAuthenticationFailed.Code}
			}
		case *kmsg.SASLHandshakeRequest:
			if request.Mechanism != mechanism {
				return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.UnsupportedSaslMechanism.Code, SupportedMechanisms: []string{mechanism}}
			}
			if version == 0 {
				_ = fakebroker.WriteFrame(call.Conn, new(kmsg.SASLHandshakeResponse).AppendTo([]byte{0, 0, 0, 2}))
				if message, _ := fakebroker.ReadFrame(call.Conn); string(message) == alice {
					_ = fakebroker.WriteFrame(call.Conn, nil)
				}
				return nil
			}
		}
		return call.Request.ResponseKind()
	}
}

func TestLoginWithEitherHandshake(t *testing.T) {
	logIn := func(handler fakebroker.Handler, password string) error {
		_, err := dialWith(t, fakebroker.Start(t, handler).Addr, map[string]string{
			"security.protocol": "SASL_PLAINTEXT", "sasl.username": "alice", "sasl.password": password,
		})
		return err
	}
	for version := range int16(2) {
		testenv.Must(t, logIn(plainLogin(version, "PLAIN"), "right"))
		err := logIn(plainLogin(version, "PLAIN"), "wrong")
		if wantError(t, err, ErrRefused, "check the user name and password"); errors.Is(err, ErrConnection) {
			t.Errorf("a wrong password would be retried: %v", err)
		}
		wantError(t, logIn(plainLogin(version, "SCRAM-SHA-512"), "right"), ErrRefused, "set sasl.mechanism to SCRAM-SHA-512")
		wantError(t, logIn(plainLogin(version, "GSSAPI"), "right"), security.ErrKerberos, "Kerberos")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00"))
	f.Add([]byte("\x00\x00\x00\x01\xff\xff\xff\xff\x0f"))
	f.Fuzz(func(t *testing.T, frame []byte) {
		err := decode(frame, 1, &kmsg.SyncGroupResponse{Version: 4})
		if err == nil && !strings.HasPrefix(string(frame), "\x00\x00\x00\x01") {
			t.Errorf("accepted the answer to another request: %q", frame)
		}
	})
}
