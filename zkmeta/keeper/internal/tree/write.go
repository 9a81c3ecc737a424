package tree

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// change is one atomic step of the tree, under one zxid.
type change struct {
	*Tree
	caller     Caller
	timeMillis int64
	// mayExtend allows container and TTL nodes. A log of format 1 holds requests for them that were refused.
	mayExtend bool
	events    []Event
	undo      []func()
}

func (c *change) write(r protocol.Request) protocol.Result {
	switch r.Op {
	case protocol.OpCreate, protocol.OpCreate2, protocol.OpCreateContainer, protocol.OpCreateTTL:
		return c.create(r)
	case protocol.OpDelete:
		return c.delete(r)
	case protocol.OpSetData:
		return c.setData(r)
	case protocol.OpSetACL:
		return c.setACL(r)
	case protocol.OpCheck:
		return c.check(r)
	case protocol.OpMulti:
		return c.multi(r)
	default:
		return failure(protocol.Unimplemented)
	}
}

func (c *change) create(r protocol.Request) protocol.Result {
	parentPath, _ := split(r.Path)
	mode, valid := modeOf(r)
	switch {
	case !valid || !hasParent(r.Path):
		return failure(protocol.BadArguments)
	case r.IsExtended() && !c.mayExtend:
		return failure(protocol.Unimplemented)
	}
	acl, valid := c.caller.resolveACL(r.ACL)
	if !valid {
		return failure(protocol.InvalidACL)
	}
	parent, code := c.find(parentPath, protocol.PermCreate)
	if code != protocol.OK {
		return failure(code)
	}
	path := r.Path
	if mode.sequential {
		path += fmt.Sprintf("%010d", parent.stat.Cversion)
	}
	switch {
	case !isValidPath(path):
		return failure(protocol.BadArguments)
	case c.nodes[path] != nil:
		return failure(protocol.NodeExists)
	case parent.stat.EphemeralOwner != 0:
		return failure(protocol.NoChildrenForEphemerals)
	}

	n := &node{data: r.Data, acl: acl, lifetime: mode.lifetime, stat: protocol.Stat{
		Czxid: c.zxid, Mzxid: c.zxid, Pzxid: c.zxid, Ctime: c.timeMillis, Mtime: c.timeMillis,
	}}
	if mode.ephemeral {
		n.stat.EphemeralOwner = c.caller.Session
	}
	c.link(path, n)
	c.undo = append(c.undo, func() { c.unlink(path) })
	c.remember(parent)
	parent.stat.Cversion++
	parent.stat.Pzxid = c.zxid
	c.fire(protocol.NodeCreated, path, n)
	c.fire(protocol.ChildrenChanged, parentPath, parent)
	return protocol.Result{Op: r.Op, Path: path, Stat: n.publicStat()}
}

func (c *change) delete(r protocol.Request) protocol.Result {
	if !hasParent(r.Path) || slices.Contains(builtIn, r.Path) {
		return failure(protocol.BadArguments)
	}
	parentPath, _ := split(r.Path)
	if _, code := c.find(parentPath, protocol.PermDelete); code != protocol.OK {
		return failure(code)
	}
	switch n := c.nodes[r.Path]; {
	case n == nil:
		return failure(protocol.NoNode)
	case !matches(r.Version, n.stat.Version):
		return failure(protocol.BadVersion)
	case len(n.children) > 0:
		return failure(protocol.NotEmpty)
	}
	c.remove(r.Path)
	return protocol.Result{Op: r.Op}
}

func (c *change) remove(path string) {
	parentPath, _ := split(path)
	n, parent := c.nodes[path], c.nodes[parentPath]
	c.unlink(path)
	c.undo = append(c.undo, func() { c.link(path, n) })
	c.remember(parent)
	parent.stat.Pzxid = c.zxid
	c.fire(protocol.NodeDeleted, path, n)
	c.fire(protocol.ChildrenChanged, parentPath, parent)
}

