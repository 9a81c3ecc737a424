package main

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

func TestRebuildingLostZnodesKeepsRecordsAndOffsets(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 2, map[string]string{"offsets.topic.num.partitions": "3"})
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	produce := func(lines string) {
		t.Helper()
		mustProduce(t, lines, "--topic", "haha", "--producer-property", "enable.idempotence=true", "--zookeeper", cluster.ZooKeeper)
	}
	consume := func(count string) string {
		return mustGregor(t, "consume", "--bootstrap-server", strings.Join(cluster.Bootstrap(), ","),
			"--topic", "haha", "--group", "g", "--from-beginning", "--max-messages", count)
	}
	o.do("topics --create --topic haha --replica-assignment 1:2")
	o.do("topics --create --topic unused --replica-assignment 1,2,1")
	produce("a\nb\n")
	consume("1")
	cluster.Stop(1)
	produce("c\n") // Only broker 2 has it, so broker 2 must lead afterwards.
	cluster.Stop(2)

	both := "rebuild-zookeeper " + cluster.LogDir(1) + " " + cluster.LogDir(2)
	o.try(both+" --execute").wantFailure(t, exitFailed, "empty ZooKeeper")
	emptyZooKeeper(t, cluster)
	o.try("rebuild-zookeeper", cluster.LogDir(1)).wantFailure(t, exitFailed, "unused-1", "every broker")
	o.try("rebuild-zookeeper", t.TempDir()).wantFailure(t, exitFailed, "log.dirs")
	o.do(both, "brokers 1,2", "haha\tPartitionCount: 1\tReplicationFactor: 2", "Nothing was written")
	o.do(both + " --execute")

	cluster.Restart(1)
	cluster.Restart(2)
	produce("d\n")
	if got := consume("3"); got != "b\nc\nd\n" {
		t.Errorf("the group went on with %q", got)
	}
	o.await("topics --describe --under-replicated-partitions --output json", "[]\n")
	o.do("configs --describe --topic haha", "retention.ms=-1")
}

func TestRebuildingLostZnodesKeepsTransactions(t *testing.T) {
	t.Parallel()
	cluster, ctx := testcluster.Start(t, 1, loneCoordinator()), testenv.Context(t)
	o := operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	o.do("topics --create --topic t --partitions 1")
	begin := func(value string) *kgo.Client {
		producer := cluster.Client(kgo.TransactionalID("tx"))
		testenv.Must(t, producer.BeginTransaction())
		testenv.Must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr())
		return producer
	}
	for range 3 { // Each raises the coordinator's epoch, which the next must not fall below.
		cluster.Stop(1)
		cluster.Restart(1)
		testenv.Must(t, begin("before").EndTransaction(ctx, kgo.TryCommit))
	}
	begin("left open").Close()
	cluster.Stop(1)
	emptyZooKeeper(t, cluster)
	o.do("rebuild-zookeeper --execute " + cluster.LogDir(1))
	cluster.Restart(1)

	testenv.Must(t, begin("after").EndTransaction(ctx, kgo.TryCommit))
	testenv.WantEqual(t, "what is committed", o.do("consume --topic t --from-beginning --max-messages 4"), "before\nbefore\nbefore\nafter\n")
	o.do("configs --describe --topic __transaction_state", "cleanup.policy=compact", "unclean.leader.election.enable=false")
}

func emptyZooKeeper(t *testing.T, cluster *testcluster.Cluster) {
	top, err := cluster.ZK.Children(t.Context(), "/")
	testenv.Must(t, err)
	for _, name := range top {
		testenv.Must(t, cluster.ZK.DeleteTree(t.Context(), "/"+name))
	}
}
