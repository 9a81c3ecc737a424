package controller_test

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/broker/internal/controller"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// failer is the part of testing.T that rapid.T has too.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world stands in for ZooKeeper and the brokers around a Machine.
type world struct {
	t       failer
	config  controller.Config
	unclean bool
	// machine is nil while there is no controller.
	machine *controller.Machine
	epoch   int32
	zxid    int64
	// fuel, unless negative, is how many more writes and messages the controller lives for.
	fuel int

	topics   map[string]zkmeta.Topic
	savedIDs map[string]kafka.ID
	states   map[kafka.TopicPartition]zkmeta.PartitionState
	doomed   []string
	deleted  map[kafka.ID]roles.DeletedTopic
	moves    map[kafka.TopicPartition][]int32

	brokers map[int32]*fakeBroker
	// leaders lists, by partition, everyone who was ever written as its leader.
	leaders map[kafka.TopicPartition][]int32
}

type fakeBroker struct {
	epoch      int64 // 0 while it is down
	diskFailed bool
	damaged    bool
	logs       map[kafka.TopicPartition]*fakeLog
	roles      map[kafka.TopicPartition]zkmeta.PartitionState
	metadata   map[kafka.TopicPartition]control.Partition
	strays     int
}

type fakeLog struct {
	id    kafka.ID
	epoch int32
	end   int64
}

func tp(topic string, partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: topic, Partition: partition}
}

func newWorld(t failer, brokers int32) *world {
	w := &world{
		t: t, config: controller.DefaultConfig(), fuel: -1,
		topics: map[string]zkmeta.Topic{}, savedIDs: map[string]kafka.ID{}, states: map[kafka.TopicPartition]zkmeta.PartitionState{},
		deleted: map[kafka.ID]roles.DeletedTopic{}, brokers: map[int32]*fakeBroker{}, leaders: map[kafka.TopicPartition][]int32{},
	}
	for id := int32(1); id <= brokers; id++ {
		w.brokers[id] = &fakeBroker{logs: map[kafka.TopicPartition]*fakeLog{}}
		w.start(id)
	}
	w.elect()
	return w
}

func (w *world) nextZxid() int64 {
	w.zxid++
	return w.zxid
}

// elect starts a new term, which knows only what ZooKeeper holds.
func (w *world) elect() {
	log := logrus.New()
	log.SetOutput(io.Discard)
	w.epoch++
	w.machine = controller.NewMachine(controller.MachineOptions{
		Config: w.config, BrokerID: 1, Epoch: w.epoch, Log: log,
		NewID: func(zkmeta.Topic) (id kafka.ID) { copy(id[:], fmt.Sprint(w.nextZxid())); return id },
	})
	w.machine.SetBrokers(w.live())
	for _, record := range w.deleted {
		w.machine.SetDeletedTopic(record)
	}
	for _, name := range slices.Sorted(maps.Keys(w.topics)) {
		w.readTopic(name)
	}
	for tp, state := range w.states {
		w.machine.SetState(tp, state)
	}
	w.readRequests()
	w.settle()
}

func (w *world) live() (live []zkmeta.Broker) {
	for _, id := range slices.Sorted(maps.Keys(w.brokers)) {
		if epoch := w.brokers[id].epoch; epoch != 0 {
			live = append(live, zkmeta.Broker{ID: id, Epoch: epoch, Listeners: []zkmeta.Listener{{Host: "localhost", Port: id}}})
		}
	}
	return live
}

func (w *world) readTopic(name string) {
	w.machine.SetTopic(w.topics[name], w.savedIDs[name])
	w.machine.SetRules(name, w.unclean, 0)
}

func (w *world) readRequests() {
	w.machine.SetDeleteRequests(w.doomed)
	if w.moves != nil {
		w.machine.SetReassignRequest(w.moves, 0)
	}
}

// tell lets the controller, if there is one, see a change and act on it.
func (w *world) tell(change func()) {
	if w.machine != nil {
		change()
		w.settle()
	}
}

func (w *world) readBrokers() { w.tell(func() { w.machine.SetBrokers(w.live()) }) }

// start on a running broker is a restart between two reads.
func (w *world) start(id int32) {
	b := w.brokers[id]
	b.epoch, b.roles, b.metadata = w.nextZxid(), map[kafka.TopicPartition]zkmeta.PartitionState{}, map[kafka.TopicPartition]control.Partition{}
	w.readBrokers()
}

func (w *world) kill(ids ...int32) {
	for _, id := range ids {
		w.brokers[id].epoch = 0
	}
	w.readBrokers()
}

func (w *world) startEmpty(id int32) {
	clear(w.brokers[id].logs)
	w.start(id)
}

func (w *world) setDisk(id int32, failed bool) {
	w.brokers[id].diskFailed = failed
	w.tell(func() { w.machine.LogDirsChanged(id) })
}

func (w *world) setDamaged(id int32, damaged bool) {
	w.brokers[id].damaged = damaged
	w.tell(func() { w.machine.LogDirsChanged(id) })
}

