package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/gregor/gregor/internal/cluster/hold"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// While a cluster is held to an old release's formats, a topic's znode has no id. The machine
// knows nothing of that: the id is added to what it reads, and taken from what it writes.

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
	changed, t.hold = held != t.hold, held
	return changed, nil
}

// withID gives a topic as the machine is to see it.
func (t *term) withID(topic zkmeta.Topic, savedID kafka.ID) zkmeta.Topic {
	if t.hold.Active() {
		topic.ID = cmp.Or(topic.ID, savedID, t.derivedID(topic))
	}
	return topic
}

// derivedID is the same for every controller, and differs for a topic that is made again.
func (t *term) derivedID(topic zkmeta.Topic) (id kafka.ID) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", t.clusterID, topic.Name, topic.Czxid))
	copy(id[:], sum[:])
	id[0] &= 0x7f // Kafka's ids never start with a dash.
	return id
}

// idToSave is zero in era 0.8, whose /brokers/topics/<topic>/partitions holds nothing.
func (t *term) idToSave(id kafka.ID) kafka.ID {
	if t.AsKafka08 && t.hold.AsKafka08() {
		return kafka.ID{}
	}
	return id
}

// withoutID gives a topic as it is to be written.
func (t *term) withoutID(topic zkmeta.Topic) zkmeta.Topic {
	if t.hold.Active() {
		topic.ID = kafka.ID{}
	}
	return topic
}
