package controller_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// cluster is real brokers, driven as users do: by znodes, and by franz-go's admin client.
type cluster struct {
	*testcluster.Cluster
	t *testing.T
}

func startCluster(t *testing.T, brokers int, settings map[string]string) cluster {
	t.Parallel()
	all := map[string]string{"auto.create.topics.enable": "false", "auto.leader.rebalance.enable": "false"}
	maps.Copy(all, settings)
	return cluster{testcluster.Start(t, brokers, all), t}
}

func (c cluster) admin() *kadm.Client { return kadm.NewClient(c.Client()) }

func (c cluster) put(path, data string) {
	c.t.Helper()
	testenv.Must(c.t, c.ZK.Put(testenv.Context(c.t), path, []byte(data)))
}

func (c cluster) awaitGone(path string) {
	c.t.Helper()
	testenv.Eventually(c.t, path+" to go", func() error {
		if _, err := c.ZK.Stat(testenv.Context(c.t), path); !errors.Is(err, zkmeta.ErrNoNode) {
			return fmt.Errorf("it is there, or %w", err)
		}
		return nil
	})
}

// await waits until Metadata gives a partition as in "leader 1, isr [1 2], replicas [2 1]". The ISR is sorted.
func (c cluster) await(tp kafka.TopicPartition, want string) {
	c.t.Helper()
	client := c.Client()
	defer client.Close()
	testenv.Eventually(c.t, fmt.Sprintf("%s to have %s", tp, want), func() error {
		metadata, err := kadm.NewClient(client).Metadata(testenv.Context(c.t), tp.Topic)
		p := metadata.Topics[tp.Topic].Partitions[tp.Partition]
		if got := fmt.Sprintf("leader %d, isr %v, replicas %v", p.Leader, slices.Sorted(slices.Values(p.ISR)), p.Replicas); err == nil && got != want {
			return errors.New(got)
		}
		return err
	})
}

// awaitHolders waits until exactly these of the brokers have a directory for the partition.
func (c cluster) awaitHolders(tp kafka.TopicPartition, brokers int32, want ...int32) {
	c.t.Helper()
	testenv.Eventually(c.t, fmt.Sprintf("%s to be on %v", tp, want), func() error {
		var holders []int32
		for id := int32(1); id <= brokers; id++ {
			dirs, _ := filepath.Glob(filepath.Join(c.LogDir(id), tp.String()+"*"))
			setAside, _ := filepath.Glob(filepath.Join(c.LogDir(id), "*", tp.String()+"*"))
			if len(dirs)+len(setAside) > 0 {
				holders = append(holders, id)
			}
		}
		if !slices.Equal(holders, want) {
			return fmt.Errorf("it is on %v", holders)
		}
		return nil
	})
}

// produce writes the numbers from first up to but not including end, with acks=all.
func (c cluster) produce(tp kafka.TopicPartition, first, end int) {
	c.t.Helper()
	client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	defer client.Close()
	var records []*kgo.Record
	for i := first; i < end; i++ {
		records = append(records, &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Value: []byte(strconv.Itoa(i))})
	}
	testenv.Must(c.t, client.ProduceSync(testenv.Context(c.t), records...).FirstErr())
}

// expectRecords checks that a partition starts with the numbers below end, each at its own offset.
func (c cluster) expectRecords(tp kafka.TopicPartition, end int64) {
	c.t.Helper()
	client := c.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{tp.Topic: {tp.Partition: kgo.NewOffset().At(0)}}))
	defer client.Close()
	for ctx, next := testenv.Context(c.t), int64(0); next < end; {
		fetches := client.PollFetches(ctx)
		testenv.Must(c.t, ctx.Err())
		for _, record := range fetches.Records() {
			if record.Offset != next || string(record.Value) != strconv.FormatInt(next, 10) {
				c.t.Fatalf("got %q at offset %d; want %d", record.Value, record.Offset, next)
			}
			next++
		}
	}
}

func (c cluster) topicID(name string) kafka.ID {
	c.t.Helper()
	topic, err := c.ZK.Topic(testenv.Context(c.t), name)
	testenv.Must(c.t, err)
	return topic.ID
}

func (c cluster) controller() (id int32) {
	c.t.Helper()
	testenv.Eventually(c.t, "a controller", func() (err error) {
		if id, err = c.ZK.Controller(testenv.Context(c.t)); err == nil && id < 0 {
			return errors.New("there is none")
		}
		return err
	})
	return id
}

