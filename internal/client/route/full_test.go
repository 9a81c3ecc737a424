//go:build interop && full

package route_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv/zktest"
)

func TestFullOperationsOnKafka09(t *testing.T) {
	connect := zktest.Connect(t)
	broker := peers.StartKafka(t, peers.Kafka09, map[string]string{"zookeeper.connect": connect, "offsets.topic.num.partitions": "1"})
	old := []kgo.Opt{kgo.MaxVersions(kversion.V0_9_0()), kgo.DisableIdempotentWrite()}
	wantOperations(t, open(t, "zookeeper.connect="+connect), "a", false, old...)
	wantOperations(t, open(t, "bootstrap.servers="+broker.Addr), "b", false, old...)
}

func TestFullOperationsOnKafka4(t *testing.T) {
	broker := peers.StartKafka(t, peers.Kafka4, map[string]string{"offsets.topic.num.partitions": "1"})
	wantOperations(t, open(t, "bootstrap.servers="+broker.Addr), "a", true)
}
