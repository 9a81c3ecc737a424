package role_test

import (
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
		NewID: func() kafka.ID { return kafka.ID{1} }, Log: silence,
	})}
	t.loading = []func(){t.readNotices, t.readBrokers, t.readTopic, t.readState}
	n.term = t
}

func (t *term) act() {
	w := t.host.world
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
		if !w.chance(40) {
			t.readBrokers()
		}
	}
	if writes := t.Writes(); writes.Empty() {
		t.tell()
	} else if t.host.hasSession() && t.Epoch == w.zooKeeper.controllerEpoch {
		t.write(writes)
	}
}

func (t *term) serving() bool { return t != nil && len(t.loading) == 0 }

func (t *term) readNotices() {
	z := &t.host.zooKeeper
	for _, id := range z.diskNotices {
		t.LogDirsChanged(id)
	}
	if z.isrNotice {
		t.readState()
	}
	z.diskNotices, z.isrNotice = nil, false
}

func (t *term) readBrokers() {
	live := t.host.zooKeeper.brokers()
	t.SetBrokers(live)
	for id := range t.senders {
		if s := &t.senders[id]; s.message != nil && s.message.Addressed().BrokerEpoch != t.host.zooKeeper.sessions[id] {
			s.message, s.open = nil, false
		}
	}
}

func (t *term) readTopic() {
	t.SetTopic(t.host.zooKeeper.topic, t.host.zooKeeper.savedID)
	t.SetUnclean(simPartition.Topic, t.host.sabotage == electUnclean)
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
			z.topic = write.Topic
			z.topic.Version++
			t.host.note("controller %d assigns %v +%v -%v", t.Epoch, write.Replicas, write.Adding, write.Removing)
		}
		t.TopicWritten(write)
	}
}

func (t *term) tell() {
	w := t.host.world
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
		if s.message == nil || s.waiting(w) {
			continue
		}
		message, accept, recipient := s.message, s.begin(w), w.node(id)
		w.send(recipient, func() {
			if results, obeyed := recipient.obey(message); obeyed {
				w.send(t.host, func() {
					if accept() {
						s.message = nil
						t.Answered(id, message, results)
					}
				})
			}
		})
	}
}
