package broker_test

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

func with(settings, changes values) values {
	changed := maps.Clone(settings)
	maps.Copy(changed, changes)
	return changed
}

func (r *raw) expectContents(topic string, want ...string) {
	r.t.Helper()
	if got := contentsOf(r.t, r.fetch(fetchRequest(topic, 1, 0, 1<<20), 12).RecordBatches); !slices.Equal(got, want) {
		r.t.Fatalf("%s holds %q, want %q", topic, got, want)
	}
}

func TestAGeneratedIDAndTheRecordsSurviveARestart(t *testing.T) {
	b := startLone(t, values{"broker.id": "-1"})
	if host, _, _ := net.SplitHostPort(b.Addr()); b.ID() != 1001 || host != "127.0.0.1" {
		t.Fatalf("broker %d is at %s, want 1001 on loopback", b.ID(), b.Addr())
	}
	dialRaw(t, b.Addr()).create("t").produce("t", 9, "kept")
	testenv.Must(t, b.Stop(testenv.Context(t)))
	<-b.Done()
	if _, err := dialZooKeeper(t, b, "").Broker(t.Context(), 1001); !errors.Is(err, zkmeta.ErrNoNode) {
		t.Errorf("its registration after the stop: %v", err)
	}

	again := startLone(t, b.settings)
	if dialRaw(t, again.Addr()).create("t").expectContents("t", "kept"); again.ID() != 1001 {
		t.Errorf("it came back as %d", again.ID())
	}
	if other := startLone(t, with(b.settings, values{"log.dirs": t.TempDir()})); other.ID() != 1002 {
		t.Errorf("the next broker is %d", other.ID())
	}
}

func TestAStartThatWouldEndangerTheLogsIsRefused(t *testing.T) {
	b := startLone(t, nil)
	dialRaw(t, b.Addr()).create("t").produce("t", 9, "kept")
	_, err := tryStart(t, b.settings)
	expectRefusal(t, err, b.settings["log.dirs"])
	_, err = tryStart(t, with(b.settings, values{"log.dirs": t.TempDir(), "listeners": "PLAINTEXT://" + b.Addr()}))
	expectRefusal(t, err, "address already in use")
	testenv.Must(t, b.abort())

	empty := zktest.Connect(t)
	for _, test := range []struct {
		changes values
		want    string
	}{
		{values{"broker.id": "2"}, "belongs to broker 1"},
		{values{"zookeeper.connect": empty}, "is empty"},
		{values{"zookeeper.connect": empty}, "is empty"}, // The first try must have left it so.
		{values{"zookeeper.connect": b.settings["zookeeper.connect"] + "/mistyped"}, "chroot"},
		{values{"zookeeper.connect": startLone(t, nil).settings["zookeeper.connect"]}, "holds cluster"},
		{values{"zookeeper.connect": testenv.FreeAddr(t), "zookeeper.connection.timeout.ms": "50"}, "cannot reach ZooKeeper"},
	} {
		_, err := tryStart(t, with(b.settings, test.changes))
		expectRefusal(t, err, test.want)
	}
	dialRaw(t, startLone(t, b.settings).Addr()).create("t").expectContents("t", "kept")
}

func startKeeper(t *testing.T, config keeper.Config) *keeper.Keeper {
	t.Helper()
	k, err := keeper.Start(config)
	testenv.Must(t, err)
	testenv.Cleanup(t, k.Close)
	return k
}

func TestTheDataPathOutlivesZooKeeper(t *testing.T) {
	t.Parallel()
	original := keeper.Config{Listen: testenv.FreeAddr(t), Dir: t.TempDir()}
	k := startKeeper(t, original)
	b := startLone(t, values{"zookeeper.connect": k.Addr(), "zookeeper.session.timeout.ms": "1000"})
	r := dialRaw(t, b.Addr()).create("t")

	testenv.Must(t, k.Close())
	r.produce("t", 9, "without")

	k = startKeeper(t, keeper.Config{Listen: original.Listen, InMemory: true})
	b.awaitLog(t, "No log was deleted")
	r.produce("t", 9, "empty")
	if children, err := dialZooKeeper(t, b, "").Children(t.Context(), "/"); err != nil || slices.Contains(children, "brokers") {
		t.Errorf("the empty ZooKeeper now has %v, %v", children, err)
	}

	testenv.Must(t, k.Close())
	startKeeper(t, original)
	b.awaitLog(t, "registered again")
	r.create("new").create("t").expectContents("t", "without", "empty")
}