func TestATopicsLifeThroughZnodesAlone(t *testing.T) {
	c := startCluster(t, 4, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,3]}}`)
	c.produce(t0, 0, 10)
	id := c.topicID("t")

	// Kafka 0.8's tool adds a partition by writing the whole znode, without the id.
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,3],"1":[1]}}`)
	c.await(tp("t", 1), "leader 1, isr [1], replicas [1]")
	expect(t, "id", c.topicID("t"), id)

	c.Restart(2)
	c.await(t0, "leader 3, isr [2 3], replicas [2 3]")
	c.put("/admin/preferred_replica_election", `{"version":1,"partitions":[{"topic":"t","partition":0},{"topic":"gone","partition":0}]}`)
	c.awaitGone("/admin/preferred_replica_election")
	c.await(t0, "leader 2, isr [2 3], replicas [2 3]")

	c.put("/admin/reassign_partitions", `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[4,1]},{"topic":"t","partition":7,"replicas":[1]}]}`)
	c.produce(t0, 10, 20)
	c.awaitGone("/admin/reassign_partitions")
	c.await(t0, "leader 4, isr [1 4], replicas [4 1]")
	c.awaitHolders(t0, 4, 1, 4)
	c.expectRecords(t0, 20)

	c.put("/admin/delete_topics/t", "")
	c.awaitGone("/admin/delete_topics/t")
	c.awaitGone("/brokers/topics/t")
	c.awaitHolders(t0, 4)
}

func TestTheControllerAndItsPartitionsFailOver(t *testing.T) {
	c := startCluster(t, 3, map[string]string{"min.insync.replicas": "1"})
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2,3]}}`)
	c.produce(t0, 0, 10)
	expect(t, "controller", c.controller(), 1)
	c.Abort(1)
	c.await(t0, "leader 2, isr [2 3], replicas [1 2 3]")
	c.Abort(2)
	c.produce(t0, 10, 20)
	c.await(t0, "leader 3, isr [3], replicas [1 2 3]")
	c.expectRecords(t0, 20)
}

func TestAStoppingBrokerHandsOverBeforeItUnregisters(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,1,3]}}`)
	c.produce(t0, 0, 1)
	for _, id := range []int32{2, 1} { // another broker, then the controller
		c.Stop(id)
		ctx := testenv.Context(t)
		state, err := c.ZK.PartitionState(ctx, t0)
		testenv.Must(t, err)
		c.awaitGone(fmt.Sprintf("/brokers/ids/%d", id))
		registrations, err := c.ZK.Stat(ctx, "/brokers/ids")
		testenv.Must(t, err)
		if slices.Contains(state.ISR, id) || state.Zxid > registrations.Pzxid {
			t.Errorf("broker %d left at zxid %d, and the state is %+v", id, registrations.Pzxid, state)
		}
	}
}

func TestLeadershipReturnsByItself(t *testing.T) {
	c := startCluster(t, 2, map[string]string{"auto.leader.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1"})
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,1]}}`)
	c.produce(t0, 0, 1)
	c.Stop(2)
	c.await(t0, "leader 1, isr [1], replicas [2 1]")
	c.Restart(2)
	c.await(t0, "leader 2, isr [1 2], replicas [2 1]")
}

func TestDeletionWhileAReplicaIsDown(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2,3],"1":[3]}}`)
	c.produce(t0, 100, 110)
	c.Stop(3)
	deleted, err := c.admin().DeleteTopic(testenv.Context(t), "t")
	testenv.Must(t, errors.Join(err, deleted.Err))
	c.awaitHolders(t0, 3, 3)

	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,3]}}`)
	c.produce(t0, 0, 3)
	c.Stop(1) // The controller that did the deletion.
	c.Restart(3)
	c.await(t0, "leader 2, isr [2 3], replicas [2 3]")
	c.awaitHolders(tp("t", 1), 3)
	c.Stop(2)
	c.expectRecords(t0, 3)
}

func TestTheLastOfTheISRReturnsWithAnEmptyDisk(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[1,2,3]}}`)
	c.produce(t0, 0, 10)
	c.Stop(2)
	c.produce(t0, 10, 20)
	c.Stop(3)
	c.Stop(1)
	testenv.Must(t, os.RemoveAll(c.LogDir(1)))
	c.Restart(1)
	c.Restart(2)
	c.await(t0, "leader -1, isr [1], replicas [1 2 3]")
	c.Restart(3)
	c.await(t0, "leader 3, isr [1 2 3], replicas [1 2 3]")
	c.expectRecords(t0, 20)
}

func TestUncleanElectionByRequestAndBySetting(t *testing.T) {
	c := startCluster(t, 3, nil)
	ctx := testenv.Context(t)
	for _, name := range []string{"asked", "allowed", "safe"} {
		c.put("/brokers/topics/"+name, `{"version":1,"partitions":{"0":[2,3]}}`)
		c.produce(tp(name, 0), 0, 1)
	}
	c.Stop(3)
	c.Stop(2)
	c.Restart(3)

	elected, err := c.admin().ElectLeaders(ctx, kadm.ElectLiveReplica, kadm.TopicsSet{"asked": {0: {}}})
	testenv.Must(t, errors.Join(err, elected["asked"][0].Err))
	testenv.Must(t, topics.AlterConfig(ctx, c.ZK, zkmeta.TopicEntity("allowed"), map[string]string{"unclean.leader.election.enable": "true"}, nil))
	c.await(tp("asked", 0), "leader 3, isr [3], replicas [2 3]")
	c.await(tp("allowed", 0), "leader 3, isr [3], replicas [2 3]")
	c.await(tp("safe", 0), "leader -1, isr [2], replicas [2 3]")
}

