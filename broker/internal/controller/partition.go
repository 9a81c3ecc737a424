package controller

import (
	"cmp"
	"slices"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

type partition struct {
	kafka.TopicPartition
	topic *topic
	assignment
	// wanted is an assignment that has yet to be written; unmoved is the order to go back to on a cancel.
	wanted  *assignment
	unmoved brokerSet
	// retired are former replicas that have not yet confirmed deleting their log.
	retired brokerSet

	// state may lag behind the leader's changes to the ISR. That is safe, because nothing
	// follows from it but a versioned write.
	state zkmeta.PartitionState
	// unreadable means that the state's znode makes no sense, and the partition is left alone.
	unreadable bool

	demands
	// revision counts the reviews, and planned is what it was when a write was last worked out.
	// A write meets the demands only if the two are equal.
	revision, planned int

	// mayCreate are allowed to start an empty log: the partition is new to them, or they have
	// been taken out of the ISR for having lost it.
	mayCreate brokerSet
	// lost are live, and lack the log that ZooKeeper counts on, or the end of it. They take no role
	// until the partition has a leader. elsewhere are those of them that may have it on another disk.
	lost, elsewhere brokerSet
	// failed are live, but on a failed disk. damaged cannot read part of their log.
	failed, damaged brokerSet
	// giveUpDamage is the operator's request, until the leader has heard it.
	giveUpDamage bool
	// awaitsDisks is set once the operator has been told so, until the next write.
	awaitsDisks bool
	// logEnds are what replicas reported at the present leader epoch, which has no leader.
	logEnds map[int32]logEnd
}

// demands are what the next write of the state must see to.
type demands struct {
	// restarted have registered anew, and may have lost the end of their log. They must leave the
	// ISR, and the epoch must move on in case the leader is just now adding them.
	restarted brokerSet
	// newEpoch is for a change that the leader must hear of, though leader and ISR stay.
	newEpoch bool
	// repair means that the znode was spoiled or removed.
	repair             bool
	preferred, unclean bool
}

type logEnd struct {
	epoch  int32
	offset int64
}

func (e logEnd) compare(other logEnd) int {
	return cmp.Or(cmp.Compare(e.epoch, other.epoch), cmp.Compare(e.offset, other.offset))
}

// written reports whether the partition has ever had a state.
func (p *partition) written() bool { return p.state.Version != roles.NotWritten || p.repair }

func (p *partition) isr() brokerSet { return p.state.ISR }

// SetState gives a partition's state as read from ZooKeeper.
func (m *Machine) SetState(tp kafka.TopicPartition, state zkmeta.PartitionState) {
	p := m.partition(tp)
	if p == nil {
		return
	}
	if !p.written() {
		m.adoptStrangers(p, state)
	}
	if p.unreadable || state.LeaderEpoch != p.state.LeaderEpoch || state.Leader != p.state.Leader {
		p.logEnds = nil
		m.instruct(p)
	}
	p.state, p.unreadable, p.repair = state, false, false
	m.announce(p)
	m.review(p)
}

// StateMissing reports that a read found no state, or a malformed one. The versioned write that
// follows finds out which.
func (m *Machine) StateMissing(tp kafka.TopicPartition) {
	if p := m.partition(tp); p != nil {
		p.unreadable, p.newEpoch = false, true
		m.review(p)
	}
}

// StateWritten reports the outcome of one of Writes.States.
func (m *Machine) StateWritten(tp kafka.TopicPartition, result roles.StateResult) {
	p := m.partition(tp)
	switch {
	case p == nil:
	case result.Written:
		m.applyState(p, result.State)
	case result.Exists:
		m.SetState(tp, result.State)
	case p.written() && !p.repair && p.state.Leader != zkmeta.NoLeader:
		// Only the leader is certain to have been in the ISR that was lost.
		m.Log.Warnf("The state of %s is missing or malformed; writing it anew", tp)
		p.state.Version, p.state.ISR, p.repair = result.State.Version, []int32{p.state.Leader}, true
		m.review(p)
	default:
		m.Log.Errorf("The state of %s cannot be read or written; leaving the partition alone", tp)
		p.unreadable = true
	}
}

func (m *Machine) applyState(p *partition, state zkmeta.PartitionState) {
	m.noteElection(p, state)
	if !p.written() {
		p.mayCreate = p.replicas
		if p.planned != p.revision {
			p.mayCreate = p.replicas.without(p.restarted...)
		}
	}
	if p.planned == p.revision {
		if state.Leader != zkmeta.NoLeader {
			p.mayCreate, p.lost, p.elsewhere = p.mayCreate.with(p.lost...), nil, nil
		}
		p.demands = demands{unclean: p.unclean && state.Leader == zkmeta.NoLeader}
	}
	p.state, p.logEnds, p.repair, p.awaitsDisks = state, nil, false, false
	m.instruct(p)
	m.announce(p)
	m.review(p)
}

func (m *Machine) noteElection(p *partition, state zkmeta.PartitionState) {
	switch {
	case !p.written() || state.Leader == p.state.Leader:
	case state.Leader == zkmeta.NoLeader:
		m.Log.Debugf("%s is offline until one of %v is ready", p, state.ISR)
	case state.UncleanEpoch == state.LeaderEpoch:
		m.elections++
		m.uncleanElections++
		m.Log.Warnf("Broker %d now leads %s without having been in sync; committed records may be lost", state.Leader, p)
	default:
		m.elections++
		m.Log.Debugf("Broker %d now leads %s in epoch %d", state.Leader, p, state.LeaderEpoch)
	}
}

// Unreadable lists the topics and partitions that are being left alone, to be read again now and then.
func (m *Machine) Unreadable() (topics []string, partitions []kafka.TopicPartition) {
	m.eachPartition(func(p *partition) {
		if p.unreadable {
			partitions = append(partitions, p.TopicPartition)
		}
	})
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	return sorted(m.unreadable), partitions
}
