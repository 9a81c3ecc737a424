package security

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

const password = "s3cret-word"

func load(values map[string]string) (*Client, error) {
	config := DefaultConfig()
	if _, err := config.Settings().Apply(values); err != nil {
		return nil, err
	}
	return config.Load()
}

// wantIdentity requires settings that present the leaf and trust the authority.
func wantIdentity(t *testing.T, values map[string]string, leaf, authority testcert.Identity) {
	t.Helper()
	values["security.protocol"] = "SSL"
	client, err := load(values)
	testenv.Must(t, err)
	config := client.TLS("host")
	if got := config.Certificates[0]; !leaf.Key.Equal(got.PrivateKey) || !bytes.Equal(got.Certificate[0], leaf.Certificate.Raw) {
		t.Error("the key store gave another key or certificate")
	}
	if !config.RootCAs.Equal(authority.Pool()) {
		t.Error("the trust store gave other certificates")
	}
}

// storeFiles holds one identity in each binary format.
type storeFiles struct{ p12Keys, p12Trust, jks []byte }

func newStoreFiles(t testing.TB, leaf, authority testcert.Identity) (files storeFiles) {
	var err error
	files.p12Keys, err = pkcs12.Modern.Encode(leaf.Key, leaf.Certificate, []*x509.Certificate{authority.Certificate}, password)
	testenv.Must(t, err)
	files.p12Trust, err = pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{authority.Certificate}, password)
	testenv.Must(t, err)

	keyDER, err := x509.MarshalPKCS8PrivateKey(leaf.Key)
	testenv.Must(t, err)
	jks := keystore.New()
	chain := []keystore.Certificate{{Type: "X509", Content: leaf.Certificate.Raw}}
	testenv.Must(t, jks.SetPrivateKeyEntry("me", keystore.PrivateKeyEntry{CreationTime: time.Now(), PrivateKey: keyDER, CertificateChain: chain}, []byte("key-"+password)))
	trusted := keystore.Certificate{Type: "X509", Content: authority.Certificate.Raw}
	testenv.Must(t, jks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{CreationTime: time.Now(), Certificate: trusted}))
	var out bytes.Buffer
	testenv.Must(t, jks.Store(&out, []byte(password)))
	files.jks = out.Bytes()
	return files
}

func TestEveryKindOfStoreGivesTheSameIdentity(t *testing.T) {
	authority := testcert.NewAuthority(t)
	leaf := authority.Issue(t, "client")
	files := newStoreFiles(t, leaf, authority)
	file := func(content string) string { return testenv.WriteFile(t, "store", content) }
	encrypted, err := pkcs8.MarshalPrivateKey(leaf.Key, []byte(password), nil)
	testenv.Must(t, err)
	oneLine := strings.NewReplacer("\n", " ").Replace

	for name, values := range map[string]map[string]string{
		"PEM files, the authority first": {
			"ssl.keystore.location": file(authority.CertPEM + leaf.CertPEM + leaf.KeyPEM), "ssl.truststore.location": file("Bag Attributes\n" + authority.CertPEM),
		},
		"inline PEM with its lines joined": {
			"ssl.keystore.key": oneLine(leaf.KeyPEM), "ssl.keystore.certificate.chain": oneLine(leaf.CertPEM), "ssl.truststore.certificates": oneLine(authority.CertPEM),
		},
		"encrypted PEM": {
			"ssl.keystore.location": file(string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: encrypted})) + leaf.CertPEM),
			"ssl.key.password":      password, "ssl.truststore.certificates": authority.CertPEM,
		},
		"PKCS12 declared as JKS": {
			"ssl.keystore.location": file(string(files.p12Keys)), "ssl.keystore.password": password, "ssl.keystore.type": "JKS",
			"ssl.truststore.location": file(string(files.p12Trust)), "ssl.truststore.password": password,
		},
		"JKS with a key password": {
			"ssl.keystore.location": file(string(files.jks)), "ssl.keystore.password": password, "ssl.key.password": "key-" + password,
			"ssl.truststore.location": file(string(files.jks)), "ssl.truststore.password": password,
		},
	} {
		t.Run(name, func(t *testing.T) { wantIdentity(t, values, leaf, authority) })
	}
}

