// Package zktest gives a test a ZooKeeper of its own, so that one suite runs on both the
// keeper and the real thing.
package zktest

import (
	"crypto/rand"
	"sync"
	"testing"

	"github.com/gregor/gregor/internal/peers"
	"github.com/gregor/gregor/internal/testenv"
)

// Connect returns "host:port/chroot", where the chroot exists and is empty.
func Connect(t testing.TB) string {
	t.Helper()
	server, err := debian()
	testenv.Must(t, err)
	chroot := "/" + rand.Text()
	peers.Output(t, peers.Python(t, "-c", "import sys,kazoo.client as k;c=k.KazooClient(sys.argv[1]);c.start();c.create(sys.argv[2]);c.stop()", server.Addr, chroot))
	return server.Addr + chroot
}

// debian is shared by the tests of a package, because a JVM is slow to start.
var debian = sync.OnceValues(func() (*peers.ZooKeeper, error) {
	server, err := peers.NewZooKeeper()
	if err == nil {
		testenv.AtExit(server.Close)
	}
	return server, err
})
