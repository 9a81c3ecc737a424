package listeners

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/auth"
	"github.com/gregor/gregor/broker/internal/network"
	"github.com/gregor/gregor/internal/base/security"
	"github.com/gregor/gregor/zkmeta"
)

// Set is a plan carried out. Connections wait in the system's queue until the sockets are served.
type Set struct {
	Sockets    []network.Listener
	Advertised []zkmeta.Listener
	// Policies is keyed by listener name.
	Policies map[string]*auth.Policy
	// InterBroker names the listener that other brokers are dialled on, with Credentials.
	InterBroker string
	Credentials *security.Client
}

// Open reads the key stores and binds the sockets.
func (p *Plan) Open(stored auth.Stored, log logrus.FieldLogger) (*Set, error) {
	if len(p.listeners) == 0 {
		return nil, errors.New("listeners has none but those of controller.listener.names")
	}
	set := &Set{Policies: map[string]*auth.Policy{}, InterBroker: p.interBroker}
	for _, l := range p.listeners {
		if err := p.open(set, l, stored, log); err != nil {
			set.Close()
			return nil, fmt.Errorf("listener %s: %w", l.name, err)
		}
	}
	return set, nil
}

// Close unbinds the sockets.
func (s *Set) Close() {
	for _, listener := range s.Sockets {
		listener.Socket.Close()
	}
}

func (p *Plan) open(set *Set, l listener, stored auth.Stored, log logrus.FieldLogger) error {
	encryption, err := l.serverTLS()
	if err != nil {
		return err
	}
	policy, err := l.policy(stored)
	if err != nil {
		return err
	}
	policy.SuperUsers = p.superUsers
	if l.name == p.interBroker {
		if set.Credentials, err = p.admitBrokers(l, encryption, policy); err != nil {
			return err
		}
	}
	socket, err := net.Listen("tcp", l.bind.String())
	if err != nil {
		return err
	}
	set.Policies[l.name] = policy
	set.Sockets = append(set.Sockets, network.Listener{
		Name: l.name, Socket: socket, TLS: encryption, Reserved: policy.InterBroker && len(p.listeners) > 1,
	})
	bound := socket.Addr().(*net.TCPAddr)
	at, err := l.advertised.complete(int32(bound.Port))
	if err != nil {
		return err
	}
	set.Advertised = append(set.Advertised, zkmeta.Listener{Name: l.name, Protocol: string(l.protocol), Host: at.host, Port: at.port})
	if at.port != int32(bound.Port) {
		log.Infof("listener %s is on %s, so something must forward the advertised %s to it", l.name, bound, at)
	}
	if warning := l.warning(bound.IP.IsLoopback()); warning != "" {
		log.Warnf("listener %s on %s %s", l.name, bound, warning)
	}
	return nil
}

// complete fills in what the settings left to the machine.
func (a address) complete(boundPort int32) (address, error) {
	a.port = cmp.Or(a.port, boundPort)
	if ip, _ := netip.ParseAddr(a.host); a.host != "" && !ip.IsUnspecified() {
		return a, nil
	}
	var err error
	if a.host, err = os.Hostname(); err != nil {
		return a, fmt.Errorf("find a host name to advertise: %w; set advertised.listeners", err)
	}
	return a, nil
}

func (l listener) warning(onLoopback bool) string {
	ip, _ := netip.ParseAddr(l.advertised.host)
	switch {
	case onLoopback && ip.IsValid() && !ip.IsLoopback():
		return fmt.Sprintf("is advertised as %s, but listens on loopback only; set listeners or host.name if others are to reach it", ip)
	case onLoopback:
		return ""
	case !l.protocol.UsesSASL() && (!l.protocol.UsesTLS() || l.guard.ClientAuth != requiredCertificate):
		return "has no authentication: anyone who can reach it can read, write and delete every topic"
	case !l.protocol.UsesTLS():
		return "has no encryption: records, and passwords sent with PLAIN, can be read on the way"
	}
	return ""
}
