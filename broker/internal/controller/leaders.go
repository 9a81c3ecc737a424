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
	if next.Leader != zkmeta.NoLeader {
		next.Losses, next.Ahead, write = p.nextLosses(next), nil, write || len(p.lost) > 0
	}
	return next, write || next.Leader != p.state.Leader || !slices.Equal(next.ISR, p.state.ISR) || p.newEpoch || p.repair
}

// keepLed decides for a partition that has a leader.
func (m *Machine) keepLed(p *partition, next *zkmeta.PartitionState) {
	steady := m.steady(p)
	if m.readyToFinishMove(p) {
		steady = steady.without(p.removing...)
	}
	if len(steady) == 0 {
		// All of the ISR hold every committed record, so all stay in it: any of them may come back first.
		// That holds for one without its log too, whose disk may only be unmounted.
		next.Leader = zkmeta.NoLeader
		return
	}
	next.ISR = p.isr().where(steady.has)
	if fit := p.preferSound(steady); !fit.has(next.Leader) || p.preferred && fit[0] == p.replicas[0] {
		next.Leader = fit[0]
	}
}

func (p *partition) preferSound(ids brokerSet) brokerSet {
	if sound := ids.without(p.damaged...); len(sound) > 0 {
		return sound
	}
	return ids
}
