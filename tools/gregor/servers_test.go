package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
)

// startServer runs a command until the test ends or stop sends it SIGTERM, and requires exit 0.
func startServer(t *testing.T, cmd *exec.Cmd) (server *process.Process, stop func()) {
	t.Helper()
	server, err := process.Start(cmd, filepath.Join(t.TempDir(), "output"))
	testenv.Must(t, err)
	stop = func() {
		if err := server.Stop(testenv.Patience); err != nil {
			t.Errorf("%s: %v\n%s", cmd, err, server.LastLines(20))
		}
	}
	t.Cleanup(stop)
	return server, stop
}

// awaitMatch waits for a server to print something, and returns what the pattern's group matches.
func awaitMatch(t *testing.T, server *process.Process, pattern string) (group string) {
	t.Helper()
	testenv.Eventually(t, pattern, func() error {
		output := server.LastLines(1000)
		match := regexp.MustCompile(pattern).FindStringSubmatch(output)
		if match == nil {
			return errors.New(output)
		}
		group = match[1]
		return nil
	})
	return group
}

func checkDemo(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	scratch := t.TempDir()
	cmd.Dir, cmd.Env = scratch, append(os.Environ(), "TMPDIR="+scratch)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	testenv.WantPhrases(t, string(output), "00000000000000000000.log", "jd-group_c1-0", "__consumer_offsets-42", "resumed at offset 40", "0 lost, 0 repeated")
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("it left %v, %v", left, err)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	checkDemo(t, exec.Command(testenv.Binary(t), "demo"))

	connect := zktest.Connect(t)
	checkDemo(t, exec.Command(testenv.Binary(t), "demo", "--zookeeper", connect))
	if left := mustGregor(t, "zk", "ls", "/", "--zookeeper", connect); left != "" {
		t.Errorf("it left the znodes %s", left)
	}
}

func TestUpKeepsItsDataForTheNextRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	up := func() (operator, func()) {
		server, stop := startServer(t, exec.Command(testenv.Binary(t), "up", "--http", "127.0.0.1:0", "--dir", dir, "--port", "0", "--zookeeper-port", "0"))
		return operator{t, []string{"--zookeeper", awaitMatch(t, server, `ZooKeeper +(\S+)\n`)}}, stop
	}
	o, stop := up()
	o.do("topics --create --topic haha")
	o.do("topics --describe", "ReplicationFactor: 3")
	mustProduce(t, "one\ntwo\n", append(o.address, "--topic", "haha")...)
	o.do("consume --topic haha --group g --from-beginning --max-messages 1", "one\n")
	stop()

	o, _ = up()
	o.do("consume --topic haha --group g --max-messages 1", "two\n")
}

func TestUpSaysWhichPortIsTaken(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer taken.Close()
	_, port, _ := strings.Cut(taken.Addr().String(), ":")
	output, err := exec.Command(testenv.Binary(t), "up", "--http", "127.0.0.1:0", "--dir", t.TempDir(), "--brokers", "1", "--port", port, "--zookeeper-port", "0").CombinedOutput()
	testenv.WantError(t, err, "exit status 1")
	testenv.WantPhrases(t, string(output), "broker 1", port, "in use")
}

func TestUpDoesNotTakeAnotherClustersBrokerForItsOwn(t *testing.T) {
	t.Parallel()
	_, port, _ := strings.Cut(testcluster.Start(t, 1, nil).Addr(1), ":")
	up := exec.CommandContext(testenv.Context(t), testenv.Binary(t),
		"up", "--http", "127.0.0.1:0", "--dir", t.TempDir(), "--brokers", "1", "--port", port, "--zookeeper-port", "0")
	output, err := up.CombinedOutput()
	testenv.WantError(t, err, "exit status 1")
	testenv.WantPhrases(t, string(output), port, "in use")
}

func TestUpWarnsOfWhatOnlyItsBrokersWouldShow(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testenv.Must(t, os.Mkdir(filepath.Join(dir, "broker-2"), 0o750))
	server, _ := startServer(t, exec.Command(testenv.Binary(t), "up", "--dir", dir, "--brokers", "1", "--port", "0", "--zookeeper-port", "0",
		"--http", "127.0.0.1:0", "--override", "num.partitons=3"))
	awaitMatch(t, server, `(?s)(holds more than 1 brokers).*did you mean num.partitions.*is ready`)
}

func TestKeeperAndBrokerAsCommands(t *testing.T) {
	t.Parallel()
	zooKeeper, addr := testenv.FreeAddr(t), testenv.FreeAddr(t)
	startServer(t, exec.Command(testenv.Binary(t), "keeper", "--listen", zooKeeper, "--dir", t.TempDir()))
	properties := testenv.WriteFile(t, "server.properties", "broker.id=5\nlog.dirs="+t.TempDir()+"\nzookeeper.connect="+zooKeeper+"\n")
	cmd := exec.Command(testenv.Binary(t), "broker", properties, "--override", "broker.id=7")
	cmd.Env = append(os.Environ(), "KAFKA_LISTENERS=PLAINTEXT://"+addr)
	startServer(t, cmd)
	operator{t, []string{"--zookeeper", zooKeeper}}.await("zk get /brokers/ids/7", addr)

	gregor(t, "", "broker", properties, "--override", "num.partitions=many").wantFailure(t, exitFailed, `num.partitions="many"`)
}
