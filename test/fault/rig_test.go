//go:build interop

package fault

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

const (
	brokers = 3
	topic   = "ledger"
)

// timing is how long the brokers take to give up on one another. Faults last for about as long.
type timing struct{ sessionTimeout, maxLag time.Duration }

var (
	quickTiming   = timing{sessionTimeout: 800 * time.Millisecond, maxLag: 400 * time.Millisecond}
	defaultTiming = timing{sessionTimeout: 18 * time.Second, maxLag: 30 * time.Second}
)

// quickSettings make a fault cost a second, where by default it costs twenty.
var quickSettings = map[string]string{
	"zookeeper.session.timeout.ms":            millis(quickTiming.sessionTimeout),
	"replica.lag.time.max.ms":                 millis(quickTiming.maxLag),
	"replica.fetch.wait.max.ms":               "200",
	"replica.fetch.backoff.ms":                "100",
	"offsets.topic.num.partitions":            "3",
	"leader.imbalance.check.interval.seconds": "5",
	"group.min.session.timeout.ms":            "1000",
	"log.cleaner.backoff.ms":                  "500",
	"gregor.log.check.interval.ms":            "1000",
	"gregor.log.check.bytes.per.second":       "16000000",
}

// Small segments make truncation and recovery meet segment boundaries.
var (
	topicSettings     = []string{"segment.bytes=65536"}
	compactedSettings = []string{"cleanup.policy=compact", "segment.bytes=8192", "min.cleanable.dirty.ratio=0.01", "delete.retention.ms=1000"}
)

// rig is a cluster in which every link to a broker from another, and every broker's link to
// ZooKeeper, goes through a proxy. Clients connect directly.
type rig struct {
	*localcluster.Cluster
	rigOptions
	timing
	t         testing.TB
	zooKeeper *peers.ZooKeeper // nil on a keeper quorum
	relay     *relay           // nil without transactions
	links     map[int32]links
	session   *zkmeta.Conn
	clientLog *logrus.Logger
}

type links struct {
	fromBrokers, toZooKeeper *testenv.Proxy
	replicationAddr          string
	// The relay takes the transactional clients from relayAddr to relayedAddr.
	relayAddr, relayedAddr string
}

type rigOptions struct {
	quorum bool
	// nothingSet leaves brokers, topics and clients with their defaults. They get only addresses and names.
	nothingSet bool
	// acksOne has the producers ask for less than they need, and runs no consumers.
	acksOne bool
	// takenOver has Kafka 0.8 begin the cluster, whose formats then allow no idempotent producer.
	takenOver bool
	// transactions adds the topics, the settings and the relay that they need.
	transactions bool
	settings     map[string]string
}

func startRig(t testing.TB, options rigOptions) *rig {
	r := &rig{t: t, rigOptions: options, timing: defaultTiming, links: map[int32]links{}, clientLog: testenv.Logger(t)}
	config := localcluster.Config{Brokers: brokers, Binary: testenv.Binary(t), Dir: *keepDir, Bare: options.nothingSet, BrokerSettings: r.brokerSettings}
	if !options.nothingSet {
		r.timing, config.Settings = quickTiming, maps.Clone(quickSettings)
		maps.Copy(config.Settings, options.settings)
	}
	if options.transactions {
		r.relay = newRelay(t)
		maps.Copy(config.Settings, transactionSettings)
	}
	if options.quorum {
		config.Quorum = brokers
	} else {
		r.zooKeeper = peers.StartZooKeeper(t)
		config.ZooKeeper = r.zooKeeper.Addr
	}
	if options.takenOver {
		config.Dir = cmp.Or(config.Dir, t.TempDir())
		r.beginOnKafka08(config.Dir)
	}
	for id := int32(1); id <= brokers; id++ {
		l := links{replicationAddr: testenv.FreeAddr(t)}
		l.fromBrokers = testenv.NewProxy(t, l.replicationAddr)
		if r.zooKeeper != nil {
			l.toZooKeeper = testenv.NewProxy(t, r.zooKeeper.Addr)
		}
		if r.relay != nil {
			l.relayedAddr = testenv.FreeAddr(t)
			l.relayAddr = r.relay.listen(l.relayedAddr)
		}
		r.links[id] = l
	}
	var err error
	r.Cluster, err = localcluster.Start(testenv.Context(t), config)
	testenv.Must(t, err)
	t.Cleanup(r.close)

	r.createTopic(topic, partitions, topicSettings...)
	r.createTopic(compactedTopic, 1, compactedSettings...)
	if options.transactions {
		r.createTopic(resultsTopic, partitions, topicSettings...)
		r.createTopic(latestTopic, 1, compactedSettings...)
	}
	r.awaitFullISRs()
	return r
}