// writeTopic does as an old tool does: it writes the assignment and nothing else.
func (w *world) writeTopic(name string, replicas ...[]int32) {
	w.topics[name] = zkmeta.Topic{Name: name, Replicas: replicas, Version: w.topics[name].Version + 1}
	w.tell(func() { w.readTopic(name) })
}

func (w *world) requestDelete(name string) {
	w.doomed = append(w.doomed, name)
	w.tell(w.readRequests)
}

func (w *world) requestMove(tp kafka.TopicPartition, target ...int32) {
	w.moves = map[kafka.TopicPartition][]int32{tp: target}
	w.tell(w.readRequests)
}

// burn reports whether the controller lives to take one more step.
func (w *world) burn() bool {
	if w.fuel--; w.fuel == -1 {
		w.machine = nil
	}
	return w.machine != nil
}

func (w *world) settle() {
	w.t.Helper()
	for range 200 {
		if w.machine == nil {
			return
		}
		if writes := w.machine.Writes(); !writes.Empty() {
			w.write(writes)
		} else if !w.deliver() {
			return
		}
	}
	w.t.Fatalf("the controller never comes to rest")
}

func (w *world) write(writes controller.Writes) {
	for _, tp := range kafka.Sorted(writes.States) {
		if w.burn() {
			w.machine.StateWritten(tp, w.writeState(tp, writes.States[tp]))
		}
	}
	for _, write := range writes.Topics {
		if w.burn() {
			w.updateTopic(write)
		}
	}
	for _, record := range writes.DeletedTopics {
		if w.burn() {
			if w.deleted[record.ID] = record; len(record.Brokers) == 0 {
				delete(w.deleted, record.ID)
			}
			w.machine.SetDeletedTopic(record)
		}
	}
	for _, name := range writes.DeleteTopics {
		if w.burn() {
			w.removeTopic(name)
			w.machine.TopicDeleted(name)
		}
	}
	for _, name := range writes.RefuseDeletes {
		if w.burn() {
			w.doomed = without(w.doomed, name)
			w.machine.DeleteRefused(name)
		}
	}
	if writes.Reassign != nil && w.burn() {
		w.moves = nil // The tests ask for one move at a time.
		w.machine.SetReassignRequest(nil, roles.NotWritten)
	}
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}

func (w *world) removeTopic(name string) {
	w.doomed = without(w.doomed, name)
	delete(w.topics, name)
	delete(w.savedIDs, name)
	maps.DeleteFunc(w.states, func(tp kafka.TopicPartition, _ zkmeta.PartitionState) bool { return tp.Topic == name })
}

func (w *world) writeState(tp kafka.TopicPartition, state zkmeta.PartitionState) roles.StateResult {
	stored, exists := w.states[tp]
	if !exists {
		stored = zkmeta.PartitionState{Version: roles.NotWritten, LeaderEpoch: -1}
	}
	if stored.Version != state.Version {
		return roles.StateResult{Exists: exists, State: stored}
	}
	if state.LeaderEpoch <= stored.LeaderEpoch || w.savedIDs[tp.Topic].IsZero() {
		w.t.Fatalf("%s: wrote %+v over %+v, with topic id %s", tp, state, stored, w.savedIDs[tp.Topic])
	}
	state.Version++
	result := roles.StateResult{Written: true, Exists: true, State: state}
	state.Zxid = w.nextZxid()
	w.states[tp], w.leaders[tp] = state, append(w.leaders[tp], state.Leader)
	return result
}

func (w *world) updateTopic(write controller.TopicWrite) {
	if write.SaveID {
		w.savedIDs[write.Name] = write.ID
	}
	if write.Update {
		if w.topics[write.Name].Version != write.Version {
			w.readTopic(write.Name)
			return
		}
		stored := write.Topic
		stored.Version++
		w.topics[write.Name] = stored
	}
	w.machine.TopicWritten(write)
}

func (w *world) deliver() (delivered bool) {
	for _, id := range w.machine.Brokers() {
		if w.machine == nil {
			break
		}
		if message := w.machine.Next(id); message != nil && w.burn() {
			results, err := message.Results(w.brokers[id].answer(message))
			if err != nil {
				w.t.Fatalf("broker %d: %v", id, err)
			}
			w.machine.Answered(id, message, results)
			delivered = true
		}
	}
	return delivered
}

