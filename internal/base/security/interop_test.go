//go:build interop

package security

import (
	"path/filepath"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
)

func TestInteropStoresWrittenByKeytool(t *testing.T) {
	authority := testcert.NewAuthority(t)
	leaf := authority.Issue(t, "client")
	source := testenv.WriteFile(t, "source.p12", string(newStoreFiles(t, leaf, authority).p12Keys))
	authorityFile := testenv.WriteFile(t, "ca.pem", authority.CertPEM)
	keytool := func(t *testing.T, args ...string) {
		peers.Output(t, peers.Command(t, "keytool", append(args, "-noprompt", "-J-XX:TieredStopAtLevel=1")...))
	}
	for _, kind := range []string{"JKS", "PKCS12"} {
		t.Run(kind, func(t *testing.T) {
			keys, trust := filepath.Join(t.TempDir(), "keys"), filepath.Join(t.TempDir(), "trust")
			keytool(t, "-importkeystore", "-srckeystore", source, "-srcstorepass", password, "-destkeystore", keys, "-deststoretype", kind, "-deststorepass", password)
			// Kafka's own instructions put the authority in the key store too.
			for _, store := range []string{keys, trust} {
				keytool(t, "-importcert", "-alias", "CARoot", "-file", authorityFile, "-keystore", store, "-storetype", kind, "-storepass", password)
			}
			wantIdentity(t, map[string]string{
				"ssl.keystore.location": keys, "ssl.keystore.password": password,
				"ssl.truststore.location": trust, "ssl.truststore.password": password,
			}, leaf, authority)
		})
	}
}