func (c *change) setData(r protocol.Request) protocol.Result {
	n, code := c.findAtVersion(r, protocol.PermWrite)
	if code != protocol.OK {
		return failure(code)
	}
	c.remember(n)
	n.data = r.Data
	n.stat.Version++
	n.stat.Mzxid, n.stat.Mtime = c.zxid, c.timeMillis
	c.fire(protocol.DataChanged, r.Path, n)
	return protocol.Result{Op: r.Op, Stat: n.publicStat()}
}

func (c *change) check(r protocol.Request) protocol.Result {
	if _, code := c.findAtVersion(r, protocol.PermRead); code != protocol.OK {
		return failure(code)
	}
	return protocol.Result{Op: r.Op}
}

// setACL cannot be part of a multi, so it needs no undo.
func (c *change) setACL(r protocol.Request) protocol.Result {
	if !isValidPath(r.Path) {
		return failure(protocol.BadArguments)
	}
	acl, valid := c.caller.resolveACL(r.ACL)
	if !valid {
		return failure(protocol.InvalidACL)
	}
	n, code := c.find(r.Path, protocol.PermAdmin)
	if code != protocol.OK {
		return failure(code)
	}
	if !matches(r.Version, n.stat.Aversion) {
		return failure(protocol.BadVersion)
	}
	n.acl = acl
	n.stat.Aversion++
	return protocol.Result{Op: r.Op, Stat: n.publicStat()}
}

// multi succeeds as a request even when it is rolled back: its parts carry the errors.
func (c *change) multi(r protocol.Request) protocol.Result {
	parts := make([]protocol.Result, len(r.Parts))
	for i, part := range r.Parts {
		parts[i] = c.writePart(part)
		if parts[i].Code == protocol.OK {
			continue
		}
		for _, undo := range slices.Backward(c.undo) {
			undo()
		}
		c.events = nil
		for before := range i {
			parts[before] = failure(protocol.OK)
		}
		for after := i + 1; after < len(parts); after++ {
			parts[after] = failure(protocol.NotAttempted)
		}
		break
	}
	return protocol.Result{Op: r.Op, Parts: parts}
}

// writePart follows ZooKeeper 3.8, where the flags of a create within a multi decide its type, and
// only a container or a TTL node is answered with a stat.
func (c *change) writePart(part protocol.Request) protocol.Result {
	switch {
	case part.Flags == protocol.FlagContainer:
		part.Op = protocol.OpCreateContainer
	case part.Op == protocol.OpCreate2 || part.Op == protocol.OpCreateContainer:
		part.Op = protocol.OpCreate
	}
	result := c.write(part)
	if result.Op == protocol.OpCreateContainer || result.Op == protocol.OpCreateTTL {
		result.Op = protocol.OpCreate2
	}
	return result
}

func (c *change) find(path string, wanted protocol.Permissions) (*node, protocol.Code) {
	switch n := c.nodes[path]; {
	case n == nil:
		return nil, protocol.NoNode
	case !c.caller.may(wanted, n.acl):
		return nil, protocol.NoAuth
	default:
		return n, protocol.OK
	}
}

func (c *change) findAtVersion(r protocol.Request, wanted protocol.Permissions) (*node, protocol.Code) {
	if !isValidPath(r.Path) {
		return nil, protocol.BadArguments
	}
	n, code := c.find(r.Path, wanted)
	if code == protocol.OK && !matches(r.Version, n.stat.Version) {
		return nil, protocol.BadVersion
	}
	return n, code
}

// remember lets a rollback restore the node's data and stat.
func (c *change) remember(n *node) {
	data, stat := n.data, n.stat
	c.undo = append(c.undo, func() { n.data, n.stat = data, stat })
}

func (c *change) fire(what protocol.EventType, path string, n *node) {
	c.events = append(c.events, Event{Event: protocol.Event{Type: what, Path: path}, acl: n.acl})
}

func matches(wanted, actual int32) bool { return wanted == protocol.AnyVersion || wanted == actual }

func hasParent(path string) bool {
	return strings.Contains(path, "/") && !strings.Contains(path, "\x00")
}
