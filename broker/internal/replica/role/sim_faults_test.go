package role_test

import "slices"

// simFault is something that befalls a broker, or that an operator asks of it. It reports whether
// it could happen.
type simFault struct {
	name   string
	inject func(*node) bool
}

var simFaults = []simFault{
	{"crash", func(n *node) bool { return n.running && did(n.crash) }},
	{"session expiry", func(n *node) bool { return n.hasSession() && did(func() { n.zooKeeper.expire(n.id) }) }},
	{"pause", func(n *node) bool { return did(func() { n.pausedUntil = n.step + n.random.IntN(3*simMaxLag) }) }},
	{"disk failure", func(n *node) bool { return n.running && did(func() { n.diskFailed, n.owesDiskNotice = true, true }) }},
	{"wiped disk", (*node).wipe},
	{"controlled shutdown", (*node).shutDown},
	{"preferred election", func(n *node) bool { return n.term.serving() && n.term.ElectPreferred(simPartition) == nil }},
	{"reassignment", (*node).reassign},
}

func did(action func()) bool {
	action()
	return true
}

// wipe spares the last copy of a committed record, since nothing could bring that back.
func (n *node) wipe() bool {
	topic := n.zooKeeper.topic
	keepsACopy := func(id int32) bool {
		return id != n.id && !slices.Contains(topic.Removing[0], id) && n.ledger.heldBy(n.node(id).log)
	}
	if n.log == nil || !slices.ContainsFunc(topic.Replicas[0], keepsACopy) {
		return false
	}
	n.crash()
	n.log = nil
	return true
}

func (n *node) shutDown() bool {
	id := n.zooKeeper.controller
	if id == 0 || !n.running || !n.node(id).term.serving() || n.node(id).term.ShutDown(n.id, n.epoch) != nil {
		return false
	}
	n.leaving = true
	return true
}

func (n *node) reassign() bool {
	var target []int32
	for _, index := range n.random.Perm(simBrokers)[:3] {
		target = append(target, int32(index+1))
	}
	return n.term.serving() && n.term.Reassign(simPartition, target) == nil
}
