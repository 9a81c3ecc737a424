// Package controller elects partition leaders, and carries out changes to topics.
//
// [Machine] decides, and does no I/O. It is told facts about ZooKeeper and answers from
// brokers, and from those alone works out what is left to write and to tell. So a lost
// write, a conflict and a change of controller all end the same way: read the fact, and ask again.
//
// [Controller] stands for election, and while it is elected runs one loop around a Machine:
// read what has changed, write until nothing is left to write, and only then tell the brokers.
package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// MachineOptions are fixed for one term.
type MachineOptions struct {
	Config
	BrokerID, Epoch int32
	// Listener names the listener that brokers reach each other on. Empty is the default one.
	Listener string
	// NewID makes the id of a topic that was written without one.
	NewID func(zkmeta.Topic) kafka.ID
	Log   logrus.FieldLogger
}

// Machine is the controller's state for one term. It is deterministic, and not safe for concurrent use.
//
// At the start, give it SetBrokers, then SetTopic for each topic and SetState for each state.
// After any input, carry out Writes and report the results until it is empty; then take Next
// for each broker.
type Machine struct {
	MachineOptions

	brokers map[int32]*broker // the live ones
	topics  map[string]*topic
	// unreadable names the topics whose znode is malformed or cannot be written.
	unreadable set[string]
	// deletedTopics are the deleted topics that some broker may still hold.
	deletedTopics map[kafka.ID]*deletedTopic

	// hold is active while an old Kafka may take the cluster back.
	hold znode.Hold

	deleteRequests  set[string]
	reassignRequest adminZnode
	electionRequest adminZnode

	// What may need a write. Nothing is told to brokers until both are empty.
	unsettled       set[*partition]
	unsettledTopics set[*topic]

	nextRebalance               time.Time
	messagesSent                int64
	elections, uncleanElections int64
}

// adminZnode is an admin znode, as last read.
type adminZnode struct {
	exists  bool
	version int32
	// targets are those of a reassignment.
	targets map[kafka.TopicPartition][]int32
}

// NewMachine returns a machine that knows nothing yet.
func NewMachine(options MachineOptions) *Machine {
	return &Machine{
		MachineOptions: options,
		hold:           znode.NoHold,
		brokers:        map[int32]*broker{},
		topics:         map[string]*topic{},
		unreadable:     set[string]{},
		deletedTopics:  map[kafka.ID]*deletedTopic{},
		deleteRequests: set[string]{},
		unsettled:      set[*partition]{}, unsettledTopics: set[*topic]{},
	}
}

// SetBrokers gives the live brokers. A changed epoch counts as a death and a start.
func (m *Machine) SetBrokers(live []zkmeta.Broker) {
	changed := false
	for _, id := range m.Brokers() {
		epoch := m.brokers[id].Epoch
		if !slices.ContainsFunc(live, func(b zkmeta.Broker) bool { return b.ID == id && b.Epoch == epoch }) {
			m.brokerDied(id)
			changed = true
		}
	}
	for _, registration := range live {
		if m.brokers[registration.ID] == nil {
			m.brokerStarted(registration)
			changed = true
		}
	}
	for _, b := range m.brokers {
		b.owesBrokers = b.owesBrokers || changed
	}
}

func (m *Machine) brokerDied(id int32) {
	m.Log.Infof("Broker %d is gone", id)
	delete(m.brokers, id)
	m.eachReplicaOn(id, func(p *partition) {
		// Its next run may have another disk, so nothing that was known of this one holds.
		p.mayCreate, p.failed, p.damaged = p.mayCreate.without(id), p.failed.without(id), p.damaged.without(id)
		p.lost, p.elsewhere = p.lost.without(id), p.elsewhere.without(id)
		delete(p.logEnds, id)
		m.review(p)
		m.announce(p)
	})
}

func (m *Machine) brokerStarted(registration zkmeta.Broker) {
	id := registration.ID
	m.Log.Infof("Broker %d is up", id)
	m.brokers[id] = newBroker(registration)
	m.eachReplicaOn(id, func(p *partition) {
		p.restarted = p.restarted.with(id)
		m.review(p)
		m.announce(p)
	})
}

// Brokers lists the ids of the live brokers, in order.
func (m *Machine) Brokers() []int32 { return slices.Sorted(maps.Keys(m.brokers)) }

// LogDirsChanged has a broker asked again about all of its replicas.
func (m *Machine) LogDirsChanged(id int32) {
	if b := m.brokers[id]; b != nil {
		b.owesAllRoles = true
		clear(b.cannotDelete)
	}
}

// review marks a partition as one that may need a write.
func (m *Machine) review(p *partition) {
	p.revision++
	m.unsettled.add(p)
}

func (m *Machine) eachPartition(visit func(*partition)) {
	for _, t := range m.topics {
		if !t.deleting {
			for _, p := range t.partitions {
				visit(p)
			}
		}
	}
}

func (m *Machine) eachReplicaOn(id int32, visit func(*partition)) {
	m.eachPartition(func(p *partition) {
		if p.replicas.has(id) {
			visit(p)
		}
	})
}

// partition finds one whose topic is not being deleted, or returns nil.
func (m *Machine) partition(tp kafka.TopicPartition) *partition {
	t := m.topics[tp.Topic]
	if t == nil || t.deleting || tp.Partition < 0 || int(tp.Partition) >= len(t.partitions) {
		return nil
	}
	return t.partitions[tp.Partition]
}

// Stats describes the cluster as the controller sees it. On other brokers it is zero.
type Stats struct {
	Active                            bool
	Partitions, Offline, NotPreferred int
	// Elections counts the changes of leader in this term, and UncleanElections those outside the ISR.
	Elections, UncleanElections int64
}

// Stats counts what the machine knows.
func (m *Machine) Stats() Stats {
	stats := Stats{Active: true, Elections: m.elections, UncleanElections: m.uncleanElections}
	m.eachPartition(func(p *partition) {
		stats.Partitions++
		switch p.state.Leader {
		case zkmeta.NoLeader:
			stats.Offline++
		case p.replicas[0]:
		default:
			stats.NotPreferred++
		}
	})
	return stats
}
