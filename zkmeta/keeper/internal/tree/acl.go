package tree

import (
	"crypto/sha1"
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// The schemes of an identity. In an ACL, "auth" stands for the digests of whoever sets it.
const (
	SchemeDigest = "digest"
	SchemeIP     = "ip"
	schemeAuth   = "auth"
)

var anyone = protocol.Identity{Scheme: "world", ID: "anyone"}

// Caller is who makes a request.
type Caller struct {
	Session    int64
	Identities []protocol.Identity
}

// Digest turns "user:password" into the identity that ACLs name. ZooKeeper fixes the hash.
func Digest(credential []byte) protocol.Identity {
	user, _, _ := strings.Cut(string(credential), ":")
	hash := sha1.Sum(credential)
	return protocol.Identity{Scheme: SchemeDigest, ID: user + ":" + base64.StdEncoding.EncodeToString(hash[:])}
}

// users gives the caller's identities without their password hashes.
func (c Caller) users() []protocol.Identity {
	users := slices.Clone(c.Identities)
	for i, user := range users {
		if user.Scheme == SchemeDigest {
			users[i].ID, _, _ = strings.Cut(user.ID, ":")
		}
	}
	return users
}

// may tells whether the caller has any of the wanted permissions under an ACL.
func (c Caller) may(wanted protocol.Permissions, acl []protocol.ACL) bool {
	return slices.ContainsFunc(acl, func(entry protocol.ACL) bool {
		return entry.Permissions&wanted != 0 && c.is(entry.Identity)
	})
}

func (c Caller) is(named protocol.Identity) bool {
	if named.Scheme != SchemeIP {
		return named == anyone || slices.Contains(c.Identities, named)
	}
	network, _ := parseNetwork(named.ID)
	return slices.ContainsFunc(c.Identities, func(own protocol.Identity) bool {
		addr, err := netip.ParseAddr(own.ID)
		return own.Scheme == SchemeIP && err == nil && network.Contains(addr)
	})
}

func parseNetwork(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	return network, err == nil
}

// maxACLEntries bounds the work of each access check, and what "auth" entries can expand to.
const maxACLEntries = 1024

// resolveACL returns the list to store for the one requested, or false if that is invalid.
func (c Caller) resolveACL(requested []protocol.ACL) ([]protocol.ACL, bool) {
	if len(requested) > maxACLEntries {
		return nil, false
	}
	var resolved []protocol.ACL
	for i, entry := range requested {
		if slices.Contains(requested[:i], entry) {
			continue
		}
		identities := c.resolve(entry.Identity)
		if len(identities) == 0 || len(resolved)+len(identities) > maxACLEntries {
			return nil, false
		}
		for _, identity := range identities {
			resolved = append(resolved, protocol.ACL{Permissions: entry.Permissions, Identity: identity})
		}
	}
	return resolved, len(resolved) > 0
}

func (c Caller) resolve(named protocol.Identity) []protocol.Identity {
	valid := named == anyone
	switch named.Scheme {
	case schemeAuth:
		return slices.DeleteFunc(slices.Clone(c.Identities), func(own protocol.Identity) bool {
			return own.Scheme != SchemeDigest
		})
	case SchemeDigest:
		valid = strings.Count(strings.TrimRight(named.ID, ":"), ":") == 1
	case SchemeIP:
		_, valid = parseNetwork(named.ID)
	}
	if !valid {
		return nil
	}
	return []protocol.Identity{named}
}

// visibleACL hides the password hashes from a caller who may not administer the node.
func (c Caller) visibleACL(n *node) []protocol.ACL {
	if c.may(protocol.PermAdmin, n.acl) {
		return n.acl
	}
	masked := slices.Clone(n.acl)
	for i, entry := range masked {
		if entry.Scheme == SchemeDigest {
			user, _, _ := strings.Cut(entry.ID, ":")
			masked[i].ID = user + ":x"
		}
	}
	return masked
}
