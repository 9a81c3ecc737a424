package keeper_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

func TestNodesHaveVersionsAndSequenceNumbers(t *testing.T) {
	conn := connect(t, start(t, keeper.Config{}).Addr())
	create(t, conn, "/a", "one", 0)
	_, err := conn.Set("/a", []byte("two"), 0)
	testenv.Must(t, err)
	_, err = conn.Set("/a", []byte("stale"), 0)
	wantError(t, "set at an old version", err, zk.ErrBadVersion)

	testenv.Must(t, conn.Delete(create(t, conn, "/a/n-", "", zk.FlagSequence), 0))
	if got := create(t, conn, "/a/n-", "", zk.FlagSequence|zk.FlagEphemeral); got != "/a/n-0000000001" {
		t.Errorf("the second sequential node is %s", got)
	}
	if stat := wantData(t, conn, "/a", "two"); stat.Version != 1 || stat.Cversion != 3 || stat.NumChildren != 1 {
		t.Errorf("stat = %+v", stat)
	}
	wantError(t, "delete a parent", conn.Delete("/a", -1), zk.ErrNotEmpty)
	_, err = conn.Create("/a/n-0000000001/child", nil, 0, openACL)
	wantError(t, "create under an ephemeral", err, zk.ErrNoChildrenForEphemerals)
}

func TestFailedMultiChangesNothingAndFiresNothing(t *testing.T) {
	conn := connect(t, start(t, keeper.Config{}).Addr())
	create(t, conn, "/a", "before", 0)
	_, before, events, err := conn.GetW("/a")
	testenv.Must(t, err)
	_, err = conn.Multi(
		&zk.SetDataRequest{Path: "/a", Data: []byte("after"), Version: -1},
		&zk.CreateRequest{Path: "/a/b", Acl: openACL},
		&zk.CheckVersionRequest{Path: "/a", Version: 0},
	)
	wantError(t, "multi", err, zk.ErrBadVersion)
	if after := wantData(t, conn, "/a", "before"); *after != *before {
		t.Errorf("stat went from %+v to %+v", before, after)
	}
	testenv.Must(t, conn.Delete("/a", 0))
	wantEvent(t, events, zk.EventNodeDeleted)
}

func TestDigestACLIsEnforced(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	owner, guesser := connect(t, addr), connect(t, addr)
	testenv.Must(t, errors.Join(owner.AddAuth("digest", []byte("ann:secret")), guesser.AddAuth("digest", []byte("ann:guess"))))
	_, err := owner.Create("/a", []byte("x"), 0, append(zk.AuthACL(zk.PermAll), zk.WorldACL(zk.PermRead)...))
	testenv.Must(t, err)

	wantData(t, guesser, "/a", "x")
	_, err = guesser.Set("/a", nil, -1)
	wantError(t, "set", err, zk.ErrNoAuth)
	_, err = guesser.Create("/a/b", nil, 0, openACL)
	wantError(t, "create", err, zk.ErrNoAuth)
	_, err = guesser.SetACL("/a", openACL, -1)
	wantError(t, "setACL", err, zk.ErrNoAuth)
	if acl, _, err := guesser.GetACL("/a"); err != nil || acl[0].ID != "ann:x" {
		t.Errorf("another user sees %v, %v; want the hash hidden", acl, err)
	}
	if acl, _, err := owner.GetACL("/a"); err != nil || acl[0] != zk.DigestACL(zk.PermAll, "ann", "secret")[0] {
		t.Errorf("the owner sees %v, %v", acl, err)
	}
	create(t, owner, "/a/b", "", 0)
}

