// Package auth decides who a connection's peer is, and whether it counts as a broker.
package auth

import (
	"slices"

	"github.com/gregor/gregor/internal/base/security"
)

// Policy is what one listener asks of its peers.
type Policy struct {
	// Mechanisms is empty on a listener without SASL.
	Mechanisms []security.Mechanism
	Accounts   *Accounts
	// Authenticates is true if the listener has SASL or asks for certificates.
	Authenticates bool
	// InterBroker marks the one listener on which brokers talk to each other.
	InterBroker bool
	// Brokers are the user names or certificate subjects that brokers go by.
	Brokers []string
}

// NeedsLogin reports whether peers must pass SASL before they are served.
func (p *Policy) NeedsLogin() bool { return len(p.Mechanisms) > 0 }

// IsBroker reports whether a peer may act as controller or follower. The name is empty for a peer
// that proved nothing.
func (p *Policy) IsBroker(name string) bool {
	return p.InterBroker && (!p.Authenticates || name != "" && slices.Contains(p.Brokers, name))
}
