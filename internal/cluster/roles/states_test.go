package roles_test

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestEachISRWriteSucceedsOrFailsAlone(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	term := elect(t, conn, 1)
	name := strings.Repeat("t", 249) // With these, several multis are needed, each as large as any.
	shrunk := ledTopic(t, conn, term, name, 600)
	for tp, state := range shrunk {
		state.ISR, state.UncleanEpoch = []int32{1}, 3
		shrunk[tp] = state
	}
	partitions := "/brokers/topics/" + name + "/partitions/"
	zktest.Put(t, conn, partitions+"5/state", `{"controller_epoch":1,"leader":2,"version":1,"leader_epoch":1,"isr":[2]}`)
	zktest.Put(t, conn, partitions+"6/state", "garbage")
	testenv.Must(t, conn.DeleteTree(ctx, partitions+"599"))

	results, err := roles.Leader{Conn: conn}.WriteISRs(ctx, shrunk)
	testenv.Must(t, err)
	if got := results[tp(name, 5)]; got.Written || got.State.Leader != 2 || got.State.Version != 1 {
		t.Errorf("after a conflict: %+v", got)
	}
	testenv.WantEqual(t, "malformed", results[tp(name, 6)], roles.StateResult{State: zkmeta.PartitionState{Version: 1}})
	testenv.WantEqual(t, "missing", results[tp(name, 599)], roles.StateResult{State: zkmeta.PartitionState{Version: roles.NotWritten}})
	stored, err := conn.PartitionState(ctx, tp(name, 7))
	testenv.Must(t, err)
	stored.Zxid = 0
	testenv.WantEqual(t, "written", results[tp(name, 7)], roles.StateResult{Written: true, Exists: true, State: stored})

	for _, want := range []int{597, 0} {
		noticed, err := term.TakeISRChanges(ctx, conn.Reader)
		testenv.Must(t, err)
		testenv.WantEqual(t, "partitions noticed", len(noticed), want)
	}
}

func TestAZnodeThatIsBarredHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, config := zktest.NewCluster(t)
	term := elect(t, conn, 1)
	led := ledTopic(t, conn, term, "t", 2)
	const path = "/brokers/topics/t/partitions/0/state"
	config.Digest, config.SetACL = "someone:else", true
	testenv.Must(t, zktest.Dial(t, config).Multi(ctx, zkmeta.DeleteOp(path, 0), zkmeta.CreateOp(path, []byte(zktest.Get(t, conn, path)))))

	results, err := term.WriteStates(ctx, led)
	testenv.Must(t, err)
	testenv.WantEqual(t, "written", []bool{results[tp("t", 0)].Written, results[tp("t", 1)].Written}, []bool{false, true})
}
