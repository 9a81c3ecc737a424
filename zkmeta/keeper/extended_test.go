package keeper_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/quorum"
	"github.com/gregor/gregor/zkmeta/keeper/internal/server"
)

const reapEvery = 100 * time.Millisecond

func containerRequest(path string) protocol.Request {
	return protocol.Request{Op: protocol.OpCreateContainer, Path: path, ACL: rawOpenACL, Flags: protocol.FlagContainer}
}

func ttlRequest(path string, ttl time.Duration) protocol.Request {
	return protocol.Request{Op: protocol.OpCreateTTL, Path: path, ACL: rawOpenACL, Flags: protocol.FlagTTL, TTLMillis: ttl.Milliseconds()}
}

func multiRequest(parts ...protocol.Request) protocol.Request {
	return protocol.Request{Op: protocol.OpMulti, Parts: parts}
}

func deleteRequest(path string) protocol.Request {
	return protocol.Request{Op: protocol.OpDelete, Path: path, Version: protocol.AnyVersion}
}

func (c *rawClient) awaitChildren(t *testing.T, path string, want ...string) {
	t.Helper()
	testenv.Eventually(t, "the children of "+path, func() error {
		got := protocol.ReadList(c.must(t, protocol.Request{Op: protocol.OpGetChildren, Path: path}).body, (*protocol.Decoder).Text)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("they are %v, want %v", got, want)
		}
		return nil
	})
}

// wantReaping is for ZooKeeper too. A nested container takes a second round, so by then every
// node that is to stay has been passed over.
func wantReaping(t *testing.T, addr string) {
	c := openRaw(t, addr, longSession)
	c.must(t, createRequest("/r", 0))
	c.must(t, multiRequest(
		containerRequest("/r/unused"),
		containerRequest("/r/in-use"), createRequest("/r/in-use/child", 0),
		ttlRequest("/r/young", time.Hour),
		ttlRequest("/r/parent", time.Millisecond), createRequest("/r/parent/child", 0),
		containerRequest("/r/outer"), containerRequest("/r/outer/inner"), ttlRequest("/r/outer/inner/old", time.Millisecond),
	))
	c.awaitChildren(t, "/r", "in-use", "parent", "unused", "young")

	c.must(t, protocol.Request{Op: protocol.OpAddWatch, Path: "/r/in-use", Mode: protocol.ModeRecursive})
	c.must(t, multiRequest(deleteRequest("/r/in-use/child"), deleteRequest("/r/parent/child")))
	c.awaitChildren(t, "/r", "unused", "young")
	testenv.WantEqual(t, "the events", c.events, []protocol.Event{
		{Type: protocol.NodeDeleted, Path: "/r/in-use/child"}, {Type: protocol.NodeDeleted, Path: "/r/in-use"},
	})
}

func TestContainersAndTTLNodesAreReaped(t *testing.T) {
	t.Parallel()
	wantReaping(t, start(t, keeper.Config{ReapEvery: reapEvery}).Addr())
}

func TestContainerOutlivesARestartAndIsStillReaped(t *testing.T) {
	t.Parallel()
	for name, snapshotEvery := range map[string]int{"from the log": 0, "from a snapshot": 1} {
		t.Run(name, func(t *testing.T) {
			config := keeper.Config{Dir: t.TempDir(), SnapshotEvery: snapshotEvery, ReapEvery: reapEvery}
			k := start(t, config)
			c := openRaw(t, k.Addr(), longSession)
			c.must(t, containerRequest("/c"))
			c.must(t, createRequest("/c/child", 0))
			for range 10 {
				c.must(t, setRequest("/c/child", "x"))
			}
			testenv.Must(t, k.Close())

			c = openRaw(t, start(t, config).Addr(), longSession)
			c.must(t, deleteRequest("/c/child"))
			c.awaitChildren(t, "/", "zookeeper")
		})
	}
}

// startEarlierRelease runs a voter that tells the others of no format, as the first release does.
func (c *cluster) startEarlierRelease(id int) (stop func()) {
	config := c.configs[id]
	machine := server.New(server.Config{MaxSessionTimeout: time.Minute, MaxConnections: 1, ReapEvery: time.Hour, Logger: config.Logger})
	voters := map[int32]string{}
	for _, voter := range config.Voters {
		voters[voter.ID] = voter.Addr
	}
	node, err := quorum.Open(quorum.Config{
		ID: config.ID, Voters: voters, Listen: config.QuorumListen, Dir: config.Dir,
		ElectionTimeout: config.ElectionTimeout, SnapshotEvery: 1000, MaxConnections: 1, Logger: config.Logger,
	}, machine)
	testenv.Must(c.t, err)
	machine.Start(node)
	node.Serve(machine.ServeConn)
	stop = sync.OnceFunc(func() {
		machine.Close()
		testenv.Must(c.t, node.Close())
	})
	c.t.Cleanup(stop)
	return stop
}

func (c *cluster) wantContainer(id int, path string, want protocol.Code) {
	c.t.Helper()
	testenv.Eventually(c.t, "the answer for "+path, func() error {
		client := openRaw(c.t, c.addr(id), longSession)
		answer, err := client.call(containerRequest(path))
		if err == nil && answer.code != want {
			return fmt.Errorf("code %d, want %d", answer.code, want)
		}
		return err
	})
}

