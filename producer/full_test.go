//go:build interop && full

package producer_test

import (
	"testing"

	"github.com/gregor/gregor/test/peers"
)

func TestFullKafka4(t *testing.T) {
	broker := peers.StartKafka(t, peers.Kafka4, nil)
	wantModernBroker(t, broker.Addr, "bootstrap.servers="+broker.Addr)
}
