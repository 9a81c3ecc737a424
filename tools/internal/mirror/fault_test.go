//go:build interop && full

package mirror

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

var (
	faultCount = flag.Int("faults", 24, "how many faults to inject")
	faultSeed  = flag.Uint64("seed", 1, "the seed of the faults")
)

// session is how long the group waits for a mirror. It is far below claimLasts, so a twin takes over while claims are fresh.
const session = 600 * time.Millisecond

// node is a broker behind a link.
type node struct {
	link          *testenv.Proxy
	kill, restart func()
}

// faultyGregor has three brokers, which reach each other directly and are reached by clients through links.
func faultyGregor(t *testing.T) (*side, []node) {
	links, peersAddrs := map[int32]*testenv.Proxy{}, map[int32]string{}
	var addrs, bootstrap []string
	for id := int32(1); id <= 3; id++ {
		addrs, peersAddrs[id] = append(addrs, testenv.FreeAddr(t)), testenv.FreeAddr(t)
		links[id] = testenv.NewProxy(t, addrs[id-1])
		bootstrap = append(bootstrap, links[id].Addr())
	}
	cluster, err := localcluster.Start(t.Context(), localcluster.Config{
		Brokers: 3, Binary: testenv.Binary(t), Addrs: addrs,
		Settings: map[string]string{
			"zookeeper.session.timeout.ms": "1000", "group.min.session.timeout.ms": "100", "offsets.topic.num.partitions": "3", "log.cleaner.backoff.ms": "100",
			"replica.fetch.backoff.ms": "100", "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,BROKERS:PLAINTEXT", "inter.broker.listener.name": "BROKERS",
		},
		BrokerSettings: func(id int32, addr string) map[string]string {
			const both = "PLAINTEXT://%s,BROKERS://%s"
			return map[string]string{"listeners": fmt.Sprintf(both, addr, peersAddrs[id]), "advertised.listeners": fmt.Sprintf(both, links[id].Addr(), peersAddrs[id])}
		},
	})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	var nodes []node
	for _, broker := range cluster.Brokers() {
		nodes = append(nodes, node{links[broker.ID], func() { testenv.Must(t, broker.Kill()) }, func() { testenv.Must(t, broker.Start(t.Context())) }})
	}
	return sideAt(t, cluster.ZooKeeper, bootstrap), nodes
}

func faultyKafka4(t *testing.T) (*side, []node) {
	addr, controller := testenv.FreeAddr(t), testenv.FreeAddr(t)
	link := testenv.NewProxy(t, addr)
	broker := peers.NewKafka(t, peers.Kafka4, map[string]string{
		"listeners": "PLAINTEXT://" + addr + ",CONTROLLER://" + controller, "advertised.listeners": "PLAINTEXT://" + link.Addr(),
		"controller.quorum.voters": "1@" + controller, "group.min.session.timeout.ms": "100", "offsets.topic.num.partitions": "1",
	})
	broker.Addr = addr
	broker.Start()
	return sideAt(t, "", []string{link.Addr()}), []node{{link, broker.Kill, broker.Start}}
}

// trial is a source under load, and its copy.
type trial struct {
	*pair
	random           *rand.Rand
	sources, targets []node
	// sent are the values of each partition, in order.
	sent     map[kafka.TopicPartition][]string
	stopLoad func()
}

// Into Gregor, "kept" keeps its offsets and the others do not. The source compacts "state" as it is copied.
var trialTopics = []string{"kept", "renumbered", "state"}

func startTrial(t *testing.T, target func(*testing.T) (*side, []node)) *trial {
	r := &trial{pair: &pair{t: t, ctx: t.Context()}, random: rand.New(rand.NewPCG(*faultSeed, 0)), sent: map[kafka.TopicPartition][]string{}}
	r.source, r.sources = faultyGregor(t)
	r.target, r.targets = target(t)
	r.source.create("kept", 3)
	r.source.create("renumbered", 3)
	r.source.create("state", 3, "cleanup.policy=compact", "segment.bytes=4096", "min.cleanable.dirty.ratio=0.01")
	for _, topic := range trialTopics[1:] {
		if r.target.zooKeeper == "" {
			r.target.create(topic, 3)
		} else {
			r.target.create(topic, 3, topicconfig.MirroredSetting+"=false")
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var load errgroup.Group
	producer := r.source.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0))
	load.Go(func() error {
		for step := 0; wait.Sleep(ctx, 20*time.Millisecond); step++ {
			var records []*kgo.Record
			for i, topic := range slices.Repeat(trialTopics, 3) {
				for _, record := range orders(topic, int32(i/3), step*4, step*4+1+step%4) {
					record.Key, record.Timestamp = fmt.Append(nil, len(records)*step%97), time.Time{}
					tp := kafka.TopicPartition{Topic: topic, Partition: record.Partition}
					records, r.sent[tp] = append(records, record), append(r.sent[tp], string(record.Value))
				}
			}
			if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
				return err
			}
		}
		return nil
	})
	r.stopLoad = sync.OnceFunc(func() {
		cancel()
		testenv.Must(t, load.Wait())
	})
	t.Cleanup(func() { cancel(); _ = load.Wait() })
	return r
}

func (r *trial) linger(longest time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(longest))))
}

// awaitCopying waits until every partition of the target has grown.
func (r *trial) awaitCopying() {
	var before kadm.ListedOffsets
	testenv.Eventually(r.t, "the copy to go on", func() error {
		now, err := r.target.admin.ListEndOffsets(r.ctx, trialTopics...)
		if err = errors.Join(err, now.Error()); err != nil || len(now) < len(trialTopics) {
			return errors.Join(err, errors.New("the target does not tell"))
		}
		if before == nil {
			before = now
		}
		now.Each(func(end kadm.ListedOffset) {
			if end.Offset <= before[end.Topic][end.Partition].Offset {
				err = fmt.Errorf("%s-%d stays at %d", end.Topic, end.Partition, end.Offset)
			}
		})
		return err
	})
}

