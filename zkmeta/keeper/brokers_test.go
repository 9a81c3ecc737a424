//go:build interop

package keeper_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/producer"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
	"github.com/gregor/gregor/zkmeta/keeper"
	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

const (
	loadTopic      = "haha"
	loadPartitions = 6
	memberTimeout  = 8 * time.Second
)

// Three processes, each a broker and a voter, serve a producer and a group of each era.
func TestInteropKillingTheRaftLeaderUnderLoadDisturbsNoClient(t *testing.T) {
	t.Parallel()
	cluster := startBrokers(t)
	voters := strings.Split(cluster.ZooKeeper, ",")
	l := startLoad(t, cluster)
	l.awaitDelivery(100)
	observer := connect(t, voters...)
	var victim int32
	testenv.Eventually(t, "the leader", func() error {
		status, err := keeper.QueryStatus(t.Context(), voters[0], nil)
		if victim = status.Leader; err == nil && victim < 0 {
			return errors.New("there is none")
		}
		return err
	})
	want, rebalances := ephemeralOwners(t, observer), l.rebalanceCount()
	delete(want, fmt.Sprint("/brokers/ids/", victim))

	testenv.Must(t, cluster.Broker(victim).Kill())
	// Once a silent session that began after the kill has expired, every other has had time to.
	silent := openRaw(t, voters[victim%3], protocol.Connect{TimeoutMillis: int32(memberTimeout.Milliseconds())})
	wantHangUp(t, silent)
	l.awaitDelivery(100)

	if got := ephemeralOwners(t, observer); !maps.Equal(got, want) {
		t.Errorf("ephemeral nodes and their sessions went from\n%v to\n%v", want, got)
	}
	if got := l.rebalanceCount(); got != rebalances {
		t.Errorf("partitions changed hands %d times", got-rebalances)
	}
	testenv.Must(t, cluster.Broker(victim).Start(testenv.Context(t)))
	l.stopProducing()
	l.awaitDelivery(0)
	t.Logf("killed voter %d; both groups got all %d acknowledged records; %d ephemeral nodes kept their sessions", victim, len(l.acknowledged), len(want))
}

func startBrokers(t *testing.T) *localcluster.Cluster {
	ctx := testenv.Context(t)
	cluster, err := localcluster.Start(ctx, localcluster.Config{Brokers: 3, Quorum: 3, Binary: testenv.Binary(t), Settings: map[string]string{
		"zookeeper.session.timeout.ms": "4000", "min.insync.replicas": "2", "offsets.topic.num.partitions": "3",
	}})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	t.Cleanup(func() {
		for _, broker := range cluster.Brokers() {
			if output, err := os.ReadFile(broker.OutputPath()); err == nil && t.Failed() {
				t.Logf("broker %d ended with:\n%s", broker.ID, output[max(0, len(output)-4096):])
			}
		}
	})
	conn, err := zkmeta.Dial(ctx, zkmeta.Config{Connect: cluster.ZooKeeper})
	testenv.Must(t, err)
	defer conn.Close()
	_, err = topics.Create(ctx, conn, topics.Spec{Name: loadTopic, Partitions: loadPartitions, ReplicationFactor: 3})
	testenv.Must(t, err)
	return cluster
}

// ephemeralOwners gives the session behind each broker, pre-0.9 member and claim.
func ephemeralOwners(t *testing.T, conn *zk.Conn) (owners map[string]int64) {
	testenv.Eventually(t, "the ephemeral nodes", func() error {
		owners = map[string]int64{}
		for _, parent := range []string{"/brokers/ids", "/consumers/old/ids", "/consumers/old/owners/" + loadTopic} {
			names, _, err := conn.Children(parent)
			if err != nil {
				return err
			}
			for _, name := range names {
				_, stat, err := conn.Get(parent + "/" + name)
				if err != nil {
					return err
				}
				owners[parent+"/"+name] = stat.EphemeralOwner
			}
		}
		return nil
	})
	return owners
}

// load is the clients, and what they have seen.
type load struct {
	t             *testing.T
	stopProducing func()

	mu           sync.Mutex
	acknowledged []string
	perProducer  map[string]int
	delivered    map[string]map[string]int // by group and value
	owned        map[*consumer.Consumer]int
	rebalances   int
}

