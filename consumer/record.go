package consumer

import (
	"fmt"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/serde"
)

// TopicPartition names one partition of one topic, in the fields Topic (a string) and Partition
// (an int32). It can be a map key, prints as "orders-0", and is ordered by its method Compare.
type TopicPartition = kafka.TopicPartition

// Header is a named value that travels with a record.
type Header = serde.Header

// Record is one message. It is the caller's to keep, but its bytes share memory with the rest
// of their fetch, so copy the few that are kept for long.
type Record struct {
	Topic     string
	Partition int32
	// LogAppendTime says that the broker set Timestamp, and not the producer.
	LogAppendTime bool
	Offset        int64
	// Gap counts the offsets just before this one that Poll passed over, since they hold nothing to
	// hand out: compaction or retention took them, or they belong to a transaction's markers or aborts.
	Gap int64
	// Key and Value are nil for null, which differs from empty.
	Key, Value []byte
	Headers    []Header
	// Timestamp is zero for a record that has none, as before Kafka 0.10.
	Timestamp time.Time
	// Delivery is 0 unless Config.TrackDone is set. It then counts the records handed out, so that
	// Done can tell this one from the same offset read again.
	Delivery uint64
}

// TopicPartition tells where the record was read.
func (r Record) TopicPartition() TopicPartition {
	return TopicPartition{Topic: r.Topic, Partition: r.Partition}
}

// Offsets gives, for each partition, the offset of the next record to read.
type Offsets map[TopicPartition]int64

// After returns the offsets to commit once these records are dealt with.
func After(records []Record) Offsets {
	offsets := Offsets{}
	for _, record := range records {
		tp := record.TopicPartition()
		offsets[tp] = max(offsets[tp], record.Offset+1)
	}
	return offsets
}

// Decoder turns records into typed keys and values. It is a step apart from Poll so that one
// bad record need not hold up the rest: the caller decides whether to skip it or to stop.
type Decoder[K, V any] struct {
	Key   serde.Deserializer[K]
	Value serde.Deserializer[V]
}

// Decode leaves a null key or value, or one that has no deserializer, as its type's zero
// value. An error names the record.
func (d Decoder[K, V]) Decode(record Record) (key K, value V, err error) {
	if d.Key != nil && record.Key != nil {
		if key, err = d.Key.Deserialize(record.Key); err != nil {
			return key, value, fmt.Errorf("key of %s at offset %d: %w", record.TopicPartition(), record.Offset, err)
		}
	}
	if d.Value != nil && record.Value != nil {
		if value, err = d.Value.Deserialize(record.Value); err != nil {
			return key, value, fmt.Errorf("value of %s at offset %d: %w", record.TopicPartition(), record.Offset, err)
		}
	}
	return key, value, nil
}
