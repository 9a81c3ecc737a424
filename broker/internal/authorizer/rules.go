package authorizer

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/acls"
)

// Client is who makes a request.
type Client struct {
	// Principal is of the form User:alice.
	Principal string
	Host      netip.Addr
	// Super may do everything, whatever the ACLs say.
	Super bool
}

// rule is an entry with its host parsed, since Java and Go spell IPv6 addresses differently.
type rule struct {
	acls.Entry
	host netip.Addr
}

func (r *rule) denies() bool { return r.Permission == kmsg.ACLPermissionTypeDeny }

func (r *rule) isAbout(client Client) bool {
	return (r.Principal == client.Principal || r.Principal == acls.AnyUser) && (r.Host == acls.Wildcard || r.host == client.Host.WithZone(""))
}

func (r *rule) names(operation kmsg.ACLOperation) bool {
	return r.Operation == operation || r.Operation == kmsg.ACLOperationAll
}

// implies reports whether allowing the rule's operation allows another too. A denial implies nothing.
func (r *rule) implies(operation kmsg.ACLOperation) bool {
	switch r.Operation {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		return operation == kmsg.ACLOperationDescribe
	case kmsg.ACLOperationAlterConfigs:
		return operation == kmsg.ACLOperationDescribeConfigs
	}
	return false
}

// rules is the cluster's ACLs at one moment. It is never modified.
type rules struct {
	set       acls.Set
	byPattern map[acls.Pattern][]rule
	// prefixLengths are those that any prefixed pattern has, in order.
	prefixLengths []int
	// openByDefault is allow.everyone.if.no.acl.found.
	openByDefault bool
}

func newRules(set acls.Set, openByDefault bool) *rules {
	r := &rules{set: set, byPattern: make(map[acls.Pattern][]rule, len(set)), openByDefault: openByDefault}
	for pattern, entries := range set {
		for _, entry := range entries {
			host, _ := netip.ParseAddr(entry.Host) // As in Kafka, a host's name matches no client.
			r.byPattern[pattern] = append(r.byPattern[pattern], rule{entry, host.Unmap().WithZone("")})
		}
		if pattern.IsPrefixed() {
			r.prefixLengths = append(r.prefixLengths, len(pattern.Name))
		}
	}
	slices.Sort(r.prefixLengths)
	r.prefixLengths = slices.Compact(r.prefixLengths)
	return r
}

// covering yields the rules that apply to every resource that a pattern does.
func (r *rules) covering(p acls.Pattern) iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		each := func(pattern acls.Pattern) bool {
			list := r.byPattern[pattern]
			for i := range list {
				if !yield(&list[i]) {
					return false
				}
			}
			return true
		}
		if !each(acls.Literal(p.Type, acls.Wildcard)) || !p.IsPrefixed() && !each(p) {
			return
		}
		for _, length := range r.prefixLengths {
			if length > len(p.Name) || !each(acls.Pattern{Type: p.Type, Name: p.Name[:length], PatternType: kmsg.ACLResourcePatternTypePrefixed}) {
				return
			}
		}
	}
}

// allow decides as Kafka's AclAuthorizer does: a denial wins over any grant.
func (r *rules) allow(client Client, operation kmsg.ACLOperation, resource acls.Pattern) bool {
	found, granted := false, false
	for rule := range r.covering(resource) {
		found = true
		switch {
		case !rule.isAbout(client):
		case rule.denies() && rule.names(operation):
			return false
		case !rule.denies() && (rule.names(operation) || rule.implies(operation)):
			granted = true
		}
	}
	return granted || !found && r.openByDefault
}

// allowSome reports whether there could be a resource of a type that the client may do this to.
func (r *rules) allowSome(client Client, operation kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	if r.openByDefault {
		return !slices.ContainsFunc(r.byPattern[acls.Literal(kind, acls.Wildcard)], func(rule rule) bool {
			return rule.denies() && rule.isAbout(client) && rule.names(operation)
		})
	}
	for pattern := range r.byPattern {
		if pattern.Type == kind && r.allow(client, operation, pattern) {
			return true
		}
	}
	return false
}
