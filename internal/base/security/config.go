// Package security reads Kafka's TLS and SASL settings, and holds the client's side of both.
// Brokers use the same key stores and JAAS text for the server's side.
package security

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
)

// Protocol says what protects a listener.
type Protocol string

// The values of security.protocol.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// Protocols lists every Protocol, at the index that is its number on the wire.
var Protocols = []Protocol{Plaintext, SSL, SASLPlaintext, SASLSSL}

// UsesTLS reports whether connections are encrypted.
func (p Protocol) UsesTLS() bool { return p == SSL || p == SASLSSL }

// UsesSASL reports whether clients log in.
func (p Protocol) UsesSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// Config is how a client secures its connections to brokers.
type Config struct {
	Protocol Protocol
	Stores   Stores
	// SkipHostname accepts a trusted certificate that names another host.
	SkipHostname bool
	Mechanism    Mechanism
	// JAAS gives the credentials when Username is empty.
	JAAS               string
	Username, Password string
}

// DefaultConfig is plaintext. Kafka's default mechanism is Kerberos, so ours is PLAIN.
func DefaultConfig() Config {
	return Config{Protocol: Plaintext, Mechanism: Plain}
}

// Settings binds Kafka's client settings, and librdkafka's two for credentials.
func (c *Config) Settings() settings.Table {
	table := settings.Table{
		settings.Choice("security.protocol", &c.Protocol, Protocols, "What protects connections to brokers."),
		{
			Name: "sasl.mechanism", Doc: "How to log in.", Accepts: mechanismChoices,
			Get: func() string { return string(c.Mechanism) },
			Set: func(value string) (err error) { c.Mechanism, err = ParseMechanism(value); return err },
		},
		settings.String("sasl.jaas.config", &c.JAAS, "A login module with username and password options.").AsSecret(),
		settings.String("sasl.username", &c.Username, "The user name, in place of sasl.jaas.config."),
		settings.String("sasl.password", &c.Password, "The password of sasl.username.").AsSecret(),
		SkipHostnameSetting(&c.SkipHostname),
	}
	return append(table, c.Stores.Settings()...)
}

// SkipHostnameSetting binds the setting that turns the check of a broker's host name off.
func SkipHostnameSetting(skip *bool) settings.Setting {
	return settings.Setting{
		Name: "ssl.endpoint.identification.algorithm", Accepts: "https, or nothing",
		Doc: "Empty accepts a broker's trusted certificate that names another host.",
		Get: func() string {
			if *skip {
				return ""
			}
			return "https"
		},
		Set: func(value string) error {
			if value != "" && !strings.EqualFold(value, "https") {
				return settings.ErrInvalid
			}
			*skip = value == ""
			return nil
		},
	}
}

// Client is a Config with its files read. A nil Client is plaintext.
type Client struct {
	tls   *tls.Config
	login *Login
}

// Load reads the key stores and checks that the settings are complete.
func (c Config) Load() (*Client, error) {
	var client Client
	var err error
	if c.Protocol.UsesTLS() {
		if client.tls, err = c.loadTLS(); err != nil {
			return nil, err
		}
	}
	if c.Protocol.UsesSASL() {
		if client.login, err = c.loadLogin(); err != nil {
			return nil, err
		}
	}
	return &client, nil
}

// TLS returns the settings for a connection to the host, or nil if it is not to be encrypted.
func (c *Client) TLS(host string) *tls.Config {
	if c == nil || c.tls == nil {
		return nil
	}
	config := c.tls.Clone()
	config.ServerName = host
	return config
}

// Login returns the SASL credentials, or nil if there are none.
func (c *Client) Login() *Login {
	if c == nil {
		return nil
	}
	return c.login
}

func (c Config) loadTLS() (*tls.Config, error) {
	roots, err := c.Stores.Roots()
	if err != nil {
		return nil, err
	}
	certificate, err := c.Stores.Certificate()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	if certificate != nil {
		config.Certificates = []tls.Certificate{*certificate}
	}
	if c.SkipHostname {
		// Go's one switch turns off the check of the chain too, so that check is redone here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyChain(state.PeerCertificates, roots)
		}
	}
	return config, nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the broker showed no certificate")
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:])}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func (c Config) loadLogin() (*Login, error) {
	mechanism, err := ParseMechanism(string(c.Mechanism))
	if err != nil {
		return nil, fmt.Errorf("sasl.mechanism=%q: %w", c.Mechanism, err)
	}
	username, password := c.Username, c.Password
	if username == "" && c.JAAS != "" {
		jaas, err := ParseJAAS(c.JAAS)
		if err != nil {
			return nil, fmt.Errorf("sasl.jaas.config: %w", err)
		}
		username, password = jaas["username"], jaas["password"]
	}
	if username == "" || password == "" {
		return nil, fmt.Errorf("security.protocol=%s needs a user name and a password: set sasl.jaas.config, or sasl.username and sasl.password", c.Protocol)
	}
	return newLogin(mechanism, username, password)
}
