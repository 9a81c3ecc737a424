// Package testcert issues TLS certificates for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

// Identity is a key and its certificate, parsed and as PEM text.
type Identity struct {
	Key             *ecdsa.PrivateKey
	Certificate     *x509.Certificate
	KeyPEM, CertPEM string
}

// NewAuthority returns a self-signed identity that can issue others.
func NewAuthority(t testing.TB) Identity {
	t.Helper()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	return sign(t, template, nil)
}

// Issue returns an identity for a server or client. The name is a host, an IP address or a user;
// the aliases are further hosts or addresses.
func (authority Identity) Issue(t testing.TB, name string, aliases ...string) Identity {
	t.Helper()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	for _, host := range append(aliases, name) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(t, template, &authority)
}

// IssueTo returns a client's identity whose subject has exactly these DER bytes.
func (authority Identity) IssueTo(t testing.TB, subject []byte) Identity {
	t.Helper()
	return sign(t, &x509.Certificate{RawSubject: subject, DNSNames: []string{"client"}}, &authority)
}

// TLS is the identity as crypto/tls wants it.
func (id Identity) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{id.Certificate.Raw}, PrivateKey: id.Key}
}

// Pool trusts this identity alone.
func (id Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(id.Certificate)
	return pool
}

func sign(t testing.TB, template *x509.Certificate, issuer *Identity) Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	if issuer == nil {
		issuer = &Identity{Key: key, Certificate: template}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Certificate, key.Public(), issuer.Key)
	testenv.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	testenv.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	testenv.Must(t, err)
	return Identity{
		Key: key, Certificate: certificate,
		KeyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
		CertPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
	}
}
