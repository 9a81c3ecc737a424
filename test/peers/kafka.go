package peers

import (
	"encoding/binary"
	"errors"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

// Kafka is one real broker.
type Kafka struct {
	Addr string
	// JVMFlags apply from the next Start.
	JVMFlags []string

	t          testing.TB
	release    Release
	settings   map[string]string
	properties string
	output     string
	server     *process.Process
}

// StartKafka runs a broker for the length of the test. The overrides replace defaults that
// suit a lone broker; all releases but Kafka4, which is its own controller, need zookeeper.connect.
func StartKafka(t testing.TB, release Release, overrides map[string]string) *Kafka {
	t.Helper()
	broker := NewKafka(t, release, overrides)
	broker.Start()
	return broker
}

// NewKafka is StartKafka without the Start.
func NewKafka(t testing.TB, release Release, overrides map[string]string) *Kafka {
	t.Helper()
	k := &Kafka{
		Addr: testenv.FreeAddr(t), JVMFlags: quickJVM,
		t: t, release: release, output: filepath.Join(t.TempDir(), "output"),
	}
	k.settings = k.defaults()
	maps.Copy(k.settings, overrides)
	k.properties = filepath.Join(t.TempDir(), "server.properties")
	testenv.Must(t, settings.WriteFile(k.properties, k.settings))
	if release == Kafka4 {
		Output(t, release.Java(t, "kafka.tools.StorageTool", "format", "-t", kafka.NewID().String(), "-c", k.properties))
	}
	return k
}

func (k *Kafka) defaults() map[string]string {
	defaults := map[string]string{
		"log.dirs":                         k.t.TempDir(),
		"offsets.topic.replication.factor": "1",
		"log.cleaner.dedupe.buffer.size":   "4194304",
		"group.initial.rebalance.delay.ms": "0",
		"zookeeper.session.timeout.ms":     "30000",
	}
	switch k.release {
	case Kafka08:
		maps.Copy(defaults, map[string]string{"broker.id": "1", "host.name": "127.0.0.1", "port": port(k.Addr)})
	case Kafka4:
		controller := testenv.FreeAddr(k.t)
		maps.Copy(defaults, map[string]string{
			"node.id":                   "1",
			"process.roles":             "broker,controller",
			"listeners":                 "PLAINTEXT://" + k.Addr + ",CONTROLLER://" + controller,
			"controller.listener.names": "CONTROLLER",
			"controller.quorum.voters":  "1@" + controller,
		})
	default:
		maps.Copy(defaults, map[string]string{"broker.id": "1", "listeners": "PLAINTEXT://" + k.Addr})
	}
	return defaults
}

// Start runs the broker, and waits until it has joined its cluster.
func (k *Kafka) Start() {
	k.t.Helper()
	cmd := Program{release: k.release, classPath: k.release.jars(k.t)}.command(k.t, k.JVMFlags, "kafka.Kafka", k.properties)
	server, err := launch(cmd, k.output, k.answering)
	testenv.Must(k.t, err)
	k.server = server
	testenv.Cleanup(k.t, func() error {
		if k.t.Failed() {
			k.t.Logf("%s said:\n%s", k.release, server.LastLines(30))
		}
		return server.Kill()
	})
	k.awaitRegistration()
}

// awaitRegistration is for the releases that serve before they have registered.
func (k *Kafka) awaitRegistration() {
	if !k.release.Before(Kafka11) {
		return
	}
	ctx := testenv.Context(k.t)
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: k.settings["zookeeper.connect"], ConnectTimeout: testenv.Patience})
	testenv.Must(k.t, err)
	defer conn.Close()
	testenv.Eventually(k.t, "Kafka to register", func() error {
		_, err := conn.Stat(ctx, "/brokers/ids/"+k.settings["broker.id"])
		return err
	})
}

// answering sends Metadata at a version that the release has. Kafka listens before it serves.
func (k *Kafka) answering() error {
	conn, err := net.Dial("tcp", k.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(startPatience)); err != nil {
		return err
	}
	request := kmsg.NewPtrMetadataRequest()
	if k.release == Kafka4 {
		request.Version = 4
	}
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("peers"))
	if _, err := conn.Write(formatter.AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	var start struct{ Size, CorrelationID, Brokers int32 } // of version 0
	if err := binary.Read(conn, binary.BigEndian, &start); err != nil {
		return err
	}
	if start.Brokers == 0 && !k.release.Before(Kafka11) && k.release != Kafka4 {
		return errors.New("it has yet to hear from its controller")
	}
	return nil
}

// PID is the broker's process id.
func (k *Kafka) PID() int { return k.server.PID() }

// Stop shuts the broker down cleanly.
func (k *Kafka) Stop() {
	k.t.Helper()
	const obeyedSIGTERM = 128 + 15 // A JVM's exit code.
	err := k.server.Stop(startPatience)
	if exit, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || exit.ExitCode() != obeyedSIGTERM) {
		k.t.Fatalf("stop %s: %v", k.release, err)
	}
}

// Kill ends the broker as kill -9 does.
func (k *Kafka) Kill() {
	k.t.Helper()
	testenv.Must(k.t, k.server.Kill())
}
