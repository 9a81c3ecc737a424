// Package serde turns typed keys and values into the bytes of a record, and back.
// The producer and the consumer share it.
//
// A nil slice is Kafka's null: a record without a key, or, as a value, the deletion of its key
// from a compacted topic. An empty slice is not null.
package serde

import "encoding/json"

// Serializer encodes a key or a value. It must be safe for concurrent use.
type Serializer[T any] interface {
	Serialize(value T) ([]byte, error)
}

// Deserializer decodes a key or a value. It must be safe for concurrent use.
type Deserializer[T any] interface {
	Deserialize(data []byte) (T, error)
}

// Header is a named value that travels beside a record's key and value. Names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Bytes passes bytes through, null included.
type Bytes struct{}

// Serialize returns the value itself.
func (Bytes) Serialize(value []byte) ([]byte, error) { return value, nil }

// Deserialize returns the data itself.
func (Bytes) Deserialize(data []byte) ([]byte, error) { return data, nil }

// String carries text as UTF-8, as Java's StringSerializer does.
type String struct{}

// Serialize never returns null, not even for the empty string.
func (String) Serialize(value string) ([]byte, error) { return append([]byte{}, value...), nil }

// Deserialize reads null as the empty string.
func (String) Deserialize(data []byte) (string, error) { return string(data), nil }

// JSON carries a T as encoding/json writes it. With a pointer type, nil and Kafka's null stand for each other.
type JSON[T any] struct{}

// Serialize returns Kafka's null where JSON would say null.
func (JSON[T]) Serialize(value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil || string(data) == "null" {
		return nil, err
	}
	return data, nil
}

// Deserialize reads null as T's zero value.
func (JSON[T]) Deserialize(data []byte) (T, error) {
	var value T
	if data == nil {
		return value, nil
	}
	err := json.Unmarshal(data, &value)
	return value, err
}
