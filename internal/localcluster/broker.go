package localcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/loopback"
	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

const (
	stopPatience = time.Minute
	readyPoll    = 5 * time.Millisecond
)

// Broker is one broker of a cluster, through all its restarts.
type Broker struct {
	ID     int32
	Addr   string
	LogDir string

	dir     string
	cluster *Cluster
	// listenAddr is Addr, and zooKeeper the cluster's, unless there are relays.
	listenAddr, zooKeeper string

	mu    sync.Mutex
	child *process.Process // The latest, which may have ended.
	// dismissed is the latest child that was stopped or killed on purpose.
	dismissed *process.Process
}

// OutputPath is the file that the broker logs to.
func (b *Broker) OutputPath() string { return filepath.Join(b.dir, "broker.log") }

// Start runs a broker that is down, and returns once it has joined the cluster. After a
// Kill, that takes until its old session has expired.
func (b *Broker) Start(ctx context.Context) error { return b.start(ctx, 1) }

func (b *Broker) start(ctx context.Context, wantBrokers int) error {
	child, err := b.launch()
	if err != nil {
		return fmt.Errorf("start broker %d: %w", b.ID, err)
	}
	for {
		// The probe gets a deadline of its own in case something else holds the port.
		probe, cancel := context.WithTimeout(ctx, time.Second)
		err := b.joined(probe, wantBrokers)
		cancel()
		if err == nil {
			go b.reportSurpriseExit(child)
			return nil
		}
		select {
		case <-time.After(readyPoll):
		case <-child.Exited():
			return fmt.Errorf("broker %d did not start: %s", b.ID, strings.TrimPrefix(child.LastLines(1), "gregor: "))
		case <-ctx.Done():
			return fmt.Errorf("broker %d is not ready (%w): %w", b.ID, err, ctx.Err())
		}
	}
}

func (b *Broker) reportSurpriseExit(child *process.Process) {
	<-child.Exited()
	b.mu.Lock()
	defer b.mu.Unlock()
	if log := b.cluster.config.Logger; log != nil && b.dismissed != child {
		log.Warnf("Broker %d has ended; its log is %s", b.ID, b.OutputPath())
	}
}

func (b *Broker) expectExit() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dismissed = b.child
}

func (b *Broker) launch() (*process.Process, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.child != nil && b.child.Running() {
		return nil, errors.New("it is running already")
	}
	// Another cluster's broker on the port would answer in this one's name.
	if err := loopback.CheckFree(b.listenAddr); err != nil {
		return nil, fmt.Errorf("%w; stop what has the port, or choose another", err)
	}
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return nil, err
	}
	properties := filepath.Join(b.dir, "server.properties")
	if err := settings.WriteFile(properties, b.settings()); err != nil {
		return nil, err
	}
	cmd := exec.Command(b.cluster.config.Binary, "broker", properties)
	// Variables meant for some other Kafka would override the file.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "KAFKA_") })
	child, err := process.Start(cmd, b.OutputPath())
	if err != nil {
		return nil, err
	}
	b.child = child
	if relays := b.cluster.config.Relays; relays != nil {
		relays.BrokerStarted(b.ID, child.PID())
	}
	return child, nil
}

func (b *Broker) settings() map[string]string {
	config := b.cluster.config
	values := map[string]string{
		"broker.id":         strconv.Itoa(int(b.ID)),
		"listeners":         "PLAINTEXT://" + b.listenAddr,
		"log.dirs":          b.LogDir,
		"zookeeper.connect": b.zooKeeper,
	}
	if b.listenAddr != b.Addr {
		values["advertised.listeners"] = "PLAINTEXT://" + b.Addr
	}
	if !config.Bare {
		values["zookeeper.session.timeout.ms"] = "6000"
		values["group.initial.rebalance.delay.ms"] = "0"
	}
	if config.Quorum > 0 {
		b.useQuorum(values)
	}
	maps.Copy(values, config.Settings)
	if config.BrokerSettings != nil {
		maps.Copy(values, config.BrokerSettings(b.ID, b.listenAddr))
	}
	return values
}

// joined checks that the controller has told the broker of itself and of enough others.
func (b *Broker) joined(ctx context.Context, wantBrokers int) error {
	conn, err := wire.Dialer{ClientID: "gregor"}.Dial(ctx, b.listenAddr)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := kmsg.NewPtrMetadataRequest()
	if request.Version, err = conn.Versions().Pick(kmsg.Metadata, 0, 1); err != nil {
		return err
	}
	request.Topics = []kmsg.MetadataRequestTopic{} // None, except that version 0 can only list all.
	response := kmsg.MetadataResponse{Version: request.Version}
	if err := conn.RoundTrip(ctx, request, &response); err != nil {
		return err
	}
	isSelf := func(known kmsg.MetadataResponseBroker) bool { return known.NodeID == b.ID }
	if len(response.Brokers) < wantBrokers || !slices.ContainsFunc(response.Brokers, isSelf) {
		return fmt.Errorf("it knows %d of %d brokers", len(response.Brokers), wantBrokers)
	}
	return nil
}

// Running reports whether the broker's process is alive.
func (b *Broker) Running() bool {
	child := b.latest()
	return child != nil && child.Running()
}

// PID is the id of the broker's latest process.
func (b *Broker) PID() int { return b.latest().PID() }

// Stop shuts the broker down cleanly, which hands its partitions over first.
func (b *Broker) Stop() error {
	b.expectExit()
	return b.control("stop", func(child *process.Process) error { return child.Stop(stopPatience) })
}

// Kill crashes the broker, as kill -9 does.
func (b *Broker) Kill() error {
	b.expectExit()
	return b.control("kill", (*process.Process).Kill)
}

// Pause freezes the broker until Resume.
func (b *Broker) Pause() error { return b.control("pause", (*process.Process).Pause) }

// Resume undoes Pause.
func (b *Broker) Resume() error { return b.control("resume", (*process.Process).Resume) }

func (b *Broker) control(verb string, act func(*process.Process) error) error {
	if child := b.latest(); child != nil {
		if err := act(child); err != nil {
			return fmt.Errorf("%s broker %d: %w", verb, b.ID, err)
		}
	}
	return nil
}

func (b *Broker) latest() *process.Process {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.child
}

// ExpireSession ends the broker's ZooKeeper session now, whether the broker is alive or not.
// It needs the keeper: ZooKeeper lets nobody end another's session.
func (b *Broker) ExpireSession(ctx context.Context) error {
	if b.cluster.keeper == nil {
		return errors.New("only a cluster on its own keeper can expire a session")
	}
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: b.cluster.DirectZooKeeper})
	if err != nil {
		return err
	}
	defer conn.Close()
	registration, err := conn.Stat(ctx, znode.Child(znode.BrokerIDsPath, znode.Decimal(b.ID)))
	if err != nil {
		return fmt.Errorf("find broker %d's session: %w", b.ID, err)
	}
	return b.cluster.keeper.ExpireSession(ctx, registration.EphemeralOwner)
}
