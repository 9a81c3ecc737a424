package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
)

func TestASecondReassignmentLeavesTheFirstItsThrottle(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 2, nil)
	viaBrokers, o := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}, operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	viaBrokers.do("topics --create --topic haha --replica-assignment 1:2,2:1")
	// Broker 9 never comes, so the move never ends.
	testenv.Must(t, roles.RequestReassign(t.Context(), cluster.ZK, admin.Assignment{{Topic: "haha"}: {1, 9}}))
	viaBrokers.await("reassign-partitions --list", "haha-0     1,9,2")
	viaBrokers.do("reassign-partitions --execute --additional --throttle 1000" + planFlag(t, "[1,9]"))
	throttles := func() string {
		return o.do("configs --describe --topic haha") + o.do("configs --describe --entity-type brokers")
	}
	before := throttles()

	second := func(replicas string) string {
		return "reassign-partitions --execute --throttle 5 --reassignment-json-file " +
			testenv.WriteFile(t, "second.json", `{"partitions":[{"topic":"haha","partition":1,"replicas":`+replicas+`}]}`)
	}
	o.try(second("[1,2]")).wantFailure(t, exitFailed, "has not finished")
	testenv.WantEqual(t, "after a refusal through ZooKeeper", throttles(), before)
	viaBrokers.try(second("[2,8]")).wantFailure(t, exitFailed, "broker 8")
	testenv.WantEqual(t, "after a refusal through the brokers", throttles(), before)

	viaBrokers.do(second("[1,2]") + " --additional")
	testenv.WantPhrases(t, throttles(), "leader.replication.throttled.replicas=0:1,0:2,1:", "1:1", "1:2", "follower.replication.throttled.replicas=0:9")
}

func TestARefusedAlterChangesNoSetting(t *testing.T) {
	bothWays(t, func(o operator, cluster *testcluster.Cluster) {
		o.do("topics --create --topic haha --partitions 2")
		o.await("topics --list", "haha")
		o.try("topics --alter --topic haha --partitions 2 --config retention.ms=1").wantFailure(o.t, exitFailed, "2 partitions")
		o.try("topics --alter --topic haha --partitions 3 --config retention.ms=soon").wantFailure(o.t, exitFailed, "retention.ms")
		operator{o.t, []string{"--zookeeper", cluster.ZooKeeper}}.do("topics --describe --topic haha", "PartitionCount: 2\t", "Configs: \n")
	})
}

func TestARefusedDeletionOfOffsetsDeletesNone(t *testing.T) {
	t.Parallel()
	cluster, _, g, _ := startForGroups(t)
	cluster.CreateTopic("unread", 1, 1, nil)
	g.want("--reset-offsets --group live --topic haha --topic unread --to-earliest --execute")
	member := cluster.Client(kgo.ConsumerGroup("live"), kgo.ConsumeTopics("haha"), kgo.DisableAutoCommit())
	testenv.Must(t, member.PollFetches(testenv.Context(t)).Err())

	g.run("--delete-offsets --group live --topic haha --topic unread").wantFailure(t, exitFailed, "stop its consumers")
	g.want("--describe --group live", "live unread 0 0 0 0 - - - kafka")
	g.want("--delete-offsets --group live --topic unread")
}
