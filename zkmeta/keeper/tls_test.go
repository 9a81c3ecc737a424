package keeper_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/testenv"
)

// newTLS has one self-signed certificate for loopback, and trusts that alone.
func newTLS(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	testenv.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	testenv.Must(t, err)
	certificate, err := x509.ParseCertificate(der)
	testenv.Must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      roots, ClientCAs: roots,
	}
}
