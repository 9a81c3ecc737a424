package controller

import (
	"cmp"
	"slices"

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
	// blank lost their log in this term, and have not been in sync since.
	blank brokerSet
	// failed are live, but on a failed disk.
	failed brokerSet
	// logEnds are what replicas reported at the present leader epoch, which has no leader.
	logEnds map[int32]logEnd
}

// demands are what the next write of the state must see to.
type demands struct {
	// restarted have registered anew, and may have lost the end of their log. They must leave the
	// ISR, and the epoch must move on in case the leader is just now adding them.
	restarted brokerSet
	// lost have no log at all.
	lost brokerSet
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
func (p *partition) written() bool { return p.state.Version != zkmeta.NotWritten || p.repair }

func (p *partition) isr() brokerSet { return p.state.ISR }

// usable reports whether a broker could serve the partition now.
func (m *Machine) usable(p *partition, id int32) bool {
	return m.brokers[id] != nil && p.replicas.has(id) && !p.failed.has(id) && !p.lost.has(id)
}

// hasRestarted also covers a restart that no controller saw.
func (m *Machine) hasRestarted(p *partition, id int32) bool {
	b := m.brokers[id]
	return p.restarted.has(id) || b != nil && p.state.Zxid != 0 && b.Epoch > p.state.Zxid
}

// steady lists, in order of preference, the ISR members that may lead without further proof.
// Brokers that are shutting down count only if there is no other.
func (m *Machine) steady(p *partition) brokerSet {
	return m.preferStaying(p.replicas.where(func(id int32) bool {
		return p.isr().has(id) && m.usable(p, id) && !m.hasRestarted(p, id)
	}))
}

func (m *Machine) preferStaying(live brokerSet) brokerSet {
	if staying := live.where(func(id int32) bool { return !m.brokers[id].leaving }); len(staying) > 0 {
		return staying
	}
	return live
}

// nextState works out the state that a partition should have, and whether that takes a write.
// Every write begins a new leader epoch.
func (m *Machine) nextState(p *partition) (next zkmeta.PartitionState, write bool) {
	next = p.state
	next.ControllerEpoch, next.Zxid = m.Epoch, 0
	next.LeaderEpoch++
	switch {
	case !p.written():
		first := m.preferStaying(p.replicas.where(func(id int32) bool { return m.usable(p, id) }))
		if len(first) == 0 {
			return next, false
		}
		next.Leader, next.ISR = first[0], first
		return next, true
	case p.state.Leader == zkmeta.NoLeader:
		m.revive(p, &next)
	default:
		m.keepLed(p, &next)
		write = slices.ContainsFunc(p.replicas, func(id int32) bool { return m.hasRestarted(p, id) })
	}
	return next, write || next.Leader != p.state.Leader || !slices.Equal(next.ISR, p.state.ISR) ||
		len(p.lost) > 0 || p.newEpoch || p.repair
}

// keepLed decides for a partition that has a leader.
func (m *Machine) keepLed(p *partition, next *zkmeta.PartitionState) {
	steady := m.steady(p)
	if m.readyToFinishMove(p) {
		steady = steady.without(p.removing...)
	}
	if len(steady) == 0 {
		// All of the ISR hold every committed record, so all stay in it: any of them may come back first.
		next.Leader, next.ISR = zkmeta.NoLeader, p.isr().without(p.lost...)
		return
	}
	next.ISR = p.isr().where(steady.has)
	if !steady.has(next.Leader) || p.preferred && steady[0] == p.replicas[0] {
		next.Leader = steady[0]
	}
}

// revive decides for a partition that has no leader. Nobody is elected before it has shown
// that it still has its log, and of those that may lead, the longest log wins.
func (m *Machine) revive(p *partition, next *zkmeta.PartitionState) {
	next.ISR = p.isr().without(p.lost...)
	reported := func(id int32) bool { _, has := p.logEnds[id]; return has }
	usable := p.replicas.where(func(id int32) bool { return m.usable(p, id) })
	candidates := usable.where(p.isr().has)
	clean := len(candidates) > 0
	switch {
	case len(p.lost) > 0:
		return
	case clean:
	case p.unclean:
		candidates = usable
	case len(p.state.ISR) == 0 && len(usable) == len(p.replicas):
		// The last of the ISR lost its log. With every replica present, the longest log is all
		// that is left anywhere, so electing it loses nothing more.
		candidates = usable
	case p.topic.uncleanAllowed:
		candidates = usable.without(p.blank...)
	}
	if len(candidates) == 0 || !candidates.all(reported) {
		return
	}
	next.Leader = slices.MaxFunc(candidates, func(a, b int32) int { return p.logEnds[a].compare(p.logEnds[b]) })
	// A state that was written anew by hand may be behind the logs.
	next.LeaderEpoch = max(next.LeaderEpoch, p.logEnds[next.Leader].epoch+1)
	if clean {
		// One that is behind may have lost records in a power cut. It can earn its place again.
		next.ISR = candidates.where(func(id int32) bool { return p.logEnds[id] == p.logEnds[next.Leader] })
	} else {
		next.ISR, next.UncleanEpoch = []int32{next.Leader}, next.LeaderEpoch
	}
}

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
	p.blank = p.blank.without(state.ISR...)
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
func (m *Machine) StateWritten(tp kafka.TopicPartition, result zkmeta.StateResult) {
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
		p.mayCreate, p.blank = p.mayCreate.with(p.lost...), p.blank.with(p.lost...)
		p.demands = demands{unclean: p.unclean && state.Leader == zkmeta.NoLeader}
	}
	p.state, p.logEnds, p.repair = state, nil, false
	p.blank = p.blank.without(state.ISR...)
	m.instruct(p)
	m.announce(p)
	m.review(p)
}

func (m *Machine) noteElection(p *partition, state zkmeta.PartitionState) {
	switch {
	case !p.written() || state.Leader == p.state.Leader && len(state.ISR) > 0:
	case len(state.ISR) == 0:
		m.Log.Warnf("%s is offline: the last of its ISR has lost its log. The longest log will lead once all of %v are up", p, p.replicas)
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
