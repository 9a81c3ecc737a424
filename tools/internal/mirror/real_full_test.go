//go:build interop && full

package mirror

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// toEitherTarget moves one source to Kafka 4 and to Gregor, side by side.
func toEitherTarget(t *testing.T, source *side) []*pair {
	kafka4, _ := kafkaSide(t, peers.Kafka4, nil)
	return []*pair{{t: t, ctx: t.Context(), source: source, target: kafka4}, {t: t, ctx: t.Context(), source: source, target: gregorSide(t), keeps: true}}
}

func (p *pair) cutOverGroups() *exec.Cmd {
	return p.command("cutover --all-groups --quiet-period 2s --journal", filepath.Join(p.t.TempDir(), "journal"))
}

// wantEachOnce takes lines in any order.
func wantEachOnce(t *testing.T, what, got string, want []string) {
	t.Helper()
	testenv.WantEqual(t, what, slices.Sorted(slices.Values(strings.Fields(got))), slices.Sorted(slices.Values(want)))
}

func TestFullFromKafka08WithLiveScalaClients(t *testing.T) {
	source, _ := kafkaSide(t, peers.Kafka08, map[string]string{"log.retention.check.interval.ms": "100"}, kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	gregor := func(args ...string) {
		peers.Output(t, peers.Command(t, testenv.Binary(t), append(args, "--zookeeper", source.zooKeeper)...))
	}
	gregor("topics", "--create", "--topic", "orders", "--partitions", "3", "--config", "segment.bytes=4000", "--config", "retention.bytes=1")
	var expected []string
	for partition := range int32(3) {
		for i := range 150 + 20*int(partition) {
			source.send(&kgo.Record{Topic: "orders", Partition: partition, Value: fmt.Appendf(nil, "early-%d-%d", partition, i)})
		}
	}
	pairs := toEitherTarget(t, source)
	routes, starts := pairs[0].open().source, map[int32]int64{}
	readStarts := func() (err error) {
		for partition := range int32(3) {
			tp := kafka.TopicPartition{Topic: "orders", Partition: partition}
			found := spansOf(t.Context(), routes, []kafka.TopicPartition{tp}, route.ReadUncommitted)[tp]
			if starts[partition] = found.start; found.start == 0 || found.end-found.start > 110 {
				err = fmt.Errorf("%s has %+v", tp, found)
			}
		}
		return err
	}
	testenv.Eventually(t, "retention", readStarts)
	gregor("topics", "--alter", "--topic", "orders", "--config", "segment.bytes=100000000", "--delete-config", "retention.bytes")
	for partition, first := range starts {
		for i := int(first); i < 150+20*int(partition); i++ {
			expected = append(expected, fmt.Sprintf("early-%d-%d", partition, i))
		}
	}

	old, next := peers.Kafka08.Compile(t, "testdata/OldClients.java"), peers.Kafka4.Compile(t, "testdata/NewConsumer.java")
	var sent testenv.Buffer
	producer := old.Command(t, "OldClients", "produce", source.bootstrap[0])
	input, err := producer.StdinPipe()
	producer.Stdout = &sent
	testenv.Must(t, errors.Join(err, producer.Start()))
	// The groups stop in the middle of compressed sets, while the producer, the mirrors and the cutovers go on.
	var working errgroup.Group
	read := map[string]*testenv.Buffer{"zookeeper": {}, "kafka": {}}
	for storage, output := range read {
		consumer := old.Command(t, "OldClients", "consume", source.zooKeeper, "in-"+storage, storage, "10003")
		consumer.Stdout = output
		working.Go(consumer.Run)
	}
	for _, p := range pairs {
		testenv.WantPhrases(t, p.do("plan --all-topics"), "orders", "create")
		start(t, p.command("run --all-topics"))
	}
	testenv.Eventually(t, "both groups to commit", func() error {
		output, err := pairs[0].command("status --all-topics --group in-kafka --group in-zookeeper --output json").Output()
		if strings.Count(string(output), `"sourceOffset": null`) > 0 {
			return errors.New(string(output))
		}
		return err
	})
	for _, p := range pairs {
		cutover := p.cutOverGroups()
		working.Go(func() error {
			if output, err := cutover.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		})
	}
	testenv.Must(t, errors.Join(working.Wait(), input.Close(), producer.Wait()))
	expected = append(expected, strings.Fields(sent.String())...)

	for _, p := range pairs {
		p.do("verify --all-topics --all-groups")
		testenv.WantPhrases(t, p.do("cutover --all-topics --quiet-period 1s"), "3 opened")
		for partition, first := range starts {
			if got, _ := p.target.span("orders", partition); p.keeps && got != first || !p.keeps && got != 0 {
				t.Errorf("partition %d starts at %d, and its copy at %d", partition, first, got)
			}
		}
		if p.keeps {
			offsets := peers.Output(t, peers.Command(t, testenv.Binary(t), "migrate", "export", "--group", "in-zookeeper", "--zookeeper", source.zooKeeper))
			testenv.WantEqual(t, "translated offsets", p.do("translate --file", testenv.WriteFile(t, "offsets", offsets)), offsets)
		}
		p.target.send(&kgo.Record{Topic: "orders", Value: []byte("new")})
		for storage, before := range read {
			after := peers.Output(t, next.Command(t, "NewConsumer", p.target.bootstrap[0], "in-"+storage, "read_uncommitted", "-1", "orders"))
			wantEachOnce(t, "what the group in "+storage+" read", before.String()+after, append(expected, "new"))
		}
	}
}

func TestFullFromKafka39WithCompactionAndAbortedTransactions(t *testing.T) {
	source, _ := kafkaSide(t, peers.Kafka39, map[string]string{
		"transaction.state.log.replication.factor": "1", "transaction.state.log.min.isr": "1", "transaction.state.log.num.partitions": "1", "log.cleaner.backoff.ms": "50",
	})
	source.compacted("state")
	source.create("payments", 1, "message.downconversion.enable=false")
	source.transact("payments")
	source.dropBefore("payments", 0, 7)
	var expected []string
	for _, topic := range []string{"state", "payments"} {
		for _, r := range source.read(topic, 0, kgo.ReadCommitted()) {
			expected = append(expected, string(r.Value))
		}
	}
	next := peers.Kafka4.Compile(t, "testdata/NewConsumer.java")
	before := peers.Output(t, next.Command(t, "NewConsumer", source.bootstrap[0], "g", "read_committed", "13", "state")) +
		peers.Output(t, next.Command(t, "NewConsumer", source.bootstrap[0], "g", "read_committed", "153", "payments"))
	for _, p := range toEitherTarget(t, source) {
		if plan := p.do("plan --all-topics --all-groups"); !p.keeps {
			testenv.WantPhrases(t, plan, "refuses message.downconversion.enable=false", "wait")
		}
		p.do("run --all-topics --until-caught-up")
		peers.Output(t, p.cutOverGroups())
		p.do("verify --all-topics --all-groups")
		after := peers.Output(t, next.Command(t, "NewConsumer", p.target.bootstrap[0], "g", "read_uncommitted", "-1", "state", "payments"))
		wantEachOnce(t, "what the group read", before+after, expected)
		p.wantCopy("state", 0)
		if p.keeps {
			first, end := source.span("payments", 0)
			copyFirst, copyEnd := p.target.span("payments", 0)
			testenv.WantEqual(t, "the copy's ends", [2]int64{copyFirst, copyEnd}, [2]int64{first, end})
		}
	}
}

func TestFullKafka39TakesOverCopiesThatKeptTheirOffsets(t *testing.T) {
	zooKeeper := peers.StartZooKeeper(t).Addr
	cluster, err := localcluster.Start(t.Context(), localcluster.Config{Brokers: 1, Binary: testenv.Binary(t), ZooKeeper: zooKeeper})
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	p := &pair{t: t, ctx: t.Context(), source: gregorSide(t), target: sideAt(t, zooKeeper, cluster.Bootstrap()), keeps: true}
	p.source.compacted("state")
	p.source.create("orders", 1)
	p.source.send(orders("orders", 0, 0, 50)...)
	p.source.dropBefore("orders", 0, 17)
	p.do("run --all-topics --until-caught-up")
	p.do("cutover --all-topics --quiet-period 0s")
	testenv.Must(t, cluster.Broker(1).Stop())
	p.target, _ = kafkaSide(t, peers.Kafka39, map[string]string{"zookeeper.connect": zooKeeper, "log.dirs": cluster.Broker(1).LogDir})
	p.wantCopy("state", 0)
	p.wantCopy("orders", 0)
}

// Before 2.5, a broker that has forgotten a producer takes only sequence 0 from it.
func TestFullIntoAnOldKafkaThatForgetsProducers(t *testing.T) {
	for _, release := range []peers.Release{peers.Kafka011, peers.Kafka11} {
		t.Run(string(release), func(t *testing.T) {
			target, _ := kafkaSide(t, release, nil)
			p := &pair{t: t, ctx: t.Context(), source: gregorSide(t), target: target}
			p.source.client = p.source.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
			p.source.create("orders", 1)
			for round := range 3 {
				p.source.send(orders("orders", 0, round*100, round*100+100)...)
				p.do("run --all-topics --until-caught-up")
				if round == 0 { // The producer's state goes with its last record.
					p.source.dropBefore("orders", 0, 100)
					p.target.dropBefore("orders", 0, 100)
				}
			}
			p.wantCopy("orders", 0)
		})
	}
}
