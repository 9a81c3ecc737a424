//go:build interop && full

package route_test

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
)

func TestFullOperationsOnKafka4(t *testing.T) {
	broker := peers.StartKafka(t, peers.Kafka4, map[string]string{"offsets.topic.num.partitions": "1"})
	wantOperations(t, open(t, "bootstrap.servers="+broker.Addr), "a", true)
}
