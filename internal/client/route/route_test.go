package route_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// tryOpen takes settings as name=value.
func tryOpen(t *testing.T, pairs ...string) (*route.Cluster, error) {
	t.Helper()
	config := route.DefaultConfig()
	config.Logger, config.RetryBackoff, config.ConnectTimeout = testenv.Logger(t), 5*time.Millisecond, testenv.Patience
	values, err := settings.ParsePairs(pairs)
	testenv.Must(t, err)
	_, err = config.Settings().Apply(values)
	testenv.Must(t, err)
	cluster, err := route.Open(testenv.Context(t), config)
	if err == nil {
		t.Cleanup(cluster.Close)
	}
	return cluster, err
}

func open(t *testing.T, pairs ...string) *route.Cluster {
	t.Helper()
	cluster, err := tryOpen(t, pairs...)
	testenv.Must(t, err)
	return cluster
}

func wantError(t *testing.T, err, kind error, phrase string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want %v with %q", err, kind, phrase)
	}
}

func partition(topic string, id int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: topic, Partition: id}
}

// znodes stands in for brokers and their controller.
type znodes struct {
	*zkmeta.Conn
	t       *testing.T
	connect string
}

func newZnodes(t *testing.T) znodes {
	z := znodes{t: t, connect: zktest.Connect(t)}
	var err error
	z.Conn, err = zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: z.connect})
	testenv.Must(t, err)
	t.Cleanup(z.Close)
	return z
}

func (z znodes) put(path, data string) {
	z.t.Helper()
	testenv.Must(z.t, z.Put(testenv.Context(z.t), path, []byte(data)))
}

func (z znodes) remove(path string) {
	z.t.Helper()
	testenv.Must(z.t, z.DeleteTree(testenv.Context(z.t), path))
}

func (z znodes) broker(id int) {
	z.put(fmt.Sprint("/brokers/ids/", id), fmt.Sprintf(`{"version":1,"host":"127.0.0.1","port":%d}`, id))
}

func (z znodes) lead(id, leader int) {
	z.put(fmt.Sprintf("/brokers/topics/t/partitions/%d/state", id),
		fmt.Sprintf(`{"version":1,"leader":%d,"leader_epoch":0,"isr":[1,2],"controller_epoch":1}`, leader))
}

// awaitLeaders waits, on Changed alone, until the leaders of topic t or its error read as wanted.
func awaitLeaders(t *testing.T, cluster *route.Cluster, want string) {
	t.Helper()
	ctx := testenv.Context(t)
	for {
		changed := cluster.Changed()
		partitions, err := cluster.Partitions(ctx, "t")
		var leaders []int32
		for _, p := range partitions {
			leaders = append(leaders, p.Leader)
		}
		got := fmt.Sprint(leaders)
		if err != nil {
			got = err.Error()
		}
		if got == want {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("still %s, want %s", got, want)
		}
	}
}

func TestWatchesFollowATopicThroughItsLife(t *testing.T) {
	z := newZnodes(t)
	z.broker(1)
	z.put("/brokers/ids/3", "not JSON")
	cluster := open(t, "zookeeper.connect="+z.connect, "metadata.max.age.ms=3600000")
	awaitLeaders(t, cluster, "topic t does not exist")
	z.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2]}}`)
	awaitLeaders(t, cluster, "[-1]")
	z.lead(0, 1)
	awaitLeaders(t, cluster, "[1]")
	z.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2],"1":[2,1]}}`)
	z.lead(1, 2)
	awaitLeaders(t, cluster, "[1 -1]")
	z.broker(2)
	awaitLeaders(t, cluster, "[1 2]")
	z.remove("/brokers/ids/1")
	awaitLeaders(t, cluster, "[-1 2]")

	_, err := cluster.Leader(testenv.Context(t), partition("t", 0))
	if wantError(t, err, kerr.LeaderNotAvailable, "t-0"); !route.Retriable(err) {
		t.Error("an election is not worth waiting for")
	}
	_, err = cluster.Leader(testenv.Context(t), partition("t", 2))
	if wantError(t, err, kerr.UnknownTopicOrPartition, "it has 2"); route.Retriable(err) {
		t.Error("a missing partition is worth waiting for")
	}
	z.remove("/brokers/topics/t")
	awaitLeaders(t, cluster, "topic t does not exist")
}

