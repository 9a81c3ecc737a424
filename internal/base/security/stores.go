package security

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/gregor/gregor/internal/base/settings"
)

// Stores says where the TLS key and the trusted certificates are. A file may be PEM, PKCS12 or
// JKS; its content decides which, since Java itself opens a PKCS12 file that is declared as JKS.
type Stores struct {
	KeystoreLocation, KeystorePassword, KeystoreType string
	KeyPassword                                      string
	// Key and CertificateChain are PEM text, in place of KeystoreLocation.
	Key, CertificateChain string

	TruststoreLocation, TruststorePassword, TruststoreType string
	// TrustedCertificates is PEM text, in place of TruststoreLocation.
	TrustedCertificates string
}

// Settings binds the ssl.keystore, ssl.key and ssl.truststore settings. All PEM text is secret,
// as in Kafka: a key may have been pasted along with the certificates.
func (s *Stores) Settings() settings.Table {
	types := []string{"JKS", "PKCS12", "PEM"}
	return settings.Table{
		settings.String("ssl.keystore.location", &s.KeystoreLocation, "The file with our private key and certificate chain."),
		settings.String("ssl.keystore.password", &s.KeystorePassword, "The password of a JKS or PKCS12 key store.").AsSecret(),
		settings.Choice("ssl.keystore.type", &s.KeystoreType, types, "Not needed: the file's content shows its type."),
		settings.String("ssl.key.password", &s.KeyPassword, "The private key's password, if it has its own.").AsSecret(),
		settings.String("ssl.keystore.key", &s.Key, "Our private key as PEM text, in place of a file.").AsSecret(),
		settings.String("ssl.keystore.certificate.chain", &s.CertificateChain, "The certificates of ssl.keystore.key, as PEM text.").AsSecret(),
		settings.String("ssl.truststore.location", &s.TruststoreLocation, "The file with the certificates to trust; without any, a client trusts the system's."),
		settings.String("ssl.truststore.password", &s.TruststorePassword, "The password of a JKS or PKCS12 trust store.").AsSecret(),
		settings.Choice("ssl.truststore.type", &s.TruststoreType, types, "Not needed: the file's content shows its type."),
		settings.String("ssl.truststore.certificates", &s.TrustedCertificates, "The certificates to trust as PEM text, in place of a file.").AsSecret(),
	}
}

// Certificate returns our key and its chain, or nil if none is configured.
func (s Stores) Certificate() (*tls.Certificate, error) {
	source := store{password: s.KeystorePassword, keyPassword: cmp.Or(s.KeyPassword, s.KeystorePassword), wantKey: true}
	found, origin, err := source.open("ssl.keystore.location", s.KeystoreLocation, "ssl.keystore.key", s.Key+s.CertificateChain)
	if err != nil || origin == "" {
		return nil, err
	}
	certificate, err := found.pair()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return certificate, nil
}

// Roots returns the trusted certificates, or nil if none are configured.
func (s Stores) Roots() (*x509.CertPool, error) {
	source := store{password: s.TruststorePassword}
	found, origin, err := source.open("ssl.truststore.location", s.TruststoreLocation, "ssl.truststore.certificates", s.TrustedCertificates)
	if err != nil || origin == "" {
		return nil, err
	}
	if len(found.certificates) == 0 {
		return nil, fmt.Errorf("%s: it holds no certificate", origin)
	}
	return poolOf(found.certificates), nil
}

// store decodes one key store or trust store.
type store struct {
	password, keyPassword string
	wantKey               bool
}

// contents is what a store holds.
type contents struct {
	key          crypto.PrivateKey
	certificates []*x509.Certificate
}

// open reads the file or the inline text. The origin names the one that is set, if any.
func (s store) open(pathSetting, path, textSetting, text string) (found contents, origin string, err error) {
	switch {
	case path != "" && text != "":
		return contents{}, "", fmt.Errorf("set %s or %s, not both", pathSetting, textSetting)
	case text != "":
		origin = textSetting
		found, err = s.decodePEM([]byte(text))
	case path != "":
		origin = pathSetting + "=" + path
		var raw []byte
		if raw, err = os.ReadFile(path); err == nil {
			found, err = s.decode(raw)
		}
	}
	if err != nil {
		return contents{}, "", fmt.Errorf("%s: %w", origin, err)
	}
	return found, origin, nil
}

func (s store) decode(raw []byte) (contents, error) {
	const jksMagic, derSequence = "\xfe\xed\xfe\xed", "\x30"
	switch {
	case bytes.HasPrefix(raw, []byte(jksMagic)):
		return s.decodeJKS(raw)
	case bytes.Contains(raw, []byte("-----BEGIN ")):
		return s.decodePEM(raw)
	case bytes.HasPrefix(raw, []byte(derSequence)):
		return s.decodePKCS12(raw)
	}
	return contents{}, errors.New("not a PEM, PKCS12 or JKS file")
}

// pair puts the key's own certificate first, as TLS wants it.
func (c contents) pair() (*tls.Certificate, error) {
	signer, canSign := c.key.(crypto.Signer)
	if !canSign {
		return nil, errors.New("it holds no RSA, ECDSA or Ed25519 private key")
	}
	pair := &tls.Certificate{PrivateKey: signer, Certificate: [][]byte{nil}}
	for _, certificate := range c.certificates {
		public, canCompare := certificate.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		if pair.Leaf == nil && canCompare && public.Equal(signer.Public()) {
			pair.Leaf, pair.Certificate[0] = certificate, certificate.Raw
		} else {
			pair.Certificate = append(pair.Certificate, certificate.Raw)
		}
	}
	if pair.Leaf == nil {
		return nil, errors.New("it holds no certificate for its private key")
	}
	return pair, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
