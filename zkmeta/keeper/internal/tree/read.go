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
	case protocol.OpMultiRead:
		return t.readAll(caller, r.Parts)
	case protocol.OpWhoAmI:
		result.Users = caller.users()
		return result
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

// maxMultiReadBytes keeps a small request, which names a large node many times, from taking all memory.
const maxMultiReadBytes = 16 << 20

// readAll answers each part by itself: one that fails does not stop the others.
func (t *Tree) readAll(caller Caller, requests []protocol.Request) protocol.Result {
	parts := make([]protocol.Result, len(requests))
	size := 0
	for i, r := range requests {
		parts[i] = t.Read(caller, r)
		size += len(parts[i].Data)
		for _, name := range parts[i].Names {
			size += 4 + len(name)
		}
		if size > maxMultiReadBytes {
			return failure(protocol.BadArguments)
		}
	}
	return protocol.Result{Op: protocol.OpMultiRead, Parts: parts}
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