// injectFaults runs two mirrors. After each fault the copy must go on by itself.
func (r *trial) injectFaults() {
	settings := testenv.WriteFile(r.t, "target.properties", fmt.Sprintf("session.timeout.ms=%d\nheartbeat.interval.ms=100\n", session.Milliseconds()))
	launch := func() *process.Process {
		return start(r.t, r.command("run --all-topics --target-command-config", settings))
	}
	mirrors, injected := [2]*process.Process{launch(), launch()}, map[string]int{}
	pick := func(nodes []node) node { return nodes[r.random.IntN(len(nodes))] }
	bounce := func(n node) { n.kill(); r.linger(2 * time.Second); n.restart() }
	faults := []struct {
		name   string
		inject func(victim int)
	}{
		{"a mirror killed", func(victim int) {
			testenv.Must(r.t, mirrors[victim].Kill())
			mirrors[victim] = launch()
		}},
		{"a mirror paused until its twin has taken over", func(victim int) {
			testenv.Must(r.t, mirrors[victim].Pause())
			r.awaitCopying()
			r.linger(session)
			testenv.Must(r.t, mirrors[victim].Resume())
		}},
		{"a leader of the source killed", func(int) { bounce(pick(r.sources)) }},
		{"a leader of the target killed", func(int) { bounce(pick(r.targets)) }},
		{"a link cut", func(int) {
			link := pick(slices.Concat(r.sources, r.targets)).link
			link.Cut()
			r.linger(time.Second)
			link.Heal()
		}},
		{"answers lost", func(int) {
			link := pick(r.targets).link
			link.StallAnswers()
			r.linger(session)
			link.Cut()
			link.Heal()
		}},
		{"requests held back, and delivered after their mirror was killed", func(victim int) {
			link := pick(r.targets).link
			link.Stall()
			r.linger(session)
			testenv.Must(r.t, mirrors[victim].Kill())
			mirrors[victim] = launch()
			r.linger(2 * session)
			link.Heal()
		}},
	}
	r.awaitCopying()
	for i := range *faultCount {
		fault := faults[r.random.IntN(len(faults))]
		r.t.Logf("%s fault %d: %s", time.Now().Format("15:04:05.000"), i+1, fault.name)
		fault.inject(r.random.IntN(2))
		injected[fault.name]++
		r.awaitCopying()
		if !mirrors[0].Running() || !mirrors[1].Running() {
			r.t.Logf("a mirror has ended:\n%s\n%s", mirrors[0].LastLines(1), mirrors[1].LastLines(1))
			r.t.Fail()
		}
	}
	r.t.Log(injected)
}

// check reads the target as a consumer of uncommitted records. A compacted source may have lost a record before it was copied.
func (r *trial) check() (problems error) {
	total := 0
	for tp, sent := range r.sent {
		var copied []string
		for _, record := range r.target.read(tp.Topic, tp.Partition, kgo.ReadUncommitted()) {
			copied = append(copied, string(record.Value))
		}
		want, present := sent, map[string]bool{}
		if tp.Topic == "state" {
			for _, record := range r.source.read(tp.Topic, tp.Partition, kgo.ReadCommitted()) {
				present[string(record.Value)] = true
			}
			for _, value := range copied {
				present[value] = true
			}
			want = slices.DeleteFunc(slices.Clone(sent), func(value string) bool { return !present[value] })
		}
		if total += len(copied); !slices.Equal(copied, want) {
			problems = errors.Join(problems, fmt.Errorf("%s has %d records, which are not the %d that were sent, in their order", tp, len(copied), len(want)))
		}
	}
	r.t.Logf("the target has %d records", total)
	return problems
}

func (r *trial) run() {
	r.injectFaults()
	r.stopLoad()
	r.t.Log(r.do("verify --all-topics --summary"))
	testenv.Must(r.t, r.check())
	r.wantCopy("renumbered", 0)
	r.keeps = r.target.zooKeeper != ""
	r.wantCopy("kept", 0)
}

func TestFullFaultsIntoGregor(t *testing.T) { startTrial(t, faultyGregor).run() }

func TestFullFaultsIntoKafka4(t *testing.T) { startTrial(t, faultyKafka4).run() }

// The naive copier consumes, produces and then commits, and crashes once between the last two.
func TestFullTheCheckerFailsOnANaiveCopier(t *testing.T) {
	r := startTrial(t, faultyGregor)
	r.target.create("kept", 3)
	copier := func(commit bool, until func() bool) {
		client := r.source.newClient(kgo.ConsumerGroup("naive"), kgo.ConsumeTopics(trialTopics...), kgo.DisableAutoCommit())
		defer client.Close()
		for done := false; !done; done = until() {
			ctx, cancel := context.WithTimeout(r.ctx, time.Second)
			records := client.PollFetches(ctx).Records()
			cancel()
			for _, record := range records {
				r.target.send(&kgo.Record{Topic: record.Topic, Partition: record.Partition, Key: record.Key, Value: record.Value})
			}
			if commit {
				testenv.Must(t, client.CommitRecords(r.ctx, records...))
			}
		}
	}
	copier(false, func() bool { _, end := r.target.span("kept", 0); return end > 0 })
	r.stopLoad()
	copier(true, func() bool {
		lags, err := r.source.admin.Lag(r.ctx, "naive")
		return err == nil && lags.Ok() && len(lags["naive"].Lag) > 0 && lags["naive"].Lag.Total() == 0
	})
	testenv.WantError(t, r.check(), "kept-0", "not the")
}
