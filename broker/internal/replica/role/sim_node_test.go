package role_test

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// node is a broker. It does around role.Replica what package replica does.
type node struct {
	*world
	id int32

	// What outlives a crash.
	disk
	unmounted  *disk // the broker's own, while it runs on an empty directory
	diskFailed bool

	running     bool
	pausedUntil int
	memory
}

// disk is a log directory.
type disk struct {
	log       *memLog // nil if it has none
	witnessed znode.DiskCount
	// The highest epochs that the broker has seen.
	controllerEpoch, leaderEpoch int32
}

// memory is what a crash takes.
type memory struct {
	epoch           int64 // of the registration that it believes it has; 0 for none
	handled         control.Header
	term            *term
	replica         *role.Replica
	waiting         []pendingAck
	fetch, isrWrite *call
	owesDiskNotice  bool
	leaving         bool
}

type pendingAck struct {
	offset int64
	entry  entry
	// log is the leader's, up to this record, once it is acknowledged.
	log []entry
}

func (n *node) paused() bool { return n.step < n.pausedUntil }

func (n *node) hasSession() bool { return n.epoch != 0 && n.zooKeeper.sessions[n.id] == n.epoch }

func (n *node) act() {
	switch {
	case n.paused():
	case !n.running:
		if !n.chance(90) {
			n.running = true
			n.note("broker %d starts", n.id)
		}
	case n.leaving && !n.chance(90):
		n.crash()
		n.zooKeeper.expire(n.id)
	default:
		n.keepRegistered()
		if n.term != nil {
			n.term.act()
		}
		if n.replica != nil {
			n.replicate()
		}
	}
}

func (n *node) crash() {
	n.running, n.memory = false, memory{}
	if n.log != nil && n.log.unsynced > 0 {
		n.log.truncate(n.log.DurableEnd() + n.random.Int64N(n.log.unsynced+1))
	}
	if n.log != nil {
		// Only the checkpoint's high watermark is left, and only epochs with records are stored.
		n.log.watermark, n.log.begun = n.random.Int64N(n.log.watermark+1), role.NoEpoch
	}
}

func (n *node) keepRegistered() {
	z := &n.zooKeeper
	switch {
	case n.hasSession():
		if z.controller == 0 && !n.chance(70) {
			n.standForElection()
		}
		if n.diskFailed && !n.chance(97) {
			n.diskFailed, n.owesDiskNotice = false, true
		}
		if n.owesDiskNotice {
			z.diskNotices, n.owesDiskNotice = append(z.diskNotices, n.id), false
		}
	case n.chance(80): // It has not noticed yet, or its former session has not run out.
	case z.sessions[n.id] != 0:
		z.expire(n.id)
	default:
		n.reconcile()
		n.term, n.epoch = nil, z.register(n.id)
		n.note("broker %d registers in epoch %d", n.id, n.epoch)
	}
}

// reconcile does what package witness does before a broker registers.
func (n *node) reconcile() {
	z := &n.zooKeeper
	wentBack := !z.witnesses[n.id].Knows(n.witnessed) && n.sabotage != trustRestoredState
	if wentBack {
		n.note("broker %d is ahead of ZooKeeper", n.id)
		n.ledger.happened["broker ahead of ZooKeeper"]++
		n.replica, n.waiting = nil, nil
		if slices.Contains(z.topic.Replicas[0], n.id) {
			z.writeState(roles.Distrusted(z.state, n.id, n.leaderEpoch))
		}
		z.controller, z.controllerEpoch = 0, max(z.controllerEpoch, n.controllerEpoch)+1
	}
	if n.witnessed.ID == "" {
		n.witnessed.ID = strconv.Itoa(n.step)
	}
	if wentBack || !z.witnesses[n.id].IsLatest(n.witnessed) {
		z.zxid++
		z.disksSince[n.id] = z.zxid
	}
	n.witness()
	n.unreconciled[n.id] = false
}

func (n *node) witness() {
	n.witnessed.Count++
	n.zooKeeper.witnesses[n.id].Disks = n.zooKeeper.witnesses[n.id].With(n.witnessed)
}

func (n *node) handle(message control.Message) (results []control.Result, handled bool) {
	from := message.Addressed()
	if from.BrokerEpoch != n.epoch || !n.hasSession() || from.Precedes(n.handled) {
		return nil, false
	}
	n.witness()
	n.handled, n.controllerEpoch = from, max(n.controllerEpoch, from.ControllerEpoch)
	switch message := message.(type) {
	case control.LeaderAndISR:
		for _, assigned := range message.Partitions {
			results = append(results, n.assign(assigned))
		}
		if message.Full && len(message.Partitions) == 0 && n.log != nil {
			n.note("broker %d sets its log aside", n.id)
			n.setLogAside()
		}
	case control.StopReplica:
		for _, stop := range message.Partitions {
			results = append(results, control.Result{TopicPartition: simPartition, Err: n.stop(stop)})
		}
	}
	n.answerAcks()
	return results, true
}

