package role_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Time in the simulation is counted in steps.
const (
	simMaxLag  = 200
	simTimeout = 40 // after which a request is sent again
	simMinISR  = 2
	simBrokers = 4 // three hold the partition, and reassignments bring in the other
)

// sabotage breaks one rule on purpose, to show that the simulation notices.
type sabotage string

const (
	ackAtAppend         sabotage = "acknowledge before the ISR has the record"
	truncateToWatermark sabotage = "truncate to the high watermark"
	electUnclean        sabotage = "elect a replica outside the ISR"
	trustEmptyDisk      sabotage = "take a role with an empty disk"
	unversionedWrite    sabotage = "write the ISR without a version"
	shrinkBeforeWrite   sabotage = "count a removal before it is written"
	ignoreFetchEpoch    sabotage = "serve a follower of another leader epoch"
	forgetOtherDisks    sabotage = "take a missing log for one that never was"
	trustOlderDisk      sabotage = "take a role with a disk that was replaced"
	trustRestoredState  sabotage = "trust a restored ZooKeeper"
	neverSetAside       sabotage = "cut records that may be committed"
	commitUnsynced      sabotage = "commit what the leader has not synced"
	fetchUnsynced       sabotage = "fetch from an offset that is not synced"
)

// world is brokers, a network and ZooKeeper. The brokers run the real controller machine and the
// real replica logic; all else is a model, and all chance comes from one seed.
type world struct {
	random   *rand.Rand
	sabotage sabotage
	trace    func(format string, args ...any) // nil unless one seed is being replayed
	step     int
	// stormy is false once faults have stopped, and the cluster must heal.
	stormy bool
	// syncs is flush.messages=1. Only then does a crash take records: those that wait for their sync.
	syncs bool
	// lossPercent, latePercent and faults differ by seed, so that each run has a character.
	lossPercent, latePercent int
	faults                   []simFault

	nodes     []*node
	zooKeeper zooKeeperModel
	backup    *zooKeeperModel
	// unreconciled are the brokers that have not registered since a restore. Unless the operator is
	// heedless, clients wait until there are none, and a leader is elected anew.
	unreconciled [simBrokers + 1]bool
	heedless     bool
	inFlight     []message
	ledger       ledger
}

// message is anything on its way. A nil recipient is ZooKeeper.
type message struct {
	to      *node
	due     int
	deliver func()
}

func newWorld(seed uint64, broken sabotage) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), sabotage: broken, stormy: true, ledger: newLedger()}
	w.lossPercent, w.latePercent = w.random.IntN(15), w.random.IntN(10)
	for _, fault := range simFaults {
		w.faults = append(w.faults, slices.Repeat([]simFault{fault}, w.random.IntN(4))...)
	}
	for id := range int32(simBrokers) {
		w.nodes = append(w.nodes, &node{world: w, id: id + 1, running: true})
	}
	for _, n := range w.nodes {
		w.step++
		n.reconcile()
	}
	w.heedless = w.random.IntN(2) == 0
	w.zooKeeper.createTopic(1)
	w.ledger.beginTopic(w.zooKeeper.topic.ID)
	return w
}

// syncing gives the topic flush.messages=1, and adds power cuts.
func (w *world) syncing() *world {
	w.syncs, w.faults = true, append(w.faults, simFault{powerCut, (*node).cutPower})
	return w
}

func (w *world) restoring() bool { return slices.Contains(w.unreconciled[:], true) }

func (w *world) now() time.Time { return time.Unix(int64(w.step), 0) }

func (w *world) node(id int32) *node { return w.nodes[id-1] }

func (w *world) chance(percent int) bool { return w.stormy && w.random.IntN(100) < percent }

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		w.trace("%5d "+format, append([]any{w.step}, args...)...)
	}
}

// send may lose a message, delay it past many others, or repeat it.
func (w *world) send(to *node, deliver func()) {
	for again := !w.chance(w.lossPercent); again; again = w.chance(w.latePercent) {
		due := w.step
		if w.chance(w.latePercent) {
			due += w.random.IntN(3 * simMaxLag)
		}
		w.inFlight = append(w.inFlight, message{to, due, deliver})
	}
}

// call is a requester's end of a connection. Only the latest attempt is answered, and only once.
type call struct {
	open   bool
	number int
	sentAt int
}

func (c *call) waiting(w *world) bool { return c.open && w.step-c.sentAt < simTimeout }

// begin starts an attempt. Its result reports whether an answer is the one awaited.
func (c *call) begin(w *world) (accept func() bool) {
	c.number++
	c.open, c.sentAt = true, w.step
	number := c.number
	return func() bool {
		awaited := c.open && c.number == number
		c.open = c.open && !awaited
		return awaited
	}
}

func (w *world) deliverOne() bool {
	count := len(w.inFlight)
	for i, first := 0, w.random.IntN(count+1); i < count; i++ {
		at := (first + i) % count
		if m := w.inFlight[at]; m.due <= w.step && (m.to == nil || !m.to.paused()) {
			w.inFlight[at] = w.inFlight[count-1]
			w.inFlight = w.inFlight[:count-1]
			if m.to == nil || m.to.running {
				m.deliver()
			}
			return true
		}
	}
	return false
}

func (w *world) advance() error {
	w.step++
	n := w.nodes[w.random.IntN(len(w.nodes))]
	switch {
	case w.chance(2) && len(w.faults) > 0:
		fault := w.faults[w.random.IntN(len(w.faults))]
		if fault.inject(n) {
			w.ledger.happened[fault.name]++
			w.note("broker %d: %s", n.id, fault.name)
		}
	case w.random.IntN(3) > 0 && w.deliverOne():
	default:
		n.act()
	}
	if err := w.ledger.audit(w); err != nil {
		return fmt.Errorf("step %d: %w", w.step, err)
	}
	return nil
}

// run goes through a storm and then calm, in which the cluster must become whole.
func (w *world) run() error {
	const stormSteps, mostCalmSteps, operatorPatience = 2500, 20_000, 1000
	for w.step < stormSteps {
		if err := w.advance(); err != nil {
			return err
		}
	}
	w.stormy = false
	w.note("calm")
	for _, index := range w.random.Perm(simBrokers) {
		if n := w.nodes[index]; n.unmounted != nil && !n.remount() {
			n.unmounted, w.ledger.wiped = nil, true
		}
	}
	for acknowledged := w.ledger.happened["acknowledgement"]; ; {
		if err := w.advance(); err != nil {
			return err
		}
		if (w.step-stormSteps)%operatorPatience == 0 {
			w.acceptLoss()
		}
		w.ledger.quiet = w.ledger.happened["acknowledgement"] > acknowledged && !w.zooKeeper.deleteRequested && len(w.ledger.acknowledged) > 0
		if w.ledger.quiet && w.whole() {
			return nil
		}
		if w.step > stormSteps+mostCalmSteps {
			return fmt.Errorf("%w: the state is %+v of %v", errNoRecovery, w.zooKeeper.state, w.zooKeeper.topic.Replicas[0])
		}
	}
}

// whole reports whether every replica is in sync, with the same log, and knows it is all committed.
func (w *world) whole() bool {
	replicas := w.zooKeeper.topic.Replicas[0]
	return len(w.zooKeeper.state.ISR) == len(replicas) && !slices.ContainsFunc(replicas, func(id int32) bool {
		log := w.node(id).log
		return log == nil || log.damagedAt > 0 || log.watermark != log.EndOffset() || !slices.Equal(log.entries, w.ledger.committed)
	})
}
