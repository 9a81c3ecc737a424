package controller

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// ElectPreferred gives a partition to its first replica, which must be in sync.
func (m *Machine) ElectPreferred(tp kafka.TopicPartition) error {
	p := m.partition(tp)
	switch {
	case p == nil:
		return unknownPartition(tp)
	case p.state.Leader == p.replicas[0]:
		return kafka.Refuse(kerr.ElectionNotNeeded, "broker %d already leads %s", p.state.Leader, tp)
	case p.state.Leader == zkmeta.NoLeader || !p.preferSound(m.steady(p)).has(p.replicas[0]):
		return kafka.Refuse(kerr.PreferredLeaderNotAvailable, "broker %d, the preferred leader of %s, is not in sync", p.replicas[0], tp)
	}
	p.preferred = true
	m.review(p)
	return nil
}

// ElectUnclean gives a partition that has no leader to the live replica with the longest log.
func (m *Machine) ElectUnclean(tp kafka.TopicPartition) error {
	p := m.partition(tp)
	switch {
	case p == nil:
		return unknownPartition(tp)
	case p.state.Leader != zkmeta.NoLeader:
		return kafka.Refuse(kerr.ElectionNotNeeded, "broker %d already leads %s", p.state.Leader, tp)
	case !m.hasPresentReplica(p):
		return kafka.Refuse(kerr.EligibleLeadersNotAvailable, "no replica of %s is up", tp)
	}
	p.unclean = true
	m.review(p)
	return nil
}

// AcceptLoss is ElectUnclean, but it also has a leader give up the damage that no replica can mend.
func (m *Machine) AcceptLoss(tp kafka.TopicPartition) error {
	p := m.partition(tp)
	if p == nil || !p.damaged.has(p.state.Leader) {
		return m.ElectUnclean(tp)
	}
	p.giveUpDamage = true
	m.instruct(p)
	return nil
}

func (m *Machine) hasPresentReplica(p *partition) bool {
	return slices.ContainsFunc(p.replicas, func(id int32) bool { return m.present(p, id) })
}

// SetElectionRequest gives /admin/preferred_replica_election as read. A malformed one has no partitions.
func (m *Machine) SetElectionRequest(partitions []kafka.TopicPartition, version int32) {
	m.electionRequest = adminZnode{exists: version != roles.NotWritten, version: version}
	for _, tp := range partitions {
		if err := m.ElectPreferred(tp); err != nil {
			m.Log.Debugf("No preferred election: %v", err)
		}
	}
}

// Tick gives the time. When a check is due, each broker that has lost too many of its
// preferred partitions gets back those that it is in sync for.
func (m *Machine) Tick(now time.Time) {
	if !m.AutoRebalance || now.Before(m.nextRebalance) {
		return
	}
	first := m.nextRebalance.IsZero()
	if m.nextRebalance = now.Add(m.RebalanceInterval); first {
		// Controllers that come and go faster than the interval must still get round to it.
		m.nextRebalance = now.Add(min(m.RebalanceInterval, 5*time.Second))
		return
	}
	preferredFor, ledByOthers := map[int32]int{}, map[int32]int{}
	m.eachPartition(func(p *partition) {
		if preferredFor[p.replicas[0]]++; p.state.Leader != p.replicas[0] {
			ledByOthers[p.replicas[0]]++
		}
	})
	m.eachPartition(func(p *partition) {
		id := p.replicas[0]
		if p.state.Leader != id && !p.moving() && ledByOthers[id]*100 > preferredFor[id]*m.ImbalancePercent {
			p.preferred = true
			m.review(p)
		}
	})
}

// ShutDown moves leadership away from a broker and takes it out of the ISRs, now and
// whenever that becomes possible, until it registers anew.
func (m *Machine) ShutDown(id int32, epoch int64) error {
	b := m.brokers[id]
	switch {
	case b == nil:
		return kafka.Refuse(kerr.BrokerNotAvailable, "broker %d is not registered", id)
	case epoch != b.Epoch:
		return kafka.Refuse(kerr.StaleBrokerEpoch, "broker %d has epoch %d, not %d", id, b.Epoch, epoch)
	case b.leaving:
		return nil
	}
	m.Log.Infof("Broker %d is shutting down", id)
	b.leaving = true
	m.eachReplicaOn(id, func(p *partition) {
		b.roles.add(p)
		m.review(p)
	})
	return nil
}

// StillLed lists the partitions that a broker leads, and that another broker could take over
// once it has caught up.
func (m *Machine) StillLed(id int32) []kafka.TopicPartition {
	var led []kafka.TopicPartition
	m.eachReplicaOn(id, func(p *partition) {
		successor := func(other int32) bool { return other != id && m.usable(p, other) && !m.brokers[other].leaving }
		if p.state.Leader == id && !p.unreadable && slices.ContainsFunc(p.replicas, successor) {
			led = append(led, p.TopicPartition)
		}
	})
	slices.SortFunc(led, kafka.TopicPartition.Compare)
	return led
}
