package server

import (
	"strings"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

const (
	// maxWatchBytes bounds one connection's watches, which need no node to exist. It also bounds
	// the notifications that wait for it, of which a lasting watch gives any number.
	maxWatchBytes = 128 << 20
	watchOverhead = 256
)

type watchKind int8

// The first two fire once. A connection may hold all four on one path, as in ZooKeeper 3.9.
const (
	onData watchKind = iota // and on existence
	onChildren
	// persistent is both of the above, and lasts.
	persistent
	// recursive is onData for a node and all below it, and lasts.
	recursive
)

type watch struct {
	path string
	kind watchKind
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
	delete(ws[w], c)
	if len(ws[w]) == 0 {
		delete(ws, w)
	}
}

func (ws watches) removeAll(c *connection) {
	for w := range c.watching {
		ws.remove(c, w)
	}
}

func (ws watches) addAfterRead(c *connection, r protocol.Request, code protocol.Code) {
	switch {
	case !r.Watch:
	case code == protocol.OK && (r.Op == protocol.OpGetChildren || r.Op == protocol.OpGetChildren2):
		ws.add(c, watch{r.Path, onChildren})
	case code == protocol.OK, code == protocol.NoNode && r.Op == protocol.OpExists:
		ws.add(c, watch{r.Path, onData})
	}
}

var kindAdded = map[int32]watchKind{protocol.ModePersistent: persistent, protocol.ModeRecursive: recursive}

// addLasting needs no right to the node, which need not exist: each event is checked instead.
func (ws watches) addLasting(c *connection, r protocol.Request) protocol.Code {
	kind, known := kindAdded[r.Mode]
	if !known {
		return protocol.BadArguments
	}
	ws.add(c, watch{r.Path, kind})
	return protocol.OK
}

var kindsMeant = map[int32][]watchKind{
	protocol.WatcherChildren:   {onChildren},
	protocol.WatcherData:       {onData},
	protocol.WatcherAny:        {onData, onChildren, persistent, recursive},
	protocol.WatcherPersistent: {persistent},
	protocol.WatcherRecursive:  {recursive},
}

func (ws watches) checkOrRemove(c *connection, r protocol.Request) protocol.Code {
	kinds, known := kindsMeant[r.Mode]
	if !known {
		return protocol.BadArguments
	}
	code := protocol.NoWatcher
	for _, kind := range kinds {
		w := watch{r.Path, kind}
		if _, held := c.watching[w]; !held {
			continue
		}
		code = protocol.OK
		if r.Op == protocol.OpRemoveWatches {
			ws.remove(c, w)
		}
	}
	return code
}

// fire returns the connections that an event concerns, and removes the watches that fire once.
func (ws watches) fire(event protocol.Event) map[*connection]struct{} {
	concerned := map[*connection]struct{}{}
	take := func(w watch) {
		for c := range ws[w] {
			concerned[c] = struct{}{}
			if w.kind == onData || w.kind == onChildren {
				ws.remove(c, w)
			}
		}
	}
	take(watch{event.Path, persistent})
	if event.Type == protocol.ChildrenChanged || event.Type == protocol.NodeDeleted {
		take(watch{event.Path, onChildren})
	}
	if event.Type != protocol.ChildrenChanged {
		take(watch{event.Path, onData})
		take(watch{"/", recursive})
		for path := event.Path; len(path) > 1; path = path[:strings.LastIndexByte(path, '/')] {
			take(watch{path, recursive})
		}
	}
	return concerned
}

// notify tells each connection once, however many of its watches an event fires. The caller holds s.mu.
func (s *Server) notify(event tree.Event) {
	for c := range s.watches.fire(event.Event) {
		if !event.VisibleTo(c.caller) {
			continue
		}
		c.send(output{message: event.Event})
		c.eventBytes += len(event.Path) + watchOverhead
		if c.eventBytes > maxWatchBytes {
			s.config.Logger.Warnf("Hung up on %s: it does not read its notifications", c.socket.RemoteAddr())
			s.drop(c)
		}
	}
}

// restore sets a reconnected client's watches again, and fires those whose change it has missed.
// As in ZooKeeper, a lasting watch tells nothing of the time between.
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
		settle(watch{path, onData}, !exists || stat.Mzxid > held.Zxid, unlessDeleted(exists, protocol.DataChanged))
	}
	for _, path := range held.Exist {
		_, exists := t.Stat(path)
		settle(watch{path, onData}, exists, protocol.NodeCreated)
	}
	for _, path := range held.Children {
		stat, exists := t.Stat(path)
		settle(watch{path, onChildren}, !exists || stat.Pzxid > held.Zxid, unlessDeleted(exists, protocol.ChildrenChanged))
	}
	for _, path := range held.Persistent {
		ws.add(c, watch{path, persistent})
	}
	for _, path := range held.Recursive {
		ws.add(c, watch{path, recursive})
	}
}
