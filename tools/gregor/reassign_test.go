package main

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/admin"
)

func TestReassigningToANewBroker(t *testing.T) {
	bothWays(t, func(o operator, cluster *testcluster.Cluster) {
		o.do("topics --create --topic haha --replica-assignment 1:2,2:1")
		o.await("topics --list", "haha")
		mustProduce(o.t, "a\nb\n", "--zookeeper", cluster.ZooKeeper, "--topic", "haha")
		topics := testenv.WriteFile(o.t, "topics.json", "\ufeff{\"topics\": [{\"topic\": \"haha\"}],\r\n \"version\": 1}")
		generate := "reassign-partitions --generate --topics-to-move-json-file " + topics
		o.try(generate+" --broker-list 1,4").wantFailure(o.t, exitFailed, "broker 4 is not running")
		cluster.Add(nil)
		o.await(generate+" --broker-list 3,4", "Proposed")
		proposal := " --reassignment-json-file " + testenv.WriteFile(o.t, "proposal.json", o.do(generate+" --broker-list 3,4 --output json"))

		o.try("reassign-partitions --verify"+proposal).wantFailure(o.t, exitFailed, "2 of 2")
		o.do("reassign-partitions --execute --throttle 1000000"+proposal, `"replicas":[1,2]`)
		o.await("configs --describe --topic haha", "follower.replication.throttled.replicas=0:")
		o.await("reassign-partitions --verify"+proposal, "done")
		o.await("configs --describe --topic haha", "are \n")
		o.await("configs --describe --broker 3", "are \n")
		o.do("consume --topic haha --from-beginning --max-messages 2", "a\n", "b\n")
	})
}

func TestListingAndCancellingAReassignment(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 2, nil)
	o, viaZooKeeper := operator{t, []string{"--bootstrap-server", cluster.Addr(1)}}, operator{t, []string{"--zookeeper", cluster.ZooKeeper}}
	o.do("topics --create --topic haha --replica-assignment 1:2,2:1")
	o.do("reassign-partitions --list", "No partition")

	// Broker 9 never comes, so the move never ends.
	testenv.Must(t, roles.RequestReassign(t.Context(), cluster.ZK, admin.Assignment{{Topic: "haha"}: {1, 9}}))
	for _, each := range []operator{o, viaZooKeeper} {
		each.await("reassign-partitions --list", "haha-0     1,9,2     9       2\n")
	}
	plan := planFlag(t, "[1,9]")
	o.do("reassign-partitions --execute --additional --throttle 1000"+plan, `"replicas":[1,2]`)
	o.await("configs --describe --topic haha", "follower.replication.throttled.replicas=0:9,")

	o.do("reassign-partitions --cancel"+plan, "haha-0")
	o.await("topics --describe --topic haha", "Partition: 0\tLeader: 1\tReplicas: 1,2\t")
	viaZooKeeper.await("reassign-partitions --list --output json", "[]\n")
	wantNoThrottle(viaZooKeeper)
	o.do("reassign-partitions --cancel"+plan, "None of these")
}

func TestNoThrottleOutlivesItsReassignment(t *testing.T) {
	t.Parallel()
	o := operator{t, []string{"--zookeeper", testcluster.Start(t, 2, nil).ZooKeeper}}
	o.do("topics --create --topic haha --replica-assignment 1:2")

	o.try("reassign-partitions --execute --throttle 1000"+planFlag(t, "[1,9]")).wantFailure(t, exitFailed, "broker 9")
	wantNoThrottle(o)

	copiesNothing := planFlag(t, "[1]")
	o.do("reassign-partitions --execute --throttle 1000" + copiesNothing)
	o.await("reassign-partitions --verify"+copiesNothing, "done")
	wantNoThrottle(o)
}

// planFlag names a file that gives haha-0 the replicas.
func planFlag(t *testing.T, replicas string) string {
	return " --reassignment-json-file " + testenv.WriteFile(t, "plan.json", `{"partitions":[{"topic":"haha","partition":0,"replicas":`+replicas+`}]}`)
}

func wantNoThrottle(o operator) {
	o.t.Helper()
	if configs := o.do("configs --describe --topic haha") + o.do("configs --describe --entity-type brokers"); strings.Contains(configs, "throttled") {
		o.t.Errorf("a throttle is left:\n%s", configs)
	}
}

func TestBadPlanFilesChangeNothing(t *testing.T) {
	for content, phrase := range map[string]string{
		"{\n\"partitions\": [,]}":                                        "line 2",
		`{"partitions":[{"topic":"t","partition":"0"}]}`:                 "partitions.partition cannot be a JSON string",
		`{"partitions":[]}`:                                              "no partitions",
		`{"partitions":[{"topic":"t","replicas":[1]}]}`:                  `no "partition"`,
		`{"partitions":[{"topic":"t","partition":0}]}`:                   "no replicas",
		`{"partitions":[{"topic":"t","partition":0,"replicas":[1,1]}]}`:  "twice",
		`{"partitions":[{"topic":"../t","partition":0,"replicas":[1]}]}`: "../t",
	} {
		file := testenv.WriteFile(t, "plan.json", content)
		gregor(t, "", "reassign-partitions", "--execute", "--reassignment-json-file", file).wantFailure(t, exitFailed, file, phrase)
	}
}
