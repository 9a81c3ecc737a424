//go:build bench && linux

package bench

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

// mirrored is a topic in a source, filled with JSON, and a target to copy it to.
type mirrored struct {
	*testing.T
	zooKeeper, source, target string
	topic                     string
	records                   int64
}

// fill writes records of orderSize in batches that take about 16 KiB on the wire, as Java's do by default.
func (m mirrored) fill(partitions int32, codec kgo.CompressionCodec) {
	batchBytes := int32(16 << 10)
	if codec != kgo.NoCompression() {
		batchBytes *= 3
	}
	client := testenv.NewClient(m.T, []string{m.source}, kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(batchBytes),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(50*time.Millisecond))
	defer client.Close()
	_, err := kadm.NewClient(client).CreateTopic(m.Context(), partitions, 1, nil, m.topic)
	testenv.Must(m.T, err)
	random, sent := rand.New(rand.NewPCG(1, 2)), kgo.AbortingFirstErrPromise(client)
	for i := range m.records {
		client.Produce(m.Context(), &kgo.Record{Topic: m.topic, Partition: int32(i % int64(partitions)), Value: order(random, i)}, sent.Promise())
	}
	testenv.Must(m.T, sent.Err())
}

func (m mirrored) gregor(args ...string) *exec.Cmd {
	return peers.Command(m.T, testenv.Binary(m.T), slices.Concat([]string{"mirror"}, args,
		[]string{"--topic", m.topic, "--zookeeper", m.zooKeeper, "--target-bootstrap-server", m.target})...)
}

// mirrorMaker has the flags of connect-mirror-maker.sh, a task for each core, and its own defaults but for the codec and what moves groups.
func (m mirrored) mirrorMaker(codec string) *exec.Cmd {
	config := map[string]string{
		"clusters": "old, new", "old.bootstrap.servers": m.source, "new.bootstrap.servers": m.target,
		"old->new.enabled": "true", "old->new.topics": m.topic, "old->new.groups": m.topic, "tasks.max": "2", "new.producer.compression.type": codec,
		"replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy", "emit.heartbeats.enabled": "false", "sync.topic.acls.enabled": "false",
		"sync.group.offsets.enabled": "true", "sync.group.offsets.interval.seconds": "1", "emit.checkpoints.interval.seconds": "1",
		"offset.storage.partitions": "1", "status.storage.partitions": "1",
	}
	for _, topic := range []string{"", "checkpoints.topic.", "heartbeats.topic.", "offset-syncs.topic.", "offset.storage.", "status.storage.", "config.storage."} {
		config[topic+"replication.factor"] = "1"
	}
	path := filepath.Join(m.TempDir(), "mm2.properties")
	testenv.Must(m.T, settings.WriteFile(path, config))
	flags := append([]string{"-Xms256M", "-Xmx2G"}, stockJVM[2:]...)
	return peers.Kafka4.JavaWith(m.T, flags, "org.apache.kafka.connect.mirror.MirrorMaker", path)
}

type copyCost struct{ megabytesPerSecond, cpuPerGB, mebibytes float64 }

// measure times the last two thirds of the copy, so that a start and a cold JVM do not count. It leaves the tool running.
func (m mirrored) measure(cmd *exec.Cmd) (cost copyCost, tool *process.Process) {
	tool, err := process.Start(cmd, filepath.Join(m.TempDir(), "output"))
	testenv.Must(m.T, err)
	testenv.Cleanup(m.T, tool.Kill)
	meter := &trial{T: m.T, cluster: &cluster{brokers: []broker{{pid: tool.PID}}}}
	target := kadm.NewClient(testenv.NewClient(m.T, []string{m.target}))
	await := func(least int64) (copied int64) {
		for began := time.Now(); copied < least; time.Sleep(max(20*time.Millisecond, time.Since(began)/100)) {
			ends, _ := target.ListEndOffsets(m.Context(), m.topic) // The topic may not be there yet.
			copied = 0
			ends.Each(func(end kadm.ListedOffset) { copied += max(0, end.Offset) })
			if !tool.Running() || time.Since(began) > patience || copied > m.records {
				m.Fatalf("the target has %d of %d records, and the tool said:\n%s", copied, m.records, tool.LastLines(20))
			}
		}
		return copied
	}
	cost.mebibytes = meter.peakMemory(func() {
		bytes := float64((m.records - await(m.records/3)) * orderSize)
		usedBefore, began := meter.cpu(), time.Now()
		await(m.records)
		cost.megabytesPerSecond, cost.cpuPerGB = bytes/1e6/time.Since(began).Seconds(), (meter.cpu()-usedBefore).Seconds()/(bytes/1e9)
	})
	return cost, tool
}