func TestBadSettingsAreExplainedWithoutSecrets(t *testing.T) {
	authority := testcert.NewAuthority(t)
	leaf := authority.Issue(t, "client")
	files := newStoreFiles(t, leaf, authority)
	file := func(content string) string { return testenv.WriteFile(t, "store", content) }
	for want, values := range map[string]map[string]string{
		"Kerberos":                 {"sasl.mechanism": "GSSAPI"},
		"Kerberos (GSSAPI)":        {"sasl.jaas.config": "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true;"},
		"SCRAM-SHA-512":            {"sasl.mechanism": "OAUTHBEARER"},
		"needs a user name":        {"sasl.password": password},
		"quote is not closed":      {"sasl.jaas.config": `M required username="a" password="` + password},
		"option 2":                 {"sasl.jaas.config": `M required username="a" ` + password + ";"},
		"no such file":             {"ssl.truststore.location": "/no/such/store"},
		"not a PEM, PKCS12 or JKS": {"ssl.truststore.location": file("hello")},
		"holds no certificate":     {"ssl.truststore.certificates": leaf.KeyPEM},
		"not both":                 {"ssl.truststore.certificates": authority.CertPEM, "ssl.truststore.location": file(authority.CertPEM)},
		"no RSA, ECDSA or Ed25519": {"ssl.keystore.location": file(leaf.CertPEM)},
		"for its private key":      {"ssl.keystore.location": file(leaf.KeyPEM + authority.CertPEM)},
		"password incorrect":       {"ssl.keystore.location": file(string(files.p12Keys)), "ssl.keystore.password": password + "!"},
		"password is wrong":        {"ssl.keystore.location": file(string(files.jks)), "ssl.keystore.password": password + "!"},
		"check ssl.key.password":   {"ssl.keystore.location": file(string(files.jks)), "ssl.keystore.password": password},
		"want https, or nothing":   {"ssl.endpoint.identification.algorithm": "none"},
		"only with its password":   {"ssl.truststore.location": file(string(files.jks))},
	} {
		values["security.protocol"] = "sasl_ssl"
		if _, err := load(values); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
			t.Errorf("got %v, want an error with %q and no password", err, want)
		}
	}
}

var jaasExamples = map[string]JAAS{
	`a.PlainLoginModule required username="alice" password="p=;w";`:           {"username": "alice", "password": "p=;w"},
	"M REQUIRED\n\tusername = alice /* old */ password='it\\'s' // note\n":    {"username": "alice", "password": "it's"},
	`M required password="a\\b\"c\td" user_bob="" user_ünï="ü" url="//a/*b";`: {"password": "a\\b\"c\td", "user_bob": "", "user_ünï": "ü", "url": "//a/*b"},
	`M optional;`: {},
}

func TestJAASAsPeopleWriteIt(t *testing.T) {
	for text, want := range jaasExamples {
		got, err := ParseJAAS(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
	for _, text := range []string{"", ";", "M", `M username="a";`, "M required a=;", "M required; N required;"} {
		if got, err := ParseJAAS(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
	users := JAAS{"username": "a", "user_bob": "b", "user_": "c"}.Users()
	if diff := cmp.Diff(map[string]string{"bob": "b"}, users); diff != "" {
		t.Error(diff)
	}
}

func TestScramRefusesABrokerThatDoesNotKnowThePassword(t *testing.T) {
	login, err := newLogin(ScramSHA256, "alice", password)
	testenv.Must(t, err)
	err = login.Run(func(message []byte) ([]byte, error) {
		if nonce, first := strings.CutPrefix(string(message), "n,,n=alice,r="); first {
			return []byte("r=" + nonce + "more,s=c2FsdA==,i=4096"), nil
		}
		return []byte("v=bm8="), nil
	})
	if !errors.Is(err, ErrServerProof) {
		t.Errorf("got %v, want ErrServerProof", err)
	}
}

func TestTheCredentialOfRFC7677(t *testing.T) {
	const text = "salt=W22ZaJ0SNY7soEsUEjb6gQ==,stored_key=WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=," +
		"server_key=wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=,iterations=4096"
	parsed, err := ParseCredential(text)
	testenv.Must(t, err)
	made, err := NewCredential(ScramSHA256, "pencil", parsed.Salt, parsed.Iters)
	if got := FormatCredential(made); err != nil || got != text {
		t.Errorf("got %s, %v", got, err)
	}
}

func FuzzParseJAAS(f *testing.F) {
	for text := range jaasExamples {
		f.Add(text)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, text string) {
		if jaas, err := ParseJAAS(text); (err == nil) != (jaas != nil) {
			t.Errorf("got both or neither of %v and %v", jaas, err)
		}
		jaas, err := ParseJAAS(`M required password="` + quote(text) + `";`)
		if err != nil || jaas["password"] != text {
			t.Errorf("the password %q was read as %q, %v", text, jaas["password"], err)
		}
	})
}

func FuzzDecodePEM(f *testing.F) {
	leaf := testcert.NewAuthority(f).Issue(f, "client")
	f.Add(leaf.KeyPEM + leaf.CertPEM)
	f.Add("-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n-----END RSA PRIVATE KEY-----")
	f.Fuzz(func(t *testing.T, text string) {
		if pair, err := (Stores{Key: text}).Certificate(); err == nil && text != "" && (pair.Leaf == nil || pair.PrivateKey == nil) {
			t.Errorf("accepted an incomplete pair: %+v", pair)
		}
	})
}
