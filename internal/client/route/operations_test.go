package route_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
)

// wantOperations creates a topic, has an independent client write three records a second apart,
// and runs each operation. A broker that keeps no timestamps finds only the start of a segment.
func wantOperations(t *testing.T, cluster *route.Cluster, topic string, timestamps bool, options ...kgo.Opt) {
	t.Helper()
	ctx := testenv.Context(t)
	tp, gone := partition(topic, 0), partition("gone", 0)
	testenv.Must(t, cluster.Retry(ctx, func() error {
		_, err := cluster.AutoCreate(ctx, topic)
		return err
	}))
	writer := testenv.NewClient(t, []string{cluster.Brokers()[0].Addr}, append(options, kgo.UnknownTopicRetries(-1))...)
	start := time.Now().Add(-time.Minute)
	for i := range 3 {
		testenv.Must(t, writer.ProduceSync(ctx, &kgo.Record{Topic: topic, Timestamp: start.Add(time.Duration(i) * time.Second)}).FirstErr())
	}

	wantAt := map[int64]int64{route.Earliest: 0, route.Latest: 3, start.UnixMilli() + 1: 0}
	if timestamps {
		wantAt[start.UnixMilli()+1], wantAt[start.Add(time.Hour).UnixMilli()] = 1, route.NoOffset
	}
	for at, want := range wantAt {
		got, err := cluster.ListOffsets(ctx, []kafka.TopicPartition{tp, gone}, at)
		wantError(t, err, kerr.UnknownTopicOrPartition, "gone-0: topic gone does not exist")
		if diff := cmp.Diff(map[kafka.TopicPartition]int64{tp: want}, got); diff != "" {
			t.Errorf("at %d:\n%s", at, diff)
		}
	}

	wantCommitted(t, cluster, topic, nil, tp, gone)
	for _, committed := range []route.Committed{{Offset: 2, Metadata: "note"}, {Offset: 0}} {
		offsets := map[kafka.TopicPartition]route.Committed{tp: committed}
		testenv.Must(t, cluster.CommitOffsets(ctx, topic, route.NoMember, offsets))
		wantCommitted(t, cluster, topic, offsets, tp)
		wantCommitted(t, cluster, topic, offsets)
	}
	testenv.Must(t, cluster.Refresh(ctx))
	if topics, err := cluster.Topics(ctx); err != nil || !slices.Contains(topics, topic) || slices.Contains(topics, gone.Topic) {
		t.Errorf("the topics are %v, %v", topics, err)
	}
}

func wantCommitted(t *testing.T, cluster *route.Cluster, group string, want map[kafka.TopicPartition]route.Committed, asked ...kafka.TopicPartition) {
	t.Helper()
	got, err := cluster.FetchOffsets(testenv.Context(t), group, asked, route.ReadUncommitted)
	if diff := cmp.Diff(want, got); err != nil || len(want)+len(got) > 0 && diff != "" {
		t.Errorf("the offsets of %v: %v\n%s", asked, err, diff)
	}
}

func TestOperationsByEitherSource(t *testing.T) {
	c := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "1"})
	wantOperations(t, open(t, "zookeeper.connect="+c.ZooKeeper), "a", true)
	wantOperations(t, open(t, "bootstrap.servers="+c.Addr(1)), "b", true)
}