// createTopic leaves the number of replicas, and how many must be in sync, to the brokers.
func (r *rig) createTopic(name string, partitions int, settings ...string) {
	r.t.Helper()
	args := []string{"topics", "--create", "--if-not-exists", "--topic", name, "--partitions", strconv.Itoa(partitions)}
	for _, setting := range settings {
		if !r.nothingSet {
			args = append(args, "--config", setting)
		}
	}
	r.gregor(args...)
}

// gregor repeats a command until it exits 0, as an operator would.
func (r *rig) gregor(args ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, "gregor "+strings.Join(args, " "), func() error {
		output, err := exec.CommandContext(r.t.Context(), r.Binary(), append(args, "--zookeeper", r.ZooKeeper)...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (r *rig) brokerSettings(id int32, addr string) map[string]string {
	l := r.links[id]
	settings := map[string]string{
		"listeners":                      "PLAINTEXT://" + addr + ",REPLICATION://" + l.replicationAddr,
		"advertised.listeners":           "PLAINTEXT://" + addr + ",REPLICATION://" + l.fromBrokers.Addr(),
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,REPLICATION:PLAINTEXT",
		"inter.broker.listener.name":     "REPLICATION",
	}
	if l.toZooKeeper != nil {
		settings["zookeeper.connect"] = l.toZooKeeper.Addr()
	}
	if r.relay != nil {
		settings["listeners"] += ",RELAYED://" + l.relayedAddr
		settings["advertised.listeners"] += ",RELAYED://" + l.relayAddr
		settings["listener.security.protocol.map"] += ",RELAYED:PLAINTEXT"
	}
	return settings
}

func (r *rig) relayedBootstrap() (addrs []string) {
	for _, l := range r.links {
		addrs = append(addrs, l.relayAddr)
	}
	return addrs
}

func (r *rig) close() {
	if r.session != nil {
		r.session.Close()
	}
	for _, broker := range r.Brokers() {
		if output, err := os.ReadFile(broker.OutputPath()); err == nil && r.t.Failed() {
			r.t.Logf("broker %d ended with:\n%s", broker.ID, output[max(0, len(output)-4096):])
		}
		if err := broker.Kill(); err != nil {
			r.t.Error(err)
		}
	}
	if err := r.Close(); err != nil {
		r.t.Error(err)
	}
}

// withZooKeeper repeats a step until it succeeds, on a new session if the last was lost.
func (r *rig) withZooKeeper(what string, step func(context.Context, *zkmeta.Conn) error) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() (err error) {
		ctx, cancel := context.WithTimeout(r.t.Context(), 10*time.Second)
		defer cancel()
		if r.session == nil {
			if r.session, err = zkmeta.Dial(ctx, zkmeta.Config{Connect: r.ZooKeeper}); err != nil {
				return err
			}
		}
		if err = step(ctx, r.session); errors.Is(err, zkmeta.ErrSessionLost) {
			r.session.Close()
			r.session = nil
		}
		return err
	})
}

func (r *rig) controller() (id int32) {
	r.withZooKeeper("a controller", func(ctx context.Context, zk *zkmeta.Conn) (err error) {
		if id, err = zk.Controller(ctx); err == nil && id < 0 {
			return errors.New("there is none")
		}
		return err
	})
	return id
}

func (r *rig) state(partition int32) (state zkmeta.PartitionState) {
	r.withZooKeeper("a leader", func(ctx context.Context, zk *zkmeta.Conn) (err error) {
		state, err = zk.PartitionState(ctx, kafka.TopicPartition{Topic: topic, Partition: partition})
		if err == nil && state.Leader == zkmeta.NoLeader {
			return errors.New("there is none")
		}
		return err
	})
	return state
}

// awaitUnregistered waits until ZooKeeper has ended a broker's session.
func (r *rig) awaitUnregistered(id int32) {
	r.withZooKeeper(fmt.Sprintf("broker %d's session to expire", id), func(ctx context.Context, zk *zkmeta.Conn) error {
		switch _, err := zk.Broker(ctx, id); {
		case errors.Is(err, zkmeta.ErrNoNode):
			return nil
		case err == nil:
			return errors.New("it is registered")
		default:
			return err
		}
	})
}

// awaitFullISRs waits until every replica of every topic is in sync, and returns the partitions.
func (r *rig) awaitFullISRs() (all []kafka.TopicPartition) {
	r.t.Helper()
	r.withZooKeeper("every replica to be in sync", func(ctx context.Context, zk *zkmeta.Conn) error {
		topics, err := zk.Topics(ctx, []string{topic, compactedTopic, kafka.OffsetsTopic, resultsTopic, latestTopic, kafka.TransactionsTopic})
		if err != nil {
			return err
		}
		all = nil
		for _, t := range topics {
			all = append(all, t.Partitions()...)
		}
		states, err := zk.PartitionStates(ctx, all)
		if err != nil {
			return err
		}
		for _, tp := range all {
			if state := states[tp]; len(state.ISR) < brokers || state.Leader == zkmeta.NoLeader {
				return fmt.Errorf("%v is %+v", tp, state)
			}
		}
		return nil
	})
	return all
}

// start brings brokers up together, since one alone may have to wait for another.
func (r *rig) start(down ...*localcluster.Broker) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testenv.Patience)
	defer cancel()
	var starting sync.WaitGroup
	failures := make([]error, len(down))
	for i, broker := range down {
		starting.Go(func() { failures[i] = broker.Start(ctx) })
	}
	starting.Wait()
	testenv.Must(r.t, errors.Join(failures...))
}