func TestMalformedZnodesStopNothingAndCostNoData(t *testing.T) {
	c := startCluster(t, 2, nil)
	const assignment = `{"version":1,"partitions":{"0":[2]}}`
	spoiled := tp("spoiled", 0)
	for _, name := range []string{"t", "spoiled"} {
		c.put("/brokers/topics/"+name, assignment)
		c.produce(tp(name, 0), 0, 5)
	}
	const statePath = "/brokers/topics/t/partitions/0/state"
	state, _, err := c.ZK.Get(testenv.Context(t), statePath)
	testenv.Must(t, err)
	c.Stop(2)
	c.Stop(1)
	for _, path := range []string{
		statePath, "/brokers/topics/spoiled", "/brokers/topics/never", "/brokers/topics/bad name", "/brokers/ids/9", "/brokers/ids/x",
		"/admin/reassign_partitions", "/admin/preferred_replica_election", "/admin/delete_topics/missing", "/admin/gregor_deleted_topics/x",
		"/admin/gregor_orders/x", "/isr_change_notification/x", "/log_dir_event_notification/x", "/config/topics/new", "/config/changes/config_change_0000000099",
	} {
		c.put(path, `{"version":`)
	}
	c.Restart(1)
	c.Restart(2)

	c.put("/brokers/topics/new", assignment)
	c.produce(tp("new", 0), 0, 1)
	c.put("/admin/delete_topics/never", "")
	for _, path := range []string{"/admin/reassign_partitions", "/admin/preferred_replica_election", "/admin/delete_topics/missing", "/isr_change_notification/x", "/brokers/topics/never"} {
		c.awaitGone(path)
	}

	c.put(statePath, string(state))
	c.put("/brokers/topics/spoiled", assignment)
	c.expectRecords(t0, 5)
	c.expectRecords(spoiled, 5)
	expect(t, "the controller never resigned", c.controllerEpoch(), 2)
}

func (c cluster) controllerEpoch() int32 {
	epoch, err := c.ZK.ControllerEpoch(testenv.Context(c.t))
	testenv.Must(c.t, err)
	return epoch
}

// addBehindProxy starts a broker whose link to ZooKeeper can be cut.
func (c cluster) addBehindProxy(sessionTimeoutMs string) *testenv.Proxy {
	addr, chroot, _ := strings.Cut(c.ZooKeeper, "/")
	proxy := testenv.NewProxy(c.t, addr)
	c.Add(map[string]string{"zookeeper.connect": proxy.Addr() + "/" + chroot, "zookeeper.session.timeout.ms": sessionTimeoutMs})
	return proxy
}

func TestABrokerRestartsInsideItsSessionTimeout(t *testing.T) {
	c := startCluster(t, 1, nil)
	proxy := c.addBehindProxy("3000")
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,1]}}`)
	c.produce(t0, 0, 5)

	proxy.Cut() // So it cannot end its session, as in a crash.
	c.Abort(2)
	proxy.Heal()
	c.Restart(2)
	c.await(t0, "leader 1, isr [1 2], replicas [2 1]")
	c.expectRecords(t0, 5)
}

// The controller keeps its session, but hears nothing of its successor or of what that one does.
func TestAPausedControllersWritesTakeNoEffect(t *testing.T) {
	c := startCluster(t, 0, nil)
	proxy := c.addBehindProxy("18000")
	c.Add(nil)
	c.Add(nil)
	c.put("/brokers/topics/t", `{"version":1,"partitions":{"0":[2,3]}}`)
	c.produce(t0, 0, 5)

	proxy.Stall()
	testenv.Must(t, c.ZK.DeleteTree(testenv.Context(t), "/controller"))
	successor := c.controller()
	c.put("/admin/reassign_partitions", `{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[3]}]}`)
	c.await(t0, "leader 3, isr [3], replicas [3]")
	before, err := c.ZK.PartitionState(testenv.Context(t), t0)
	testenv.Must(t, err)

	proxy.Heal()
	c.CreateTopic("later", 3, 3, nil)
	after, err := c.ZK.PartitionState(testenv.Context(t), t0)
	testenv.Must(t, err)
	expect(t, "state", after, before)
	expect(t, "controller and epoch", []int32{c.controller(), c.controllerEpoch()}, []int32{successor, 2})
	c.expectRecords(t0, 5)
}
