package zktest

import (
	"strings"
	"testing"

	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// Dial opens a session for the length of the test.
func Dial(t testing.TB, config zkmeta.Config) *zkmeta.Conn {
	t.Helper()
	config.ConnectTimeout = testenv.Patience
	conn, err := zkmeta.Dial(testenv.Context(t), config)
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// NewCluster returns a session on the base znodes of a new cluster, and how to open more.
func NewCluster(t testing.TB) (*zkmeta.Conn, zkmeta.Config) {
	t.Helper()
	config := zkmeta.Config{Connect: Connect(t)}
	conn := Dial(t, config)
	_, err := conn.InitCluster(testenv.Context(t), "")
	testenv.Must(t, err)
	return conn, config
}

// BehindProxy returns a config that reaches the same ZooKeeper through a link that can be cut.
func BehindProxy(t testing.TB, config zkmeta.Config) (zkmeta.Config, *testenv.Proxy) {
	addr, chroot, _ := strings.Cut(config.Connect, "/")
	proxy := testenv.NewProxy(t, addr)
	config.Connect = proxy.Addr() + "/" + chroot
	return config, proxy
}

// Put writes a znode, and makes its parents.
func Put(t testing.TB, conn *zkmeta.Conn, path, data string) {
	t.Helper()
	testenv.Must(t, conn.Put(testenv.Context(t), path, []byte(data)))
}

// Get reads a znode that must exist.
func Get(t testing.TB, conn *zkmeta.Conn, path string) string {
	t.Helper()
	data, _, err := conn.Get(testenv.Context(t), path)
	testenv.Must(t, err)
	return string(data)
}
