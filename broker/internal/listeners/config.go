// Package listeners turns Kafka's listener and security settings into bound sockets, the addresses
// to advertise, each listener's policy, and the credentials for dialling other brokers.
package listeners

import (
	"fmt"
	"math"
	"strings"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/settings"
)

// Config holds the settings as they were written. Resolve makes sense of them.
type Config struct {
	Listeners, Advertised, ProtocolMap []string
	ControllerListeners                []string
	// These four are how Kafka 0.8 named its one listener.
	HostName, AdvertisedHostName string
	Port, AdvertisedPort         int32

	InterBrokerListener  string
	InterBrokerProtocol  security.Protocol
	InterBrokerMechanism string
	SkipHostname         bool
	SuperUsers           string
	Guard                Guard
}

// DefaultConfig is one plaintext listener on loopback.
func DefaultConfig() Config {
	return Config{
		Port:  9092,
		Guard: Guard{ClientAuth: noCertificate, TLSVersions: []string{tls12, tls13}, Mechanisms: []string{string(security.Plain)}},
	}
}

// Settings binds the config to its keys.
func (c *Config) Settings() settings.Table {
	table := settings.Table{
		settings.List("listeners", &c.Listeners,
			"Where to listen, as NAME://host:port. No host means every interface, and port 0 any free port. Unset: host.name and port."),
		settings.List("advertised.listeners", &c.Advertised, "The addresses that clients are given, where they differ from listeners."),
		settings.List("listener.security.protocol.map", &c.ProtocolMap, "NAME:PROTOCOL for each listener that is not named after its protocol."),
		settings.List("controller.listener.names", &c.ControllerListeners, "With process.roles, the first gives the quorum's port its address to bind and its TLS. None is a listener for clients."),
		settings.String("host.name", &c.HostName, "Where to listen if listeners is unset. Unset: 127.0.0.1."),
		settings.Int("port", &c.Port, 0, math.MaxUint16, "The port if listeners is unset."),
		settings.String("advertised.host.name", &c.AdvertisedHostName, "The PLAINTEXT listener's host for clients, if advertised.listeners is unset."),
		settings.Int("advertised.port", &c.AdvertisedPort, 0, math.MaxUint16, "The port that goes with advertised.host.name. 0 means the one that is listened on."),
		settings.String("inter.broker.listener.name", &c.InterBrokerListener,
			"The listener on which brokers reach each other. Unset: the only one, or the one named by security.inter.broker.protocol, or PLAINTEXT."),
		settings.Choice("security.inter.broker.protocol", &c.InterBrokerProtocol, security.Protocols, "The older form of inter.broker.listener.name."),
		settings.String("sasl.mechanism.inter.broker.protocol", &c.InterBrokerMechanism, "How brokers log in to each other. Unset: the listener's first mechanism."),
		security.SkipHostnameSetting(&c.SkipHostname),
		settings.String("super.users", &c.SuperUsers,
			"Whom no ACL binds, and who counts as a broker besides this one's own user or certificate: User:name;User:CN=host."),
	}
	return append(table, c.Guard.Settings()...)
}

type clientAuth string

const (
	noCertificate       clientAuth = "none"
	optionalCertificate clientAuth = "requested"
	requiredCertificate clientAuth = "required"
)

// Java's names for the versions of TLS that are served.
const tls12, tls13 = "TLSv1.2", "TLSv1.3"

// Guard holds the settings that a listener can have its own value of, under listener.name.<name>.
type Guard struct {
	Stores      security.Stores
	ClientAuth  clientAuth
	TLSVersions []string
	Mechanisms  []string
	JAAS        string
	JAASFile    string

	plainJAAS, scram256JAAS, scram512JAAS string
}

// Settings binds the guard to its keys, without the prefix.
func (g *Guard) Settings() settings.Table {
	return append(g.Stores.Settings(),
		settings.Choice("ssl.client.auth", &g.ClientAuth, []clientAuth{noCertificate, optionalCertificate, requiredCertificate},
			"Whether SSL listeners ask clients for a certificate."),
		settings.List("ssl.enabled.protocols", &g.TLSVersions, "The versions of TLS that listeners take: TLSv1.2, TLSv1.3 or both. Older ones are never taken."),
		settings.List("sasl.enabled.mechanisms", &g.Mechanisms, "Any of PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512."),
		settings.String("sasl.jaas.config", &g.JAAS,
			"A login module: user_<name> options are the users, and username and password are this broker's own.").AsSecret(),
		settings.String(settings.JAASProperty, &g.JAASFile,
			"A JAAS file whose KafkaServer section stands in for sasl.jaas.config. KAFKA_OPTS can name it, as for Kafka."),
	)
}

// overrides adds the keys that exist only under a listener's prefix.
func (g *Guard) overrides() settings.Table {
	table := g.Settings()
	for _, mechanism := range []security.Mechanism{security.Plain, security.ScramSHA256, security.ScramSHA512} {
		table = append(table, settings.String(jaasKey(mechanism), g.jaasOf(mechanism), "").AsSecret())
	}
	return table
}

func jaasKey(mechanism security.Mechanism) string {
	return strings.ToLower(string(mechanism)) + ".sasl.jaas.config"
}

func (g *Guard) jaasOf(mechanism security.Mechanism) *string {
	switch mechanism {
	case security.ScramSHA256:
		return &g.scram256JAAS
	case security.ScramSHA512:
		return &g.scram512JAAS
	}
	return &g.plainJAAS
}

func prefixOf(listener string) string { return "listener.name." + strings.ToLower(listener) + "." }

// override applies the values under a listener's prefix, and returns the keys that it used.
func (g *Guard) override(listener string, values map[string]string) (used []string, err error) {
	table := g.overrides()
	for i := range table {
		table[i].Name = prefixOf(listener) + table[i].Name
		if _, given := values[table[i].Name]; given {
			used = append(used, table[i].Name)
		}
	}
	if _, err := table.Apply(values); err != nil {
		return nil, fmt.Errorf("listener %s: %w", listener, err)
	}
	return used, nil
}
