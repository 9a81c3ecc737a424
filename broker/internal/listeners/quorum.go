package listeners

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/base/security"
)

// QuorumPort is what the first of controller.listener.names says of the port that voters use.
type QuorumPort struct {
	// Bind is the listener's address, or empty if listeners does not have it.
	Bind string
	// NodesOnly has the port take no certificate but this node's own and those of super.users, since
	// the trust store may sign clients too.
	NodesOnly bool

	listener     listener
	skipHostname bool
	superUsers   []string
}

// QuorumPort finds that listener. Unless it is mapped to a protocol it is plaintext, as in Kafka.
func (p *Plan) QuorumPort(values map[string]string) (QuorumPort, error) {
	port := QuorumPort{skipHostname: p.config.SkipHostname, superUsers: p.superUsers}
	if len(p.config.ControllerListeners) == 0 {
		return port, nil
	}
	name := strings.ToUpper(p.config.ControllerListeners[0])
	for _, entry := range p.config.Listeners {
		if entryName, at, err := parseListener(entry); err == nil && entryName == name {
			port.Bind = at.String()
		}
	}
	config := p.config
	if !slices.Contains(security.Protocols, security.Protocol(name)) {
		config.ProtocolMap = append([]string{name + ":" + string(security.Plaintext)}, config.ProtocolMap...)
	}
	var err error
	if port.listener, err = p.describe(config, name, values); err == nil && port.listener.protocol.UsesSASL() {
		err = fmt.Errorf("the quorum's listener %s cannot use SASL: map it to SSL, which checks certificates both ways", name)
	}
	return port, err
}

// describe gives the protocol and the guard of a listener that this node need not have.
func (p *Plan) describe(config Config, name string, values map[string]string) (l listener, err error) {
	l = listener{name: name, guard: config.Guard}
	if l.protocol, err = config.protocolOf(name); err != nil {
		return l, err
	}
	used, err := l.guard.override(name, values)
	p.Used = append(p.Used, used...)
	return l, err
}

// UsesTLS reports whether the port asks for certificates.
func (q QuorumPort) UsesTLS() bool { return q.listener.protocol.UsesTLS() }

// TLS reads the key stores for both ends of a connection. It returns nil for plaintext.
func (q QuorumPort) TLS() (*tls.Config, error) {
	if !q.UsesTLS() {
		return nil, nil
	}
	client, err := security.Config{Protocol: security.SSL, Stores: q.listener.guard.Stores, SkipHostname: q.skipHostname}.Load()
	config := client.TLS("") // Each dial fills in its own host.
	if err == nil && (config.RootCAs == nil || len(config.Certificates) == 0) {
		err = errors.New("nodes check each other's certificates: set ssl.keystore.location and ssl.truststore.location")
	}
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w", q.listener.name, err)
	}
	config.ClientCAs = config.RootCAs
	if q.NodesOnly {
		config.VerifyConnection = admitOnly(append([]string{security.Subject(config.Certificates[0].Leaf)}, q.superUsers...), config.VerifyConnection)
	}
	return config, nil
}

// admitOnly adds a check of the peer's name to a check of its connection, which may be nil.
func admitOnly(names []string, verify func(tls.ConnectionState) error) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the peer has no certificate")
		}
		if name := security.Subject(state.PeerCertificates[0]); name == "" || !slices.Contains(names, name) {
			return fmt.Errorf("under an authorizer the quorum is only for nodes, and %q is not in super.users", "User:"+name)
		}
		if verify == nil {
			return nil
		}
		return verify(state)
	}
}

// Outbound plans for a node that is only a controller: it dials brokers, and has no listener of theirs.
func (p *Plan) Outbound(values map[string]string) (open func() (*Set, error), err error) {
	name := cmp.Or(p.interBroker, string(security.Plaintext))
	l, err := p.describe(p.config, name, values)
	if err != nil {
		return nil, err
	}
	return func() (*Set, error) {
		policy, err := l.policy(nil)
		set := &Set{InterBroker: name}
		if err == nil {
			set.Credentials, err = p.admitBrokers(l, nil, policy)
		}
		if err != nil {
			return nil, fmt.Errorf("listener %s: %w", name, err)
		}
		return set, nil
	}, nil
}
