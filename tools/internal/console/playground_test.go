package console

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gregor/gregor/tools/internal/groups"
)

func TestAddingAndRemovingConsumersOfBothEras(t *testing.T) {
	t.Parallel()
	v, _ := serveLocal(t, 0)
	v.act(action{Do: "create-topic", Topic: "haha", Count: 2, Replicas: 3})
	v.act(action{Do: "send", Topic: "haha", Count: 20})
	v.awaitEnds(3, 10)
	if s := v.wantPage("topic=haha", 9, 0, 10).Segments; len(s) != 1 || *s[0].Bytes == 0 {
		t.Errorf("segments: %+v", s)
	}
	for _, membership := range []string{"zookeeper", "coordinator"} {
		v.act(action{Do: "add-consumer", Topic: "haha", Group: "g", Membership: membership})
	}
	await(v, "group?name=g", func(g groupDetail) bool {
		return g.lags(groups.InZooKeeper, 0) && g.lags(groups.InKafka, 0) && len(g.Positions) == 2 && len(g.Positions[1].Owners) == 2
	})
	v.act(action{Do: "remove-consumer", Consumer: "c1"})
	if left := v.awaitEvent("g_c1 left group g").Local.Consumers; len(left) != 1 || left[0].Name != "c2" {
		t.Errorf("the consumers are %+v", left)
	}
}

func TestStoppingRestartingAndExpiringABroker(t *testing.T) {
	t.Parallel()
	v, cluster := serveLocal(t, 0)
	v.act(action{Do: "stop", Broker: 2})
	if v.awaitEvent("broker 2 shut down").Local.Running[2] {
		t.Error("it still runs")
	}
	v.act(action{Do: "restart", Broker: 2})
	v.awaitEvent("broker 2 joined the cluster")

	pid := cluster.Broker(3).PID()
	v.act(action{Do: "expire", Broker: 3})
	v.awaitEvent("broker 3's session expired")
	v.awaitEvent("broker 3 joined the cluster")
	if cluster.Broker(3).PID() != pid {
		t.Error("it was restarted")
	}
}

func TestTheQuorumElectsAnotherLeader(t *testing.T) {
	t.Parallel()
	v, _ := serveLocal(t, 3)
	leader := await(v, "cluster", func(o overview) bool { return o.Quorum != nil && o.Quorum.Leader > 0 }).Quorum.Leader
	v.act(action{Do: "crash", Broker: leader})
	after := await(v, "cluster", func(o overview) bool {
		return !slices.Contains([]int32{-1, leader}, o.Quorum.Leader) && o.Quorum.Voters[leader-1].Role == "unreachable"
	})
	v.awaitEvent(fmt.Sprintf("voter %d now leads the quorum", after.Quorum.Leader))
}
