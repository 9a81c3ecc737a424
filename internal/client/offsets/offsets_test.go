package offsets_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/fakebroker"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func partitions(topic string, count int32) (all []kafka.TopicPartition) {
	for partition := range count {
		all = append(all, kafka.TopicPartition{Topic: topic, Partition: partition})
	}
	return all
}

func open(t *testing.T, bootstrap string) *route.Cluster {
	t.Helper()
	config := route.DefaultConfig()
	config.Bootstrap = []string{bootstrap}
	cluster, err := route.Open(testenv.Context(t), config)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// spell gives the results in order of partition: an offset, or a word for the state.
func spell(results offsets.Results) string {
	var words []string
	for _, tp := range kafka.Sorted(results) {
		result := results[tp]
		words = append(words, map[offsets.State]string{
			offsets.Unknown: "unknown", offsets.NoCommit: "none", offsets.Malformed: "malformed", offsets.Committed: fmt.Sprint(result.Offset),
		}[result.State])
	}
	return strings.Join(words, " ")
}

func TestEachZnodeHasItsOwnResult(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	const serialized = "\xac\xed\x00\x05t\x00\x02"
	for name, data := range map[string]string{
		"0": "0", "1": "-1", "2": "abc", "3": serialized + "40", "4": serialized + "-1", "5": serialized + "4", "6": "", "1-0": "7", "2-0": "8",
	} {
		zktest.Put(t, conn, "/consumers/g/offsets/t/"+name, data)
	}
	store, asked := offsets.ZooKeeper{Conn: conn}, partitions("t", 8)
	results := store.Read(ctx, "g", asked)
	testenv.WantEqual(t, "by name", spell(results), "0 none malformed 40 none malformed malformed none")
	testenv.WantErrorIs(t, results.Err(), zkmeta.ErrMalformed, `/consumers/g/offsets/t/2 holds "abc"`)

	testenv.Must(t, store.Delete(ctx, "g", asked[5:]))
	all, err := store.ReadAll(ctx, "g")
	testenv.Must(t, err)
	testenv.WantEqual(t, "all", spell(all), "malformed 0 none malformed 40 none")
	testenv.WantError(t, all[kafka.TopicPartition{Topic: "t", Partition: -1}].Err, "t/1-0", "t/2-0")

	conn.Close()
	testenv.WantEqual(t, "without a session", spell(store.Read(ctx, "g", asked[:2])), "unknown unknown")
}

func TestDualTakesTheLargerUnlessInDoubt(t *testing.T) {
	t.Parallel()
	ctx, asked := testenv.Context(t), partitions("t", 5)
	c := testcluster.Start(t, 1, nil)
	c.CreateTopic("t", 5, 1, nil)
	dual := offsets.Dual{ZooKeeper: offsets.ZooKeeper{Conn: c.ZK}, Kafka: offsets.Kafka{Cluster: open(t, c.Addr(1))}}
	testenv.Must(t, dual.Write(ctx, "g", offsets.Commits{asked[0]: {Offset: 5}, asked[1]: {Offset: 5}, asked[2]: {Offset: 5}}))
	for partition, data := range []string{"4", "6", "abc", "0"} {
		zktest.Put(t, c.ZK, fmt.Sprint("/consumers/g/offsets/t/", partition), data)
	}
	testenv.WantEqual(t, "offsets", spell(dual.Read(ctx, "g", asked)), "5 6 malformed 0 none")

	dual.ZooKeeper = offsets.ZooKeeper{Conn: c.ZK, MemberID: "gone"}
	testenv.WantErrorIs(t, dual.Write(ctx, "g", offsets.Commits{asked[0]: {Offset: 9}}), zkmeta.ErrFenced)
	testenv.WantEqual(t, "Kafka after a fenced write", spell(dual.Kafka.Read(ctx, "g", asked[:1])), "5")
}

func TestInspectingCreatesNothing(t *testing.T) {
	t.Parallel()
	ctx, asked := testenv.Context(t), partitions("t", 2)
	c := testcluster.Start(t, 1, nil)
	c.CreateTopic("t", 2, 1, nil)
	store := offsets.Inspect(open(t, c.Addr(1)))
	testenv.WantEqual(t, "offsets", spell(store.Read(ctx, "g", asked)), "none none")
	testenv.WantErrorIs(t, store.Delete(ctx, "g", asked), kerr.GroupIDNotFound)
	topics, err := c.ZK.Children(ctx, "/brokers/topics")
	testenv.Must(t, err)
	testenv.WantEqual(t, "topics", topics, []string{"t"})

	testenv.Must(t, store.Write(ctx, "g", offsets.Commits{asked[0]: {Offset: 1}, asked[1]: {Offset: 2}}))
	testenv.Must(t, store.Delete(ctx, "g", asked[:1]))
	testenv.WantEqual(t, "offsets", spell(store.Read(ctx, "g", asked)), "none 2")
}

// wantCommitInParts needs a topic t of 100 partitions, and a message.max.bytes of 1000.
func wantCommitInParts(t *testing.T, cluster *route.Cluster) {
	t.Helper()
	ctx, store, want := testenv.Context(t), offsets.Kafka{Cluster: cluster}, map[kafka.TopicPartition]int64{}
	for i, tp := range partitions("t", 100) {
		want[tp] = int64(i)
	}
	testenv.Must(t, store.Write(ctx, "large", offsets.At(want)))
	all, err := store.ReadAll(ctx, "large")
	testenv.Must(t, err)
	testenv.WantEqual(t, "offsets", all.Offsets(), want)
}

func TestALargeCommitGoesInParts(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, map[string]string{"message.max.bytes": "1000"})
	c.CreateTopic("t", 100, 1, nil)
	cluster := open(t, c.Addr(1))
	wantCommitInParts(t, cluster)

	asked := partitions("t", 3)
	commits := offsets.Commits{asked[0]: {}, asked[1]: {Metadata: strings.Repeat("m", 2000)}, asked[2]: {}}
	err := offsets.Kafka{Cluster: cluster}.Write(testenv.Context(t), "g", commits)
	testenv.Must(t, offsets.ErrorOf(err, asked[0]))
	testenv.WantErrorIs(t, offsets.ErrorOf(err, asked[1]), kerr.InvalidCommitOffsetSize)
}

