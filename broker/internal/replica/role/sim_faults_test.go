package role_test

import (
	"slices"
)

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
	{"start on an empty directory", (*node).unmount},
	{"start of all on empty directories", (*node).unmountAll},
	{"return of a disk", (*node).remount},
	{"damage", (*node).damage},
	{"backup of ZooKeeper", func(n *node) bool {
		return !n.restoring() && n.chance(30) && did(func() { n.backup = new(n.zooKeeper) })
	}},
	{"restore of ZooKeeper", (*node).restore},
	{"deletion", func(n *node) bool {
		return n.chance(10) && !n.restoring() && did(func() { n.zooKeeper.deleteRequested = true })
	}},
}

const powerCut = "power cut of all"

func (n *node) cutPower() bool {
	for _, each := range n.nodes {
		each.crash()
	}
	return true
}

func did(action func()) bool {
	action()
	return true
}

// othersHoldAll reports whether the cluster could do without one of this broker's disks. Faults spare the last
// copy of a committed record, since nothing could bring that back.
func (n *node) othersHoldAll() bool {
	topic := n.zooKeeper.topic
	return !n.restoring() && slices.ContainsFunc(topic.Replicas[0], func(id int32) bool {
		other := n.node(id)
		// One that is being added again may yet obey an earlier order to delete its log.
		return id != n.id && !slices.Contains(topic.Removing[0], id) && !slices.Contains(topic.Adding[0], id) &&
			(n.ledger.soundIn(other.log) || other.unmounted != nil && n.ledger.soundIn(other.unmounted.log))
	})
}

func (n *node) wipe() bool {
	if n.log == nil || !n.othersHoldAll() {
		return false
	}
	n.crash()
	n.disk, n.ledger.wiped = disk{}, true
	return true
}

func (n *node) unmount() bool {
	if n.unmounted != nil || n.restoring() {
		return false
	}
	n.crash()
	n.unmounted, n.disk = new(n.disk), disk{}
	return true
}

func (n *node) unmountAll() bool {
	if !n.chance(30) || n.restoring() {
		return false
	}
	for _, each := range n.nodes {
		each.unmount()
	}
	return true
}

// remount throws away what the broker wrote to the empty directory.
func (n *node) remount() bool {
	if n.unmounted == nil || n.log != nil && !n.othersHoldAll() && !n.ledger.soundIn(n.unmounted.log) {
		return false
	}
	n.crash()
	n.ledger.wiped = n.ledger.wiped || n.log != nil || !n.ledger.heldBy(n.unmounted.log)
	n.disk, n.unmounted = *n.unmounted, nil
	return true
}

func (n *node) damage() bool {
	if n.log == nil || n.log.damagedAt > 0 || n.log.watermark == 0 || !n.running || !n.othersHoldAll() {
		return false
	}
	n.log.damagedAt, n.owesDiskNotice = 1+n.random.Int64N(n.log.watermark), true
	return true
}

// restore leaves out what no broker can mend: a backup that does not know where the partition's
// records are, and one of which no disk with those records has seen the end.
func (n *node) restore() bool {
	z, backup := &n.zooKeeper, n.backup
	if backup == nil || z.topic.ID != backup.topic.ID || z.topic.Version != backup.topic.Version || z.deleteRequested || len(z.topic.Adding)+len(z.topic.Removing) > 0 ||
		slices.ContainsFunc(n.nodes, func(each *node) bool { return each.unmounted != nil }) ||
		!slices.ContainsFunc(z.topic.Replicas[0], func(id int32) bool {
			return n.ledger.soundIn(n.node(id).log) && !backup.witnesses[id].Knows(n.node(id).witnessed)
		}) {
		return false
	}
	// Sessions end with the restore. Their numbers are kept apart, as their passwords do in ZooKeeper.
	zxid := z.zxid
	*z = *backup
	z.zxid, z.sessions, z.controller, z.diskNotices = zxid, [simBrokers + 1]int64{}, 0, nil
	for _, each := range n.nodes {
		if n.unreconciled[each.id] = true; !n.heedless { // Clients that are stopped hear no answer.
			each.waiting = nil
		}
	}
	n.ledger.restored(n.heedless)
	return true
}

// acceptLoss is the operator's last resort, once disks that held records are gone for good.
func (w *world) acceptLoss() {
	// A log that was never made cannot be told from one on a missing disk, after a restore or beside a replaced disk.
	lacksLog := slices.ContainsFunc(w.zooKeeper.topic.Replicas[0], func(id int32) bool { return w.node(id).log == nil })
	hasLosses := len(w.zooKeeper.state.Losses) > 0
	if id := w.zooKeeper.controller; id != 0 && (w.ledger.wiped || w.backup != nil && (lacksLog || hasLosses) || lacksLog && hasLosses) && w.node(id).term.serving() &&
		w.node(id).term.AcceptLoss(simPartition) == nil {
		w.ledger.happened["accepted loss"]++
		// The last copy may have been wiped too, or moved off the replicas and set aside.
		holds := func(id int32) bool {
			log := w.node(id).log
			return w.ledger.heldBy(log) && !slices.ContainsFunc(w.ledger.acknowledged, func(ack pendingAck) bool { return !slices.Contains(log.entries, ack.entry) })
		}
		w.ledger.twoHistories = w.ledger.twoHistories || !slices.ContainsFunc(w.zooKeeper.topic.Replicas[0], holds)
	}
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
	return n.term.serving() && !n.restoring() && n.term.Reassign(simPartition, target) == nil
}