func TestOperationsFollowAFailover(t *testing.T) {
	c := testcluster.Start(t, 3, map[string]string{"offsets.topic.num.partitions": "1"})
	c.CreateTopic("t", 3, 3, nil)
	ctx, all := testenv.Context(t), []kafka.TopicPartition{partition("t", 0), partition("t", 1), partition("t", 2)}
	clusters := []*route.Cluster{open(t, "zookeeper.connect="+c.ZooKeeper), open(t, "bootstrap.servers="+strings.Join(c.Bootstrap(), ","))}
	offsets := map[kafka.TopicPartition]route.Committed{all[0]: {Offset: 7}}
	for _, cluster := range clusters {
		testenv.Must(t, errors.Join(cluster.Track(ctx, []string{"t"}), cluster.CommitOffsets(ctx, "g", route.NoMember, offsets)))
	}
	var coordinator int32
	testenv.Must(t, clusters[0].OnCoordinator(ctx, "g", func(conn *route.Conn) error {
		coordinator = conn.Broker.ID
		return nil
	}))
	c.Abort(coordinator)
	for _, cluster := range clusters {
		wantCommitted(t, cluster, "g", offsets)
		if ends, err := cluster.ListOffsets(ctx, all, route.Latest); err != nil || len(ends) != len(all) {
			t.Errorf("the ends are %v, %v", ends, err)
		}
		cluster.Close()
		_, err := cluster.FetchOffsets(context.Background(), "g", nil, route.ReadUncommitted)
		wantError(t, err, route.ErrClosed, "")
	}
}

func TestMetadataIsAskedOnlyForTheTopicsInUse(t *testing.T) {
	c := testcluster.Start(t, 0, nil)
	addr := testenv.FreeAddr(t)
	tap := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		if request, is := call.Request.(*kmsg.MetadataRequest); is && call.ClientID == "frugal" && request.Topics == nil {
			t.Error("it asked for every topic")
		}
		return call.Forward(addr)
	})
	c.Add(map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + tap.Addr})
	c.CreateTopic("t", 2, 1, nil)
	cluster, ctx := open(t, "bootstrap.servers="+tap.Addr, "client.id=frugal"), testenv.Context(t)
	partitions, err := cluster.Partitions(ctx, "t")
	testenv.Must(t, errors.Join(err, cluster.Refresh(ctx)))
	testenv.WantEqual(t, "the partitions and brokers", []int{len(partitions), len(cluster.Brokers())}, []int{2, 1})
}

func TestAFetchThatWaitsForNothingOutlastsAQuota(t *testing.T) {
	var asked atomic.Int32
	broker := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.FetchRequest); !is {
			return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Fetch: 10})
		}
		partitions := []kmsg.FetchResponseTopicPartition{{HighWatermark: 1}, {Partition: 1}}
		if asked.Add(1) == 3 {
			partitions[0].RecordBatches = []byte("x")
		}
		return &kmsg.FetchResponse{ThrottleMillis: 1, Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: partitions}}}
	})
	ctx := testenv.Context(t)
	conn, err := route.Dial(ctx, wire.Dialer{ClientID: "c"}, route.Broker{Addr: broker.Addr}, testenv.Patience)
	testenv.Must(t, err)
	defer conn.Close()
	request := route.FetchRequest{Partitions: []route.FetchPartition{{TopicPartition: partition("t", 0)}, {TopicPartition: partition("t", 1)}}}
	fetched, err := conn.Fetch(ctx, request)
	testenv.Must(t, err)
	testenv.WantEqual(t, "the records", string(fetched[0].Records), "x")
}

func TestAThrottledFetchEndsWithItsThrottle(t *testing.T) {
	const throttle = 300 * time.Millisecond
	broker := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.FetchRequest); is {
			return &kmsg.FetchResponse{ThrottleMillis: int32(throttle.Milliseconds())}
		}
		return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Fetch: 10})
	})
	ctx := testenv.Context(t)
	conn, err := route.Dial(ctx, wire.Dialer{ClientID: "c"}, route.Broker{Addr: broker.Addr}, testenv.Patience)
	testenv.Must(t, err)
	defer conn.Close()
	began := time.Now()
	fetched, err := conn.Fetch(ctx, route.FetchRequest{MaxWait: throttle, Partitions: []route.FetchPartition{{TopicPartition: partition("t", 0)}}})
	testenv.Must(t, err)
	if took := time.Since(began); took < throttle || fetched[0].Err != nil {
		t.Errorf("after %v the answer is %+v, want no records and no error after %v", took, fetched[0], throttle)
	}
}
