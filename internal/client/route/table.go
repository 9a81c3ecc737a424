package route

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// overview is what is known of the cluster as a whole. Its slices are never modified.
type overview struct {
	brokers    []Broker // By id.
	controller int32
	clusterID  string
	// listed says whether names was read.
	listed bool
	names  []string
}

func (o overview) broker(id int32) (Broker, bool) {
	i, found := slices.BinarySearchFunc(o.brokers, id, func(b Broker, id int32) int { return cmp.Compare(b.ID, id) })
	if !found {
		return Broker{}, false
	}
	return o.brokers[i], true
}

func (o overview) equal(other overview) bool {
	return o.controller == other.controller && slices.Equal(o.brokers, other.brokers) && slices.Equal(o.names, other.names)
}

// topicState has a topic's partitions, or the reason why there are none.
type topicState struct {
	partitions []Partition
	err        error
}

func (s topicState) equal(other topicState) bool {
	return fmt.Sprint(s.err) == fmt.Sprint(other.err) && slices.EqualFunc(s.partitions, other.partitions, func(a, b Partition) bool {
		return a.Leader == b.Leader && slices.Equal(a.Replicas, b.Replicas) && slices.Equal(a.ISR, b.ISR)
	})
}

func (s topicState) settled() bool {
	return s.err == nil && !slices.ContainsFunc(s.partitions, func(p Partition) bool { return p.Leader == NoBroker })
}

// query says what to read besides the brokers.
type query struct {
	list   bool
	topics []string
}

// facts answer a query, with an entry for each of its topics.
type facts struct {
	overview
	topics map[string]topicState
}

// table holds the facts last read.
type table struct {
	bootstrap []Broker

	mu      sync.RWMutex
	current snapshot
	topics  map[string]topicState
}

type snapshot struct {
	overview
	changed chan struct{}
}

func newTable(bootstrap []Broker) *table {
	return &table{bootstrap: bootstrap, current: snapshot{changed: make(chan struct{})}, topics: map[string]topicState{}}
}

func (t *table) snapshot() snapshot {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.current
}

func (t *table) topic(name string) (topicState, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	state, known := t.topics[name]
	return state, known
}

// tracked asks for everything in the table.
func (t *table) tracked() query {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return query{list: t.current.listed, topics: slices.Collect(maps.Keys(t.topics))}
}

// settled reports whether there are brokers, and every topic exists and has all its leaders.
func (t *table) settled() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, state := range t.topics {
		if !state.settled() {
			return false
		}
	}
	return len(t.current.brokers) > 0
}

// update takes in new facts, and returns the brokers that have gone or moved.
func (t *table) update(read facts) (gone []Broker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !read.listed {
		read.listed, read.names = t.current.listed, t.current.names
	}
	for _, broker := range t.current.brokers {
		if now, _ := read.broker(broker.ID); now.Addr != broker.Addr {
			gone = append(gone, broker)
		}
	}
	changed := !read.equal(t.current.overview)
	t.current.overview = read.overview
	for name, state := range read.topics {
		for i, partition := range state.partitions {
			if _, live := read.broker(partition.Leader); !live {
				state.partitions[i].Leader = NoBroker
			}
		}
		if old, known := t.topics[name]; !known || !old.equal(state) {
			t.topics[name], changed = state, true
		}
	}
	if changed {
		close(t.current.changed)
		t.current.changed = make(chan struct{})
	}
	return gone
}
