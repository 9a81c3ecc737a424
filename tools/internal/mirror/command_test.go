//go:build interop

package mirror

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// command is gregor mirror, from the source to the target.
func (p *pair) command(line string, more ...string) *exec.Cmd {
	p.t.Helper()
	source := []string{"--zookeeper", p.source.zooKeeper}
	return peers.Command(p.t, testenv.Binary(p.t), slices.Concat([]string{"mirror"}, strings.Fields(line), more, source,
		[]string{"--target-bootstrap-server", strings.Join(p.target.bootstrap, ",")})...)
}

func (p *pair) do(line string, more ...string) string {
	p.t.Helper()
	return peers.Output(p.t, p.command(line, more...))
}

// start runs a program beside the test.
func start(t testing.TB, cmd *exec.Cmd) *process.Process {
	t.Helper()
	child, err := process.Start(cmd, filepath.Join(t.TempDir(), "output"))
	testenv.Must(t, err)
	testenv.Cleanup(t, func() error {
		if t.Failed() && child.Running() {
			t.Logf("%s said:\n%s", cmd.Args[1:3], child.LastLines(20))
		}
		return child.Kill()
	})
	return child
}

func kafkaSide(t testing.TB, release peers.Release, settings map[string]string, options ...kgo.Opt) (*side, *peers.Kafka) {
	all := map[string]string{"offsets.topic.num.partitions": "2"}
	if maps.Copy(all, settings); release != peers.Kafka4 && all["zookeeper.connect"] == "" {
		all["zookeeper.connect"] = peers.StartZooKeeper(t).Addr
	}
	broker := peers.StartKafka(t, release, all)
	return sideAt(t, all["zookeeper.connect"], []string{broker.Addr}, options...), broker
}