// answer follows a replica's side of the rules, on the messages as they come off the wire.
func (b *fakeBroker) answer(message control.Message) kmsg.Response {
	var results []control.Result
	switch request := message.Request().(type) {
	case *kmsg.LeaderAndISRRequest:
		decoded := control.DecodeLeaderAndISR(request)
		for _, p := range decoded.Partitions {
			results = append(results, b.takeRole(p))
		}
		for tp := range b.logs {
			if decoded.Full && !slices.ContainsFunc(decoded.Partitions, func(p control.Partition) bool { return p.TopicPartition == tp }) {
				b.setAside(tp)
			}
		}
		return decoded.Response(results, nil)
	case *kmsg.StopReplicaRequest:
		decoded := control.DecodeStopReplica(request)
		for _, stop := range decoded.Partitions {
			if log := b.logs[stop.TopicPartition]; log != nil && log.id == stop.TopicID {
				if delete(b.roles, stop.TopicPartition); stop.Delete {
					delete(b.logs, stop.TopicPartition)
				}
			}
			results = append(results, control.Result{TopicPartition: stop.TopicPartition})
		}
		return decoded.Response(results, nil)
	case *kmsg.UpdateMetadataRequest:
		if control.IsFull(request) {
			clear(b.metadata)
		}
		for _, p := range message.(control.UpdateMetadata).Partitions {
			if b.metadata[p.TopicPartition] = p; p.State.Leader == control.LeaderDeleted {
				maps.DeleteFunc(b.metadata, func(tp kafka.TopicPartition, _ control.Partition) bool { return tp.Topic == p.Topic })
			}
		}
	}
	return &kmsg.UpdateMetadataResponse{}
}

func (b *fakeBroker) setAside(tp kafka.TopicPartition) {
	delete(b.logs, tp)
	delete(b.roles, tp)
	b.strays++
}

func (b *fakeBroker) takeRole(p control.Partition) control.Result {
	tp := p.TopicPartition
	if log := b.logs[tp]; log != nil && log.id != p.TopicID {
		b.setAside(tp)
	}
	switch {
	case b.diskFailed:
		delete(b.roles, tp)
		return control.Result{TopicPartition: tp, Err: kerr.KafkaStorageError}
	case b.logs[tp] == nil && !p.IsNew:
		return control.Result{TopicPartition: tp, Err: kerr.LogDirNotFound}
	case b.logs[tp] == nil:
		b.logs[tp] = &fakeLog{id: p.TopicID, epoch: -1}
	}
	b.roles[tp] = p.State
	return control.Result{TopicPartition: tp, LastEpoch: b.logs[tp].epoch, EndOffset: b.logs[tp].end, Damaged: b.damaged}
}

// acts reports whether a broker is up and in the partition's present epoch.
func (w *world) acts(id int32, tp kafka.TopicPartition) bool {
	b := w.brokers[id]
	if b == nil || b.epoch == 0 || b.diskFailed {
		return false
	}
	role, has := b.roles[tp]
	return has && role.LeaderEpoch == w.states[tp].LeaderEpoch && b.logs[tp].id == w.savedIDs[tp.Topic]
}

// produce commits a record if the whole ISR can take it, and returns the new end of the log, or 0.
func (w *world) produce(tp kafka.TopicPartition) int64 {
	state, exists := w.states[tp]
	if !exists || state.Leader == zkmeta.NoLeader || slices.ContainsFunc(state.ISR, func(id int32) bool { return !w.acts(id, tp) }) {
		return 0
	}
	end := w.brokers[state.Leader].logs[tp].end + 1
	for _, id := range state.ISR {
		log := w.brokers[id].logs[tp]
		log.epoch, log.end = state.LeaderEpoch, end
	}
	return end
}

// catchUp has the leader add each follower that is able to follow it.
func (w *world) catchUp(tp kafka.TopicPartition) {
	state := w.states[tp]
	if !w.acts(state.Leader, tp) {
		return
	}
	isr := slices.Clone(state.ISR)
	for _, id := range w.topics[tp.Topic].Replicas[tp.Partition] {
		if w.acts(id, tp) && !slices.Contains(isr, id) {
			*w.brokers[id].logs[tp] = *w.brokers[state.Leader].logs[tp]
			isr = append(isr, id)
		}
	}
	if len(isr) > len(state.ISR) {
		w.changeISR(tp, isr...)
		w.tell(func() { w.machine.SetState(tp, w.states[tp]) })
	}
}

// changeISR is a leader's write whose notice has not reached the controller.
func (w *world) changeISR(tp kafka.TopicPartition, isr ...int32) {
	state := w.states[tp]
	state.ISR, state.Version, state.Zxid = isr, state.Version+1, w.nextZxid()
	w.states[tp] = state
}

// expect compares a partition with a line such as "leader 1, isr [1 2], replicas [1 2 3]".
func (w *world) expect(tp kafka.TopicPartition, want string) {
	w.t.Helper()
	state := w.states[tp]
	if got := fmt.Sprintf("leader %d, isr %v, replicas %v", state.Leader, state.ISR, w.topics[tp.Topic].Replicas[tp.Partition]); got != want {
		w.t.Fatalf("%s has %s; want %s", tp, got, want)
	}
}

func (w *world) holders(tp kafka.TopicPartition) (holders []int32) {
	for _, id := range slices.Sorted(maps.Keys(w.brokers)) {
		if w.brokers[id].logs[tp] != nil {
			holders = append(holders, id)
		}
	}
	return holders
}