func TestAfterAnExpiryTheBrokerRegistersAgainUnlessItsIDWasTaken(t *testing.T) {
	t.Parallel()
	k := startKeeper(t, keeper.Config{Listen: "127.0.0.1:0", InMemory: true})
	link := testenv.NewProxy(t, k.Addr())
	b := startLone(t, values{"zookeeper.connect": link.Addr(), "zookeeper.session.timeout.ms": "1000"})
	ctx, r := testenv.Context(t), dialRaw(t, b.Addr()).create("t")
	rival := dialZooKeeper(t, lone{settings: values{"zookeeper.connect": k.Addr()}}, "")
	expire := func() {
		stat, err := rival.Stat(ctx, "/brokers/ids/1")
		testenv.Must(t, err)
		testenv.Must(t, k.ExpireSession(ctx, stat.EphemeralOwner))
	}

	expire()
	b.awaitLog(t, "registered again")
	r.create("second").create("t").produce("t", 9, "x")

	link.Cut()
	expire()
	registerAbsentBroker(t, rival, 1)
	link.Heal()
	select {
	case <-b.Done():
		expectRefusal(t, b.Stop(ctx), "broker id 1 is in use")
	case <-ctx.Done():
		t.Fatal("two brokers run with one id")
	}
}

// registerAbsentBroker registers a broker at a port where nobody listens.
func registerAbsentBroker(t *testing.T, conn *zkmeta.Conn, id int32) {
	t.Helper()
	at := netip.MustParseAddrPort(testenv.FreeAddr(t))
	listener := zkmeta.Listener{Name: "PLAINTEXT", Protocol: "PLAINTEXT", Host: at.Addr().String(), Port: int32(at.Port())}
	_, err := roles.RegisterBroker(testenv.Context(t), conn, zkmeta.Broker{ID: id, Listeners: []zkmeta.Listener{listener}})
	testenv.Must(t, err)
}

func TestStopHandsPartitionsOverFirst(t *testing.T) {
	for _, id := range []int32{1, 2} { // The controller, and another.
		first := startLone(t, values{"default.replication.factor": "2", "num.partitions": "4"})
		brokers := map[int32]lone{1: first, 2: startLone(t, with(first.settings, values{"broker.id": "2", "log.dirs": t.TempDir()}))}
		r := dialRaw(t, brokers[3-id].Addr()).create("t")
		testenv.Must(t, brokers[id].Stop(testenv.Context(t)))
		for _, p := range ask[*kmsg.MetadataResponse](r, metadataRequest("t"), 1).Topics[0].Partitions {
			if p.Leader != 3-id {
				t.Errorf("once broker %d had stopped, partition %d was led by %d", id, p.Partition, p.Leader)
			}
		}
		if log := brokers[id].log.String(); strings.Contains(log, "without having handed over") {
			t.Errorf("broker %d did not hand over:\n%s", id, log)
		}
	}
}

func TestSettingsChangeWhileTheBrokerRuns(t *testing.T) {
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("t", 1, 1, values{"max.message.bytes": "1000"})
	ctx, r := testenv.Context(t), dialRaw(t, cluster.Addr(1))
	takes := func(size int) bool {
		return r.tryProduce(produceRequest("t", 0, 1, recordsFor(9, strings.Repeat("x", size))), 9).ErrorCode == 0
	}
	hasLimit := func(limit int) error {
		if !takes(limit-100) || takes(limit) {
			return fmt.Errorf("the limit is not %d", limit)
		}
		return nil
	}
	testenv.Must(t, hasLimit(1000))
	for _, step := range []struct {
		entity zkmeta.Entity
		config values
		want   int
	}{
		{zkmeta.TopicEntity("t"), values{"max.message.bytes": "2000"}, 2000},
		{zkmeta.BrokerEntity(-1), values{"message.max.bytes": "3000"}, 2000},
		{zkmeta.TopicEntity("t"), nil, 3000},
		{zkmeta.BrokerEntity(1), values{"message.max.bytes": "4000", "log.retention.ms": "soon"}, 4000},
		{zkmeta.BrokerEntity(1), nil, 3000},
	} {
		testenv.Must(t, cluster.ZK.UpdateConfig(ctx, step.entity, func(config values) error {
			clear(config)
			maps.Copy(config, step.config)
			return nil
		}))
		testenv.Eventually(t, fmt.Sprint(step), func() error { return hasLimit(step.want) })
	}

	testenv.Must(t, topics.Delete(ctx, cluster.ZK, "t"))
	testenv.Must(t, topics.AwaitDeleted(ctx, cluster.ZK, "t"))
	cluster.CreateTopic("t", 1, 1, values{"max.message.bytes": "5000"})
	testenv.Must(t, hasLimit(5000))

	testenv.Must(t, cluster.ZK.Put(ctx, "/config/topics/t", []byte("not JSON")))
	cluster.Restart(1)
	r = dialRaw(t, cluster.Addr(1)).create("t")
	testenv.Must(t, hasLimit(3000))
}

func TestTuningOfWhatGregorLacksIsAcceptedWhileItRuns(t *testing.T) {
	r := dialRaw(t, startLone(t, nil).Addr())
	for _, setting := range []struct {
		name, value string
		want        error
	}{
		{"num.network.threads", "4", nil},
		{"sasl.kerberos.min.time.before.relogin", "58000", nil},
		{"num.io.threads", "many", kerr.InvalidConfig},
		{"max.connections", "10", kerr.InvalidConfig},
	} {
		request := &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: setting.name, Value: &setting.value}},
		}}}
		expectCode(t, setting.name, ask[*kmsg.AlterConfigsResponse](r, request, 1).Resources[0].ErrorCode, setting.want)
	}
}
