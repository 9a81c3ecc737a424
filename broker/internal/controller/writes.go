package controller

import (
	"cmp"
	"slices"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Writes are the fenced writes that the machine wants now. They do not depend on each other.
// One whose result is not reported is asked for again.
type Writes struct {
	// Topics are reported by TopicWritten, or after a conflict by SetTopic.
	Topics []TopicWrite
	// States are versioned, and reported by StateWritten.
	States map[kafka.TopicPartition]zkmeta.PartitionState
	// DeletedTopics are records to save, or without brokers to remove. SetDeletedTopic reports them.
	DeletedTopics []roles.DeletedTopic
	// DeleteTopics are reported by TopicDeleted.
	DeleteTopics []string
	// RefuseDeletes are requests to remove without deleting anything. DeleteRefused reports them.
	RefuseDeletes []string
	// Reassign and Election are reported by SetReassignRequest and SetElectionRequest.
	Reassign *RequestWrite
	Election *RequestWrite
}

// TopicWrite saves the copy of a topic's id, or updates its znode, or both, in that order.
type TopicWrite struct {
	zkmeta.Topic
	SaveID, Update bool
}

// RequestWrite leaves only some moves in an admin request, or with none, removes it.
type RequestWrite struct {
	Version   int32
	Remaining map[kafka.TopicPartition][]int32
}

// Empty reports whether there is nothing to write.
func (w Writes) Empty() bool {
	return len(w.Topics)+len(w.States)+len(w.DeletedTopics)+len(w.DeleteTopics)+len(w.RefuseDeletes) == 0 &&
		w.Reassign == nil && w.Election == nil
}

// Writes works out what is to be written. Leaders come before housekeeping, and a request is
// removed only after what it asked for is written.
func (m *Machine) Writes() Writes {
	var writes Writes
	m.planStates(&writes)
	m.planTopics(&writes)
	if !writes.Empty() {
		return writes
	}
	m.planDeletions(&writes)
	if request := m.reassignRequest; request.exists {
		if unfinished := m.unfinishedRequest(); len(unfinished) == 0 || len(unfinished) < len(request.targets) {
			writes.Reassign = &RequestWrite{request.version, unfinished}
		}
	}
	if m.electionRequest.exists {
		writes.Election = &RequestWrite{Version: m.electionRequest.version}
	}
	return writes
}

func (m *Machine) planStates(writes *Writes) {
	for p := range m.unsettled {
		t := p.topic
		if !p.written() && t.savedID != t.id && !m.unreadable.has(t.name) {
			continue // No log may be made under an id that could yet be lost.
		}
		if p.moving() {
			m.unsettledTopics.add(t)
		}
		next, write := m.nextState(p)
		if !write || p.unreadable || !p.written() && t.savedID != t.id {
			delete(m.unsettled, p)
			if !p.unreadable {
				p.demands = demands{unclean: p.unclean && p.state.Leader == zkmeta.NoLeader && m.hasPresentReplica(p)}
			}
			continue
		}
		if writes.States == nil {
			writes.States = map[kafka.TopicPartition]zkmeta.PartitionState{}
		}
		writes.States[p.TopicPartition], p.planned = next, p.revision
	}
}

func (m *Machine) planTopics(writes *Writes) {
	for t := range m.unsettledTopics {
		if !t.deleting && !m.unreadable.has(t.name) {
			if next, update := m.nextTopic(t); update || t.savedID != t.id {
				writes.Topics = append(writes.Topics, TopicWrite{Topic: next, SaveID: t.savedID != t.id, Update: update})
				continue
			}
		}
		delete(m.unsettledTopics, t)
	}
	slices.SortFunc(writes.Topics, func(a, b TopicWrite) int { return cmp.Compare(a.Name, b.Name) })
}
