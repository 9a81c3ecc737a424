package role_test

import (
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
)

var silence = &logrus.Logger{Level: logrus.PanicLevel}

// term is the loop around a controller's machine. Each read and write is a step of its own, so
// anything can happen in between, and what the machine knows can be stale for long.
type term struct {
	*controller.Machine
	host *node
	// loading is what remains of the first reads, which have a fixed order.
	loading []func()
	// What it last read.
	topicID         kafka.ID
	deleteRequested bool
	sessions        [simBrokers + 1]int64
	// idle is set while the machine has heard nothing since it last had nothing to do. It only saves time.
	idle    bool
	senders [simBrokers + 1]sender
}

type sender struct {
	call
	message control.Message // nil when there is none to deliver
}

func (n *node) standForElection() {
	z := &n.zooKeeper
	z.controller = n.id
	z.controllerEpoch++
	n.note("broker %d is controller %d", n.id, z.controllerEpoch)
	t := &term{host: n, Machine: controller.NewMachine(controller.MachineOptions{
		Config: controller.DefaultConfig(), BrokerID: n.id, Epoch: z.controllerEpoch,
		Log: silence,
	})}
	t.loading = []func(){t.readNotices, t.readBrokers, t.readDeletions, t.readTopic, t.readState, t.readRequests}
	n.term = t
}

func (t *term) act() {
	w := t.host.world
	if t.host.hasSession() && t.Epoch != w.zooKeeper.controllerEpoch { // It has been fenced.
		t.host.term = nil
		return
	}
	if len(t.loading) > 0 {
		if t.host.hasSession() {
			t.loading[0]()
			t.loading = t.loading[1:]
		}
		return
	}
	// A controller whose session has expired goes on telling brokers what it last knew.
	if t.host.hasSession() {
		if !w.chance(40) {
			t.readNotices()
		}
		if t.sessions != w.zooKeeper.sessions && !w.chance(40) {
			t.readBrokers()
		}
		if !w.chance(40) && (w.zooKeeper.topic.ID != t.topicID || w.zooKeeper.deleteRequested != t.deleteRequested) {
			t.readRequests()
		}
	}
	if t.idle {
		t.resend()
	} else if writes := t.Writes(); writes.Empty() {
		t.tell()
	} else if t.host.hasSession() && t.Epoch == w.zooKeeper.controllerEpoch {
		t.write(writes)
	}
}

// serving comes before each request of an operator.
func (t *term) serving() bool {
	if t == nil {
		return false
	}
	t.idle = false
	return len(t.loading) == 0
}

func (t *term) readNotices() {
	z := &t.host.zooKeeper
	for _, id := range z.diskNotices {
		t.LogDirsChanged(id)
	}
	if z.isrNotice {
		t.readState()
	}
	t.idle = t.idle && !z.isrNotice && len(z.diskNotices) == 0
	z.diskNotices, z.isrNotice = nil, false
}

func (t *term) readBrokers() {
	live := t.host.zooKeeper.brokers()
	t.SetBrokers(live)
	t.sessions, t.idle = t.host.zooKeeper.sessions, false
	for id := range t.senders {
		if s := &t.senders[id]; s.message != nil && s.message.Addressed().BrokerEpoch != t.host.zooKeeper.sessions[id] {
			s.message, s.open = nil, false
		}
	}
}

func (t *term) readTopic() {
	t.SetTopic(t.host.zooKeeper.topic, t.host.zooKeeper.savedID)
	t.SetRules(simPartition.Topic, t.host.sabotage == electUnclean, simMinISR)
	t.topicID = t.host.zooKeeper.topic.ID
}

func (t *term) readDeletions() {
	for _, record := range t.host.zooKeeper.deletedTopics {
		t.SetDeletedTopic(record)
	}
}

func (t *term) readRequests() {
	if t.host.zooKeeper.topic.ID != t.topicID {
		t.readTopic()
		t.readBrokers()
	}
	var names []string
	if t.deleteRequested = t.host.zooKeeper.deleteRequested; t.deleteRequested {
		names = []string{simPartition.Topic}
	}
	t.SetDeleteRequests(names)
	t.idle = false
}

func (t *term) readState() {
	if state := t.host.zooKeeper.state; state.Version == roles.NotWritten {
		t.StateMissing(simPartition)
	} else {
		t.SetState(simPartition, state)
	}
}

func (t *term) write(writes controller.Writes) {
	z := &t.host.zooKeeper
	if state, wanted := writes.States[simPartition]; wanted {
		result := z.writeState(state)
		t.host.note("controller %d writes %+v: %v", t.Epoch, state, result.Written)
		t.StateWritten(simPartition, result)
	}
	for _, write := range writes.Topics {
		if write.SaveID {
			z.savedID = write.ID
		}
		if write.Update {
			czxid := z.topic.Czxid
			z.topic = write.Topic
			z.topic.Version, z.topic.Czxid = write.Version+1, czxid
			t.host.note("controller %d assigns %v +%v -%v", t.Epoch, write.Replicas, write.Adding, write.Removing)
		}
		t.TopicWritten(write)
	}
	for _, record := range writes.DeletedTopics {
		z.deletedTopics = slices.DeleteFunc(slices.Clone(z.deletedTopics), func(r roles.DeletedTopic) bool { return r.ID == record.ID })
		if len(record.Brokers) > 0 {
			z.deletedTopics = append(z.deletedTopics, record)
		}
		t.SetDeletedTopic(record)
	}
	for _, name := range writes.DeleteTopics {
		t.host.note("controller %d removes the topic, and it is made again", t.Epoch)
		t.TopicDeleted(name)
		z.createTopic(z.topic.ID[0] + 1)
		t.host.ledger.beginTopic(z.topic.ID)
	}
}

func (t *term) tell() {
	for _, id := range t.Brokers() {
		s := &t.senders[id]
		for s.message == nil {
			message := t.Next(id)
			if _, harmless := message.(control.UpdateMetadata); !harmless {
				s.message = message
				break
			}
			t.Answered(id, message, nil)
		}
	}
	t.idle = true
	t.resend()
}

func (t *term) resend() {
	w := t.host.world
	for id := int32(1); id <= simBrokers; id++ {
		s := &t.senders[id]
		if s.message == nil || s.waiting(w) {
			continue
		}
		message, accept, recipient := s.message, s.begin(w), w.node(id)
		w.send(recipient, func() {
			if results, handled := recipient.handle(message); handled {
				w.send(t.host, func() {
					if accept() {
						s.message, t.idle = nil, false
						t.Answered(id, message, results)
					}
				})
			}
		})
	}
}
