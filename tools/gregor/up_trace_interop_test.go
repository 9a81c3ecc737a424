//go:build interop

package main

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/study/trace"
)

// startScalaConsumer runs Kafka 0.8.2.2's console consumer in the group g. It commits only when it rebalances.
func startScalaConsumer(t *testing.T, zooKeeper, id string) (*exec.Cmd, *process.Process) {
	config := testenv.WriteFile(t, "consumer.properties", strings.Join([]string{
		"group.id=g", "consumer.id=" + id, "auto.commit.interval.ms=3600000", "rebalance.backoff.ms=200", "rebalance.max.retries=1000",
		"zookeeper.session.timeout.ms=40000", "zookeeper.connection.timeout.ms=40000",
	}, "\n"))
	cmd := peers.Kafka08.Java(t, "kafka.tools.ConsoleConsumer", "--zookeeper", zooKeeper, "--topic", "haha", "--from-beginning", "--consumer.config", config)
	running, err := process.Start(cmd, filepath.Join(t.TempDir(), "output"))
	testenv.Must(t, err)
	testenv.Cleanup(t, running.Kill)
	return cmd, running
}

func TestInteropTheTraceShowsHowScalaConsumersRebalance(t *testing.T) {
	const secret, owners = "hunter2", "/consumers/g/owners/haha/"
	c := startTraced(t, "--brokers", "1", "--zookeeper", peers.StartZooKeeper(t).Addr+"/kafka")
	c.do("topics --create --topic haha --partitions 2")
	sendToEach := func(value string) {
		mustProduce(t, strings.Repeat(value+"\n", 2), "--zookeeper", c.zooKeeper, "--topic", "haha", "--producer-property", "partitioner.keyless=round-robin")
	}
	sendToEach(secret)
	c1, first := startScalaConsumer(t, c.zooKeeper, "c1")
	awaitMatch(t, first, `(?s)(hunter2).*hunter2`)
	c2, second := startScalaConsumer(t, c.zooKeeper, "c2")
	c.await("zk get "+owners+"1", "g_c2-0")
	sendToEach("later") // Each reads one only when its rebalance is over.
	awaitMatch(t, first, `(?m)^(later)$`)
	awaitMatch(t, second, `(?m)^(later)$`)
	testenv.Must(t, first.Kill())
	testenv.Must(t, second.Kill())
	text, all := c.finish()
	if strings.Contains(text, secret) {
		t.Error("the trace holds a record's value")
	}

	// The old member hears of the new one from a watch. It commits, releases even the partition that
	// it will keep, plans by itself, and reads the offset before it holds the claim.
	joined, afterJoin := all.next(t, "create", "/consumers/g/ids/g_c2, ephemeral")
	testenv.WantEqual(t, "who registered", joined.From, partyOf(t, c2))
	_, rest := afterJoin.of(partyOf(t, c1)).next(t, trace.WatchEvent, "NodeChildrenChanged /consumers/g/ids")
	for _, partition := range []string{"0", "1"} {
		_, afterCommit := rest.next(t, "create", "/consumers/g/offsets/haha/"+partition+" = 1")
		afterCommit.next(t, "delete", owners+"0")
		afterCommit.next(t, "delete", owners+"1")
	}
	_, rest = rest.next(t, "delete", owners+"0")
	_, rest = rest.next(t, "getData", "/consumers/g/ids/g_c2")
	offset, rest := rest.next(t, "getData", "/consumers/g/offsets/haha/0")
	claim, _ := rest.next(t, "create", owners+"0 = g_c1-0, ephemeral")
	testenv.WantEqual(t, "the offset, and the claim's error", []string{offset.Outcome, claim.Error}, []string{"1", ""})

	// The newcomer plans too, and no broker has a part in it.
	_, rest = afterJoin.of(partyOf(t, c2)).next(t, "getData", "/consumers/g/ids/g_c1")
	rest.next(t, "create", owners+"1 = g_c2-0, ephemeral")
	testenv.WantEqual(t, "JoinGroup", all.index("JoinGroup", ""), -1)

	// Its brokers come from ZooKeeper, but its leaders from Metadata.
	own := all.of(partyOf(t, c1))
	_, rest = own.next(t, "getData", "/brokers/ids/1")
	_, rest = rest.next(t, "Metadata", "haha")
	rest.next(t, "Fetch", "haha-")
	if slices.ContainsFunc(own, func(e trace.Exchange) bool { return strings.HasSuffix(e.Path, "/state") }) {
		t.Errorf("it read a leader from ZooKeeper:\n%s", trace.Diagram(own))
	}
}
