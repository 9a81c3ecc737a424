package console

import (
	"iter"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
)

// unknownOffset stands where no broker has given one.
const unknownOffset = -1

// picture is the brokers and partitions at one moment.
type picture struct {
	// Controller is -1 if no broker is, or the brokers are too old to say.
	Controller int32 `json:"controller"`
	// Brokers are in order of id, and include those that hold replicas but are gone.
	Brokers []broker `json:"brokers"`
	// Topics are in order of name, Kafka's own last.
	Topics []topic `json:"topics"`
	// Omitted counts the topics past maxPartitions.
	Omitted int `json:"omitted"`
}

type broker struct {
	ID   int32  `json:"id"`
	Addr string `json:"address"`
	// Live means registered. A broker that has crashed is live and Silent until its session expires.
	Live   bool `json:"live"`
	Silent bool `json:"silent"`
	// Session is empty without ZooKeeper.
	Session string `json:"session"`
}

type topic struct {
	Name       string      `json:"name"`
	Partitions []partition `json:"partitions"`
}

type partition struct {
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	// Ends has the log end of each of Replicas. Like HighWatermark, it is the last that was heard.
	Ends          []int64 `json:"ends"`
	HighWatermark int64   `json:"highWatermark"`
}

// broker gives one that is not live for an unknown id.
func (p *picture) broker(id int32) broker {
	if i := slices.IndexFunc(p.Brokers, func(b broker) bool { return b.ID == id }); i >= 0 {
		return p.Brokers[i]
	}
	return broker{ID: id}
}

// sizeOf counts a topic's partitions. One that is not in the picture has none.
func (p *picture) sizeOf(name string) int {
	if i := slices.IndexFunc(p.Topics, func(t topic) bool { return t.Name == name }); i >= 0 {
		return len(p.Topics[i].Partitions)
	}
	return 0
}

func (p *picture) partitions() iter.Seq2[kafka.TopicPartition, *partition] {
	return func(yield func(kafka.TopicPartition, *partition) bool) {
		for _, t := range p.Topics {
			for i := range t.Partitions {
				if !yield(kafka.TopicPartition{Topic: t.Name, Partition: int32(i)}, &t.Partitions[i]) {
					return
				}
			}
		}
	}
}

func (p *picture) index() map[kafka.TopicPartition]*partition {
	return maps.Collect(p.partitions())
}

// inherit starts from what was last heard, for the brokers that will not answer this time.
func (p *picture) inherit(before *picture) {
	for i, b := range p.Brokers {
		if !b.Live {
			p.Brokers[i].Addr = before.broker(b.ID).Addr
		}
	}
	known := before.index()
	for tp, state := range p.partitions() {
		if old := known[tp]; old != nil && slices.Equal(old.Replicas, state.Replicas) {
			state.Ends, state.HighWatermark = slices.Clone(old.Ends), old.HighWatermark
		}
	}
}
