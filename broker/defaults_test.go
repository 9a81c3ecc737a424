package broker_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
)

// startPeer starts another broker of b's cluster.
func (b lone) startPeer(t testing.TB, id int) lone {
	t.Helper()
	return startLone(t, with(b.settings, values{"broker.id": strconv.Itoa(id), "log.dirs": t.TempDir()}))
}

func (b lone) admin(t testing.TB) *kadm.Client {
	return kadm.NewClient(testenv.NewClient(t, []string{b.Addr()}))
}

// awaitReplicas waits until each partition of a topic has so many replicas, and so many in sync.
func (r *raw) awaitReplicas(topic string, replicas, inSync int) {
	r.t.Helper()
	testenv.Eventually(r.t, "the replicas of "+topic, func() error {
		described := ask[*kmsg.MetadataResponse](r, metadataRequest(topic), 1).Topics[0]
		for _, p := range described.Partitions {
			if len(p.Replicas) != replicas || len(p.ISR) != inSync {
				return fmt.Errorf("partition %d is on %v, with %v in sync; want %d and %d", p.Partition, p.Replicas, p.ISR, replicas, inSync)
			}
		}
		return kerr.ErrorForCode(described.ErrorCode)
	})
}

func (r *raw) acksAll(topic string) int16 {
	return r.tryProduce(produceRequest(topic, 0, -1, recordsFor(9, "x")), 9).ErrorCode
}

func TestANewTopicGetsAReplicaOnEachBrokerUpToThree(t *testing.T) {
	first := startLone(t, nil)
	r, admin := dialRaw(t, first.Addr()), first.admin(t)
	for i, want := range []int{1, 2, 3, 3} {
		if i > 0 {
			first.startPeer(t, i+1)
		}
		created, err := admin.CreateTopic(t.Context(), 1, -1, nil, fmt.Sprint("asked", i))
		testenv.Must(t, err)
		if int(created.ReplicationFactor) != want {
			t.Fatalf("%d brokers gave %d replicas, want %d", i+1, created.ReplicationFactor, want)
		}
		auto := fmt.Sprint("auto", i)
		r.create(auto).awaitReplicas(auto, want, want)
	}
}

func TestTopicsGrowOntoBrokersThatStartLate(t *testing.T) {
	first := startLone(t, values{"group.initial.rebalance.delay.ms": "0"})
	r, admin := dialRaw(t, first.Addr()), first.admin(t)
	r.create("early").produce("early", 9, "x")
	_, err := admin.CreateTopic(t.Context(), 1, 1, nil, "chosen")
	testenv.Must(t, err)
	var offsets kadm.Offsets
	offsets.AddOffset("early", 0, 1, -1)
	testenv.Must(t, admin.CommitAllOffsets(t.Context(), "g", offsets))

	second := first.startPeer(t, 2)
	r.awaitReplicas(kafka.OffsetsTopic, 2, 2)
	first.startPeer(t, 3)
	first.startPeer(t, 4)
	r.awaitReplicas(kafka.OffsetsTopic, 3, 3)
	r.awaitReplicas("early", 3, 3)
	r.awaitReplicas("chosen", 1, 1)

	testenv.Must(t, first.Stop(testenv.Context(t)))
	admin = second.admin(t)
	committed, err := admin.FetchOffsets(testenv.Context(t), "g")
	testenv.Must(t, err)
	ends, err := admin.ListEndOffsets(testenv.Context(t), "early")
	testenv.Must(t, err)
	if commit, end := committed["early"][0].At, ends["early"][0].Offset; commit != 1 || end != 1 {
		t.Errorf("without the first broker the commit is %d and the log ends at %d; want 1 and 1", commit, end)
	}
}

func TestThreeReplicasNeedTwoInSync(t *testing.T) {
	first := startLone(t, nil)
	others := []lone{first.startPeer(t, 2), first.startPeer(t, 3)}
	r, admin := dialRaw(t, first.Addr()), first.admin(t)
	for topic, replicas := range map[string][]int32{"three": {1, 2, 3}, "two": {1, 2}, "lax": {1, 2, 3}} {
		asked := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
		asked.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
		if topic == "lax" {
			asked.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("1")}}
		}
		request := &kmsg.CreateTopicsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{asked}}
		expectCode(t, topic, ask[*kmsg.CreateTopicsResponse](r, request, 5).Topics[0].ErrorCode, nil)
	}
	testenv.Must(t, others[1].Stop(testenv.Context(t)))
	expectCode(t, "two of three", r.acksAll("three"), nil)
	testenv.Must(t, others[0].Stop(testenv.Context(t)))
	r.awaitReplicas("three", 3, 1)
	expectCode(t, "one of three", r.acksAll("three"), kerr.NotEnoughReplicas)
	expectCode(t, "one of two", r.acksAll("two"), nil)
	expectCode(t, "one of three, by choice", r.acksAll("lax"), nil)

	for topic, want := range map[string]string{"three": "2", "two": "1", "lax": "1"} {
		described, err := admin.DescribeTopicConfigs(t.Context(), topic)
		testenv.Must(t, err)
		for _, config := range described[0].Configs {
			if config.Key == "min.insync.replicas" && config.MaybeValue() != want {
				t.Errorf("%s is described with min.insync.replicas=%q, want %s", topic, config.MaybeValue(), want)
			}
		}
	}
}

func TestMinInSyncReplicasIsHeldToTheReplicasThereAre(t *testing.T) {
	r := dialRaw(t, startLone(t, values{"min.insync.replicas": "2"}).Addr()).create("t")
	expectCode(t, "one replica", r.acksAll("t"), nil)
}

func TestLogDirsHasNoFallback(t *testing.T) {
	for _, settings := range []values{{}, {"log.dirs": " , "}} {
		_, err := broker.NewConfig(with(settings, values{"zookeeper.connect": "zk"}))
		testenv.WantError(t, err, "log.dirs is not set")
	}
}

func TestCreatedDirectoriesAreClosedToOtherUsers(t *testing.T) {
	top := filepath.Join(t.TempDir(), "data")
	dialRaw(t, startLone(t, values{"log.dirs": filepath.Join(top, "logs")}).Addr()).create("t").produce("t", 9, "x")
	testenv.Must(t, filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}
