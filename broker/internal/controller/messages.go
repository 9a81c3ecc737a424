package controller

import (
	"maps"
	"slices"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// broker is one run of a live broker, and what it has yet to be told. That is kept as sets of
// subjects and not as a queue of messages, so a slow broker costs bounded memory and then hears
// only the latest.
type broker struct {
	zkmeta.Broker
	leaving bool
	// busy means that a message is on its way. There is never more than one.
	busy bool

	roles, metadata                            set[*partition]
	owesAllRoles, owesAllMetadata, owesBrokers bool
	goneTopics                                 map[string]kafka.ID
	// cannotDelete are the deleted topics whose logs it failed to remove.
	cannotDelete set[kafka.ID]
}

func newBroker(registration zkmeta.Broker) *broker {
	return &broker{
		Broker: registration, roles: set[*partition]{}, metadata: set[*partition]{},
		owesAllRoles: true, owesAllMetadata: true,
		goneTopics: map[string]kafka.ID{}, cannotDelete: set[kafka.ID]{},
	}
}

// instruct has a partition's replicas told their roles.
func (m *Machine) instruct(p *partition) {
	for _, id := range slices.Concat(p.replicas, p.retired) {
		if b := m.brokers[id]; b != nil {
			b.roles.add(p)
		}
	}
}

// announce has every broker's metadata of a partition brought up to date.
func (m *Machine) announce(p *partition) {
	for _, b := range m.brokers {
		b.metadata.add(p)
	}
}

// Next gives a broker's next message, or nil. Send it until it is answered or the broker's epoch
// changes. There is none while an earlier one is unanswered, or while Writes is not empty.
func (m *Machine) Next(id int32) control.Message {
	b := m.brokers[id]
	if b == nil || b.busy || len(m.unsettled)+len(m.unsettledTopics) > 0 {
		return nil
	}
	header := control.Header{ControllerID: m.BrokerID, ControllerEpoch: m.Epoch, BrokerEpoch: b.Epoch, Sequence: m.messagesSent}
	for _, next := range []func(*broker, control.Header) control.Message{m.nextGone, m.nextDeletion, m.nextStops, m.nextRoles, m.nextMetadata} {
		if message := next(b, header); message != nil {
			b.busy = true
			m.messagesSent++
			return message
		}
	}
	return nil
}

// AllTold reports whether, after Next was taken for each, no broker has a message to answer.
func (m *Machine) AllTold() bool {
	for _, b := range m.brokers {
		if b.busy {
			return false
		}
	}
	return true
}

// nextGone hides topics before their logs go, and apart from any new topics of the same names.
func (m *Machine) nextGone(b *broker, header control.Header) control.Message {
	if len(b.goneTopics) == 0 || b.owesAllMetadata {
		return nil
	}
	message := control.UpdateMetadata{Header: header, Brokers: m.registrations()}
	for _, name := range slices.Sorted(maps.Keys(b.goneTopics)) {
		message.Partitions = append(message.Partitions, control.Partition{
			TopicPartition: kafka.TopicPartition{Topic: name}, TopicID: b.goneTopics[name],
			State: zkmeta.PartitionState{Leader: control.LeaderDeleted},
		})
	}
	clear(b.goneTopics)
	return message
}

// nextDeletion deletes every topic that it can in one message, but no two of the same name.
func (m *Machine) nextDeletion(b *broker, header control.Header) control.Message {
	message, names := control.StopReplica{Header: header}, set[string]{}
	owed := func(r *deletedTopic) bool { return slices.Contains(r.Brokers, b.ID) && !b.cannotDelete.has(r.ID) }
	for _, r := range m.deletedTopicsWhere(owed) {
		if names.has(r.Name) {
			continue
		}
		names.add(r.Name)
		for partition := range r.Partitions {
			message.Partitions = append(message.Partitions, control.Stop{
				TopicPartition: kafka.TopicPartition{Topic: r.Name, Partition: partition},
				TopicID:        r.ID, LeaderEpoch: control.EpochDeleting, Delete: true,
			})
		}
	}
	if len(message.Partitions) == 0 {
		return nil
	}
	return message
}

// nextStops takes out of a broker's roles those that it is to give up.
func (m *Machine) nextStops(b *broker, header control.Header) control.Message {
	if b.owesAllRoles && !b.leaving {
		m.eachPartition(func(p *partition) {
			if p.retired.has(b.ID) || p.replicas.has(b.ID) {
				b.roles.add(p)
			}
		})
	}
	message := control.StopReplica{Header: header}
	for _, p := range sortedPartitions(b.roles) {
		retired := p.retired.has(b.ID)
		stopping := b.leaving && p.state.Leader != b.ID && p.state.Leader != zkmeta.NoLeader
		switch {
		case m.partition(p.TopicPartition) != p || !p.written() || p.unreadable:
		case retired || stopping:
			message.Partitions = append(message.Partitions,
				control.Stop{TopicPartition: p.TopicPartition, TopicID: p.topic.id, LeaderEpoch: p.state.LeaderEpoch, Delete: retired, KeepBefore: p.keepBefore()})
		case p.replicas.has(b.ID):
			continue
		}
		delete(b.roles, p)
	}
	if len(message.Partitions) == 0 {
		return nil
	}
	return message
}

func (m *Machine) nextRoles(b *broker, header control.Header) control.Message {
	if len(b.roles) == 0 && !b.owesAllRoles {
		return nil
	}
	message := control.LeaderAndISR{Header: header, Full: b.owesAllRoles && !b.leaving && m.knowsEverything()}
	for _, p := range sortedPartitions(b.roles) {
		described := m.describe(p)
		described.IsNew, described.GiveUpDamage = p.mayCreate.has(b.ID), p.giveUpDamage && p.state.Leader == b.ID
		message.Partitions = append(message.Partitions, described)
	}
	for _, live := range m.registrations() {
		if listener, err := live.Listener(m.Listener); err == nil {
			live.Listeners = []zkmeta.Listener{listener}
			message.Brokers = append(message.Brokers, live)
		}
	}
	b.roles, b.owesAllRoles = set[*partition]{}, false
	return message
}

// knowsEverything is false if a broker might hold a log that the machine cannot vouch for.
func (m *Machine) knowsEverything() bool {
	topics, partitions := m.Unreadable()
	return len(topics)+len(partitions) == 0
}

func (m *Machine) nextMetadata(b *broker, header control.Header) control.Message {
	if len(b.metadata) == 0 && !b.owesAllMetadata && !b.owesBrokers {
		return nil
	}
	message := control.UpdateMetadata{Header: header, Brokers: m.registrations()}
	if b.owesAllMetadata {
		// A broker stops listing any topic that a full message leaves out.
		message.Full = len(m.unreadable) == 0
		m.eachPartition(b.metadata.add)
		maps.DeleteFunc(b.goneTopics, func(name string, _ kafka.ID) bool { return m.topics[name] != nil && !m.topics[name].deleting })
	}
	for _, p := range sortedPartitions(b.metadata) {
		if m.partition(p.TopicPartition) == p {
			message.Partitions = append(message.Partitions, m.describe(p))
		}
	}
	b.metadata, b.owesAllMetadata, b.owesBrokers = set[*partition]{}, false, false
	return message
}

func (m *Machine) describe(p *partition) control.Partition {
	return control.Partition{
		TopicPartition: p.TopicPartition, TopicID: p.topic.id, State: p.state,
		Replicas: p.replicas, Adding: p.adding, Removing: p.removing,
		Offline: p.replicas.where(func(id int32) bool { return !m.usable(p, id) }),
	}
}

func (m *Machine) registrations() []zkmeta.Broker {
	registrations := make([]zkmeta.Broker, 0, len(m.brokers))
	for _, id := range m.Brokers() {
		registrations = append(registrations, m.brokers[id].Broker)
	}
	return registrations
}
