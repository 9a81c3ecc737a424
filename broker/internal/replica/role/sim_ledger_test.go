package role_test

import (
	"errors"
	"fmt"
	"slices"
)

// The promises that are checked after every step, and at the end.
var (
	errTwoLeaders       = errors.New("two leaders in one epoch")
	errCommittedChanged = errors.New("a committed record changed")
	errISRLacks         = errors.New("a member of the ISR lacks a committed record")
	errAckNotCommitted  = errors.New("an acknowledged record is not committed")
	errNoRecovery       = errors.New("the cluster did not heal")
)

// ledger is what the cluster has promised.
type ledger struct {
	leaders map[int32]int32 // by epoch
	// committed is all that any leader has had below its high watermark.
	committed    []entry
	acknowledged []pendingAck
	audited      int // how many of acknowledged are known to be in committed
	uncleanEpoch int32
	// quiet stops the producers, so that the logs can become equal.
	quiet    bool
	happened map[string]int
}

func newLedger() ledger { return ledger{leaders: map[int32]int32{}, happened: map[string]int{}} }

func (l *ledger) heldBy(log *memLog) bool {
	return log != nil && sharedPrefix(log.entries, l.committed) == len(l.committed)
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
	if state.UncleanEpoch > l.uncleanEpoch && w.sabotage != electUnclean {
		l.forgive(state.UncleanEpoch, w.node(state.Leader).log)
	}
	for _, n := range w.nodes {
		if n.replica != nil && n.replica.Leads() {
			if err := l.auditLeader(n); err != nil {
				return err
			}
		}
	}
	for _, id := range state.ISR {
		// A broker with no log at all is harmless, as long as it takes no role.
		if log := w.node(id).log; log != nil && !l.heldBy(log) {
			return fmt.Errorf("%w: broker %d has %v of %v", errISRLacks, id, log.entries, l.committed)
		}
	}
	for _, ack := range l.acknowledged[l.audited:] {
		if ack.offset >= int64(len(l.committed)) || l.committed[ack.offset] != ack.entry {
			return fmt.Errorf("%w: %+v", errAckNotCommitted, ack)
		}
	}
	l.audited = len(l.acknowledged)
	return nil
}

// forgive allows for the election of the longest log, after the whole ISR lost its disks. Records
// that were never acknowledged may go; the acknowledged ones are audited again.
func (l *ledger) forgive(uncleanEpoch int32, elected *memLog) {
	l.uncleanEpoch = uncleanEpoch
	l.happened["election of the longest log"]++
	if elected != nil {
		l.committed, l.audited = slices.Clip(l.committed[:sharedPrefix(l.committed, elected.entries)]), 0
	}
}

func (l *ledger) auditLeader(n *node) error {
	epoch := n.replica.LeaderEpoch()
	if leader, known := l.leaders[epoch]; !known {
		l.leaders[epoch] = n.id
	} else if leader != n.id {
		return fmt.Errorf("%w: brokers %d and %d in %d", errTwoLeaders, leader, n.id, epoch)
	}
	if epoch < l.uncleanEpoch {
		return nil
	}
	visible := n.log.entries[:n.log.watermark]
	shared := sharedPrefix(visible, l.committed)
	if shared < min(len(visible), len(l.committed)) {
		return fmt.Errorf("%w: broker %d shows %v at offset %d, which was %v", errCommittedChanged, n.id, visible[shared], shared, l.committed[shared])
	}
	l.committed = append(l.committed, visible[shared:]...)
	return nil
}
