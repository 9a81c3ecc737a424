package zkmeta_test

import (
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func tp(topic string, partition int32) zkmeta.TopicPartition {
	return zkmeta.TopicPartition{Topic: topic, Partition: partition}
}

func receive(t testing.TB, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-testenv.Context(t).Done():
		t.Fatalf("never saw %s", what)
	}
}
