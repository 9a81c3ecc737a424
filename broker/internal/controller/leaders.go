package controller

import (
	"slices"

	"github.com/gregor/gregor/zkmeta"
)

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
