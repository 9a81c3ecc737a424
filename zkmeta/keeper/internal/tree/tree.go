// Package tree is the state that the voters replicate: znodes and sessions.
//
// It does no I/O and reads no clock, so the same log gives the same tree everywhere. Checks run in
// the order that ZooKeeper runs them, since that order decides which error a client sees.
// A Tree is not safe for concurrent use.
package tree

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Tree holds every znode and session.
type Tree struct {
	zxid     int64
	nodes    map[string]*node
	sessions map[int64]*session
	// extended holds the paths of the container and TTL nodes.
	extended map[string]struct{}
	// origins holds the last entry applied from each recent proposer, the most recent last.
	origins []Origin
}

// A node's data, acl and sorted are replaced and never changed in place, so results can share them.
type node struct {
	data []byte
	acl  []protocol.ACL
	// stat.Cversion counts the children ever created, which numbers the sequential ones.
	stat     protocol.Stat
	lifetime lifetime
	children map[string]struct{}
	sorted   []string // the children, or nil if they have changed since last listed
}

type session struct {
	password []byte
	timeout  time.Duration
	// connection is the only one whose writes count.
	connection int64
	ephemerals map[string]struct{}
}

// builtIn lists the nodes of a new ZooKeeper, parents first. They cannot be deleted.
var builtIn = []string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"}

// New returns a tree with only the built-in nodes.
func New() *Tree {
	t := empty()
	for _, path := range builtIn {
		t.link(path, &node{data: []byte{}, acl: []protocol.ACL{{Permissions: protocol.PermAll, Identity: anyone}}})
	}
	t.nodes["/zookeeper/config"].acl[0].Permissions = protocol.PermRead
	return t
}

func empty() *Tree {
	return &Tree{nodes: map[string]*node{}, sessions: map[int64]*session{}, extended: map[string]struct{}{}}
}

// Zxid numbers the last change.
func (t *Tree) Zxid() int64 { return t.zxid }

// NodeCount is the number of znodes.
func (t *Tree) NodeCount() int { return len(t.nodes) }

// HasSession tells whether a session is open.
func (t *Tree) HasSession(id int64) bool { return t.sessions[id] != nil }

// Timeouts returns the timeout of each open session.
func (t *Tree) Timeouts() map[int64]time.Duration {
	timeouts := make(map[int64]time.Duration, len(t.sessions))
	for id, s := range t.sessions {
		timeouts[id] = s.timeout
	}
	return timeouts
}

// Ephemerals lists a session's nodes in order.
func (t *Tree) Ephemerals(session int64) []string {
	if s := t.sessions[session]; s != nil {
		return slices.Sorted(maps.Keys(s.ephemerals))
	}
	return nil
}

// link adds a node under its parent and its owner, which must exist. It leaves their stats alone.
func (t *Tree) link(path string, n *node) {
	t.nodes[path] = n
	if n.lifetime != forever {
		t.extended[path] = struct{}{}
	}
	if owner := n.stat.EphemeralOwner; owner != 0 {
		t.sessions[owner].ephemerals[path] = struct{}{}
	}
	if path == "/" {
		return
	}
	parentPath, name := split(path)
	parent := t.nodes[parentPath]
	if parent.children == nil {
		parent.children = map[string]struct{}{}
	}
	parent.children[name] = struct{}{}
	parent.sorted = nil
}

// unlink undoes link.
func (t *Tree) unlink(path string) {
	if owner := t.nodes[path].stat.EphemeralOwner; owner != 0 {
		delete(t.sessions[owner].ephemerals, path)
	}
	delete(t.nodes, path)
	delete(t.extended, path)
	parentPath, name := split(path)
	parent := t.nodes[parentPath]
	delete(parent.children, name)
	parent.sorted = nil
}

// publicStat is the stat that clients see, whose Cversion counts deletions too.
func (n *node) publicStat() protocol.Stat {
	stat := n.stat
	stat.DataLength = int32(len(n.data))
	stat.NumChildren = int32(len(n.children))
	stat.Cversion = 2*stat.Cversion - stat.NumChildren
	return stat
}

func (n *node) childNames() []string {
	if n.sorted == nil {
		n.sorted = slices.Sorted(maps.Keys(n.children))
	}
	return n.sorted
}

// split parts a path at its last slash. Without a slash the parent is "", which is no node.
func split(path string) (parent, name string) {
	slash := strings.LastIndexByte(path, '/')
	if slash == 0 {
		return "/", path[1:]
	}
	return path[:max(slash, 0)], path[slash+1:]
}

func isValidPath(path string) bool {
	if path == "/" {
		return true
	}
	rest, absolute := strings.CutPrefix(path, "/")
	if !absolute || !utf8.ValidString(path) || strings.ContainsFunc(path, isForbidden) {
		return false
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." || name == ".." {
			return false
		}
	}
	return true
}

// isForbidden covers control characters, private use, and all that Java stores as a surrogate pair.
func isForbidden(r rune) bool {
	return r <= 0x1f || 0x7f <= r && r <= 0x9f || 0xd800 <= r && r <= 0xf8ff || r >= 0xfff0
}
