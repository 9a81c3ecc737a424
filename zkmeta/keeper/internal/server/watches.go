package server

import (
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

const (
	// maxWatchBytes bounds one connection's watches, which need no node to exist.
	maxWatchBytes = 128 << 20
	watchOverhead = 256
)

// watch is an interest in a node's children, or else in its data and existence.
type watch struct {
	path     string
	children bool
}

// watches says which of this voter's connections hold each watch. Watches are not replicated:
// a client that moves brings its own along.
type watches map[watch]map[*connection]struct{}

func (ws watches) add(c *connection, w watch) {
	if _, held := c.watching[w]; held {
		return
	}
	if ws[w] == nil {
		ws[w] = map[*connection]struct{}{}
	}
	ws[w][c], c.watching[w] = struct{}{}, struct{}{}
	c.watchBytes += len(w.path) + watchOverhead
}

func (ws watches) remove(c *connection, w watch) {
	delete(c.watching, w)
	c.watchBytes -= len(w.path) + watchOverhead
	if delete(ws[w], c); len(ws[w]) == 0 {
		delete(ws, w)
	}
}

func (ws watches) removeAll(c *connection) {
	for w := range c.watching {
		ws.remove(c, w)
	}
}

func (ws watches) addAfterRead(c *connection, r protocol.Request, code protocol.Code) {
	if code == protocol.OK || code == protocol.NoNode && r.Op == protocol.OpExists {
		ws.add(c, watch{path: r.Path, children: r.Op == protocol.OpGetChildren || r.Op == protocol.OpGetChildren2})
	}
}

// fire notifies and removes the watches that an event concerns. A connection that holds both kinds
// on a deleted node is told once.
func (ws watches) fire(event tree.Event) {
	notify := func(c *connection) {
		if event.VisibleTo(c.caller) {
			c.send(output{message: event.Event})
		}
	}
	onData, onChildren := watch{path: event.Path}, watch{path: event.Path, children: true}
	if event.Type != protocol.ChildrenChanged {
		for c := range ws[onData] {
			ws.remove(c, onData)
			if _, both := c.watching[onChildren]; both && event.Type == protocol.NodeDeleted {
				ws.remove(c, onChildren)
			}
			notify(c)
		}
	}
	if event.Type == protocol.ChildrenChanged || event.Type == protocol.NodeDeleted {
		for c := range ws[onChildren] {
			ws.remove(c, onChildren)
			notify(c)
		}
	}
}

// restore sets a reconnected client's watches again, and fires those whose change it has missed.
func (ws watches) restore(c *connection, t *tree.Tree, held protocol.Watches) {
	settle := func(w watch, missed bool, what protocol.EventType) {
		if missed {
			c.send(output{message: protocol.Event{Type: what, Path: w.path}})
		} else {
			ws.add(c, w)
		}
	}
	unlessDeleted := func(exists bool, what protocol.EventType) protocol.EventType {
		if exists {
			return what
		}
		return protocol.NodeDeleted
	}
	for _, path := range held.Data {
		stat, exists := t.Stat(path)
		settle(watch{path: path}, !exists || stat.Mzxid > held.Zxid, unlessDeleted(exists, protocol.DataChanged))
	}
	for _, path := range held.Exist {
		_, exists := t.Stat(path)
		settle(watch{path: path}, exists, protocol.NodeCreated)
	}
	for _, path := range held.Children {
		stat, exists := t.Stat(path)
		settle(watch{path: path, children: true}, !exists || stat.Pzxid > held.Zxid, unlessDeleted(exists, protocol.ChildrenChanged))
	}
}