// wantPipelineInOrder sends writes and reads without waiting. Each read must see the write before
// it and not the one after. It calls midway with requests under way.
func wantPipelineInOrder(t *testing.T, c *rawClient, midway func()) {
	const rounds = 2000
	c.must(t, createRequest("/pipeline", 0))
	sent := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < rounds && err == nil; i++ {
			err = errors.Join(c.send(setRequest("/pipeline", strconv.Itoa(i))), c.send(protocol.Request{Op: protocol.OpGetData, Path: "/pipeline"}))
		}
		sent <- err
	}()
	for i := range rounds {
		if i == rounds/10 {
			midway()
		}
		write, writeErr := c.receive()
		read, readErr := c.receive()
		testenv.Must(t, errors.Join(writeErr, readErr))
		if version, data := write.body.Stat().Version, read.body.Text(); int(version) != i+1 || data != strconv.Itoa(i) {
			t.Fatalf("round %d wrote version %d and read %q", i, version, data)
		}
	}
	testenv.Must(t, <-sent)
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	wantPipelineInOrder(t, openRaw(t, start(t, keeper.Config{Dir: t.TempDir()}).Addr(), longSession), func() {})
}

func TestSilentSessionExpires(t *testing.T) {
	k := start(t, keeper.Config{})
	observer := connect(t, k.Addr())
	c := openRaw(t, k.Addr(), longSession)
	c.must(t, createRequest("/mine", protocol.FlagEphemeral))
	_, _, deleted, err := observer.GetW("/mine")
	testenv.Must(t, err)

	c.TimeoutMillis = 1
	if c = openRaw(t, k.Addr(), c.Connect); c.TimeoutMillis != 200 {
		t.Errorf("was granted %d ms, want the minimum of 200", c.TimeoutMillis)
	}
	wantEvent(t, deleted, zk.EventNodeDeleted)
	wantHangUp(t, c)
	_, err = dialRaw(k.Addr(), c.Connect, testenv.Patience)
	wantError(t, "resume", err, errExpired)
}

func TestExpireSession(t *testing.T) {
	k := start(t, keeper.Config{})
	c := openRaw(t, k.Addr(), longSession)
	c.must(t, createRequest("/mine", protocol.FlagEphemeral))
	if got := k.Sessions(); len(got) != 1 || got[0].ID != c.Session || !slices.Equal(got[0].Ephemerals, []string{"/mine"}) {
		t.Errorf("sessions = %+v", got)
	}
	testenv.Must(t, k.ExpireSession(t.Context(), c.Session))
	wantHangUp(t, c)
	_, _, err := connect(t, k.Addr()).Get("/mine")
	wantError(t, "get", err, zk.ErrNoNode)
	wantError(t, "expire again", k.ExpireSession(t.Context(), c.Session), keeper.ErrNoSession)
}

func TestResumingTakesTheSessionAndNeedsItsPassword(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	first := openRaw(t, addr, longSession)
	wrong := first.Connect
	wrong.Password = make([]byte, protocol.PasswordSize)
	_, err := dialRaw(addr, wrong, testenv.Patience)
	wantError(t, "resume with the wrong password", err, errExpired)
	first.must(t, createRequest("/mine", protocol.FlagEphemeral))

	second := openRaw(t, addr, first.Connect)
	wantHangUp(t, first)
	second.must(t, protocol.Request{Op: protocol.OpGetData, Path: "/mine"})
	second.must(t, protocol.Request{Op: protocol.OpCloseSession})
	wantHangUp(t, second)
	_, _, err = connect(t, addr).Get("/mine")
	wantError(t, "get after close", err, zk.ErrNoNode)
}

func TestWatchesMissNothingWhileDisconnected(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	link := testenv.NewProxy(t, addr)
	watcher, writer := connect(t, link.Addr()), connect(t, addr)
	create(t, writer, "/changed", "", 0)
	create(t, writer, "/later", "", 0)
	_, _, changed, err1 := watcher.GetW("/changed")
	_, _, children, err2 := watcher.ChildrenW("/")
	_, _, created, err3 := watcher.ExistsW("/new")
	_, _, later, err4 := watcher.GetW("/later")
	testenv.Must(t, errors.Join(err1, err2, err3, err4))

	link.Cut()
	create(t, writer, "/new", "", 0)
	_, err := writer.Set("/changed", nil, -1)
	testenv.Must(t, err)
	link.Heal()
	wantEvent(t, changed, zk.EventNodeDataChanged)
	wantEvent(t, children, zk.EventNodeChildrenChanged)
	wantEvent(t, created, zk.EventNodeCreated)
	testenv.Must(t, writer.Delete("/later", -1))
	wantEvent(t, later, zk.EventNodeDeleted)
}

