package topics_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type targets = map[kafka.TopicPartition][]int32

func tp(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: "t", Partition: partition}
}

// withoutController has brokers 1 to 3 registered, topic t, and nobody to act on requests.
func withoutController(t *testing.T) *zkmeta.Conn {
	ctx := testenv.Context(t)
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: zktest.Connect(t), ConnectTimeout: testenv.Patience})
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	_, err = conn.InitCluster(ctx, "")
	testenv.Must(t, err)
	for id := 1; id <= 3; id++ {
		testenv.Must(t, conn.Put(ctx, fmt.Sprintf("/brokers/ids/%d", id), []byte(`{"host":"localhost","port":1}`)))
	}
	_, err = topics.Create(ctx, conn, topics.Spec{Name: "t", Replicas: [][]int32{{1}, {2}, {9}}})
	testenv.Must(t, err)
	return conn
}

func expectError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestManySmallTopicsSpreadLikeOneLargeOne(t *testing.T) {
	var specs []topics.Spec
	for i := range 30 {
		specs = append(specs, topics.Spec{Name: fmt.Sprint("small", i), Partitions: 1, ReplicationFactor: 1})
	}
	specs = append(specs, topics.Spec{Name: "one-too-many", Partitions: topics.MaxPartitions, ReplicationFactor: 1})
	outcomes := topics.CreateAll(testenv.Context(t), withoutController(t), specs, topics.Options{})
	leads := map[int32]int{}
	for _, outcome := range outcomes[:30] {
		testenv.Must(t, outcome.Err)
		leads[outcome.Topic.Replicas[0][0]]++
	}
	if diff := cmp.Diff(map[int32]int{1: 10, 2: 10, 3: 10}, leads); diff != "" {
		t.Error(diff)
	}
	expectError(t, "past the limit of one call", outcomes[30].Err, kerr.PolicyViolation)
}

func TestReassignIsCheckedAndFollowed(t *testing.T) {
	ctx, conn := testenv.Context(t), withoutController(t)
	expectError(t, "nothing", topics.Reassign(ctx, conn, nil), kerr.InvalidRequest)
	expectError(t, "a missing partition", topics.Reassign(ctx, conn, targets{tp(3): {1}}), kerr.UnknownTopicOrPartition)
	expectError(t, "a broker that is down", topics.Reassign(ctx, conn, targets{tp(0): {9}}), kerr.InvalidReplicaAssignment)
	testenv.Must(t, topics.Reassign(ctx, conn, targets{tp(2): {9, 3}})) // It may stay where it is already.
	expectError(t, "a second request", topics.Reassign(ctx, conn, targets{tp(0): {3}}), kerr.ReassignmentInProgress)

	requested, _, err := roles.ReassignRequest(ctx, conn.Reader)
	testenv.Must(t, err)
	if diff := cmp.Diff(targets{tp(2): {9, 3}}, requested); diff != "" {
		t.Error(diff)
	}
}

func TestATopicMarkedForDeletionTakesNoOtherChange(t *testing.T) {
	ctx, conn := testenv.Context(t), withoutController(t)
	testenv.Must(t, topics.Delete(ctx, conn, "t"))
	testenv.Must(t, topics.Delete(ctx, conn, "t"))
	_, err := topics.Create(ctx, conn, topics.Spec{Name: "t", Partitions: 1, ReplicationFactor: 1})
	expectError(t, "create", err, kerr.TopicAlreadyExists)
	expectError(t, "grow", topics.AddPartitions(ctx, conn, "t", 4, nil, topics.Options{}), kerr.InvalidTopicException)
	expectError(t, "move", topics.Reassign(ctx, conn, targets{tp(0): {2}}), kerr.InvalidTopicException)
	expectError(t, "the offsets topic", topics.Delete(ctx, conn, kafka.OffsetsTopic), kerr.InvalidTopicException)
	expectError(t, "the transactions topic", topics.Delete(ctx, conn, kafka.TransactionsTopic), kerr.InvalidTopicException)
}

func TestASettingFromAnotherKafkaIsNoObstacle(t *testing.T) {
	ctx, conn := testenv.Context(t), withoutController(t)
	testenv.Must(t, conn.Put(ctx, "/config/topics/t", []byte(`{"version":1,"config":{"from.the.future":"1"}}`)))
	entity := zkmeta.TopicEntity("t")
	testenv.Must(t, topics.AlterConfig(ctx, conn, entity, map[string]string{"retention.ms": "1"}, nil))
	expectError(t, "changing it", topics.AlterConfig(ctx, conn, entity, map[string]string{"from.the.future": "2"}, nil), kerr.InvalidConfig)
	config, err := conn.Config(ctx, entity)
	testenv.Must(t, err)
	if diff := cmp.Diff(map[string]string{"from.the.future": "1", "retention.ms": "1"}, config); diff != "" {
		t.Error(diff)
	}
}

func TestTheDefaultLimitCountsThePartitionsInZooKeeper(t *testing.T) {
	if testing.Short() {
		t.Skip("it is large, and slow under the race detector")
	}
	ctx, conn := testenv.Context(t), withoutController(t)
	for i, left := 0, topics.DefaultMaxClusterPartitions-3; left > 0; i++ {
		count := min(left, topics.MaxPartitions)
		_, err := topics.Create(ctx, conn, topics.Spec{Name: fmt.Sprint("large", i), Partitions: int32(count), ReplicationFactor: 1})
		testenv.Must(t, err)
		left -= count
	}
	_, err := topics.Create(ctx, conn, topics.Spec{Name: "more", Partitions: 1, ReplicationFactor: 1})
	expectError(t, "create", err, kerr.PolicyViolation)
	expectError(t, "grow", topics.AddPartitions(ctx, conn, "t", 4, nil, topics.Options{}), kerr.PolicyViolation)
}

func TestEachOfManyDeletionsHasItsOwnOutcome(t *testing.T) {
	ctx, conn := testenv.Context(t), withoutController(t)
	ids := map[string]kafka.ID{}
	for _, name := range []string{"gone", "kept", "made-again", "waiting"} {
		topic, err := topics.Create(ctx, conn, topics.Spec{Name: name, Replicas: [][]int32{{1}}})
		testenv.Must(t, err)
		ids[name] = topic.ID
	}
	ids["made-again"], ids["zero"] = kafka.NewID(), kafka.ID{}
	testenv.Must(t, errors.Join(conn.DeleteTree(ctx, "/brokers/topics/gone"), topics.Delete(ctx, conn, "waiting")))
	awaited := make(chan map[string]error)
	go func() { awaited <- topics.AwaitAllDeleted(ctx, conn, ids) }()
	testenv.Must(t, errors.Join(conn.DeleteTree(ctx, "/brokers/topics/waiting"), conn.DeleteTree(ctx, "/admin/delete_topics/waiting")))
	outcomes := <-awaited
	expectError(t, "kept", outcomes["kept"], kerr.TopicDeletionDisabled)
	testenv.Must(t, errors.Join(outcomes["gone"], outcomes["made-again"], outcomes["waiting"], outcomes["zero"]))
}
