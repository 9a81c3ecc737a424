package zkmeta_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/testcert"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/zkmeta"
)

func TestChrootIsMadeOnlyOnRequest(t *testing.T) {
	t.Parallel()
	ctx, outer := testenv.Context(t), zktest.Connect(t)
	_, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: outer + "/a/b", ConnectTimeout: testenv.Patience})
	testenv.WantErrorIs(t, err, zkmeta.ErrNoNode, "chroot", "/a/b")

	zktest.Put(t, zktest.Dial(t, zkmeta.Config{Connect: outer + "/a/b/", CreateChroot: true}), "/x", "inside")
	testenv.WantEqual(t, "the node from outside", zktest.Get(t, zktest.Dial(t, zkmeta.Config{Connect: outer}), "/a/b/x"), "inside")
}

func TestDialPassesOverDeadServers(t *testing.T) {
	t.Parallel()
	zktest.Put(t, zktest.Dial(t, zkmeta.Config{Connect: testenv.FreeAddr(t) + "," + testenv.FreeAddr(t) + "," + zktest.Connect(t)}), "/x", "")
}

func TestDialSaysWhyItFailed(t *testing.T) {
	t.Parallel()
	ctx, nobody := testenv.Context(t), testenv.FreeAddr(t)
	_, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: nobody, ConnectTimeout: time.Second})
	testenv.WantError(t, err, "cannot reach ZooKeeper at "+nobody)

	// The library would take "HTTP" for a length, and allocate 1.2 GB.
	web, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer web.Close()
	go func() {
		for {
			conn, err := web.Accept()
			if err != nil {
				return
			}
			fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn) // until the client hangs up
			conn.Close()
		}
	}()
	_, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: web.Addr().String(), ConnectTimeout: 2 * time.Second})
	testenv.WantError(t, err, "did not answer as ZooKeeper does", "HTTP")
}

func TestTLSNeedsATrustedServer(t *testing.T) {
	t.Parallel()
	authority := testcert.NewAuthority(t)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{authority.Issue(t, "127.0.0.1").TLS()}})
	testenv.Must(t, err)
	config := new(zktest.AnswerEater).Relay(t, listener, zkmeta.Config{Connect: zktest.Connect(t), TLS: &tls.Config{RootCAs: authority.Pool()}})
	zktest.Put(t, zktest.Dial(t, config), "/x", "")

	config.TLS, config.ConnectTimeout = &tls.Config{RootCAs: testcert.NewAuthority(t).Pool()}, time.Second
	_, err = zkmeta.Dial(testenv.Context(t), config)
	testenv.WantError(t, err, "cannot reach")

	config.TLS, config.ConnectTimeout = nil, 2*time.Second
	_, err = zkmeta.Dial(testenv.Context(t), config)
	testenv.WantError(t, err, "wants TLS")
}

func TestNegativeTimeoutsAreRefused(t *testing.T) {
	t.Parallel()
	connect := zktest.Connect(t)
	for _, config := range []zkmeta.Config{{Connect: connect, SessionTimeout: -1}, {Connect: connect, ConnectTimeout: -1}} {
		_, err := zkmeta.Dial(testenv.Context(t), config)
		testenv.WantError(t, err, "must not be negative")
	}
}

func TestTheServerChoosesTheSessionTimeout(t *testing.T) {
	t.Parallel()
	conn := zktest.Dial(t, zkmeta.Config{Connect: zktest.Connect(t), SessionTimeout: time.Hour})
	testenv.WantEqual(t, "timeout", conn.SessionTimeout(), time.Minute)
}

func TestCallsOutlastAReconnectButNotTheirContext(t *testing.T) {
	t.Parallel()
	direct, config := zktest.NewCluster(t)
	config, proxy := zktest.BehindProxy(t, config)
	conn := zktest.Dial(t, config)
	session := conn.SessionID()
	zktest.Put(t, direct, "/x", "1")

	proxy.Cut()
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, _, err := conn.Get(brief, "/x")
	testenv.WantErrorIs(t, err, context.DeadlineExceeded, "/x")

	proxy.Heal()
	testenv.WantEqual(t, "data", zktest.Get(t, conn, "/x"), "1")
	testenv.WantEqual(t, "session", conn.SessionID(), session)
}