// awaitIdenticalLogs waits until each partition's segments, and their indexes of aborted transactions, hold the same bytes on every broker.
func (r *rig) awaitIdenticalLogs() {
	r.t.Helper()
	for _, tp := range r.awaitFullISRs() {
		if tp.Topic != topic && tp.Topic != resultsTopic && (tp.Topic != kafka.OffsetsTopic || r.transactions) {
			continue // Each replica compacts in its own time.
		}
		testenv.Eventually(r.t, "identical logs of "+tp.String(), func() error {
			holders := map[string][]int32{}
			for _, broker := range r.Brokers() {
				dir := filepath.Join(broker.LogDir, tp.String())
				segments, segmentsErr := digestFiles(dir, ".log")
				aborts, abortsErr := digestFiles(dir, ".txnindex")
				if err := errors.Join(segmentsErr, abortsErr); err != nil {
					return err
				}
				digest := segments + "; " + aborts
				holders[digest] = append(holders[digest], broker.ID)
			}
			if len(holders) > 1 {
				return fmt.Errorf("they differ: %v", holders)
			}
			return nil
		})
	}
}

func digestFiles(dir, extension string) (string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	hash, size := sha256.New(), 0
	for _, file := range files {
		if filepath.Ext(file.Name()) == extension {
			segment, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return "", err
			}
			hash.Write(segment)
			size += len(segment)
		}
	}
	return fmt.Sprintf("%d bytes of %s, %.6x", size, extension, hash.Sum(nil)), nil
}
