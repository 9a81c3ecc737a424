package role_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// The promises that are checked after every step, and at the end.
var (
	errTwoLeaders       = errors.New("two leaders in one epoch")
	errCommittedChanged = errors.New("a committed record changed")
	errISRLacks         = errors.New("a member of the ISR lacks a committed record")
	errAckNotCommitted  = errors.New("an acknowledged record is not committed")
	errDestroyed        = errors.New("the last copy of a committed record was destroyed")
	errNoRecovery       = errors.New("the cluster did not heal")
)

// ledger is what the cluster has promised.
type ledger struct {
	topicID kafka.ID
	leaders map[int32]int32 // by epoch
	// everCommitted outlasts unclean elections, and setAside is what brokers have kept of it, or of anything.
	everCommitted map[entry]bool
	setAside      []entry
	// wiped is set once a broker has gone on without a disk that may have had records.
	wiped bool
	// twoHistories is set once clients may have written to a restored cluster before it knew. Acknowledged
	// records may then be set aside.
	twoHistories bool
	// unsettled lasts from a restore until its election.
	unsettled bool
	broken    error
	// committed is all that any leader has had below its high watermark.
	committed    []entry
	acknowledged []pendingAck
	audited      int // how many of acknowledged are known to be in committed
	uncleanEpoch int32
	// quiet stops the producers, so that the logs can become equal.
	quiet    bool
	happened map[string]int
}

func newLedger() ledger { return ledger{happened: map[string]int{}} }

func (l *ledger) beginTopic(id kafka.ID) {
	*l = ledger{topicID: id, leaders: map[int32]int32{}, everCommitted: map[entry]bool{}, happened: l.happened, wiped: l.wiped, broken: l.broken}
}

func (l *ledger) restored(heedless bool) {
	l.unsettled, l.twoHistories = true, l.twoHistories || heedless
}

// destroyed checks records that a broker has just removed.
func (l *ledger) destroyed(n *node, entries []entry) {
	for _, e := range entries {
		has := func(log *memLog) bool { return log != nil && slices.Contains(log.entries, e) }
		if l.everCommitted[e] && !n.zooKeeper.deleteRequested && !slices.Contains(l.setAside, e) &&
			!slices.ContainsFunc(n.nodes, func(other *node) bool { return has(other.log) || other.unmounted != nil && has(other.unmounted.log) }) {
			l.broken = fmt.Errorf("%w: %v, by broker %d", errDestroyed, e, n.id)
		}
	}
}

func (l *ledger) soundIn(log *memLog) bool { return l.heldBy(log) && log.damagedAt == 0 }

func (l *ledger) heldBy(log *memLog) bool {
	return log != nil && log.topicID == l.topicID && sharedPrefix(log.entries[:log.DurableEnd()], l.committed) == len(l.committed)
}

func sharedPrefix(a, b []entry) int {
	shared := 0
	for shared < len(a) && shared < len(b) && a[shared] == b[shared] {
		shared++
	}
	return shared
}

func (l *ledger) audit(w *world) error {
	state := w.zooKeeper.state
	if l.broken != nil || w.zooKeeper.deleteRequested {
		return l.broken
	}
	if l.unsettled && (w.restoring() || state.Leader == zkmeta.NoLeader) {
		return nil
	}
	if (l.unsettled || state.UncleanEpoch > l.uncleanEpoch) && w.sabotage != electUnclean {
		l.forgive(state.UncleanEpoch, w.node(state.Leader))
	}
	for _, n := range w.nodes {
		if n.replica != nil && n.replica.Leads() && n.log.topicID == l.topicID {
			if err := l.auditLeader(n); err != nil {
				return err
			}
		}
	}
	for _, id := range state.ISR {
		// A broker with no log at all, or with one that it knows is not the right one, takes no role.
		if log := w.node(id).log; log != nil && log.topicID == l.topicID && log.replacedIn >= state.LossOf(id).ReplacedIn && !l.heldBy(log) {
			return fmt.Errorf("%w: broker %d has %v of %v", errISRLacks, id, log.entries, l.committed)
		}
	}
	for _, ack := range l.acknowledged[l.audited:] {
		if ack.offset >= int64(len(l.committed)) || l.committed[ack.offset] != ack.entry {
			if l.twoHistories { // It must still not be destroyed.
				l.everCommitted[ack.entry] = true
				continue
			}
			return fmt.Errorf("%w: %+v", errAckNotCommitted, ack)
		}
	}
	l.audited = len(l.acknowledged)
	return nil
}

// forgive allows for the election of the longest log, after the whole ISR lost its disks or was distrusted.
// Records that were never acknowledged may go; the acknowledged ones must stay.
func (l *ledger) forgive(uncleanEpoch int32, leader *node) {
	l.uncleanEpoch, l.unsettled, l.audited = uncleanEpoch, false, 0
	l.happened["election of the longest log"]++
	var kept []entry
	if leader.log != nil && leader.log.topicID == l.topicID {
		kept = l.committed[:sharedPrefix(l.committed, leader.log.entries)]
	}
	for _, ack := range l.acknowledged {
		if !l.twoHistories && int(ack.offset) >= len(kept) {
			kept = ack.log
		}
	}
	l.committed = slices.Clone(kept)
}

func (l *ledger) auditLeader(n *node) error {
	epoch := n.replica.LeaderEpoch()
	if epoch < l.uncleanEpoch {
		return nil
	}
	if leader, known := l.leaders[epoch]; !known {
		l.leaders[epoch] = n.id
	} else if leader != n.id {
		return fmt.Errorf("%w: brokers %d and %d in %d", errTwoLeaders, leader, n.id, epoch)
	}
	visible := n.log.entries[:n.log.watermark]
	shared := sharedPrefix(visible, l.committed)
	if shared < min(len(visible), len(l.committed)) {
		return fmt.Errorf("%w: broker %d shows %v at offset %d, which was %v", errCommittedChanged, n.id, visible[shared], shared, l.committed[shared])
	}
	l.committed = append(l.committed, visible[shared:]...)
	for _, e := range visible[shared:] {
		l.everCommitted[e] = true
	}
	return nil
}
