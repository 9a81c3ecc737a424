package security

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// pemBlock is laxer than encoding/pem, because a properties file joins the lines of inline PEM.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

func (s store) decodePEM(text []byte) (contents, error) {
	var found contents
	for _, block := range pemBlock.FindAllSubmatch(text, -1) {
		label, body := string(block[1]), block[2]
		isKey := bytes.HasSuffix(block[1], []byte("PRIVATE KEY"))
		if label != "CERTIFICATE" && (!isKey || !s.wantKey) {
			continue
		}
		if bytes.Contains(body, []byte("Proc-Type:")) {
			return contents{}, errors.New("the key has OpenSSL's old encryption; convert it with `openssl pkcs8 -topk8`")
		}
		der, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(body), nil)))
		switch {
		case err != nil:
		case isKey:
			found.key, err = s.parseKey(label, der)
		default:
			err = found.addCertificate(der)
		}
		if err != nil {
			return contents{}, fmt.Errorf("read the %s block: %w", label, err)
		}
	}
	return found, nil
}

func (s store) parseKey(label string, der []byte) (crypto.PrivateKey, error) {
	switch label {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(der)
	case "ENCRYPTED PRIVATE KEY":
		if s.keyPassword == "" {
			return nil, errors.New("the key is encrypted; set ssl.key.password")
		}
		return pkcs8.ParsePKCS8PrivateKey(der, []byte(s.keyPassword))
	}
	return x509.ParsePKCS8PrivateKey(der)
}

func (c *contents) addCertificate(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		c.certificates = append(c.certificates, certificate)
	}
	return err
}

func (s store) decodePKCS12(raw []byte) (contents, error) {
	key, leaf, rest, err := pkcs12.DecodeChain(raw, s.password)
	if err == nil {
		return contents{key: key, certificates: append(rest, leaf)}, nil
	}
	if s.wantKey {
		return contents{}, err
	}
	trusted, err := pkcs12.DecodeTrustStore(raw, s.password)
	return contents{certificates: trusted}, err
}

func (s store) decodeJKS(raw []byte) (contents, error) {
	if s.password == "" {
		return contents{}, errors.New("a JKS file is read only with its password; set ssl.truststore.password or ssl.keystore.password")
	}
	jks := keystore.New(keystore.WithOrderedAliases())
	if err := jks.Load(bytes.NewReader(raw), []byte(s.password)); err != nil {
		return contents{}, fmt.Errorf("the password is wrong or the JKS file is damaged: %w", err)
	}
	var found contents
	for _, alias := range jks.Aliases() {
		var err error
		switch {
		case s.wantKey && jks.IsPrivateKeyEntry(alias):
			return s.decodeJKSKey(jks, alias)
		case !s.wantKey && jks.IsTrustedCertificateEntry(alias):
			var entry keystore.TrustedCertificateEntry
			if entry, err = jks.GetTrustedCertificateEntry(alias); err == nil {
				err = found.addCertificate(entry.Certificate.Content)
			}
		}
		if err != nil {
			return contents{}, fmt.Errorf("read entry %q: %w", alias, err)
		}
	}
	return found, nil
}

func (s store) decodeJKSKey(jks keystore.KeyStore, alias string) (contents, error) {
	entry, err := jks.GetPrivateKeyEntry(alias, []byte(s.keyPassword))
	if err != nil {
		return contents{}, fmt.Errorf("decrypt key %q; check ssl.key.password: %w", alias, err)
	}
	var found contents
	if found.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
		return contents{}, fmt.Errorf("read key %q: %w", alias, err)
	}
	for _, certificate := range entry.CertificateChain {
		if err := found.addCertificate(certificate.Content); err != nil {
			return contents{}, fmt.Errorf("read the chain of %q: %w", alias, err)
		}
	}
	return found, nil
}
