package controller

import (
	"slices"

	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// revive decides for a partition that has no leader. Nobody is elected before it has shown
// that it still has its log, and of those that may lead, the longest log wins.
func (m *Machine) revive(p *partition, next *zkmeta.PartitionState) {
	present := p.replicas.where(func(id int32) bool { return m.present(p, id) })
	candidates := present.where(p.isr().has).without(p.lost...)
	clean := len(candidates) > 0
	switch {
	case clean:
	case p.unclean:
		candidates = p.preferAhead(present)
	case len(present) == len(p.replicas) && present.all(p.reported) && p.nothingIsOnlyElsewhere():
		candidates = p.preferAhead(present)
	case p.topic.uncleanAllowed:
		candidates = present.without(p.lost...).without(p.unrefilled()...)
		if len(p.state.Ahead) > 0 { // Those that know more than ZooKeeper are worth the wait.
			candidates = nil
		}
	}
	missing := p.elsewhere
	if len(present) == len(p.replicas) {
		missing = missing.with(p.unrefilled()...)
	}
	if len(candidates) == 0 && present.all(p.reported) && len(missing) > 0 && !p.awaitsDisks {
		p.awaitsDisks = true
		m.Log.Errorf("%s is offline: brokers %v do not have the log that they had. Start them on their former disks, or give that up with `gregor accept-loss`",
			p, missing)
	}
	if len(candidates) == 0 || !candidates.all(p.reported) {
		return
	}
	longest := p.logEnds[slices.MaxFunc(candidates, func(a, b int32) int { return p.logEnds[a].compare(p.logEnds[b]) })]
	// One that is behind may have lost records in a power cut. It can earn its place again.
	candidates = candidates.where(func(id int32) bool { return p.logEnds[id] == longest })
	next.Leader, next.ISR = p.preferSound(candidates)[0], candidates
	// A state that was written anew by hand may be behind the logs.
	next.LeaderEpoch = max(next.LeaderEpoch, longest.epoch+1)
	if !clean {
		next.ISR, next.UncleanEpoch = []int32{next.Leader}, next.LeaderEpoch
	}
}

// present reports whether a replica can say what it has.
func (m *Machine) present(p *partition, id int32) bool {
	return m.brokers[id] != nil && !p.failed.has(id)
}

func (p *partition) reported(id int32) bool {
	_, has := p.logEnds[id]
	return has
}

// copies is how many replicas had each record when it was acknowledged with acks=all.
func (p *partition) copies() int {
	return int(topicconfig.MinISR(p.topic.minISR, len(p.replicas)-len(p.adding)))
}

// unrefilled lists the replicas that lost records earlier, and have not been in sync since.
func (p *partition) unrefilled() (ids brokerSet) {
	for _, loss := range p.state.Losses {
		if !loss.Refilled && !p.isr().has(loss.Broker) && p.replicas.has(loss.Broker) {
			ids = append(ids, loss.Broker)
		}
	}
	return ids
}

// nothingIsOnlyElsewhere reports whether, with every replica present, the longest log has all
// acknowledged records that still exist: no disk is missing, or too few to have held every copy of one.
func (p *partition) nothingIsOnlyElsewhere() bool {
	if len(p.state.Ahead) > 0 && len(p.elsewhere) > 0 { // A restored ZooKeeper has forgotten who else lost records.
		return false
	}
	unrefilled := p.unrefilled()
	replaced := unrefilled.where(func(id int32) bool { return p.state.LossOf(id).ReplacedIn > 0 })
	return len(p.elsewhere)+len(replaced) == 0 || len(p.lost.with(unrefilled...)) < p.copies()
}

// preferAhead passes over the replicas that went along with a restored ZooKeeper, if they were too
// few to have anything acknowledged. Their leader epochs may be higher, and their logs still older.
func (p *partition) preferAhead(candidates brokerSet) brokerSet {
	ahead := candidates.where(brokerSet(p.state.Ahead).has)
	if unsure := p.replicas.without(ahead...).with(p.lost...).with(p.unrefilled()...); len(ahead) > 0 && len(unsure) < p.copies() {
		return ahead
	}
	return candidates
}

// nextLosses gives the losses of a state with a leader, in which the lost may begin again.
func (p *partition) nextLosses(next zkmeta.PartitionState) (losses []zkmeta.Loss) {
	for _, id := range p.replicas {
		loss := p.state.LossOf(id)
		known := slices.ContainsFunc(p.state.Losses, func(l zkmeta.Loss) bool { return l.Broker == id })
		loss.Broker = id
		// A restored ZooKeeper has forgotten who lost records since its backup.
		loss.Refilled = len(p.state.Ahead) == 0 && !p.lost.has(id) && (!known || loss.Refilled || p.isr().has(id)) || id == next.Leader
		if p.elsewhere.has(id) {
			loss.ReplacedIn = next.LeaderEpoch
		}
		if !loss.Refilled || loss.ReplacedIn > 0 {
			losses = append(losses, loss)
		}
	}
	for _, loss := range p.state.Losses {
		if loss.ReplacedIn > 0 && !p.replicas.has(loss.Broker) { // It may be added again, and its older disk come back.
			losses = append(losses, loss)
		}
	}
	return losses
}
