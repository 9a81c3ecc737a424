package role_test

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
)

// node is a broker. It does around role.Replica what package replica does.
type node struct {
	*world
	id int32

	// What outlives a crash.
	log        *memLog // nil if the disk has none
	diskFailed bool

	running     bool
	pausedUntil int
	memory
}

// memory is what a crash takes.
type memory struct {
	epoch           int64 // of the registration that it believes it has; 0 for none
	obeyed          control.Header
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
		n.term, n.epoch = nil, z.register(n.id)
		n.note("broker %d registers in epoch %d", n.id, n.epoch)
	}
}

func (n *node) obey(message control.Message) (results []control.Result, obeyed bool) {
	from := message.Addressed()
	if from.BrokerEpoch != n.epoch || from.Precedes(n.obeyed) {
		return nil, false
	}
	n.obeyed = from
	switch message := message.(type) {
	case control.LeaderAndISR:
		for _, assigned := range message.Partitions {
			results = append(results, n.assign(assigned))
		}
		if message.Full && len(message.Partitions) == 0 && n.log != nil {
			n.note("broker %d sets its log aside", n.id)
			n.dropLog()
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
	switch {
	case n.log != nil:
	case assigned.IsNew || n.sabotage == trustEmptyDisk:
		n.log = logOf()
	default:
		result.Err = kerr.LogDirNotFound
		return result
	}
	if n.replica == nil {
		options := role.Options{BrokerID: n.id, MaxLag: simMaxLag * time.Second, TruncateToHighWatermark: n.sabotage == truncateToWatermark}
		n.replica, n.fetch, n.isrWrite = role.New(options, n.log), new(call), new(call)
	}
	var newTerm bool
	if newTerm, result.Err = n.replica.Assign(assigned.State, assigned.Replicas, n.now()); newTerm {
		n.note("broker %d takes %+v, with %v", n.id, assigned.State, *n.log)
	}
	if result.Err == nil && n.diskFailed {
		result.Err = kerr.KafkaStorageError
	}
	result.LastEpoch, result.EndOffset = n.replica.LastEpoch(), n.log.EndOffset()
	return result
}

func (n *node) stop(stop control.Stop) error {
	if n.replica != nil && !n.replica.Stop(stop.LeaderEpoch) {
		return kerr.FencedLeaderEpoch
	}
	n.note("broker %d stops: %+v", n.id, stop)
	if stop.Delete {
		n.dropLog()
	}
	return nil
}

func (n *node) dropLog() { n.log, n.replica, n.waiting = nil, nil, nil }

func (n *node) replicate() {
	if n.replica.Follows() && !n.diskFailed && !n.fetch.waiting(n.world) {
		n.sendFetch()
	}
	if !n.replica.Leads() {
		return
	}
	if n.random.IntN(5) == 0 && !n.ledger.quiet {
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
	if n.diskFailed || n.replica.CheckAppend(minISR) != nil {
		return
	}
	ack := pendingAck{n.log.EndOffset(), entry{epoch: n.replica.LeaderEpoch(), value: n.step}}
	n.log.append(ack.entry)
	n.replica.Appended(ack.offset, n.now())
	if acksAll {
		n.waiting = append(n.waiting, ack)
	}
}

func (n *node) answerAcks() {
	n.waiting = slices.DeleteFunc(n.waiting, func(ack pendingAck) bool {
		settled, err := n.replica.Acknowledge(ack.entry.epoch, ack.offset+1, simMinISR)
		if settled = settled || n.sabotage == ackAtAppend; settled && err == nil {
			n.ledger.acknowledged = append(n.ledger.acknowledged, ack)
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
	if n.sabotage == shrinkBeforeWrite {
		assumed := proposal
		assumed.Version++
		replica.Learn(assumed, n.now())
	}
	n.send(nil, func() {
		if z.sessions[n.id] != session {
			return
		}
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
	n.send(leader, func() {
		answer := leader.serveFetch(n.id, at)
		n.send(n, func() {
			if accept() && n.replica == replica && replica.Awaits(at) && answer.err == nil && !n.diskFailed {
				n.absorb(answer)
			}
		})
	})
}

func (n *node) serveFetch(follower int32, at role.Position) (answer fetched) {
	if n.replica == nil {
		return fetched{err: kerr.UnknownTopicOrPartition}
	}
	if n.sabotage == ignoreFetchEpoch {
		at.LeaderEpoch = n.replica.LeaderEpoch()
	}
	answer.diverging, answer.err = n.replica.FollowerFetched(follower, at, n.now())
	if answer.err == nil && answer.diverging == role.NoDivergence {
		answer.entries = slices.Clone(n.log.entries[at.Offset:min(at.Offset+1+n.random.Int64N(6), n.log.EndOffset())])
		answer.watermark = n.log.watermark
	}
	n.answerAcks()
	return answer
}

func (n *node) absorb(answer fetched) {
	if answer.diverging == role.NoDivergence {
		n.log.append(answer.entries...)
		n.replica.Replicated(answer.watermark)
	} else if offset, err := n.replica.Diverged(answer.diverging); err == nil {
		n.note("broker %d truncates from %d to %d", n.id, n.log.EndOffset(), offset)
		n.ledger.happened["truncation"]++
		n.log.truncate(offset)
	}
}
