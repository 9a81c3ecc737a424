package auth

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/test/testenv"
)

var mechanisms = []security.Mechanism{security.Plain, security.ScramSHA256, security.ScramSHA512}

// rfc7677 is the credential of that document's example, whose password is "pencil", as Kafka stores it.
const rfc7677 = "salt=W22ZaJ0SNY7soEsUEjb6gQ==,stored_key=WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=," +
	"server_key=wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=,iterations=4096"

func newPolicy(t testing.TB) *Policy {
	stored := map[string]string{"user": rfc7677, "broken": "salt=?"}
	accounts := NewAccounts(func(user string, mechanism security.Mechanism) (string, bool) {
		credential, found := stored[user]
		return credential, found && mechanism == security.ScramSHA256
	})
	for _, mechanism := range mechanisms {
		testenv.Must(t, accounts.Add(mechanism, "a=l,ice", "sésame"))
	}
	return &Policy{Mechanisms: mechanisms, Accounts: accounts}
}

func clientOf(mechanism security.Mechanism, actAs, user, password string) sasl.Mechanism {
	switch credentials := (scram.Auth{Zid: actAs, User: user, Pass: password}); mechanism {
	case security.ScramSHA256:
		return credentials.AsSha256Mechanism()
	case security.ScramSHA512:
		return credentials.AsSha512Mechanism()
	}
	return plain.Auth{Zid: actAs, User: user, Pass: password}.AsMechanism()
}

// logIn runs franz-go's side of the exchange, which also checks the server's proof.
func logIn(t *testing.T, policy *Policy, client sasl.Mechanism) (user string, steps int, err error) {
	t.Helper()
	login, err := policy.Begin(client.Name())
	testenv.Must(t, err)
	session, message, err := client.Authenticate(t.Context(), "")
	testenv.Must(t, err)
	for user == "" {
		var answer []byte
		steps++
		if answer, user, err = login.Step(message); err != nil {
			return "", steps, err
		}
		_, message, err = session.Challenge(answer)
		testenv.Must(t, err)
	}
	return user, steps, nil
}

func TestLogin(t *testing.T) {
	policy := newPolicy(t)
	for _, mechanism := range mechanisms {
		t.Run(string(mechanism), func(t *testing.T) {
			user, steps, err := logIn(t, policy, clientOf(mechanism, "", "a=l,ice", "sésame"))
			if user != "a=l,ice" || err != nil {
				t.Fatalf("logged in as %q, %v", user, err)
			}
			for name, client := range map[string]sasl.Mechanism{
				"wrong password": clientOf(mechanism, "", "a=l,ice", "hunter2"),
				"unknown user":   clientOf(mechanism, "", "bob", "hunter2"),
			} {
				user, failedAt, err := logIn(t, policy, client)
				if err == nil || failedAt != steps || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("%s: got %q, %v at step %d; want a refusal at step %d, without the password", name, user, err, failedAt, steps)
				}
			}
			if _, _, err := logIn(t, policy, clientOf(mechanism, "admin", "a=l,ice", "sésame")); !errors.Is(err, errOtherIdentity) {
				t.Errorf("acting as another user gave %v", err)
			}
		})
	}
}

// proveWithNonce finishes a login as "user" by hand, with a valid proof over any nonce.
func proveWithNonce(t *testing.T, nonceFor func(challenged string) string) error {
	const first = "n=user,r=client"
	login, err := newPolicy(t).Begin("SCRAM-SHA-256")
	testenv.Must(t, err)
	challenge, _, err := login.Step([]byte("n,," + first))
	testenv.Must(t, err)
	keys, err := security.ParseCredential(rfc7677)
	testenv.Must(t, err)
	salted, err := pbkdf2.Key(sha256.New, "pencil", []byte(keys.Salt), keys.Iters, sha256.Size)
	testenv.Must(t, err)
	sign := func(key []byte, text string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		return mac.Sum(nil)
	}
	challenged, _, _ := strings.Cut(string(challenge[len("r="):]), ",")
	final := "c=biws,r=" + nonceFor(challenged)
	proof := sign(salted, "Client Key")
	subtle.XORBytes(proof, proof, sign(keys.StoredKey, first+","+string(challenge)+","+final))
	_, _, err = login.Step([]byte(final + ",p=" + encode(proof)))
	return err
}

func TestTheNonceMustEndWithTheServers(t *testing.T) {
	testenv.Must(t, proveWithNonce(t, func(challenged string) string { return challenged }))
	testenv.Must(t, proveWithNonce(t, func(challenged string) string { return "client" + challenged })) // librdkafka's way
	if proveWithNonce(t, func(string) string { return "client-from-an-earlier-login" }) == nil {
		t.Error("another login's nonce was accepted")
	}
}

func TestStoredCredentials(t *testing.T) {
	policy := newPolicy(t)
	if user, _, err := logIn(t, policy, clientOf(security.ScramSHA256, "", "user", "pencil")); user != "user" {
		t.Errorf("logged in as %q, %v", user, err)
	}
	if _, _, err := logIn(t, policy, clientOf(security.ScramSHA512, "", "user", "pencil")); err == nil {
		t.Error("one mechanism's credential served for another")
	}
	if _, _, err := logIn(t, policy, clientOf(security.ScramSHA256, "", "broken", "x")); !errors.Is(err, security.ErrMalformedCredential) {
		t.Errorf("got %v, want the credential named as malformed", err)
	}
}

func TestAnUnknownUsersSaltIsSteadyAndLooksLikeKafkas(t *testing.T) {
	accounts, nobody := newPolicy(t).Accounts, account{"nobody", security.ScramSHA256}
	first, firstErr := accounts.credential(nobody)
	second, secondErr := accounts.credential(nobody)
	testenv.Must(t, errors.Join(firstErr, secondErr))
	if first.Salt != second.Salt || !regexp.MustCompile(`^[0-9a-z]{16,26}$`).MatchString(first.Salt) {
		t.Errorf("got the salts %q and %q", first.Salt, second.Salt)
	}
}

func TestOnlyEnabledMechanismsBegin(t *testing.T) {
	policy := Policy{Mechanisms: []security.Mechanism{security.ScramSHA512}}
	for _, name := range []string{"PLAIN", "GSSAPI", ""} {
		if _, err := policy.Begin(name); !errors.Is(err, kerr.UnsupportedSaslMechanism) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func FuzzLogin(f *testing.F) {
	f.Add(uint8(0), "\x00bob\x00x", "")
	f.Add(uint8(1), "n,,n=user,r=abc", "c=biws,r=abc,p=AAAA")
	f.Add(uint8(2), "p=tls-unique,a=x,n=,r=", "c=,r=,p=")
	policy := newPolicy(f)
	f.Fuzz(func(t *testing.T, mechanism uint8, first, second string) {
		login, err := policy.Begin(string(mechanisms[int(mechanism)%len(mechanisms)]))
		testenv.Must(t, err)
		for _, message := range []string{first, second} {
			_, user, err := login.Step([]byte(message))
			if user != "" && !strings.HasSuffix(message, "\x00sésame") {
				t.Fatalf("logged in as %q without the password", user)
			}
			if err != nil || user != "" {
				return
			}
		}
	})
}
