package controller

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// assignment is a partition's entry in its topic's znode. That is all the record there is of a
// move, so any controller can finish one:
//
//  1. The new replicas are added, and listed in adding. Those to go are listed in removing.
//  2. Once the target is in sync, the leader and the ISR are confined to it.
//  3. The replicas become the target, and the others delete their logs.
type assignment struct{ replicas, adding, removing brokerSet }

func assignmentIn(t zkmeta.Topic, partition int32) assignment {
	replicas := brokerSet(t.Replicas[partition])
	a := assignment{replicas, replicas.where(brokerSet(t.Adding[partition]).has), replicas.where(brokerSet(t.Removing[partition]).has)}
	if len(a.target()) == 0 || len(a.origin()) == 0 { // No controller writes that.
		return assignment{replicas: replicas}
	}
	return a
}

func (a assignment) moving() bool      { return len(a.adding)+len(a.removing) > 0 }
func (a assignment) target() brokerSet { return a.replicas.without(a.removing...) }
func (a assignment) origin() brokerSet { return a.replicas.without(a.adding...) }

func (a assignment) equal(other assignment) bool {
	return slices.Equal(a.replicas, other.replicas) && a.adding.sameAs(other.adding) && a.removing.sameAs(other.removing)
}

// towards starts a move, or redirects one. A replica that an earlier move added may be the
// leader by now, so it too stays until the end.
func (a assignment) towards(target brokerSet) assignment {
	replicas := target.with(a.replicas...)
	return assignment{replicas: replicas, adding: replicas.without(a.origin()...), removing: replicas.without(target...)}
}

// intended is the assignment that is in force, or about to be.
func (p *partition) intended() assignment {
	if p.wanted != nil {
		return *p.wanted
	}
	return p.assignment
}

func (m *Machine) readyToFinishMove(p *partition) bool {
	if !p.moving() || p.wanted != nil || p.state.Leader == zkmeta.NoLeader || p.unreadable || m.unreadable.has(p.Topic) {
		return false
	}
	ready := p.target().where(m.steady(p).has)
	// A cancelled move need not wait for the target, unless that would give up a copy that is in sync.
	cancelled := p.adding.sameAs(p.removing) && !slices.ContainsFunc(p.removing, p.isr().has)
	return len(ready) == len(p.target()) || cancelled && len(ready) > 0
}

func (m *Machine) nextAssignment(p *partition) assignment {
	if m.readyToFinishMove(p) && p.isr().all(p.target().has) {
		return assignment{replicas: p.target()}
	}
	return p.intended()
}

func (m *Machine) applyAssignment(p *partition, a assignment) {
	added, dropped := a.replicas.without(p.replicas...), p.replicas.without(a.replicas...)
	if a.moving() {
		m.Log.Infof("Moving %s from %v to %v", p, a.origin(), a.target())
	} else {
		m.Log.Infof("%s is now on %v", p, a.replicas)
		p.unmoved = nil
	}
	p.assignment = a
	if p.wanted != nil && p.wanted.equal(a) {
		p.wanted = nil
	}
	// A new replica first says that it has no log. The state then notes if an older one may be on another disk.
	p.mayCreate = p.mayCreate.without(dropped...)
	p.lost, p.elsewhere = p.lost.without(dropped...), p.elsewhere.without(dropped...)
	p.retired = p.retired.with(dropped...).without(added...)
	p.failed = p.failed.without(dropped...)
	p.newEpoch = true
	m.review(p)
	m.announce(p)
}

// keepBefore gives Stop.KeepBefore for a retired replica. Its log is surely spare only while all the
// others are in sync, and only if no unclean election has overruled it.
func (p *partition) keepBefore() int32 {
	switch {
	case len(p.retired) == 0:
		return 0
	case p.state.Leader == zkmeta.NoLeader || !p.origin().all(p.isr().has):
		return math.MaxInt32
	}
	return p.state.UncleanEpoch
}