// The broker answers as Kafka does to a user who may read only topic t and the group.
func TestAHiddenOffsetsTopicIsNotAnAbsentOne(t *testing.T) {
	t.Parallel()
	for release, metadata := range map[string]int16{"0.11": 4, "1.0": 5} {
		b := fakebroker.Start(t, nil)
		b.Handle(func(call fakebroker.Call) kmsg.Response {
			switch call.Request.(type) {
			case *kmsg.ApiVersionsRequest:
				return fakebroker.Versions(map[kmsg.Key]int16{kmsg.Metadata: metadata, kmsg.FindCoordinator: 1, kmsg.ListGroups: 1, kmsg.ListOffsets: 2, kmsg.OffsetFetch: 3})
			case *kmsg.MetadataRequest:
				return &kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1, Host: b.Host, Port: b.Port}}}
			case *kmsg.ListGroupsRequest:
				return &kmsg.ListGroupsResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
			case *kmsg.ListOffsetsRequest:
				code := map[string]*kerr.Error{"0.11": kerr.UnknownTopicOrPartition, "1.0": kerr.TopicAuthorizationFailed}[release].Code
				return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{Topic: kafka.OffsetsTopic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: code}}}}}
			case *kmsg.FindCoordinatorRequest:
				return &kmsg.FindCoordinatorResponse{NodeID: 1, Host: b.Host, Port: b.Port}
			}
			return &kmsg.OffsetFetchResponse{Topics: []kmsg.OffsetFetchResponseTopic{
				{Topic: "t", Partitions: []kmsg.OffsetFetchResponseTopicPartition{{Offset: 90}}},
				{Topic: "u", Partitions: []kmsg.OffsetFetchResponseTopicPartition{{Offset: -1, ErrorCode: kerr.TopicAuthorizationFailed.Code}}},
			}}
		})
		results := offsets.Inspect(open(t, b.Addr)).Read(testenv.Context(t), "g", slices.Concat(partitions("t", 1), partitions("u", 1)))
		testenv.WantEqual(t, release, spell(results), "90 unknown")
	}
}