func TestContainersWaitUntilEveryVoterIsUpgraded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, keeper.Config{})
	c.start(0, 1)
	stopEarlier := c.startEarlierRelease(2)
	c.wantContainer(0, "/while-it-runs", protocol.Unimplemented)
	stopEarlier()
	c.wantContainer(1, "/while-it-is-down", protocol.Unimplemented)

	c.start(2)
	c.awaitSettled()
	c.voters[0].Status(t.Context()) // Now voter 0 has surely seen all of them upgraded.
	c.kill(2)
	stopEarlier = c.startEarlierRelease(2)
	testenv.Eventually(t, "voter 0 to reach it", func() error {
		if reason := c.voters[0].Status(t.Context()).Voters[2].Error; reason != "" {
			return errors.New(reason)
		}
		return nil
	})
	c.wantContainer(0, "/after-it-went-back", protocol.Unimplemented)
	stopEarlier()

	c.start(2)
	c.awaitSettled()
	c.wantContainer(0, "/upgraded", protocol.OK)

	// Voter 0 remembers, and tells voter 1 if that did not see it.
	c.kill(2)
	c.kill(0)
	c.start(0)
	c.wantContainer(1, "/without-voter-2", protocol.OK)
	openRaw(t, c.addr(0), longSession).awaitChildren(t, "/", "upgraded", "without-voter-2", "zookeeper")
}

func TestWatchesOfEveryKindShareAPath(t *testing.T) {
	c := openRaw(t, start(t, keeper.Config{}).Addr(), longSession)
	wantEvents := func(after protocol.Request, want ...protocol.Event) {
		t.Helper()
		c.events = nil
		c.must(t, after)
		testenv.WantEqual(t, "the events", c.events, want)
	}
	c.must(t, createRequest("/a", 0))
	c.must(t, protocol.Request{Op: protocol.OpGetData, Path: "/a", Watch: true})
	c.must(t, protocol.Request{Op: protocol.OpAddWatch, Path: "/a", Mode: protocol.ModePersistent})
	c.must(t, protocol.Request{Op: protocol.OpAddWatch, Path: "/a", Mode: protocol.ModeRecursive})
	changed := protocol.Event{Type: protocol.DataChanged, Path: "/a"}
	wantEvents(setRequest("/a", "once for three watches"), changed)
	wantEvents(setRequest("/a", "and again"), changed)
	wantEvents(createRequest("/a/b", 0), protocol.Event{Type: protocol.NodeCreated, Path: "/a/b"}, protocol.Event{Type: protocol.ChildrenChanged, Path: "/a"})
	wantEvents(createRequest("/ab", 0))

	c.must(t, protocol.Request{Op: protocol.OpRemoveWatches, Path: "/a", Mode: protocol.WatcherPersistent})
	wantEvents(deleteRequest("/a/b"), protocol.Event{Type: protocol.NodeDeleted, Path: "/a/b"})
	c.must(t, protocol.Request{Op: protocol.OpRemoveWatches, Path: "/a", Mode: protocol.WatcherAny})
	wantEvents(setRequest("/a", "unwatched"))
}

func TestRecursiveWatchTellsNothingOfNodesThatItMayNotRead(t *testing.T) {
	c := openRaw(t, start(t, keeper.Config{}).Addr(), longSession)
	c.must(t, protocol.Request{Op: protocol.OpAddWatch, Path: "/", Mode: protocol.ModeRecursive})
	secret := createRequest("/secret", 0)
	secret.ACL = []protocol.ACL{{Permissions: protocol.PermAll, Identity: protocol.Identity{Scheme: "digest", ID: "ann:hash"}}}
	c.must(t, multiRequest(secret, createRequest("/open", 0)))
	testenv.WantEqual(t, "the events", c.events, []protocol.Event{{Type: protocol.NodeCreated, Path: "/open"}})
}

func TestWatcherThatDoesNotReadIsHungUpOn(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes some hundred megabytes")
	}
	t.Parallel()
	var logged testenv.Buffer
	log := testenv.Logger(t)
	log.SetOutput(&logged)
	addr := start(t, keeper.Config{Logger: log}).Addr()
	watcher, writer := openRaw(t, addr, longSession), openRaw(t, addr, longSession)
	watcher.must(t, protocol.Request{Op: protocol.OpAddWatch, Path: "/", Mode: protocol.ModeRecursive})
	writer.must(t, createRequest("/a", 0))
	burst := multiRequest(slices.Repeat([]protocol.Request{setRequest("/a", "")}, 30_000)...)
	for sent := 0; !strings.Contains(logged.String(), "does not read its notifications"); sent++ {
		if sent == 200 {
			t.Fatal("the keeper holds six million notifications for it")
		}
		writer.must(t, burst)
	}
}

func TestMultiReadIsBounded(t *testing.T) {
	c := openRaw(t, start(t, keeper.Config{}).Addr(), longSession)
	c.must(t, createRequest("/large", 0))
	c.must(t, setRequest("/large", strings.Repeat("x", 1_000_000)))
	read := []protocol.Request{{Op: protocol.OpGetData, Path: "/large"}}
	c.must(t, protocol.Request{Op: protocol.OpMultiRead, Parts: slices.Repeat(read, 2)})
	answer, err := c.call(protocol.Request{Op: protocol.OpMultiRead, Parts: slices.Repeat(read, 17)})
	testenv.Must(t, err)
	testenv.WantEqual(t, "the code", answer.code, protocol.BadArguments)
}
