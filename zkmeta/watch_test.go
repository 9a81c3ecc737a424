package zkmeta_test

import (
	"testing"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func expectChange(t *testing.T, w *zkmeta.Watcher, want ...zkmeta.Change) {
	t.Helper()
	receive(t, "a change", w.Changed())
	testenv.WantEqual(t, "changes", w.Take(), want)
}

func at(path string) zkmeta.Change { return zkmeta.Change{Path: path, Partition: -1} }

func TestWatchersSeeANodeComeChangeAndGo(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	const path = "/brokers/topics/t/partitions/3/state"
	watchers := []*zkmeta.Watcher{conn.Watch(), conn.Watch()}
	for step, change := range []func(){
		func() { zktest.Put(t, conn, path, "1") },
		func() { zktest.Put(t, conn, path, "2") },
		func() { testenv.Must(t, conn.DeleteTree(ctx, path)) },
	} {
		for _, w := range watchers {
			if _, _, err := w.Get(ctx, path); (err != nil) != (step == 0) {
				t.Fatalf("step %d: %v", step, err)
			}
		}
		change()
		for _, w := range watchers {
			expectChange(t, w, zkmeta.Change{Path: path, Topic: "t", Partition: 3})
		}
	}
}

func TestChildrenOfAMissingNodeCanBeWatched(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	w := conn.Watch()
	for i, id := range []string{"a", "b"} {
		ids, err := w.MemberIDs(ctx, "g")
		testenv.Must(t, err)
		testenv.WantEqual(t, "members", len(ids), i)
		testenv.Must(t, roles.RegisterMember(ctx, conn, "g", zkmeta.Member{ID: id, Pattern: zkmeta.PatternStatic}))
		expectChange(t, w, at("/consumers/g/ids"))
	}
}

func TestWatchesSurviveAReconnect(t *testing.T) {
	t.Parallel()
	direct, config := zktest.NewCluster(t)
	config, proxy := zktest.BehindProxy(t, config)
	conn := zktest.Dial(t, config)
	w := conn.Watch()
	read := func(path string) string {
		data, _, err := w.Get(testenv.Context(t), path)
		testenv.Must(t, err)
		return string(data)
	}
	zktest.Put(t, direct, "/during", "old")
	zktest.Put(t, direct, "/after", "old")
	read("/during")
	read("/after")

	proxy.Cut()
	zktest.Put(t, direct, "/during", "new")
	proxy.Heal()
	receive(t, "the reconnect", w.Changed())
	testenv.WantEqual(t, "the change while away", read("/during"), "new")
	read("/after")
	w.Take()

	zktest.Put(t, direct, "/after", "new")
	for seen := false; !seen; {
		receive(t, "the later change", w.Changed())
		for _, change := range w.Take() {
			seen = seen || change.Path == "/after"
		}
	}
}

func TestAClosedWatcherLeavesTheOthersWatching(t *testing.T) {
	t.Parallel()
	conn, _ := zktest.NewCluster(t)
	closed, open := conn.Watch(), conn.Watch()
	for _, w := range []*zkmeta.Watcher{closed, open} {
		_, err := w.Children(testenv.Context(t), "/")
		testenv.Must(t, err)
	}
	closed.Close()
	zktest.Put(t, conn, "/x", "")
	expectChange(t, open, at("/"))
	testenv.WantEqual(t, "changes after Close", len(closed.Take()), 0)
}
