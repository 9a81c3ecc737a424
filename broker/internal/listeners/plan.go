package listeners

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/internal/base/settings"
)

const defaultHost = "127.0.0.1"

// Plan is the listeners that a Config describes. Nothing has been bound or read yet.
type Plan struct {
	// Used lists the listener.name keys that were understood.
	Used []string

	config      Config
	listeners   []listener
	interBroker string
	superUsers  []string
}

type listener struct {
	name             string
	protocol         security.Protocol
	bind, advertised address
	guard            Guard
}

// address has no host where any will do, and port 0 where the system is to choose.
type address struct {
	host string
	port int32
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(int(a.port))) }

// Resolve checks the config. The values are all of the broker's settings, for those under listener.name.
func (c Config) Resolve(values map[string]string) (*Plan, error) {
	plan := &Plan{config: c}
	for principal := range strings.SplitSeq(c.SuperUsers, ";") {
		if name, isUser := strings.CutPrefix(strings.TrimSpace(principal), "User:"); isUser {
			plan.superUsers = append(plan.superUsers, name)
		} else if name != "" {
			return nil, fmt.Errorf("super.users: %q does not start with User:, as in User:alice", name)
		}
	}
	entries := c.Listeners
	if len(entries) == 0 {
		entries = []string{"PLAINTEXT://" + address{cmp.Or(c.HostName, defaultHost), c.Port}.String()}
	}
	for _, entry := range entries {
		if err := plan.add(entry, values); err != nil {
			return nil, err
		}
	}
	if err := plan.advertise(); err != nil {
		return nil, err
	}
	return plan, nil
}

// Secured reports whether any listener has TLS or SASL.
func (p *Plan) Secured() bool {
	return slices.ContainsFunc(p.listeners, func(l listener) bool { return l.protocol != security.Plaintext })
}

// UsesSASL reports whether any listener has clients log in.
func (p *Plan) UsesSASL() bool {
	return slices.ContainsFunc(p.listeners, func(l listener) bool { return l.protocol.UsesSASL() })
}

func (p *Plan) find(name string) *listener {
	if i := slices.IndexFunc(p.listeners, func(l listener) bool { return l.name == name }); i >= 0 {
		return &p.listeners[i]
	}
	return nil
}

func (p *Plan) isForControllers(name string) bool {
	return slices.ContainsFunc(p.config.ControllerListeners, func(other string) bool { return strings.EqualFold(name, other) })
}

func (p *Plan) add(entry string, values map[string]string) error {
	name, at, err := parseListener(entry)
	switch {
	case err != nil:
		return fmt.Errorf("listeners: %w", err)
	case p.isForControllers(name):
		return nil
	case p.find(name) != nil:
		return fmt.Errorf("listeners: %s is named twice", name)
	}
	l := listener{name: name, bind: at, advertised: at, guard: p.config.Guard}
	if l.protocol, err = p.config.protocolOf(name); err != nil {
		return err
	}
	if l.protocol == security.SASLSSL {
		l.guard.ClientAuth = noCertificate // As in Kafka, only the listener's own setting asks for both.
	}
	used, err := l.guard.override(name, values)
	p.listeners, p.Used = append(p.listeners, l), append(p.Used, used...)
	return err
}

func parseListener(entry string) (name string, at address, err error) {
	name, hostPort, found := strings.Cut(entry, "://")
	host, portText, splitErr := net.SplitHostPort(hostPort)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if !found || name == "" || splitErr != nil || portErr != nil {
		return "", address{}, fmt.Errorf("%q is not of the form NAME://host:port, with a port from 0 to 65535", entry)
	}
	return strings.ToUpper(name), address{host, int32(port)}, nil
}

// OnHost gives a list of listeners with the same names and ports on another host, by default loopback.
// It leaves out what is malformed, which Resolve reports of the original.
func OnHost(host, list string) string {
	var moved []string
	for _, entry := range settings.SplitList(list) {
		if name, at, err := parseListener(entry); err == nil {
			moved = append(moved, name+"://"+address{cmp.Or(host, defaultHost), at.port}.String())
		}
	}
	return strings.Join(moved, ",")
}

func (c Config) protocolOf(name string) (security.Protocol, error) {
	protocol := security.Protocol(name)
	for _, pair := range c.ProtocolMap {
		key, value, found := strings.Cut(strings.ToUpper(pair), ":")
		mapped := security.Protocol(strings.TrimSpace(value))
		if !found || !slices.Contains(security.Protocols, mapped) {
			return "", fmt.Errorf("listener.security.protocol.map: %q is not NAME:PROTOCOL, with one of %v", pair, security.Protocols)
		}
		if strings.TrimSpace(key) == name {
			protocol = mapped
		}
	}
	if !slices.Contains(security.Protocols, protocol) {
		return "", fmt.Errorf("listener %s has no protocol: add %s:PLAINTEXT, or another, to listener.security.protocol.map", name, name)
	}
	return protocol, nil
}

// advertise settles the addresses that others are given, and which of them is for brokers.
func (p *Plan) advertise() error {
	c := p.config
	if l := p.find(string(security.Plaintext)); l != nil && len(c.Advertised) == 0 {
		l.advertised = address{cmp.Or(c.AdvertisedHostName, l.bind.host), cmp.Or(c.AdvertisedPort, l.bind.port)}
	}
	for _, entry := range c.Advertised {
		name, at, err := parseListener(entry)
		switch l := p.find(name); {
		case err != nil:
			return fmt.Errorf("advertised.listeners: %w", err)
		case l != nil:
			l.advertised = at
		case !p.isForControllers(name):
			return fmt.Errorf("advertised.listeners names %s, which is not in listeners", name)
		}
	}
	if c.InterBrokerListener != "" && c.InterBrokerProtocol != "" {
		return errors.New("set inter.broker.listener.name or security.inter.broker.protocol, not both")
	}
	p.interBroker = cmp.Or(strings.ToUpper(c.InterBrokerListener), string(c.InterBrokerProtocol))
	switch {
	case len(p.listeners) == 0: // A node that is only a controller.
		return nil
	case p.interBroker == "" && len(p.listeners) == 1:
		p.interBroker = p.listeners[0].name
	case p.interBroker == "":
		p.interBroker = string(security.Plaintext)
	}
	if p.find(p.interBroker) == nil {
		return fmt.Errorf("brokers would reach each other on listener %s, which is not in listeners: set inter.broker.listener.name", p.interBroker)
	}
	return nil
}