func startLoad(t *testing.T, cluster *localcluster.Cluster) *load {
	l := &load{
		t: t, perProducer: map[string]int{}, owned: map[*consumer.Consumer]int{},
		delivered: map[string]map[string]int{"old": {}, "new": {}},
	}
	old, current := consumer.DefaultConfig(), consumer.DefaultConfig()
	old.Group, old.ZooKeeper, old.ZooKeeperSessionTimeout = "old", cluster.ZooKeeper, memberTimeout
	current.Group, current.Bootstrap = "new", cluster.Bootstrap()
	current.SessionTimeout, current.HeartbeatInterval = memberTimeout, 300*time.Millisecond
	members := []consumer.Config{old, old, current, current}
	for _, config := range members {
		l.consume(config)
	}
	testenv.Eventually(t, "each member to own half", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		owned := slices.Collect(maps.Values(l.owned))
		if !slices.Equal(owned, slices.Repeat([]int{loadPartitions / 2}, len(members))) {
			return fmt.Errorf("they own %v", owned)
		}
		return nil
	})

	ctx := testenv.Context(t)
	config := producer.DefaultConfig()
	config.ZooKeeper, config.Acks, config.Idempotent = cluster.ZooKeeper, producer.AcksAll, true
	routedByZnodes, err := producer.New(ctx, config)
	testenv.Must(t, err)
	testenv.Cleanup(t, func() error { return routedByZnodes.Close(context.Background()) })
	franz := testenv.NewClient(t, cluster.Bootstrap())

	stopOld := l.produce("old", func(value []byte) error {
		_, err := routedByZnodes.SendSync(ctx, producer.Record{Topic: loadTopic, Key: value, Value: value})
		return err
	})
	stopNew := l.produce("new", func(value []byte) error {
		return franz.ProduceSync(ctx, &kgo.Record{Topic: loadTopic, Key: value, Value: value}).FirstErr()
	})
	l.stopProducing = func() { stopOld(); stopNew() }
	return l
}

// repeat runs a step until it is stopped or the test ends. A failure before that fails the test.
func (l *load) repeat(step func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				l.t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	l.t.Cleanup(stop)
	return stop
}

func (l *load) produce(name string, send func(value []byte) error) (stop func()) {
	pace, sent := rate.NewLimiter(200, 1), 0
	return l.repeat(func(ctx context.Context) error {
		sent++
		value := fmt.Sprint(name, sent)
		if err := send([]byte(value)); err != nil {
			return fmt.Errorf("produce %s: %w", value, err)
		}
		l.mu.Lock()
		l.acknowledged, l.perProducer[name] = append(l.acknowledged, value), sent
		l.mu.Unlock()
		return pace.Wait(ctx)
	})
}

func (l *load) consume(config consumer.Config) {
	config.Reset, config.AutoCommitInterval, config.Logger = consumer.Earliest, 100*time.Millisecond, testenv.Logger(l.t)
	member, err := consumer.New(testenv.Context(l.t), config)
	testenv.Must(l.t, err)
	testenv.Cleanup(l.t, func() error { return member.Close(context.Background()) })
	count := func(sign int) func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error {
		return func(_ context.Context, _ *consumer.Consumer, partitions []consumer.TopicPartition) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.owned[member] += sign * len(partitions)
			l.rebalances++
			return nil
		}
	}
	listener := consumer.Listener{Assigned: count(1), Revoked: count(-1), Lost: count(-1)}
	testenv.Must(l.t, member.Subscribe(consumer.Subscription{Topics: []string{loadTopic}, Listener: listener}))
	l.repeat(func(ctx context.Context) error {
		records, err := member.Poll(ctx)
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, record := range records {
			l.delivered[config.Group][string(record.Value)]++
		}
		return err
	})
}

func (l *load) rebalanceCount() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rebalances
}

// awaitDelivery waits until each producer has sent so many more records, and each group has had
// every record acknowledged by then exactly once.
func (l *load) awaitDelivery(more int) {
	l.t.Helper()
	l.mu.Lock()
	before := maps.Clone(l.perProducer)
	l.mu.Unlock()
	var due []string
	testenv.Eventually(l.t, "records to be acknowledged", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if due = l.acknowledged; min(l.perProducer["old"]-before["old"], l.perProducer["new"]-before["new"]) < more {
			return fmt.Errorf("the counts went from %v to %v", before, l.perProducer)
		}
		return nil
	})
	testenv.Eventually(l.t, "records to be delivered", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for group, times := range l.delivered {
			for _, value := range due {
				if times[value] != 1 {
					return fmt.Errorf("group %s got %s %d times", group, value, times[value])
				}
			}
		}
		return nil
	})
}