func (n *node) assign(assigned control.Partition) control.Result {
	result := control.Result{TopicPartition: simPartition, LastEpoch: role.NoEpoch}
	n.leaderEpoch = max(n.leaderEpoch, assigned.State.LeaderEpoch)
	if n.log != nil && n.log.topicID != assigned.TopicID {
		n.setLogAside()
	}
	replacedIn := assigned.State.LossOf(n.id).ReplacedIn
	switch {
	case n.log != nil && (n.log.replacedIn >= replacedIn || assigned.IsNew || n.sabotage == trustOlderDisk):
	case n.log != nil:
		n.replica, n.waiting = nil, nil
		result.LastEpoch, result.EndOffset = role.LastEpoch(n.log), n.log.EndOffset()
		result.Err, result.ElsewhereBefore = kerr.LogDirNotFound, math.MaxInt64
		return result
	case assigned.IsNew || n.sabotage == trustEmptyDisk:
		n.log = logOf()
	default:
		result.Err, result.ElsewhereBefore = kerr.LogDirNotFound, n.zooKeeper.disksSince[n.id]
		if n.sabotage == forgetOtherDisks {
			result.ElsewhereBefore = 0
		}
		return result
	}
	if assigned.GiveUpDamage { // The record stands for the empty batch that takes its place.
		n.log.damagedAt = 0
	}
	n.log.topicID, n.log.replacedIn, result.Damaged = assigned.TopicID, max(n.log.replacedIn, replacedIn), n.log.damagedAt > 0
	if n.replica == nil {
		options := role.Options{BrokerID: n.id, MaxLag: simMaxLag * time.Second, TruncateToHighWatermark: n.sabotage == truncateToWatermark}
		var log role.Log = n.log
		if n.sabotage == commitUnsynced {
			log = boastfulLog{n.log}
		}
		n.replica, n.fetch, n.isrWrite = role.New(options, log), new(call), new(call)
	}
	var newTerm bool
	if newTerm, result.Err = n.replica.Assign(assigned.State, assigned.Replicas, n.now()); newTerm {
		n.note("broker %d takes %+v, with %v", n.id, assigned.State, *n.log)
	}
	if result.Err == nil && n.diskFailed {
		result.Err = kerr.KafkaStorageError
	}
	result.LastEpoch, result.EndOffset = role.LastEpoch(n.log), n.log.EndOffset()
	return result
}

func (n *node) stop(stop control.Stop) error {
	if n.log != nil && n.log.topicID != stop.TopicID {
		return nil
	}
	if n.replica != nil && !n.replica.Stop(stop.LeaderEpoch) {
		return kerr.FencedLeaderEpoch
	}
	n.note("broker %d stops: %+v", n.id, stop)
	if stop.Delete && n.log != nil && stop.Keeps(role.LastEpoch(n.log)) {
		n.setLogAside()
	} else if stop.Delete && n.log != nil {
		destroyed := n.log.entries
		n.dropLog()
		n.ledger.destroyed(n, destroyed)
	}
	return nil
}

func (n *node) dropLog() { n.log, n.replica, n.waiting = nil, nil, nil }

func (n *node) setLogAside() {
	n.ledger.setAside = append(n.ledger.setAside, n.log.entries...)
	n.dropLog()
}

// mend copies from a replica that agrees with the same leader.
func (n *node) mend() {
	at := n.log.damagedAt
	for _, other := range n.nodes {
		if other.running && other.replica != nil && other.log.topicID == n.log.topicID && other.log.damagedAt != at && other.log.EndOffset() >= at &&
			other.replica.AgreesWithLeader() && other.replica.LeaderEpoch() == n.replica.LeaderEpoch() {
			if n.log.entries[at-1] != other.log.entries[at-1] {
				n.ledger.broken = errCommittedChanged
			}
			n.log.damagedAt, n.owesDiskNotice = 0, true
			n.ledger.happened["mending"]++
			return
		}
	}
}

func (n *node) replicate() {
	if n.log.damagedAt > 0 && n.replica.AgreesWithLeader() && !n.chance(90) {
		n.mend()
	}
	if n.log.unsynced > 0 && !n.diskFailed && !n.chance(50) {
		n.log.unsynced = 0
		n.replica.Synced()
	}
	if n.replica.Follows() && !n.diskFailed && (n.log.unsynced == 0 || n.sabotage == fetchUnsynced) && !n.fetch.waiting(n.world) {
		n.sendFetch()
	}
	if !n.replica.Leads() {
		return
	}
	if n.random.IntN(5) == 0 && !n.ledger.quiet && (n.heedless || !n.ledger.unsettled) {
		n.produce()
	}
	n.replica.CheckLag(n.now())
	if n.epoch != 0 && !n.isrWrite.waiting(n.world) {
		n.writeISR()
	}
	n.answerAcks()
}