func TestBadPacketsEndOnlyTheirConnection(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	bystander := openRaw(t, addr, longSession)
	for name, packet := range map[string][]byte{
		"over the limit":  {0, 0x10, 0, 0},
		"negative length": {255, 255, 255, 255},
		"cut short":       {0, 0, 0, 12, 0, 0, 0, 1, 0, 0, 0, 1, 127, 255, 255, 255},
	} {
		t.Run(name, func(t *testing.T) {
			c := openRaw(t, addr, longSession)
			_, err := c.Write(packet)
			testenv.Must(t, err)
			wantHangUp(t, c)
		})
	}
	const reconfig = 16
	if answer, err := bystander.call(protocol.Request{Op: reconfig}); err != nil || answer.code != protocol.Unimplemented {
		t.Errorf("an unknown request got code %d, %v", answer.code, err)
	}
	bystander.must(t, createRequest("/still-served", 0))
}

func TestConnectionsAreLimited(t *testing.T) {
	addr := start(t, keeper.Config{MaxConnections: 1}).Addr()
	first := openRaw(t, addr, longSession)
	second, err := net.Dial("tcp", addr)
	testenv.Must(t, err)
	defer second.Close()
	wantHangUp(t, second)
	first.Close()
	openRaw(t, addr, longSession)
}

func TestFourLetterWordsAndStatus(t *testing.T) {
	addr := start(t, keeper.Config{}).Addr()
	for word, want := range map[string]string{"ruok": "imok", "srvr": "Mode: standalone\nNode count: 4\n", "mntr": "zk_znode_count\t4\n"} {
		if got := sendWord(t, addr, word); !strings.Contains(got, want) || strings.Contains(got, "%!") {
			t.Errorf("%s = %q, want %q in it", word, got, want)
		}
	}
	status, err := keeper.QueryStatus(t.Context(), addr, nil)
	if err != nil || status.Leader != 0 || len(status.Voters) != 1 || status.Voters[0].Role != "leader" {
		t.Errorf("status = %+v, %v", status, err)
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	const listen = "127.0.0.1:0"
	trustsEveryone := newTLS(t)
	trustsEveryone.RootCAs = nil
	for want, config := range map[string]keeper.Config{
		"either Dir or InMemory": {Listen: listen},
		"set Listen or Voters":   {InMemory: true},
		"not among the voters":   {InMemory: true, ID: 2, Voters: []keeper.Voter{{ID: 1, Addr: listen}}},
		"MaxSessionTimeout":      {InMemory: true, Listen: listen, MaxSessionTimeout: time.Millisecond},
		"needs RootCAs":          {InMemory: true, Voters: []keeper.Voter{{Addr: listen}}, TLS: trustsEveryone},
		"address already in use": {InMemory: true, Listen: start(t, keeper.Config{}).Addr()},
	} {
		if _, err := keeper.Start(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseVoters(t *testing.T) {
	voters, err := keeper.ParseVoters(" 1@a:9093, 20@[::1]:9094,")
	if got := fmt.Sprint(voters); err != nil || got != "[1@a:9093 20@[::1]:9094]" {
		t.Errorf("got %s, %v", got, err)
	}
	for _, bad := range []string{"a:1", "1@a", "1@:1", "1@a:port", "-1@a:1", "1@a:1,1@b:1", "1@a:1,2@a:1"} {
		if _, err := keeper.ParseVoters(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
