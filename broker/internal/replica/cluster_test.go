package replica_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

var ledger = kafka.TopicPartition{Topic: "ledger"}

// trio is three brokers that share one partition.
type trio struct {
	*testcluster.Cluster
	t                     *testing.T
	leader, second, third int32
}

func startTrio(t *testing.T, topicConfig map[string]string) *trio {
	return startTrioNeeding(t, "1", topicConfig)
}

func startTrioNeeding(t *testing.T, minISR string, topicConfig map[string]string) *trio {
	t.Parallel()
	// No test outlasts these times, so none passes if failover waits for one of them.
	const hour = "3600000"
	c := &trio{t: t, Cluster: testcluster.Start(t, 3, map[string]string{
		"replica.fetch.wait.max.ms": hour, "replica.fetch.backoff.ms": hour, "replica.lag.time.max.ms": hour,
		"auto.leader.rebalance.enable": "false", "min.insync.replicas": minISR,
	})}
	c.CreateTopic(ledger.Topic, 1, 3, topicConfig)
	c.leader = c.Leader(ledger.Topic, 0)
	c.second, c.third = c.leader%3+1, (c.leader+1)%3+1
	return c
}

// produce sends the values in one batch, with acks=all.
func (c *trio) produce(values ...string) {
	c.t.Helper()
	client, ctx := c.Client(kgo.ManualFlushing(), kgo.UnknownTopicRetries(-1)), testenv.Context(c.t)
	defer client.Close()
	var results kgo.FirstErrPromise
	for _, value := range values {
		client.Produce(ctx, &kgo.Record{Topic: ledger.Topic, Value: []byte(value)}, results.Promise())
	}
	testenv.Must(c.t, client.Flush(ctx))
	testenv.Must(c.t, results.Err())
}