// produce appends a record, with acks=1 or acks=all. Only the second is a promise.
func (n *node) produce() {
	acksAll, minISR := n.random.IntN(3) > 0, int32(0)
	if acksAll {
		minISR = simMinISR
	}
	if n.diskFailed || len(n.replica.ISR()) < int(minISR) && !n.chance(5) || n.replica.CheckAppend(minISR) != nil {
		return
	}
	ack := pendingAck{offset: n.log.EndOffset(), entry: entry{epoch: n.replica.LeaderEpoch(), value: n.step}}
	n.write(ack.entry)
	n.replica.Appended(ack.offset, n.now())
	if acksAll {
		n.waiting = append(n.waiting, ack)
	}
}

func (n *node) write(entries ...entry) {
	if n.log.append(entries...); n.syncs {
		n.log.unsynced += int64(len(entries))
	}
}

func (n *node) answerAcks() {
	n.waiting = slices.DeleteFunc(n.waiting, func(ack pendingAck) bool {
		settled, err := n.replica.Acknowledge(ack.entry.epoch, ack.offset+1, simMinISR)
		if settled = settled || n.sabotage == ackAtAppend; settled && err == nil && n.log.topicID == n.ledger.topicID {
			ack.log = n.log.entries[:min(ack.offset+1, n.log.EndOffset())]
			n.ledger.acknowledged = append(n.ledger.acknowledged, ack)
			n.ledger.happened["acknowledgement"]++
		}
		return settled
	})
}

func (n *node) writeISR() {
	proposal, needed := n.replica.Propose()
	if !needed {
		return
	}
	replica, session, accept, z := n.replica, n.epoch, n.isrWrite.begin(n.world), &n.zooKeeper
	topicID := n.log.topicID
	if n.sabotage == shrinkBeforeWrite {
		assumed := proposal
		assumed.Version++
		replica.Learn(assumed, n.now())
	}
	n.send(nil, func() {
		if z.sessions[n.id] != session || topicID != z.savedID {
			return
		}
		n.witness()
		if n.sabotage == unversionedWrite {
			proposal.Version = z.state.Version
		}
		result := z.writeState(proposal)
		n.note("broker %d writes %+v: %v", n.id, proposal, result.Written)
		if result.Written {
			z.isrNotice = true
			n.ledger.happened["ISR change"]++
		}
		n.send(n, func() {
			if accept() && n.replica == replica {
				replica.Learn(result.State, n.now())
				n.answerAcks()
			}
		})
	})
}

// fetched is a leader's answer to a fetch.
type fetched struct {
	diverging role.EpochEnd
	entries   []entry
	watermark int64
	err       error
}

func (n *node) sendFetch() {
	if offset, cut := n.replica.CutBeforeFetch(); cut {
		n.log.truncate(offset)
	}
	replica, leader, at, accept := n.replica, n.node(n.replica.Leader()), n.replica.Position(), n.fetch.begin(n.world)
	topicID := n.log.topicID
	n.send(leader, func() {
		answer := leader.serveFetch(n.id, topicID, at)
		n.send(n, func() {
			if accept() && n.replica == replica && replica.Awaits(at) && answer.err == nil && !n.diskFailed {
				n.absorb(answer)
			}
		})
	})
}

func (n *node) serveFetch(follower int32, topicID kafka.ID, at role.Position) (answer fetched) {
	if n.replica == nil || n.log.topicID != topicID {
		return fetched{err: kerr.UnknownTopicOrPartition}
	}
	if n.sabotage == ignoreFetchEpoch {
		at.LeaderEpoch = n.replica.LeaderEpoch()
	}
	answer.diverging, answer.err = n.replica.FollowerFetched(follower, at, n.now())
	if answer.err == nil && answer.diverging == role.NoDivergence {
		end := min(at.Offset+1+n.random.Int64N(6), n.log.EndOffset())
		if n.log.damagedAt > at.Offset {
			end = min(end, n.log.damagedAt-1)
		}
		answer.entries = slices.Clone(n.log.entries[at.Offset:end])
		answer.watermark = n.log.watermark
	}
	n.answerAcks()
	return answer
}

func (n *node) absorb(answer fetched) {
	if answer.diverging == role.NoDivergence {
		n.write(answer.entries...)
		n.replica.Replicated(answer.watermark)
	} else if cut, err := n.replica.Diverged(answer.diverging); err == nil {
		n.note("broker %d truncates from %d: %+v", n.id, n.log.EndOffset(), cut)
		n.ledger.happened["truncation"]++
		taken := slices.Clone(n.log.entries[cut.Offset:])
		if n.log.truncate(cut.Offset); cut.MayBeCommitted && n.sabotage != neverSetAside {
			n.ledger.happened["setting aside"]++
			n.ledger.setAside = append(n.ledger.setAside, taken...)
		} else {
			n.ledger.destroyed(n, taken)
		}
	}
}
