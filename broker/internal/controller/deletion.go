package controller

import (
	"bytes"
	"slices"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
)

// deletedTopic tracks who still has to delete a topic's logs. The topic's znodes go as soon as the
// live brokers have answered, which frees its name. If others are left, a record in ZooKeeper
// has them delete theirs when they return.
type deletedTopic struct {
	roles.DeletedTopic
	// recorded is the list of brokers that ZooKeeper has.
	recorded brokerSet
}

// SetDeleteRequests gives the children of /admin/delete_topics.
func (m *Machine) SetDeleteRequests(names []string) {
	m.deleteRequests = setOf(names)
	for _, name := range names {
		if t := m.topics[name]; t != nil && !t.deleting && m.mayDelete(name) {
			m.startDeleting(t)
		}
	}
}

func (m *Machine) mayDelete(name string) bool { return m.DeleteTopics && !kafka.IsInternal(name) }

// startDeleting is final: logs go from here on, so taking back the request would save nothing.
func (m *Machine) startDeleting(t *topic) {
	m.Log.Infof("Deleting topic %s", t.name)
	var holders brokerSet
	for _, p := range t.partitions {
		holders = holders.with(p.replicas...).with(p.retired...)
	}
	t.deleting = true
	m.withdraw(t)
	r := m.deletedTopics[t.id]
	if r == nil {
		r = &deletedTopic{}
		m.deletedTopics[t.id] = r
	}
	r.DeletedTopic = roles.DeletedTopic{Name: t.name, ID: t.id, Partitions: int32(len(t.partitions)), Brokers: holders}
}

// SetDeletedTopic gives one of ZooKeeper's records of a deleted topic, as read or as just written.
func (m *Machine) SetDeletedTopic(record roles.DeletedTopic) {
	r := m.deletedTopics[record.ID]
	if r == nil {
		r = &deletedTopic{DeletedTopic: record}
		m.deletedTopics[record.ID] = r
	}
	r.recorded = record.Brokers
}

// deletedTopicsWhere picks before it sorts, since there may be thousands and every pass asks.
func (m *Machine) deletedTopicsWhere(wanted func(*deletedTopic) bool) (picked []*deletedTopic) {
	for _, r := range m.deletedTopics {
		if wanted(r) {
			picked = append(picked, r)
		}
	}
	slices.SortFunc(picked, func(a, b *deletedTopic) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return picked
}

func (m *Machine) partitionCount(name string) int {
	if t := m.topics[name]; t != nil {
		return len(t.partitions)
	}
	return 0
}

// awaited reports whether a deletion waits for a broker's answer. Under a hold it waits for dead ones too,
// since an old Kafka would take the logs that are left of a deleted topic for those of a new one.
func (m *Machine) awaited(r *deletedTopic) bool {
	return slices.ContainsFunc(r.Brokers, func(id int32) bool {
		b := m.brokers[id]
		return m.hold.Active() || b != nil && !b.cannotDelete.has(r.ID)
	})
}

// partitionsPerPass bounds the deletions of one pass, so that a leader that dies meanwhile need not wait for the rest.
// It is no smaller because each pass lists all topics and all requests again.
const partitionsPerPass = 250

func (m *Machine) planDeletions(writes *Writes) {
	planned := 0
	for _, r := range m.deletedTopicsWhere(func(r *deletedTopic) bool { return !m.awaited(r) }) {
		t := m.topics[r.Name]
		switch {
		case planned >= partitionsPerPass:
			return
		case !r.recorded.sameAs(r.Brokers):
			writes.DeletedTopics = append(writes.DeletedTopics, r.DeletedTopic)
			planned++
		case t != nil && t.id == r.ID && t.deleting:
			writes.DeleteTopics = append(writes.DeleteTopics, r.Name)
			planned += len(t.partitions)
		case len(r.Brokers) == 0:
			delete(m.deletedTopics, r.ID)
		}
	}
	for _, name := range sorted(m.deleteRequests) {
		switch {
		case !m.mayDelete(name) && m.AsKafka08:
		case !m.mayDelete(name):
			writes.RefuseDeletes = append(writes.RefuseDeletes, name)
		case m.topics[name] != nil:
		case m.unreadable.has(name): // Nobody knows its replicas. The brokers will set its logs aside.
			writes.DeleteTopics = append(writes.DeleteTopics, name)
		default:
			writes.RefuseDeletes = append(writes.RefuseDeletes, name)
		}
	}
}

// TopicDeleted reports that one of Writes.DeleteTopics is done.
func (m *Machine) TopicDeleted(name string) {
	m.RemoveTopic(name)
	m.DeleteRefused(name)
}

// DeleteRefused reports that one of Writes.RefuseDeletes is done.
func (m *Machine) DeleteRefused(name string) { delete(m.deleteRequests, name) }
