package zkmeta_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestMultiNamesTheOperationThatFailed(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	zktest.Put(t, conn, "/a", "")
	err := conn.Multi(ctx, zkmeta.CheckOp("/a", 0), zkmeta.CreateOp("/b", nil), zkmeta.SetOp("/a", nil, 7), zkmeta.DeleteOp("/a", zkmeta.AnyVersion))
	testenv.WantErrorIs(t, err, zkmeta.ErrBadVersion, "/a")
	if refused, ok := errors.AsType[*zkmeta.MultiError](err); !ok || refused.Index != 2 {
		t.Errorf("got %#v; want operation 2", err)
	}
	_, err = conn.Stat(ctx, "/b")
	testenv.WantErrorIs(t, err, zkmeta.ErrNoNode, "/b")
}

func TestAnOversizedWriteIsRefusedAndTheSessionGoesOn(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	testenv.WantErrorIs(t, conn.Put(testenv.Context(t), "/big", make([]byte, 1<<20)), zkmeta.ErrTooLarge, "/big")
	zktest.Put(t, conn, "/big", strings.Repeat("x", 990_000))
}

func TestBulkReadAndDeleteTree(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	ops, paths := []zkmeta.Op{zkmeta.CreateOp("/tree", nil)}, []string{"/missing"}
	for i := range 700 {
		paths = append(paths, fmt.Sprintf("/tree/%d", i))
		ops = append(ops, zkmeta.CreateOp(paths[i+1], []byte(paths[i+1])))
	}
	testenv.Must(t, conn.Multi(ctx, ops...))
	nodes, err := conn.GetAll(ctx, paths)
	testenv.Must(t, err)
	for i, node := range nodes {
		if node.Path != paths[i] || node.Exists != (i > 0) || node.Exists && string(node.Data) != paths[i] {
			t.Fatalf("node %d is %+v", i, node)
		}
	}
	testenv.Must(t, conn.DeleteTree(ctx, "/tree"))
	testenv.Must(t, conn.DeleteTree(ctx, "/tree"))
	_, err = conn.Children(ctx, "/tree")
	testenv.WantErrorIs(t, err, zkmeta.ErrNoNode)
}

func TestOnlyEphemeralAndSequentialOpsMakeParents(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	testenv.WantErrorIs(t, conn.Multi(ctx, zkmeta.CreateOp("/a/b", nil)), zkmeta.ErrNoNode)
	testenv.Must(t, conn.Multi(ctx, zkmeta.EphemeralOp("/a/b/mine", nil), zkmeta.SequentialOp("/c/n-", []byte("first"))))
	stat, err := conn.Stat(ctx, "/a/b/mine")
	testenv.Must(t, err)
	testenv.WantEqual(t, "owner", stat.EphemeralOwner, conn.SessionID())
	testenv.WantEqual(t, "data", zktest.Get(t, conn, "/c/n-0000000000"), "first")
}

// A guard fails with the same errors that these calls otherwise try again after.
func TestAGuardThatFailsEndsTheWrite(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	topic := zkmeta.Topic{Name: "t", Replicas: [][]int32{{1}}}
	testenv.Must(t, conn.CreateTopic(ctx, topic, nil))
	for _, guard := range []struct {
		op   zkmeta.Op
		want error
	}{
		{zkmeta.CheckOp("/missing", 0), zkmeta.ErrNoNode}, {zkmeta.CheckOp("/brokers", 7), zkmeta.ErrBadVersion},
		{zkmeta.FenceOp("/missing", 0), zkmeta.ErrFenced}, {zkmeta.FenceOp("/brokers", 7), zkmeta.ErrFenced},
	} {
		testenv.WantErrorIs(t, conn.UpdateTopic(ctx, topic, guard.op), guard.want)
		testenv.WantErrorIs(t, conn.DeleteTree(ctx, "/brokers/topics/t", guard.op), guard.want)
	}
	got, err := conn.Topic(ctx, "t")
	testenv.Must(t, err)
	topic.Czxid = got.Czxid
	testenv.WantEqual(t, "topic", got, topic)
}