func TestRoutesOutliveZooKeeperAndItsSession(t *testing.T) {
	z := newZnodes(t)
	z.broker(1)
	z.broker(2)
	z.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2]}}`)
	z.lead(0, 1)
	server, chroot, _ := strings.Cut(z.connect, "/")
	link := testenv.NewProxy(t, server)
	through := []string{"zookeeper.connect=" + link.Addr() + "/" + chroot, "zookeeper.session.timeout.ms=1000"}
	cluster := open(t, through...)
	awaitLeaders(t, cluster, "[1]")

	// A later session with a longer timeout shows when the cluster's has expired.
	witness, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: link.Addr() + "/" + chroot, SessionTimeout: 1500 * time.Millisecond})
	testenv.Must(t, err)
	defer witness.Close()
	testenv.Must(t, roles.RegisterMember(testenv.Context(t), witness, "g", zkmeta.Member{ID: "w", Pattern: zkmeta.PatternStatic, Subscription: map[string]int{"t": 1}}))
	link.Cut()
	testenv.Eventually(t, "the sessions to expire", func() error {
		if members, err := z.MemberIDs(testenv.Context(t), "g"); err != nil || len(members) > 0 {
			return fmt.Errorf("members %v, error %v", members, err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
	z.lead(0, 2)
	awaitLeaders(t, cluster, "[1]")
	link.Heal()
	awaitLeaders(t, cluster, "[2]")
	z.lead(0, 1)
	awaitLeaders(t, cluster, "[1]")
}

func TestListenerChoice(t *testing.T) {
	z := newZnodes(t)
	_, err := tryOpen(t, "zookeeper.connect="+z.connect)
	wantError(t, err, nil, "chroot")
	z.put("/brokers/ids/1", `{"version":4,"host":"127.0.0.1","port":1,
		"endpoints":["SECURE://127.0.0.1:3","INSIDE://127.0.0.1:1","OUTSIDE://[::1]:2"],
		"listener_security_protocol_map":{"INSIDE":"PLAINTEXT","OUTSIDE":"PLAINTEXT","SECURE":"SSL"}}`)
	for setting, want := range map[string]string{
		"client.id=any":         "127.0.0.1:1",
		"listener.name=OUTSIDE": "[::1]:2",
		"security.protocol=SSL": "127.0.0.1:3",
		"listener.name=SECURE":  "speaks SSL, but security.protocol is PLAINTEXT",
		"listener.name=OTHER":   "INSIDE",
	} {
		if cluster, err := tryOpen(t, "zookeeper.connect="+z.connect, setting); err != nil {
			wantError(t, err, nil, want)
		} else if got := cluster.Brokers()[0].Addr; got != want {
			t.Errorf("%s: got %s, want %s", setting, got, want)
		}
	}
}

// startFake is a lone broker with topic t that coordinates every group. The rest goes to the handler.
func startFake(t *testing.T, versions map[kmsg.Key]int16, rest fakebroker.Handler) *fakebroker.Broker {
	b := fakebroker.Start(t, nil)
	b.Handle(func(call fakebroker.Call) kmsg.Response {
		switch call.Request.(type) {
		case *kmsg.ApiVersionsRequest:
			return fakebroker.Versions(versions)
		case *kmsg.FindCoordinatorRequest:
			return &kmsg.FindCoordinatorResponse{NodeID: 1, Host: b.Host, Port: b.Port}
		case *kmsg.MetadataRequest:
			return &kmsg.MetadataResponse{
				Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1, Host: b.Host, Port: b.Port}},
				Topics:  []kmsg.MetadataResponseTopic{{Topic: new("t"), Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: 1}}}},
			}
		}
		return rest(call)
	})
	return b
}

func hang(call fakebroker.Call) kmsg.Response {
	<-call.Done
	return nil
}

func TestOpenNeedsOneServerThatAnswers(t *testing.T) {
	silent, absent := fakebroker.Start(t, hang).Addr, testenv.FreeAddr(t)
	for _, address := range []string{"bootstrap.servers=" + silent, "bootstrap.servers=" + absent, "zookeeper.connect=" + silent, "zookeeper.connect=" + absent} {
		_, err := tryOpen(t, address, "socket.connection.setup.timeout.ms=50")
		_, addr, _ := strings.Cut(address, "=")
		wantError(t, err, nil, addr)
	}
	// The silent server would hold a sequential search for longer than the test lasts.
	alive := startFake(t, map[kmsg.Key]int16{kmsg.Metadata: 7}, nil).Addr
	open(t, "bootstrap.servers="+silent+", "+absent+",PLAINTEXT://"+alive, "socket.connection.setup.timeout.ms=3600000")
}

func TestBootstrapAddresses(t *testing.T) {
	brokers, err := route.ParseBootstrap("a:1, SSL://b:65535,", "[::1]:2")
	if want := []route.Broker{{ID: -1, Addr: "a:1"}, {ID: -1, Addr: "b:65535"}, {ID: -1, Addr: "[::1]:2"}}; err != nil || !slices.Equal(brokers, want) {
		t.Errorf("got %v, %v", brokers, err)
	}
	for _, bad := range []string{"", " ,", "a", "a:", "a:abc", "a:0", "a:65536", "a:1,b"} {
		_, err := route.ParseBootstrap(bad)
		wantError(t, err, nil, "want host:port")
	}
}

func TestExtremeTimeoutsStillConnect(t *testing.T) {
	z := newZnodes(t)
	z.broker(1)
	open(t, "zookeeper.connect="+z.connect, "request.timeout.ms=1")
	open(t, "bootstrap.servers="+startFake(t, map[kmsg.Key]int16{kmsg.Metadata: 7}, nil).Addr, "socket.connection.setup.timeout.ms=9223372036854775807")
}

func TestALookupNeverNamesATopicToABrokerThatWouldCreateIt(t *testing.T) {
	for version := range int16(8) {
		b := startFake(t, map[kmsg.Key]int16{kmsg.Metadata: version}, nil)
		_, err := open(t, "bootstrap.servers="+b.Addr).Partitions(testenv.Context(t), "gone")
		wantError(t, err, kerr.UnknownTopicOrPartition, "gone")
		for _, request := range fakebroker.Seen[*kmsg.MetadataRequest](b) {
			if request.Version != version || request.AllowAutoTopicCreation || version < 4 && len(request.Topics) > 0 {
				t.Errorf("a broker of v%d was sent %+v", version, request)
			}
		}
	}
}

func TestOffsetsNeverGoToZooKeeperByAccident(t *testing.T) {
	b := startFake(t, map[kmsg.Key]int16{kmsg.Metadata: 0, kmsg.FindCoordinator: 0, kmsg.OffsetCommit: 0, kmsg.OffsetFetch: 0}, hang)
	cluster, ctx := open(t, "bootstrap.servers="+b.Addr), testenv.Context(t)
	err := cluster.CommitOffsets(ctx, "g", route.NoMember, map[kafka.TopicPartition]route.Committed{partition("t", 0): {}})
	wantError(t, err, kerr.UnsupportedVersion, "OffsetCommit")
	_, err = cluster.FetchOffsets(ctx, "g", nil, route.ReadUncommitted)
	wantError(t, err, kerr.UnsupportedVersion, "OffsetFetch")
}

func TestACommitRetriesOnlyWhatMayYetSucceed(t *testing.T) {
	for version := int16(1); version <= 7; version++ {
		var tries atomic.Int32
		b := startFake(t, map[kmsg.Key]int16{kmsg.Metadata: 7, kmsg.FindCoordinator: 1, kmsg.OffsetCommit: version}, func(fakebroker.Call) kmsg.Response {
			answers := []kmsg.OffsetCommitResponseTopicPartition{{Partition: 0}, {Partition: 1, ErrorCode: kerr.OffsetMetadataTooLarge.Code}, {Partition: 2}}
			if tries.Add(1) == 1 {
				answers[2].ErrorCode = kerr.NotCoordinator.Code
			}
			return &kmsg.OffsetCommitResponse{Topics: []kmsg.OffsetCommitResponseTopic{{Topic: "t", Partitions: answers}}}
		})
		offsets := map[kafka.TopicPartition]route.Committed{partition("t", 0): {}, partition("t", 1): {}, partition("t", 2): {Offset: 40}, partition("t", 3): {}}
		err := open(t, "bootstrap.servers="+b.Addr).CommitOffsets(testenv.Context(t), "g", route.NoMember, offsets)
		failed, _ := errors.AsType[route.PartitionErrors](err)
		wantError(t, failed[partition("t", 1)], kerr.OffsetMetadataTooLarge, "")
		wantError(t, failed[partition("t", 3)], nil, "left the partition out")

		// The defaults are the values that mean "the broker decides"; sarama's zero values do not.
		again, want := fakebroker.Seen[*kmsg.OffsetCommitRequest](b)[1], kmsg.NewOffsetCommitRequestTopicPartition()
		want.Partition, want.Offset, want.Metadata = 2, 40, new("")
		diff := cmp.Diff([]kmsg.OffsetCommitRequestTopicPartition{want}, again.Topics[0].Partitions, cmp.Comparer(func(_, _ kmsg.Tags) bool { return true }))
		if lookups := len(fakebroker.Seen[*kmsg.FindCoordinatorRequest](b)); diff != "" || len(failed) != 2 || lookups != 2 || again.Generation != -1 || again.RetentionTimeMillis != -1 {
			t.Errorf("v%d: %d lookups, failed %v, sent %+v\n%s", version, lookups, failed, again, diff)
		}
	}
}

func TestRetryKeepsTheCauseWhenTimeRunsOut(t *testing.T) {
	cluster := open(t, "bootstrap.servers="+startFake(t, map[kmsg.Key]int16{kmsg.Metadata: 7}, nil).Addr)
	ctx, cancel := context.WithCancel(testenv.Context(t))
	answers := []error{kerr.CoordinatorLoadInProgress, context.Canceled}
	err := cluster.Retry(ctx, func() (err error) {
		if err, answers = answers[0], answers[1:]; len(answers) == 0 {
			cancel()
		}
		return err
	})
	wantError(t, err, context.Canceled, "COORDINATOR_LOAD_IN_PROGRESS")
}

func TestAWaitingFetchDelaysNothingAndEndsWithItsBroker(t *testing.T) {
	waiting := make(chan struct{})
	b := startFake(t, map[kmsg.Key]int16{kmsg.Fetch: 0, kmsg.Heartbeat: 0}, func(call fakebroker.Call) kmsg.Response {
		if _, isFetch := call.Request.(*kmsg.FetchRequest); isFetch {
			close(waiting)
			return hang(call)
		}
		return call.Request.ResponseKind()
	})
	z := newZnodes(t)
	z.put("/brokers/ids/1", fmt.Sprintf(`{"version":1,"host":%q,"port":%d}`, b.Host, b.Port))
	cluster, ctx := open(t, "zookeeper.connect="+z.connect, "request.timeout.ms=3600000"), testenv.Context(t)
	fetched := make(chan error)
	go func() {
		fetched <- cluster.OnAnyBroker(ctx, func(conn *route.Conn) error {
			_, err := route.Ask[*kmsg.FetchResponse](ctx, conn, kmsg.NewPtrFetchRequest(), 0)
			return err
		})
	}()
	<-waiting
	testenv.Must(t, cluster.OnAnyBroker(ctx, func(conn *route.Conn) error {
		_, err := route.Ask[*kmsg.HeartbeatResponse](ctx, conn, kmsg.NewPtrHeartbeatRequest(), 4)
		return err
	}))
	z.remove("/brokers/ids/1")
	if err := <-fetched; !errors.Is(err, wire.ErrConnection) || ctx.Err() != nil {
		t.Errorf("the fetch ended with %v", err)
	}
}

func TestAMalformedAnswerIsAnErrorAndNotAPanic(t *testing.T) {
	b := fakebroker.Start(t, func(call fakebroker.Call) kmsg.Response {
		if _, is := call.Request.(*kmsg.ApiVersionsRequest); is {
			return fakebroker.Versions(map[kmsg.Key]int16{kmsg.ListOffsets: 0})
		}
		_ = fakebroker.WriteFrame(call.Conn, slices.Concat([]byte{0, 0, 0, 0}, []byte{0, 0, 0, 1, 0, 1, 't', 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff}))
		return nil
	})
	conn, err := route.Dial(testenv.Context(t), wire.Dialer{ClientID: "c"}, route.Broker{Addr: b.Addr}, testenv.Patience)
	testenv.Must(t, err)
	defer conn.Close()
	_, err = conn.ListOffsets(testenv.Context(t), route.OffsetsRequest{})
	if wantError(t, err, nil, "decod"); route.Retriable(err) {
		t.Errorf("%v would be retried", err)
	}
}
