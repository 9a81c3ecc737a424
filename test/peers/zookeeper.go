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

	dir string
	// java is the command line, up to the main class. id and peers are set for a member of an ensemble.
	java        []string
	id          int
	peers       string
	releaseAddr func() error
	server      *process.Process
}

// StartZooKeeper runs a ZooKeeper for the length of the test.
func StartZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, &ZooKeeper{java: debians(quickJVM...)})
}

// StartReapingZooKeeper runs one that takes TTL nodes, and so often deletes those and containers.
func StartReapingZooKeeper(t testing.TB, every time.Duration) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, &ZooKeeper{java: debians(reaping(every)...)})
}

func reaping(every time.Duration) []string {
	return slices.Concat(quickJVM, []string{"-Dzookeeper.extendedTypesEnabled=true", fmt.Sprint("-Dznode.container.checkIntervalMs=", every.Milliseconds())})
}

// StartFastZooKeeper is StartZooKeeper on a JVM with its stock compilers, for benchmarks.
func StartFastZooKeeper(t testing.TB) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, &ZooKeeper{java: debians("-Xmx3g")})
}

// StartZooKeeper33 runs 3.3.6, which has no multi.
func StartZooKeeper33(t testing.TB) *ZooKeeper {
	t.Helper()
	return startOldZooKeeper(t, filepath.Join(installed(t, "zookeeper-3.3"), "*"))
}

// StartZooKeeper34 runs 3.4.6, which comes with Kafka 0.8.
func StartZooKeeper34(t testing.TB) *ZooKeeper {
	t.Helper()
	return startOldZooKeeper(t, Kafka08.jars(t))
}

func startOldZooKeeper(t testing.TB, classPath string) *ZooKeeper {
	t.Helper()
	return startZooKeeper(t, &ZooKeeper{java: slices.Concat([]string{Kafka08.jdkTool(t, "java")}, quickJVM, []string{"-cp", classPath})})
}

// StartObservedZooKeeper runs a leader and an observer, which hears from it through a proxy.
func StartObservedZooKeeper(t testing.TB) (leader, observer *ZooKeeper, between *loopback.Proxy) {
	t.Helper()
	quorum, election := testenv.FreeAddr(t), port(testenv.FreeAddr(t))
	between = testenv.NewProxy(t, quorum)
	rest := fmt.Sprintf(":%s\nserver.2=%s:%s:observer\nstandaloneEnabled=false\ninitLimit=600\nsyncLimit=600\n", election, testenv.FreeAddr(t), port(testenv.FreeAddr(t)))
	leader = startZooKeeper(t, &ZooKeeper{java: debians(quickJVM...), id: 1, peers: "server.1=" + quorum + rest})
	observer = startZooKeeper(t, &ZooKeeper{java: debians(quickJVM...), id: 2, peers: "peerType=observer\nserver.1=" + between.Addr() + rest})
	return leader, observer, between
}

func debians(jvmFlags ...string) []string {
	return slices.Concat([]string{"java"}, jvmFlags, []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true", "-cp", zooKeeperClassPath,
	})
}

func startZooKeeper(t testing.TB, z *ZooKeeper) *ZooKeeper {
	t.Helper()
	testenv.Must(t, z.create())
	testenv.Cleanup(t, z.Close)
	return z
}

// NewZooKeeper runs a ZooKeeper until Close, for tests that share one.
func NewZooKeeper() (*ZooKeeper, error) {
	z := &ZooKeeper{java: debians(quickJVM...)}
	return z, z.create()
}

func (z *ZooKeeper) create() (err error) {
	if z.dir, err = os.MkdirTemp("", "gregor-zookeeper-"); err != nil {
		return err
	}
	if z.Addr, z.releaseAddr, err = loopback.FreeAddr(); err != nil {
		return errors.Join(err, os.RemoveAll(z.dir))
	}
	if err := z.Start(); err != nil {
		return errors.Join(err, z.Close())
	}
	return nil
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
%s`, port(z.Addr), z.DataDir(), z.peers), 0o600)
	class := "org.apache.zookeeper.server.ZooKeeperServerMain"
	if z.id > 0 {
		class = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
		err = errors.Join(err, os.MkdirAll(z.DataDir(), 0o700), os.WriteFile(filepath.Join(z.DataDir(), "myid"), fmt.Append(nil, z.id), 0o600))
	}
	if err != nil {
		return err
	}
	server, err := launch(exec.Command(z.java[0], slices.Concat(z.java[1:], []string{class, config})...), filepath.Join(z.dir, "output"), z.serving)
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
	if err == nil && !bytes.Contains(status, []byte("Mode: ")) {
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
