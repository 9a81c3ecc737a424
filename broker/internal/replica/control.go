package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/replica/role"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/zkmeta"
)

// LeaderAndISR takes the roles that the controller gives.
func (m *Manager) LeaderAndISR(request *kmsg.LeaderAndISRRequest) *kmsg.LeaderAndISRResponse {
	message := control.DecodeLeaderAndISR(request)
	m.control.Lock()
	defer m.control.Unlock()
	if err := m.checkController(message.Header); err != nil {
		return message.Response(nil, err)
	}
	m.brokers.Store(&message.Brokers)
	configOf, failures := m.topicConfigs(), m.diskFailures()
	results := make([]control.Result, len(message.Partitions))
	for i, assigned := range message.Partitions {
		results[i] = m.assign(assigned, configOf, failures)
	}
	m.followerSessions.rouse()
	if message.Full {
		m.setAsideAllBut(message.Partitions)
	}
	m.fetchers.locate(message.Brokers)
	m.fetchers.commit()
	return message.Response(results, nil)
}

// StopReplica gives up roles, and deletes logs where it is told to.
func (m *Manager) StopReplica(request *kmsg.StopReplicaRequest) *kmsg.StopReplicaResponse {
	message := control.DecodeStopReplica(request)
	m.control.Lock()
	defer m.control.Unlock()
	if err := m.checkController(message.Header); err != nil {
		return message.Response(nil, err)
	}
	results := make([]control.Result, len(message.Partitions))
	for i, stop := range message.Partitions {
		results[i] = control.Result{TopicPartition: stop.TopicPartition, Err: m.stopReplica(stop)}
	}
	m.fetchers.commit()
	return message.Response(results, nil)
}

func (m *Manager) checkController(from control.Header) error {
	switch {
	case m.ctx.Err() != nil:
		return fmt.Errorf("the broker is stopping: %w", kerr.BrokerNotAvailable)
	case from.Precedes(m.latest):
		m.parts.Log.Warnf("Ignored a late request from broker %d in controller epoch %d; the epoch is now %d", from.ControllerID, from.ControllerEpoch, m.latest.ControllerEpoch)
		return kerr.StaleControllerEpoch
	}
	m.latest = from
	return nil
}

func (m *Manager) assign(assigned control.Partition, configOf func(string) topicconfig.Config, failures map[string]error) control.Result {
	result := control.Result{TopicPartition: assigned.TopicPartition, LastEpoch: role.NoEpoch}
	p, err := m.open(assigned, configOf, failures)
	if errors.Is(err, kerr.LogDirNotFound) {
		return m.describeLoss(assigned, err)
	} else if err != nil {
		result.Err = err
		return result
	}
	if assigned.State.Leader == m.parts.BrokerID {
		if result.Err = p.log.RaiseResumeAt(assigned.State.ResumeAt); result.Err != nil {
			return result
		}
	}
	if result.Damaged = p.log.Damaged(); result.Damaged {
		defer wait.Wake(m.mender)
	}
	m.changeRole(p, func() (newTerm bool) {
		newTerm, result.Err = p.role.Assign(assigned.State, assigned.Replicas, time.Now())
		if result.Err == nil {
			p.replicas, p.replicationFactor = assigned.Replicas, len(assigned.Replicas)-len(assigned.Adding)
			p.giveUpDamage = result.Damaged && (p.giveUpDamage || assigned.GiveUpDamage)
		}
		if newTerm && p.role.Leads() {
			p.log.DoubtTransactions(assigned.State.UncleanEpoch)
		}
		result.LastEpoch, result.EndOffset = role.LastEpoch(p.log), p.log.EndOffset()
		return newTerm
	})
	if m.config.TruncateToHighWatermark {
		// Planning cuts the log. Kafka 0.8 did so on becoming a follower, whether or not the leader could be reached.
		p.planFetch(assigned.State.Leader, time.Now())
	}
	if failure := failures[p.log.Dir()]; failure != nil && result.Err == nil {
		result.Err = fmt.Errorf("%w: %w", kerr.KafkaStorageError, failure)
	}
	return result
}

// changeRole applies a change, and if that begins a term, tells all who depend on the role.
func (m *Manager) changeRole(p *partition, change func() (newTerm bool)) (newTerm bool) {
	var led, leads bool
	var epoch int32
	leader := int32(zkmeta.NoLeader)
	p.update(func() {
		led = p.role.Leads()
		if newTerm = change(); newTerm {
			p.beginTerm()
		}
		leads, epoch = p.role.Leads(), p.role.LeaderEpoch()
		if p.role.Follows() {
			leader = p.role.Leader()
		}
	})
	if !newTerm {
		return false
	}
	m.fetchers.follow(p.TopicPartition, leader)
	if (led || leads) && kafka.IsInternal(p.Topic) && m.parts.OnLeadership != nil {
		m.parts.OnLeadership(p.TopicPartition, epoch, leads)
	}
	return true
}

func (m *Manager) stopReplica(stop control.Stop) error {
	if log, exists := m.parts.Logs.Log(stop.TopicPartition); exists && differ(log.TopicID(), stop.TopicID) {
		return nil // The request is about an earlier topic of this name.
	}
	if p := m.partitions[stop.TopicPartition]; p != nil {
		if !m.changeRole(p, func() bool { return p.role.Stop(stop.LeaderEpoch) }) {
			return kerr.FencedLeaderEpoch
		}
		if stop.Delete {
			m.remove(p)
		}
	}
	if !stop.Delete {
		return nil
	}
	if log, exists := m.parts.Logs.Log(stop.TopicPartition); exists && stop.Keeps(role.LastEpoch(log)) {
		return m.setLogAside(stop.TopicPartition, "the replica was moved away, and the others may not have all its records")
	}
	delete(m.setAside, stop.TopicPartition)
	return m.parts.Logs.Delete(stop.TopicPartition)
}

// remove stops serving a partition, and leaves its log alone.
func (m *Manager) remove(p *partition) {
	m.mu.Lock()
	delete(m.partitions, p.TopicPartition)
	m.mu.Unlock()
	p.removed.Store(true)
	m.changeRole(p, func() bool {
		p.acks.stopTimer()
		return p.role.Stop(role.NoEpoch)
	})
}
