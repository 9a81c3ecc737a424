// Package peers runs the programs that Gregor is tested against: ZooKeeper, Kafka, their
// clients and MariaDB. .ci/install puts them in place; a missing one fails the test.
package peers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/testenv"
)

// startPatience allows for a JVM starting on a busy machine.
const startPatience = 3 * testenv.Patience

// installed returns the path of something that .ci/install provides.
func installed(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("GREGOR_PEERS")
	if dir == "" {
		cache, err := os.UserCacheDir()
		testenv.Must(t, err)
		dir = filepath.Join(cache, "gregor-peers")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run .ci/install", err)
	}
	return path
}

// Command prepares a program that is killed, at the latest, when the test ends.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("%v; run .ci/install", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = process.ChildAttributes()
	cmd.WaitDelay = time.Second
	return cmd
}

// Output runs cmd to its end and returns its standard output. It fails the test unless cmd exits 0.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	testenv.Must(t, cmd.Start())
	overdue := time.AfterFunc(startPatience, func() {
		if err := cmd.Process.Kill(); err != nil {
			t.Logf("kill overdue %s: %v", cmd.Path, err)
		}
	})
	defer overdue.Stop()
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%s: %v\nstdout:\n%s\nstderr:\n%s", cmd, err, tail(stdout.String()), tail(stderr.String()))
	}
	return stdout.String()
}

func tail(text string) string { return text[max(0, len(text)-8<<10):] }

// Kcat prepares a run of kcat, which is librdkafka's command line.
func Kcat(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Command(t, "kcat", args...)
}

// Python prepares a run of a Python that has kafka-python and kazoo.
func Python(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Command(t, installed(t, "python/bin/python"), append([]string{"-B"}, args...)...)
}

// Node prepares a run of a Node that can require KafkaJS.
func Node(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := Command(t, "node", args...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+installed(t, "node/node_modules"))
	return cmd
}

// launch starts a server and waits until ready says that it serves.
func launch(cmd *exec.Cmd, logPath string, ready func() error) (*process.Process, error) {
	server, err := process.Start(cmd, logPath)
	if err != nil {
		return nil, fmt.Errorf("%w; run .ci/install", err)
	}
	overdue := time.After(startPatience)
	for {
		if err = ready(); err == nil {
			return server, nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-server.Exited():
		case <-overdue:
		}
		if killErr := server.Kill(); killErr != nil {
			return nil, killErr
		}
		return nil, fmt.Errorf("%s did not start: %w\n%s", cmd, err, server.LastLines(30))
	}
}

// port is the port of an address that testenv.FreeAddr gave.
func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // Its form is known.
	return port
}
