package controller

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// readHold reports whether the hold has changed.
func (t *term) readHold(ctx context.Context) (changed bool, err error) {
	held, err := hold.Read(ctx, t.watch.hold.Reader)
	if err != nil {
		return false, t.skipMalformed(err)
	}
	if held.Active() && t.clusterID == "" {
		if t.clusterID, err = t.conn.ClusterID(ctx); err != nil {
			return false, err
		}
	}
	return t.machine.SetHold(held), nil
}

// SetHold gives the hold as read, and reports whether it is another.
func (m *Machine) SetHold(held znode.Hold) (changed bool) {
	changed = held != m.hold
	m.hold = held
	return changed
}

// setTopic gives the machine a topic as read.
func (t *term) setTopic(topic zkmeta.Topic, savedID kafka.ID) {
	if savedID.Held() && !topic.ID.IsZero() && topic.ID != savedID {
		savedID = kafka.ID{} // An old Kafka dropped our id from the znode, and a later one gave the logs its own.
	}
	t.machine.SetTopic(t.withID(topic, savedID), savedID)
}

// withID lets the machine see an id in era 0.8, where none is stored.
func (t *term) withID(topic zkmeta.Topic, savedID kafka.ID) zkmeta.Topic {
	if !t.storesIDs() {
		topic.ID = cmp.Or(topic.ID, savedID, t.newID(topic))
	}
	return topic
}

// newID is for a topic that was written without one. Under a hold, it is the same for
// every controller, and differs for a topic that is made again.
func (t *term) newID(topic zkmeta.Topic) kafka.ID {
	if !t.machine.hold.Active() {
		return kafka.NewID()
	}
	return kafka.HeldID(fmt.Appendf(nil, "%s %s %d", t.clusterID, topic.Name, topic.Czxid))
}

func (t *term) storesIDs() bool { return !t.AsKafka08 || !t.machine.hold.AsKafka08() }

// storedID gives an id as it is to be written.
func (t *term) storedID(id kafka.ID) kafka.ID {
	if !t.storesIDs() {
		return kafka.ID{}
	}
	return id
}
