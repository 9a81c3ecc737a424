package controller_test

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// history is a world under random faults and administration, and what it has committed.
type history struct {
	*world
	committed map[kafka.TopicPartition]int64
}

// TestNoChangeOrFaultLosesARecord interleaves changes of topics with deaths of brokers and of the
// controller at any step. The ISR must always hold what was committed, and all must heal.
func TestNoChangeOrFaultLosesARecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := history{newWorld(t, 4), map[kafka.TopicPartition]int64{}}
		ids := []int32{1, 2, 3, 4}
		broker := func(t *rapid.T) int32 { return rapid.SampledFrom(ids).Draw(t, "broker") }
		replicas := func(t *rapid.T) []int32 {
			return rapid.Permutation(ids).Draw(t, "order")[:rapid.IntRange(1, 3).Draw(t, "replicas")]
		}
		topic := func(t *rapid.T) string { return rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic") }
		partition := func(t *rapid.T) kafka.TopicPartition {
			return tp(topic(t), rapid.Int32Range(0, 1).Draw(t, "partition"))
		}
		h.grow("a", replicas(t))
		t.Repeat(map[string]func(*rapid.T){
			"grow":     func(t *rapid.T) { h.grow(topic(t), replicas(t)) },
			"delete":   func(t *rapid.T) { h.doom(topic(t)) },
			"produce":  func(*rapid.T) { h.eachPartition(h.commit) },
			"catch up": func(*rapid.T) { h.eachPartition(h.catchUp) },
			"kill":     func(t *rapid.T) { h.kill(broker(t)) },
			"start":    func(t *rapid.T) { h.start(broker(t)) },
			"wipe":     func(t *rapid.T) { h.wipe(broker(t)) },
			"disk":     func(t *rapid.T) { h.setDisk(broker(t), rapid.Bool().Draw(t, "failed")) },
			"move":     func(t *rapid.T) { h.requestMove(partition(t), replicas(t)...) },
			"cancel":   func(t *rapid.T) { h.tell(func() { t.Log(h.machine.Reassign(partition(t), nil)) }) },
			"prefer":   func(t *rapid.T) { h.tell(func() { t.Log(h.machine.ElectPreferred(partition(t))) }) },
			"shut down": func(t *rapid.T) {
				id := broker(t)
				h.tell(func() { t.Log(h.machine.ShutDown(id, h.brokers[id].epoch)) })
			},
			"limit fuel":  func(t *rapid.T) { h.fuel = rapid.IntRange(0, 12).Draw(t, "fuel") },
			"elect again": func(*rapid.T) { h.elect() },
			"":            func(*rapid.T) { h.eachPartition(h.checkCommitted) },
		})
		h.heal()
	})
}

func (h history) eachPartition(visit func(kafka.TopicPartition)) {
	for _, name := range slices.Sorted(maps.Keys(h.topics)) {
		for _, tp := range h.topics[name].Partitions() {
			if _, exists := h.topics[name]; exists && !slices.Contains(h.doomed, name) {
				visit(tp)
			}
		}
	}
}

// grow creates a topic or adds a partition, the way an old tool does.
func (h history) grow(name string, replicas []int32) {
	if current := h.topics[name].Replicas; len(current) < 2 && !slices.Contains(h.doomed, name) {
		h.committed[tp(name, int32(len(current)))] = 0
		h.writeTopic(name, append(slices.Clone(current), replicas)...)
	}
}

func (h history) doom(name string) {
	if _, exists := h.topics[name]; exists && !slices.Contains(h.doomed, name) {
		h.requestDelete(name)
	}
}

func (h history) commit(tp kafka.TopicPartition) {
	h.committed[tp] = max(h.committed[tp], h.produce(tp))
}

// wipe loses for good what no other replica has.
func (h history) wipe(id int32) {
	h.eachPartition(func(tp kafka.TopicPartition) {
		var longest int64
		for _, other := range slices.Concat(h.topics[tp.Topic].Replicas[tp.Partition], h.states[tp].ISR) {
			if log := h.brokers[other].logs[tp]; other != id && log != nil && log.id == h.savedIDs[tp.Topic] {
				longest = max(longest, log.end)
			}
		}
		h.committed[tp] = min(h.committed[tp], longest)
	})
	h.startEmpty(id)
}

func (h history) checkCommitted(tp kafka.TopicPartition) {
	if leader := h.states[tp].Leader; h.acts(leader, tp) && h.brokers[leader].logs[tp].end < h.committed[tp] {
		h.t.Fatalf("broker %d leads %s with %d of %d committed records", leader, tp, h.brokers[leader].logs[tp].end, h.committed[tp])
	}
}

func (h history) heal() {
	if h.fuel = -1; h.machine == nil {
		h.elect()
	}
	for id := range int32(len(h.brokers)) {
		h.brokers[id+1].diskFailed = false
		h.start(id + 1)
	}
	h.eachPartition(h.catchUp)
	h.eachPartition(h.catchUp)
	if len(h.doomed)+len(h.deleted)+len(h.moves)+len(h.machine.Moves()) > 0 {
		h.t.Fatalf("unfinished: %v %v %v %v", h.doomed, h.deleted, h.moves, h.machine.Moves())
	}
	partitions := 0
	h.eachPartition(func(tp kafka.TopicPartition) {
		partitions++
		state, replicas := h.states[tp], slices.Sorted(slices.Values(h.topics[tp.Topic].Replicas[tp.Partition]))
		if state.Leader == zkmeta.NoLeader || !slices.Equal(slices.Sorted(slices.Values(state.ISR)), replicas) || !slices.Equal(h.holders(tp), replicas) {
			h.t.Fatalf("%s is on %v with state %+v; want %v", tp, h.holders(tp), state, replicas)
		}
		if end := h.produce(tp); end <= h.committed[tp] {
			h.t.Fatalf("%s takes its next record at %d, after %d were committed", tp, end-1, h.committed[tp])
		}
		for id, b := range h.brokers {
			if told := b.metadata[tp].State; told.Leader != state.Leader || !slices.Equal(told.ISR, state.ISR) {
				h.t.Fatalf("broker %d takes %s to be %+v, and it is %+v", id, tp, told, state)
			}
		}
	})
	for id, b := range h.brokers {
		if len(b.metadata) != partitions {
			h.t.Fatalf("broker %d knows of %d partitions, and there are %d", id, len(b.metadata), partitions)
		}
	}
}
