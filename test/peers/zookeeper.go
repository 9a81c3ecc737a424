package peers

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/testenv"
)

const zooKeeperClassPath = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"

// ZooKeeper is Debian's ZooKeeper, standalone. It ticks every 100 ms and grants sessions
// of 200 ms to 60 s.
type ZooKeeper struct {
	Addr string

	dir         string
	jvmFlags    []string
	releaseAddr func() error
	server      *process.Process
}

// StartZooKeeper runs a ZooKeeper for the length of the test.
func StartZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, quickJVM)
}

// StartFastZooKeeper is StartZooKeeper on a JVM with its stock compilers, for benchmarks.
func StartFastZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, []string{"-Xmx3g"})
}

func startZooKeeper(t testing.TB, jvmFlags []string) *ZooKeeper {
	t.Helper()
	zooKeeper, err := newZooKeeper(jvmFlags)
	testenv.Must(t, err)
	testenv.Cleanup(t, zooKeeper.Close)
	return zooKeeper
}

// NewZooKeeper runs a ZooKeeper until Close, for tests that share one.
func NewZooKeeper() (*ZooKeeper, error) { return newZooKeeper(quickJVM) }

func newZooKeeper(jvmFlags []string) (*ZooKeeper, error) {
	dir, err := os.MkdirTemp("", "gregor-zookeeper-")
	if err != nil {
		return nil, err
	}
	z := &ZooKeeper{dir: dir, jvmFlags: jvmFlags}
	if z.Addr, z.releaseAddr, err = loopback.FreeAddr(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := z.Start(); err != nil {
		return nil, errors.Join(err, z.Close())
	}
	return z, nil
}

// Start runs the server again after Kill, on the same address and data.
func (z *ZooKeeper) Start() error {
	config := filepath.Join(z.dir, "zoo.cfg")
	err := os.WriteFile(config, fmt.Appendf(nil, `clientPortAddress=127.0.0.1
clientPort=%s
dataDir=%s
tickTime=100
minSessionTimeout=200
maxSessionTimeout=60000
maxClientCnxns=0
preAllocSize=4096
admin.enableServer=false
4lw.commands.whitelist=*
`, port(z.Addr), z.DataDir()), 0o600)
	if err != nil {
		return err
	}
	args := slices.Concat(z.jvmFlags, []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true",
		"-cp", zooKeeperClassPath, "org.apache.zookeeper.server.ZooKeeperServerMain", config,
	})
	server, err := launch(exec.Command("java", args...), filepath.Join(z.dir, "output"), z.serving)
	if err == nil {
		z.server = server
	}
	return err
}

// DataDir holds the snapshots and the transaction log, and so is what a backup copies.
func (z *ZooKeeper) DataDir() string { return filepath.Join(z.dir, "data") }

func (z *ZooKeeper) serving() error {
	conn, err := net.Dial("tcp", z.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	// A server that is still starting can accept a connection and never answer it.
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	status, err := io.ReadAll(conn)
	if err == nil && !bytes.Contains(status, []byte("Mode: standalone")) {
		return fmt.Errorf("it says %q", status)
	}
	return err
}

// Kill ends the server as kill -9 does.
func (z *ZooKeeper) Kill() error {
	if z.server == nil {
		return nil
	}
	return z.server.Kill()
}

// Close ends the server and deletes its data.
func (z *ZooKeeper) Close() error {
	return errors.Join(z.Kill(), z.releaseAddr(), os.RemoveAll(z.dir))
}

// ZkCli prepares a run of zkCli.sh. With no arguments it reads commands from standard input.
func ZkCli(t testing.TB, connect string, args ...string) *exec.Cmd {
	t.Helper()
	return Command(t, "/usr/share/zookeeper/bin/zkCli.sh", append([]string{"-server", connect}, args...)...)
}
