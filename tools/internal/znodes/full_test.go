//go:build interop && full

package znodes_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestFullCopyFromAndToTheZooKeeperOfKafka08(t *testing.T) {
	addr := peers.StartZooKeeper34(t).Addr
	wantSecuredRoundTrip(t, addr+"/kafka", startKeeper(t), addr+"/back")
}

func TestFullCopyToAZooKeeperWithoutMultiIsRefused(t *testing.T) {
	wantRefusal(t, newPlace(t).fill().to(placeAt(t, zkmeta.Config{Connect: peers.StartZooKeeper33(t).Addr})), "before 3.4")
}

func TestFullNoBrokerStartsOnAnUnfinishedCopy(t *testing.T) {
	source, target := newPlace(t).fill(), newPlace(t)
	interrupt(t, source.to(target))
	wantExit := func(cmd *exec.Cmd, phrase string) {
		t.Helper()
		overdue := time.AfterFunc(testenv.Patience, func() { t.Log(cmd.Cancel()) })
		defer overdue.Stop()
		output, err := cmd.CombinedOutput()
		testenv.WantError(t, err, "exit status 1")
		testenv.WantPhrases(t, string(output), phrase)
	}
	properties := func() string {
		return testenv.WriteFile(t, "server.properties", fmt.Sprintf("broker.id=1\nzookeeper.connect=%s\nlisteners=PLAINTEXT://%s\nlog.dirs=%s\n",
			target.config.Connect, testenv.FreeAddr(t), t.TempDir()))
	}
	before := target.contents()
	wantExit(peers.Command(t, testenv.Binary(t), "broker", properties()), "gregor zk copy")
	testenv.WantEqual(t, "the target", target.contents(), before)

	// Kafka makes its base znodes before it reads the id.
	wantExit(peers.Kafka39.Java(t, "kafka.Kafka", properties()), "ClusterIdZNode")
	wantRefusal(t, source.to(target), "empty the target")
}