// readAgain is how far the group's offsets in the target lie behind those in the source, once they have held still. The logs' offsets are equal.
func (m mirrored) readAgain(committed kadm.Offsets) (behind int64) {
	target, since := kadm.NewClient(testenv.NewClient(m.T, []string{m.target})), time.Now()
	testenv.Eventually(m.T, "the group's offsets in the target", func() error {
		moved, err := target.FetchOffsets(m.Context(), m.topic)
		now := int64(0)
		committed.Each(func(want kadm.Offset) {
			got, found := moved.Lookup(want.Topic, want.Partition)
			if now += want.At - got.At; !found || got.At > want.At {
				err = fmt.Errorf("partition %d is at %d, for %d", want.Partition, got.At, want.At)
			}
		})
		if now != behind || err != nil {
			behind, since = now, time.Now()
		}
		if err == nil && time.Since(since) < 4*time.Second {
			return errors.New("they may still move")
		}
		return err
	})
	return behind
}

// TestMirrorBesideMirrorMaker copies from Kafka 3.9 to 4.1. The table's second system is MirrorMaker 2.
func TestMirrorBesideMirrorMaker(t *testing.T) {
	debug.SetGCPercent(400)
	zooKeeper := peers.StartFastZooKeeper(t).Addr
	start := func(release peers.Release, settings map[string]string) string {
		maps.Copy(settings, map[string]string{"offsets.topic.num.partitions": "1", "log.segment.delete.delay.ms": "100"})
		k := peers.NewKafka(t, release, settings)
		k.JVMFlags = stockJVM
		k.Start()
		return k.Addr
	}
	m := mirrored{t, zooKeeper, start(peers.Kafka39, map[string]string{"zookeeper.connect": zooKeeper}), start(peers.Kafka4, map[string]string{}), "", 1_200_000}
	source, target := kadm.NewClient(testenv.NewClient(t, []string{m.source})), kadm.NewClient(testenv.NewClient(t, []string{m.target}))
	var results Results
	for _, name := range []string{"none", "lz4"} {
		m.topic = "orders-" + name
		m.fill(partitions, codecs[name])
		committed := kadm.Offsets{}
		for partition := range int32(partitions) { // The group has a hundredth of the records left.
			committed.AddOffset(m.topic, partition, m.records/partitions*99/100, -1)
		}
		testenv.Eventually(t, "a commit", func() error { return source.CommitAllOffsets(t.Context(), m.topic, committed) })
		// The first runs warm the brokers. MirrorMaker runs once and last, since it remembers what it has copied.
		const warmUps = 3
		for run, side := range append(slices.Repeat([]Side{Gregor}, warmUps+3), Peer) {
			cmd := m.gregor("run")
			if side == Peer {
				cmd = m.mirrorMaker(name)
			}
			cost, tool := m.measure(cmd)
			if run >= warmUps {
				if side == Gregor {
					peers.Output(t, m.gregor("cutover", "--group", m.topic, "--quiet-period", "0s", "--journal", filepath.Join(t.TempDir(), "journal")))
				}
				workload := "Mirror, codec " + name
				results.Add(Figure{workload, "MB/s", Goal{AtLeast: 3}}, side, cost.megabytesPerSecond)
				results.Add(Figure{workload, "CPU s/GB", Goal{AtMost: 0.2}}, side, cost.cpuPerGB)
				results.Add(Figure{workload, "MiB", Goal{AtMost: 0.1}}, side, cost.mebibytes)
				results.Add(Figure{Workload: workload, Unit: "records read again"}, side, float64(m.readAgain(committed)))
			}
			if side == Gregor { // It leaves its group, so the next run need not wait.
				testenv.Must(t, tool.Stop(patience))
			}
			testenv.Must(t, tool.Kill())
			_, err := target.DeleteTopic(t.Context(), m.topic)
			testenv.Must(t, err)
		}
	}
	results.PrintTable(os.Stdout)
}

// TestMirrorMemory copies between two Gregor brokers.
func TestMirrorMemory(t *testing.T) {
	zooKeeper := peers.StartFastZooKeeper(t).Addr
	source, target := startCluster(t, Gregor, zooKeeper+"/source", 1, stock), startCluster(t, Gregor, zooKeeper+"/target", 1, stock)
	for _, size := range []struct {
		records    int64
		partitions int32
	}{{400_000, partitions}, {4_000_000, partitions}, {1_000_000, 10_000}} {
		m := mirrored{t, source.zooKeeper, source.brokers[0].addr, target.brokers[0].addr, fmt.Sprint("orders-", size.records), size.records}
		m.fill(size.partitions, kgo.NoCompression())
		cost, tool := m.measure(m.gregor("run"))
		testenv.Must(t, tool.Stop(patience))
		fmt.Printf("%d records in %d partitions: %s MiB, at %s MB/s\n", size.records, size.partitions, rounded(cost.mebibytes), rounded(cost.megabytesPerSecond))
	}
}
