package tree

import (
	"slices"
	"strings"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Stat returns a node's stat, whatever its ACL.
func (t *Tree) Stat(path string) (stat protocol.Stat, exists bool) {
	if n := t.nodes[path]; n != nil {
		return n.publicStat(), true
	}
	return protocol.Stat{}, false
}

// Read answers a request that changes nothing.
func (t *Tree) Read(caller Caller, r protocol.Request) protocol.Result {
	result := protocol.Result{Op: r.Op}
	var wanted protocol.Permissions
	switch r.Op {
	case protocol.OpGetEphemerals:
		result.Names = slices.DeleteFunc(t.Ephemerals(caller.Session), func(path string) bool {
			return !strings.HasPrefix(path, r.Path)
		})
		return result
	case protocol.OpExists: // Open to all, as in ZooKeeper up to 3.8.3.
		if strings.Contains(r.Path, "\x00") {
			return failure(protocol.BadArguments)
		}
	case protocol.OpGetACL:
		wanted = protocol.PermRead | protocol.PermAdmin
	case protocol.OpGetData, protocol.OpGetChildren, protocol.OpGetChildren2, protocol.OpCountDescendants:
		wanted = protocol.PermRead
	default:
		return failure(protocol.Unimplemented)
	}

	n := t.nodes[r.Path]
	if n == nil {
		return failure(protocol.NoNode)
	}
	if wanted != 0 && !caller.may(wanted, n.acl) {
		return failure(protocol.NoAuth)
	}
	result.Stat = n.publicStat()
	switch r.Op {
	case protocol.OpGetData:
		result.Data = n.data
	case protocol.OpGetACL:
		result.ACL = caller.visibleACL(n)
	case protocol.OpGetChildren, protocol.OpGetChildren2:
		result.Names = n.childNames()
	case protocol.OpCountDescendants:
		result.Count = t.countDescendants(r.Path)
	}
	return result
}

func (t *Tree) countDescendants(path string) int32 {
	prefix := strings.TrimSuffix(path, "/") + "/"
	var count int32
	for other := range t.nodes {
		if other != path && strings.HasPrefix(other, prefix) {
			count++
		}
	}
	return count
}

func failure(code protocol.Code) protocol.Result {
	return protocol.Result{Op: protocol.OpError, Code: code}
}
