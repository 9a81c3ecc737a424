// Package zktest gives a test a ZooKeeper of its own, so that one suite runs on both the
// keeper and, with GREGOR_TEST_ZOOKEEPER=debian, the real thing.
package zktest

import (
	"crypto/rand"
	"os"
	"sync"
	"testing"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
)

// Connect returns "host:port/chroot", where the chroot exists and is empty.
func Connect(t testing.TB) string {
	t.Helper()
	connect := server(t) + "/" + rand.Text()
	conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: connect, CreateChroot: true, ConnectTimeout: testenv.Patience})
	testenv.Must(t, err)
	conn.Close()
	return connect
}

func server(t testing.TB) (addr string) {
	t.Helper()
	switch kind := os.Getenv("GREGOR_TEST_ZOOKEEPER"); kind {
	case "":
		running, err := keeper.Start(keeper.Config{Listen: "127.0.0.1:0", InMemory: true})
		testenv.Must(t, err)
		testenv.Cleanup(t, running.Close)
		return running.Addr()
	case "debian":
		running, err := debian()
		testenv.Must(t, err)
		return running.Addr
	default:
		t.Fatalf("GREGOR_TEST_ZOOKEEPER=%s: want debian, or nothing for the keeper", kind)
		return ""
	}
}

// debian is shared by the tests of a package, because a JVM is slow to start.
var debian = sync.OnceValues(func() (*peers.ZooKeeper, error) {
	running, err := peers.NewZooKeeper()
	if err == nil {
		testenv.AtExit(running.Close)
	}
	return running, err
})
