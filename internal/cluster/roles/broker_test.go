package roles_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func plainBroker(id int32) zkmeta.Broker {
	return zkmeta.Broker{ID: id, Listeners: []zkmeta.Listener{{Name: "PLAINTEXT", Protocol: "PLAINTEXT", Host: "localhost", Port: 9092}}}
}

func TestARestartedBrokerWaitsOutItsOldRegistration(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, config := zktest.NewCluster(t)
	config, proxy := zktest.BehindProxy(t, config)
	config.SessionTimeout = 2 * time.Second
	before, err := roles.RegisterBroker(ctx, zktest.Dial(t, config), plainBroker(1))
	testenv.Must(t, err)
	proxy.Cut()

	after, err := roles.RegisterBroker(ctx, conn, plainBroker(1))
	testenv.Must(t, err)
	if after <= before {
		t.Errorf("the epoch went from %d to %d", before, after)
	}
}

func TestARegistrationThatOutlivesTheTimeoutIsADuplicate(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, config := zktest.NewCluster(t)
	_, err := roles.RegisterBroker(ctx, conn, plainBroker(1))
	testenv.Must(t, err)
	config.SessionTimeout = 2 * time.Second
	twin := zktest.Dial(t, config)
	_, err = roles.RegisterBroker(ctx, twin, plainBroker(1))
	testenv.WantErrorIs(t, err, zkmeta.ErrNodeExists, "broker id 1 is in use")
}

func TestBrokersThatStartTogetherShareOneClusterAndNoIDs(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	_, config := zktest.NewCluster(t)
	config.Connect, config.CreateChroot = config.Connect+"/fresh", true
	const brokers = 4
	clusters, ids, blocks := make([]string, brokers), make([]int32, brokers), make([]int64, brokers)
	var starting sync.WaitGroup
	for i := range int32(brokers) {
		conn := zktest.Dial(t, config)
		starting.Go(func() {
			var err error
			if clusters[i], err = conn.InitCluster(ctx, ""); err == nil {
				if ids[i], err = roles.NextBrokerID(ctx, conn); err == nil {
					blocks[i], _, err = roles.NextProducerIDBlock(ctx, conn, i, 0)
				}
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	testenv.WantEqual(t, "cluster ids", len(slices.Compact(clusters)), 1)
	testenv.WantEqual(t, "broker ids", slices.Sorted(slices.Values(ids)), []int32{1, 2, 3, 4})
	testenv.WantEqual(t, "producer id blocks", slices.Sorted(slices.Values(blocks)), []int64{0, 1000, 2000, 3000})
}

func TestAMalformedProducerIDBlockIsNeverRestartedFromZero(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/latest_producer_id_block", "{}")
	_, _, err := roles.NextProducerIDBlock(testenv.Context(t), conn, 1, 0)
	testenv.WantErrorIs(t, err, zkmeta.ErrMalformed, "/latest_producer_id_block")
}
