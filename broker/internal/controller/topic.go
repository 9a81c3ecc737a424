package controller

import (
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

type topic struct {
	name string
	id   kafka.ID
	// stored and savedID are what ZooKeeper holds. Where a tool has overwritten them, they
	// differ from the id and the partitions' assignments until the next write.
	stored  zkmeta.Topic
	savedID kafka.ID

	partitions     []*partition
	czxid          int64
	uncleanAllowed bool
	minISR         int32 // the setting, or 0
	deleting       bool
}

// SetTopic gives a topic as read from ZooKeeper, with the saved copy of its id. A partition
// that is new to the machine is taken to have no state until SetState or a conflict says otherwise.
func (m *Machine) SetTopic(stored zkmeta.Topic, savedID kafka.ID) {
	// The copy wins, since the logs were made under it.
	id := savedID
	if id.IsZero() {
		id = stored.ID
	}
	t := m.topics[stored.Name]
	if t != nil && t.id != id && (!id.IsZero() || !t.savedID.IsZero()) {
		m.RemoveTopic(t.name) // It was deleted and created again between two reads.
		t = nil
	}
	if t == nil {
		if id.IsZero() {
			id = m.NewID(stored)
		}
		t = &topic{name: stored.Name, id: id}
		m.topics[t.name] = t
	}
	t.stored, t.savedID, t.czxid = stored, savedID, stored.Czxid
	delete(m.unreadable, t.name)
	m.unsettledTopics.add(t)
	if t.deleting {
		return
	}
	for i := len(t.partitions); i < len(stored.Replicas); i++ {
		p := &partition{
			TopicPartition: kafka.TopicPartition{Topic: t.name, Partition: int32(i)},
			topic:          t,
			assignment:     assignmentIn(stored, int32(i)),
			state:          zkmeta.PartitionState{Leader: zkmeta.NoLeader, LeaderEpoch: -1, Version: roles.NotWritten},
		}
		t.partitions = append(t.partitions, p)
		m.review(p)
		m.announce(p)
	}
}

func (m *Machine) knowsTopic(name string) bool {
	return m.topics[name] != nil || m.unreadable.has(name)
}

// SkipTopic reports that a topic's znode is malformed or cannot be written. Partitions that
// are known keep their leaders, but nothing is written to that znode until SetTopic.
func (m *Machine) SkipTopic(name string) {
	m.unreadable.add(name)
	if t := m.topics[name]; t != nil {
		for _, p := range t.partitions {
			p.wanted = nil
		}
	}
}

// RemoveTopic reports that a topic's znode is gone. Unless its deletion was requested, the
// brokers set its logs aside and do not delete them.
func (m *Machine) RemoveTopic(name string) {
	delete(m.unreadable, name)
	t := m.topics[name]
	if t == nil {
		return
	}
	delete(m.topics, name)
	delete(m.unsettledTopics, t)
	if t.deleting {
		return
	}
	m.Log.Warnf("Topic %s was removed from ZooKeeper without a request to delete it; its logs will be set aside", name)
	m.withdraw(t)
	for _, b := range m.brokers {
		b.owesAllRoles = true
	}
}

// withdraw takes a topic out of the brokers' metadata, and drops the work on it.
func (m *Machine) withdraw(t *topic) {
	for _, p := range t.partitions {
		delete(m.unsettled, p)
	}
	for _, b := range m.brokers {
		b.goneTopics[t.name] = t.id
	}
}

// SetRules gives a topic's unclean.leader.election.enable, and its min.insync.replicas or 0.
func (m *Machine) SetRules(name string, uncleanAllowed bool, minISR int32) {
	if t := m.topics[name]; t != nil && !t.deleting && (t.uncleanAllowed != uncleanAllowed || t.minISR != minISR) {
		t.uncleanAllowed, t.minISR = uncleanAllowed, minISR
		for _, p := range t.partitions {
			m.review(p)
		}
	}
}

// nextTopic works out what a topic's znode should hold. The controller alone changes the
// replicas of a partition that exists, so what a tool has overwritten is put back.
func (m *Machine) nextTopic(t *topic) (next zkmeta.Topic, write bool) {
	next = zkmeta.Topic{Name: t.name, ID: t.id, Version: t.stored.Version, GrowsUntil: t.stored.GrowsUntil, Adding: map[int32][]int32{}, Removing: map[int32][]int32{}}
	write = t.stored.ID != t.id || len(t.stored.Replicas) != len(t.partitions)
	for _, p := range t.partitions {
		a := m.nextAssignment(p)
		next.Replicas = append(next.Replicas, a.replicas)
		if a.moving() {
			next.Adding[p.Partition], next.Removing[p.Partition] = a.adding, a.removing
		}
		write = write || !a.equal(assignmentIn(t.stored, p.Partition)) || !a.equal(p.assignment)
	}
	return next, write
}

// TopicWritten reports that one of Writes.Topics succeeded. After a conflict, use SetTopic.
func (m *Machine) TopicWritten(write TopicWrite) {
	t := m.topics[write.Name]
	if t == nil || t.id != write.ID {
		return
	}
	t.savedID = write.ID
	if !write.Update {
		return
	}
	t.stored = write.Topic
	t.stored.Version++
	for _, p := range t.partitions[:min(len(t.partitions), len(write.Replicas))] {
		if a := assignmentIn(write.Topic, p.Partition); !a.equal(p.assignment) && !t.deleting {
			m.applyAssignment(p, a)
		}
	}
}
