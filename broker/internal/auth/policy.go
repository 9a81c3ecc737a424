// Package auth decides who a connection's peer is, and whether it counts as a broker.
package auth

import (
	"cmp"
	"slices"

	"github.com/gregor/gregor/internal/base/security"
)

// Anonymous is what Kafka calls a peer that proved nothing.
const Anonymous = "ANONYMOUS"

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
	// SuperUsers are the names in super.users.
	SuperUsers []string
}

// NeedsLogin reports whether peers must pass SASL before they are served.
func (p *Policy) NeedsLogin() bool { return len(p.Mechanisms) > 0 }

// IsSuperUser reports whether no ACL binds a peer: one in super.users, or on the inter-broker listener, one with this broker's own name.
func (p *Policy) IsSuperUser(name string) bool {
	return slices.Contains(p.SuperUsers, cmp.Or(name, Anonymous)) || p.Authenticates && p.IsBroker(name)
}

// IsBroker reports whether a peer may act as controller or follower. The name is empty for a peer
// that proved nothing.
func (p *Policy) IsBroker(name string) bool {
	return p.InterBroker && (!p.Authenticates || name != "" && slices.Contains(p.Brokers, name))
}
