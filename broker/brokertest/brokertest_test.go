package brokertest_test

import (
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/broker/brokertest"
	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestARecordOutlivesItsLeader(t *testing.T) {
	cluster := brokertest.Start(t, brokertest.Config{Brokers: 3})
	cluster.CreateTopic("orders", 1, 3, nil)
	ctx := testenv.Context(t)
	testenv.Must(t, testenv.NewClient(t, cluster.Bootstrap()).ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("a")}).FirstErr())

	stopped := cluster.Leader("orders", 0)
	cluster.Stop(stopped)

	if leader := cluster.Leader("orders", 0); leader == stopped || len(cluster.Bootstrap()) != 2 {
		t.Fatalf("after stopping broker %d, %d leads and %v run", stopped, leader, cluster.Bootstrap())
	}
	fetches := testenv.NewClient(t, cluster.Bootstrap(), kgo.ConsumeTopics("orders")).PollFetches(ctx)
	testenv.Must(t, fetches.Err())
	testenv.WantEqual(t, "the record", string(fetches.Records()[0].Value), "a")
}

func TestTheClusterEndsWithItsTest(t *testing.T) {
	var addrs []string
	var dir string
	t.Run("a test with a cluster", func(t *testing.T) {
		cluster := brokertest.Start(t, brokertest.Config{Brokers: 1})
		addrs, dir = append(cluster.Bootstrap(), cluster.ZooKeeper), cluster.LogDir(1)
	})
	for _, addr := range addrs {
		testenv.Must(t, loopback.CheckFree(addr))
	}
	_, err := os.Stat(dir)
	testenv.WantErrorIs(t, err, os.ErrNotExist)
}
