// Package metadata keeps what the controller has told this broker about the cluster.
//
// Readers take an immutable View without a lock. Each update makes a new one, which shares the
// topics that did not change.
package metadata

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
)

// NoBroker stands where there is no leader or no controller.
const NoBroker int32 = -1

// Endpoint is the address that a broker advertises for one listener.
type Endpoint struct {
	Host string
	Port int32
}

// Broker is a live broker.
type Broker struct {
	ID   int32
	Rack string
	// Endpoints is keyed by listener name.
	Endpoints map[string]Endpoint
}

// Topic has its partitions sorted by Index.
type Topic struct {
	Name       string
	ID         kafka.ID
	Partitions []Partition
}

// Partition is a partition's state as the controller last sent it.
type Partition struct {
	Index, Leader, LeaderEpoch int32
	Replicas, ISR, Offline     []int32
}

// View is the cluster at one moment. Nothing reached through it may be modified.
type View struct {
	controller int32
	brokers    []Broker // sorted by ID
	topics     map[string]*Topic
	names      map[kafka.ID]string
	// superseded is closed when there is a newer view.
	superseded chan struct{}
}

// Superseded is closed when there is a newer view.
func (v *View) Superseded() <-chan struct{} { return v.superseded }

// Controller is NoBroker until one has been heard from.
func (v *View) Controller() int32 { return v.controller }

// ControllerForClients is where clients are to send their admin requests. They cannot reach a
// controller that is no broker, so the first broker stands in for it.
func (v *View) ControllerForClients() int32 {
	if _, isBroker := v.Broker(v.controller); !isBroker && v.controller != NoBroker && len(v.Brokers()) > 0 {
		return v.Brokers()[0].ID
	}
	return v.controller
}

// Brokers lists the live brokers by id.
func (v *View) Brokers() []Broker { return v.brokers }

// Broker finds a live broker.
func (v *View) Broker(id int32) (Broker, bool) {
	i, found := slices.BinarySearchFunc(v.brokers, id, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	if !found {
		return Broker{}, false
	}
	return v.brokers[i], true
}

// TopicNames lists the topics in order.
func (v *View) TopicNames() []string { return slices.Sorted(maps.Keys(v.topics)) }

// Topic finds a topic by name.
func (v *View) Topic(name string) (*Topic, bool) {
	topic, found := v.topics[name]
	return topic, found
}

// Intern turns a name from a request into a string, without allocating if it is a topic's.
func (v *View) Intern(name []byte) string {
	if topic, found := v.topics[string(name)]; found {
		return topic.Name
	}
	return string(name)
}

// TopicByID finds a topic by id.
func (v *View) TopicByID(id kafka.ID) (*Topic, bool) {
	name, found := v.names[id]
	if !found {
		return nil, false
	}
	return v.Topic(name)
}

// Partition finds a partition.
func (v *View) Partition(tp kafka.TopicPartition) (Partition, bool) {
	if topic, found := v.topics[tp.Topic]; found {
		if i, found := topic.search(tp.Partition); found {
			return topic.Partitions[i], true
		}
	}
	return Partition{}, false
}

func (t *Topic) search(index int32) (int, bool) {
	return slices.BinarySearchFunc(t.Partitions, index, func(p Partition, index int32) int { return cmp.Compare(p.Index, index) })
}

// Leader finds where a client of the given listener reaches a partition's leader.
func (v *View) Leader(tp kafka.TopicPartition, listener string) (id int32, at Endpoint, err error) {
	partition, found := v.Partition(tp)
	if !found {
		return NoBroker, Endpoint{}, kerr.UnknownTopicOrPartition
	}
	if at, err = v.Endpoint(partition.Leader, listener); err != nil {
		return NoBroker, Endpoint{}, err
	}
	return partition.Leader, at, nil
}

// Endpoint finds where a client of the given listener reaches a leader.
func (v *View) Endpoint(leader int32, listener string) (Endpoint, error) {
	broker, alive := v.Broker(leader)
	if !alive {
		return Endpoint{}, kerr.LeaderNotAvailable
	}
	at, found := broker.Endpoints[listener]
	if !found {
		return Endpoint{}, kerr.ListenerNotFound
	}
	return at, nil
}