func (c *trio) wantLog(want ...string) {
	c.t.Helper()
	client, ctx := c.Client(kgo.ConsumeTopics(ledger.Topic)), testenv.Context(c.t)
	defer client.Close()
	var got []string
	for len(got) < len(want) {
		fetches := client.PollFetches(ctx)
		testenv.Must(c.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("the log holds %q, want %q", got, want)
	}
}

func (c *trio) awaitISR(want ...int32) (state zkmeta.PartitionState) {
	c.t.Helper()
	slices.Sort(want)
	testenv.Eventually(c.t, fmt.Sprint("the ISR ", want), func() (err error) {
		if state, err = c.ZK.PartitionState(c.t.Context(), ledger); err == nil && !slices.Equal(slices.Sorted(slices.Values(state.ISR)), want) {
			return fmt.Errorf("the state is %+v", state)
		}
		return err
	})
	return state
}

// leaveOnly stops the other two brokers without warning.
func (c *trio) leaveOnly(survivor int32) {
	c.Abort(survivor%3 + 1)
	c.Abort((survivor+1)%3 + 1)
}

func TestLastBrokerOfThreeStaysReadableAndWritable(t *testing.T) {
	c := startTrio(t, nil)
	c.produce("before")
	c.leaveOnly(c.third)
	c.produce("after")
	c.wantLog("before", "after")
}

func TestNewPartitionDoesNotWaitBehindAHeldFetch(t *testing.T) {
	c := startTrio(t, nil)
	c.produce("a")
	c.CreateTopic("later", 3, 3, nil)
	client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for partition := range int32(3) {
		testenv.Must(t, client.ProduceSync(testenv.Context(t), &kgo.Record{Topic: "later", Partition: partition}).FirstErr())
	}
}

func TestSeveralFetchersShareALeadersPartitions(t *testing.T) {
	t.Parallel()
	const partitions = 12
	c := testcluster.Start(t, 3, map[string]string{"num.replica.fetchers": "3", "replica.lag.time.max.ms": "3600000"})
	c.CreateTopic("wide", partitions, 3, nil)
	client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	for _, fault := range []func(){func() {}, func() { c.Stop(2) }, func() { c.Restart(2); c.Stop(1) }} {
		fault()
		for partition := range int32(partitions) { // Each waits for the followers.
			testenv.Must(t, client.ProduceSync(testenv.Context(t), &kgo.Record{Topic: "wide", Partition: partition}).FirstErr())
		}
	}
}

func TestBrokerBackWithAnEmptyDiskDoesNotLeadEvenAsLastOfTheISR(t *testing.T) {
	c := startTrioNeeding(t, "2", nil)
	c.produce("a", "b")
	c.leaveOnly(c.leader)
	c.awaitISR(c.leader)
	c.Abort(c.leader)
	testenv.Must(t, os.RemoveAll(c.LogDir(c.leader)))

	c.Restart(c.leader)
	c.Restart(c.second)
	if state := c.awaitISR(c.leader); state.Leader != zkmeta.NoLeader {
		t.Fatalf("the state is %+v", state)
	}
	c.Restart(c.third)
	if state := c.awaitISR(1, 2, 3); state.Leader == c.leader {
		t.Fatalf("the emptied broker leads: %+v", state)
	}
	c.leaveOnly(c.leader)
	c.wantLog("a", "b")
}

func TestUncleanElectionMakesFollowersCutCommittedRecords(t *testing.T) {
	c := startTrio(t, map[string]string{"unclean.leader.election.enable": "true"})
	c.produce("kept")
	c.leaveOnly(c.leader)
	c.produce("lost")
	c.Abort(c.leader)
	c.Restart(c.second)
	c.produce("new")
	c.Restart(c.leader)
	c.awaitISR(c.leader, c.second)
	c.Abort(c.second)
	c.wantLog("kept", "new")
}

func TestFollowerBehindTheLogStartBeginsAgainThere(t *testing.T) {
	c := startTrio(t, nil)
	c.Abort(c.third)
	c.produce("a")
	c.produce("b", "c")
	var insideABatch kadm.Offsets
	insideABatch.AddOffset(ledger.Topic, 0, 2, -1)
	deleted, err := kadm.NewClient(c.Client()).DeleteRecords(testenv.Context(t), insideABatch)
	testenv.Must(t, err)
	testenv.Must(t, deleted.Error())

	c.Restart(c.third)
	c.awaitISR(1, 2, 3)
	c.leaveOnly(c.third)
	c.produce("d")
	c.wantLog("c", "d")
}

func TestUnknownProducerIsAcceptedAndRememberedByTheNextLeader(t *testing.T) {
	c := startTrio(t, nil)
	var builder record.Builder
	builder.Add(time.Now().UnixMilli(), nil, []byte("once"), nil)
	batch, err := builder.Finish(record.None)
	testenv.Must(t, err)
	batch.SetProducer(4711, 0, 7)
	for _, id := range []int32{c.leader, c.third} {
		testenv.Eventually(t, "an answer from the leader", func() error { return produceAt(t.Context(), c.Addr(id), batch) })
		c.leaveOnly(c.third)
	}
	c.produce("next")
	c.wantLog("once", "next")
}

func produceAt(ctx context.Context, addr string, batch []byte) error {
	conn, err := wire.Dialer{}.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: ledger.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
	var response kmsg.ProduceResponse
	if err := conn.RoundTrip(ctx, request, &response); err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func TestZooKeeperComingBackEmptyCostsNoLog(t *testing.T) {
	t.Parallel()
	zooKeeperConfig := keeper.Config{Listen: testenv.FreeAddr(t), InMemory: true}
	zooKeeper, err := keeper.Start(zooKeeperConfig)
	testenv.Must(t, err)
	testenv.Cleanup(t, func() error { return zooKeeper.Close() })
	dir, addr, ctx := t.TempDir(), testenv.FreeAddr(t), testenv.Context(t)
	config, err := broker.NewConfig(map[string]string{
		"broker.id": "1", "listeners": "PLAINTEXT://" + addr, "log.dirs": dir,
		"zookeeper.connect": zooKeeper.Addr(), "zookeeper.session.timeout.ms": "1000",
	})
	testenv.Must(t, err)
	logger, logged := logrus.New(), new(testenv.Buffer)
	logger.SetOutput(logged)
	running, err := broker.Start(ctx, config, logger)
	testenv.Must(t, err)
	client, err := kgo.NewClient(append(testenv.ImpatientClient(addr), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1))...)
	testenv.Must(t, err)
	defer client.Close()
	testenv.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: ledger.Topic, Value: []byte("precious")}).FirstErr())
	before := segments(t, dir)

	testenv.Must(t, zooKeeper.Close())
	zooKeeper, err = keeper.Start(zooKeeperConfig)
	testenv.Must(t, err)
	explains := func(text string) error {
		if !strings.Contains(text, "is empty") || !strings.Contains(text, "restore it") {
			return fmt.Errorf("this does not say what happened and how to recover: %s", text)
		}
		return nil
	}
	testenv.Eventually(t, "the running broker's complaint", func() error { return explains(logged.String()) })
	testenv.Must(t, running.Stop(ctx))
	_, err = broker.Start(ctx, config, logger)
	testenv.Must(t, explains(fmt.Sprint(err)))
	if after := segments(t, dir); len(before) != 1 || !maps.Equal(before, after) {
		t.Errorf("the segments were %q, and are %q", before, after)
	}
}

func segments(t *testing.T, dir string) map[string]string {
	paths, err := fs.Glob(os.DirFS(dir), "*/*.log")
	testenv.Must(t, err)
	contents := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(filepath.Join(dir, path))
		testenv.Must(t, err)
		contents[path] = string(content)
	}
	return contents
}