func TestAnOwnerIsUnsureBeforeItsSessionExpires(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	direct, config := zktest.NewCluster(t)
	config, proxy := zktest.BehindProxy(t, config)
	config.SessionTimeout = 3 * time.Second
	conn := zktest.Dial(t, config)
	testenv.Must(t, roles.Claim(ctx, conn, "g", tp("t", 0), "c-0"))
	testenv.Must(t, conn.AwaitSure(ctx))
	unsure, watcher := conn.Unsure(), conn.Watch()
	defer watcher.Close()
	_, err := watcher.Brokers(ctx)
	testenv.Must(t, err)

	proxy.Stall()
	testenv.Eventually(t, "the claim to expire", func() error { return roles.Claim(ctx, direct, "g", tp("t", 0), "d-0") })
	if conn.Sure() {
		t.Error("still sure of a session that has expired")
	}
	receive(t, "Unsure", unsure)

	proxy.Heal()
	receive(t, "Lost", conn.Lost())
	receive(t, "the watcher told", watcher.Changed())
	testenv.WantErrorIs(t, conn.AwaitSure(ctx), zkmeta.ErrSessionLost)
	testenv.WantErrorIs(t, conn.Put(ctx, "/late", nil), zkmeta.ErrSessionLost, "expired")
	_, err = direct.Stat(ctx, "/late")
	testenv.WantErrorIs(t, err, zkmeta.ErrNoNode)
}

func TestCloseRemovesEphemeralsAtOnce(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	other, config := zktest.NewCluster(t)
	conn := zktest.Dial(t, config)
	testenv.Must(t, roles.Claim(ctx, conn, "g", tp("t", 0), "c-0"))
	conn.Close()
	conn.Close()
	receive(t, "Lost", conn.Lost())
	brief, cancel := context.WithTimeout(ctx, conn.SessionTimeout()*2/3)
	defer cancel()
	for roles.Claim(brief, other, "g", tp("t", 0), "d-0") != nil {
		testenv.Must(t, brief.Err())
	}
}

func TestCloseReturnsAmidCalls(t *testing.T) {
	rounds := 300
	if testing.Short() {
		rounds = 20
	}
	_, config := zktest.NewCluster(t)
	for client := range 4 {
		t.Run(strconv.Itoa(client), func(t *testing.T) {
			t.Parallel()
			for range rounds {
				closeAmidCalls(t, config)
			}
		})
	}
}

func closeAmidCalls(t *testing.T, config zkmeta.Config) {
	const callers = 100
	ctx := testenv.Context(t)
	conn, err := zkmeta.Dial(ctx, config)
	testenv.Must(t, err)
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for {
				if _, err := conn.Stat(ctx, "/"); err != nil {
					return
				}
				if caller == 0 {
					conn.Close()
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { calling.Wait(); close(done) }()
	receive(t, "Close and every call return", done)
}

func TestNamesCannotEscape(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	conn, _ := zktest.NewCluster(t)
	for _, name := range []string{"", ".", "..", "../brokers", "a/b", "a\x00", "\xff", "😀"} {
		member := zkmeta.Member{ID: name, Pattern: zkmeta.PatternStatic}
		for call, err := range map[string]error{
			"group":     conn.CommitOffsets(ctx, name, "", map[zkmeta.TopicPartition]int64{tp("t", 0): 1}),
			"topic":     roles.Claim(ctx, conn, "g", tp(name, 0), "c-0"),
			"member":    roles.RegisterMember(ctx, conn, "g", member),
			"delete":    conn.DeleteGroup(ctx, name),
			"create":    conn.CreateTopic(ctx, zkmeta.Topic{Name: name, Replicas: [][]int32{{1}}}, nil),
			"doom":      conn.RequestDelete(ctx, name),
			"configure": conn.UpdateConfig(ctx, zkmeta.Entity{Type: "users", Name: name}, func(map[string]string) error { return nil }),
		} {
			if err == nil {
				t.Errorf("%s accepts %q", call, name)
			}
		}
	}
	testenv.WantError(t, conn.Put(ctx, "/../x", nil), "..")
	testenv.WantError(t, conn.DeleteTree(ctx, "/"), "root")
	groups, err := conn.Groups(ctx)
	testenv.Must(t, err)
	testenv.WantEqual(t, "groups made", len(groups), 0)
}