// adoptStrangers deals with an ISR that names brokers outside the assignment, as when the topic's
// znode was edited while there was no controller. They may hold the only copy, so they stay as
// replicas until a move has taken their records to the others.
func (m *Machine) adoptStrangers(p *partition, state zkmeta.PartitionState) {
	if strangers := brokerSet(state.ISR).without(p.replicas...); len(strangers) > 0 {
		p.replicas, p.removing = p.replicas.with(strangers...), p.removing.with(strangers...)
		p.newEpoch = true
		m.unsettledTopics.add(p.topic)
	}
}

// Reassign starts to move a partition, or with a nil target, cancels its move.
func (m *Machine) Reassign(tp kafka.TopicPartition, target []int32) error {
	p := m.partition(tp)
	switch {
	case p == nil:
		return unknownPartition(tp)
	case target == nil && !p.intended().moving():
		return kafka.Refuse(kerr.NoReassignmentInProgress, "%s is not being reassigned", tp)
	case target == nil:
		if target = p.unmoved; !p.unmoved.sameAs(p.intended().origin()) {
			target = p.intended().origin()
		}
	}
	if err := topics.CheckReplicas(tp, target); err != nil {
		return err
	}
	for _, id := range target {
		if m.brokers[id] == nil && !p.replicas.has(id) {
			return kafka.Refuse(kerr.InvalidReplicaAssignment, "%s is given broker %d, which is not running", tp, id)
		}
	}
	if m.unreadable.has(tp.Topic) {
		return unwritableTopic(tp.Topic)
	}
	m.aim(p, target)
	return nil
}

func unwritableTopic(name string) error {
	return kafka.Refuse(kerr.InvalidTopicException, "the znode of topic %q is malformed or cannot be written", name)
}

func unknownPartition(tp kafka.TopicPartition) error {
	return kafka.Refuse(kerr.UnknownTopicOrPartition, "partition %s does not exist", tp)
}

func (m *Machine) aim(p *partition, target brokerSet) {
	if !p.moving() {
		p.unmoved = p.replicas
	}
	next := p.towards(target)
	if p.wanted = &next; next.equal(p.assignment) {
		p.wanted = nil
	}
	m.unsettledTopics.add(p.topic)
}

// SetReassignRequest gives /admin/reassign_partitions as read. A malformed one has no targets.
func (m *Machine) SetReassignRequest(targets map[kafka.TopicPartition][]int32, version int32) {
	before := m.reassignRequest.targets
	m.reassignRequest = adminZnode{exists: version != roles.NotWritten, version: version, targets: targets}
	for _, tp := range kafka.Sorted(targets) {
		switch p := m.partition(tp); {
		case slices.Equal(before[tp], targets[tp]):
		case p == nil || m.unreadable.has(tp.Topic):
			m.Log.Warnf("Ignoring the request to reassign %s: there is no such partition", tp)
		default:
			m.aim(p, targets[tp])
		}
	}
}

// unfinishedRequest is the part of the znode's request that is neither done nor overridden.
func (m *Machine) unfinishedRequest() map[kafka.TopicPartition][]int32 {
	unfinished := map[kafka.TopicPartition][]int32{}
	for tp, target := range m.reassignRequest.targets {
		if p := m.partition(tp); p != nil && (p.wanted != nil || p.moving()) && slices.Equal(p.intended().target(), target) {
			unfinished[tp] = target
		}
	}
	return unfinished
}

// Move is a reassignment in progress.
type Move struct {
	kafka.TopicPartition
	Replicas []int32 `json:"replicas,omitzero"`
	Adding   []int32 `json:"adding,omitempty"`
	Removing []int32 `json:"removing,omitempty"`
}

// Moves lists the reassignments in progress, in order.
func (m *Machine) Moves() []Move {
	var moves []Move
	m.eachPartition(func(p *partition) {
		if p.moving() {
			moves = append(moves, Move{p.TopicPartition, p.replicas, p.adding.without(p.removing...), p.removing})
		}
	})
	slices.SortFunc(moves, func(a, b Move) int { return a.Compare(b.TopicPartition) })
	return moves
}
