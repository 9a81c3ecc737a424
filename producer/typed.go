package producer

import (
	"context"
	"fmt"

	"github.com/gregor/gregor/serde"
)

// Topic sends typed keys and values to one topic. It is safe for concurrent use.
type Topic[K, V any] struct {
	producer *Producer
	name     string
	keys     serde.Serializer[K]
	values   serde.Serializer[V]
}

// NewTopic joins a producer, a topic's name and two serializers. It creates nothing in the cluster.
func NewTopic[K, V any](producer *Producer, name string, keys serde.Serializer[K], values serde.Serializer[V]) Topic[K, V] {
	return Topic[K, V]{producer: producer, name: name, keys: keys, values: values}
}

// Record serializes without sending, so that headers, a timestamp or a partition can be added.
func (t Topic[K, V]) Record(key K, value V) (Record, error) {
	record := Record{Topic: t.name}
	var err error
	if record.Key, err = t.keys.Serialize(key); err != nil {
		return Record{}, fmt.Errorf("serialize the key: %w", err)
	}
	if record.Value, err = t.values.Serialize(value); err != nil {
		return Record{}, fmt.Errorf("serialize the value: %w", err)
	}
	return record, nil
}

// Send serializes, and calls Producer.Send.
func (t Topic[K, V]) Send(ctx context.Context, key K, value V, done Callback) error {
	record, err := t.Record(key, value)
	if err != nil {
		return t.producer.failTransaction(err)
	}
	return t.producer.Send(ctx, record, done)
}

// SendSync serializes, and calls Producer.SendSync.
func (t Topic[K, V]) SendSync(ctx context.Context, key K, value V) (Result, error) {
	record, err := t.Record(key, value)
	if err != nil {
		return unsent(t.name), t.producer.failTransaction(err)
	}
	return t.producer.SendSync(ctx, record)
}
