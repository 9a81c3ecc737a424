//go:build bench && linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/zkmeta"
)

// clusterSizes count partitions of three replicas. A failover moves a third of them.
var clusterSizes = []int{100, 1000, 3000, 10_000}

// failoverRuns are few, since each waits out a session and a recovery.
var failoverRuns = map[int]int{100: 3, 1000: 3, 3000: 3, 10_000: 1}

func failoverFigure(size int) Figure {
	figure := Figure{Workload: fmt.Sprintf("Session expiry until new leaders serve, for a third of %d partitions", size), Unit: "ms"}
	if size == 3000 {
		figure.Goal.AtMost = 0.5
	}
	return figure
}

func memoryFigure(size int) Figure {
	return Figure{Workload: fmt.Sprintf("Memory of the largest broker with %d partitions", size), Unit: "MiB"}
}

func failoverBySize(t *trial) {
	client, zooKeeper := t.client(kgo.RequestTimeoutOverhead(patience)), t.session()
	var topics []string
	for _, size := range clusterSizes {
		t.Run(fmt.Sprint(size), func(inner *testing.T) {
			t := &trial{T: inner, cluster: t.cluster, results: t.results}
			first := len(topics) == 0
			topics = append(topics, t.createTopics(size/idleTopicSize-len(topics), idleTopicSize)...)
			if first {
				t.failOver(client, zooKeeper, topics) // Loads the JVM's classes.
			}
			for range min(*runs, failoverRuns[size]) {
				t.record(memoryFigure(size), t.peakMemory(func() {
					t.record(failoverFigure(size), millis(t.failOver(client, zooKeeper, topics)))
				}))
			}
		})
	}
}

func (t *trial) session() *zkmeta.Conn {
	conn, err := zkmeta.Dial(t.Context(), zkmeta.Config{Connect: t.zooKeeper})
	t.must(err)
	t.Cleanup(conn.Close)
	return conn
}

// failOver silences a broker that is not the controller, and times the cluster from the moment that
// its znode goes. Freezing it, unlike killing it, leaves a JVM warm for the next run.
func (t *trial) failOver(client *kgo.Client, zooKeeper *zkmeta.Conn, topics []string) time.Duration {
	controller, err := zooKeeper.Controller(t.Context())
	t.must(err)
	victim := controller%int32(len(t.brokers)) + 1
	pid := t.brokers[victim-1].pid()
	t.must(syscall.Kill(pid, syscall.SIGSTOP))
	t.awaitExpiry(zooKeeper, victim)
	began := time.Now()
	t.awaitServed(client, controller, topics, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader != victim })
	took := time.Since(began)

	t.must(syscall.Kill(pid, syscall.SIGCONT))
	t.awaitListed(client, controller, topics, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == len(p.Replicas) })
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(patience.Milliseconds()))
	_, err = admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, nil)
	t.must(err)
	t.awaitServed(client, controller, topics, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader == p.Replicas[0] })
	return took
}

func (t *trial) awaitExpiry(zooKeeper *zkmeta.Conn, id int32) {
	watcher := zooKeeper.Watch()
	defer watcher.Close()
	for {
		ids, err := watcher.Children(t.Context(), "/brokers/ids")
		t.must(err)
		if !slices.Contains(ids, fmt.Sprint(id)) {
			return
		}
		select {
		case <-watcher.Changed():
		case <-time.After(patience):
			t.Fatalf("broker %d's session did not expire", id)
		}
	}
}

func restart(t *trial) {
	topic := t.createTopics(1, partitions)[0]
	for range *runs {
		t.brokers[0].stop()
		t.record(Figure{"Start until serving", "ms", Goal{AtMost: 0.1}}, millis(t.timeStart(topic)))
	}
}

// timeStart times a lone broker from its exec until it leads a topic's partitions again.
func (t *trial) timeStart(topic string) time.Duration {
	began := time.Now()
	t.brokers[0].start()
	client := t.client()
	defer client.Close()
	t.await("the broker to list itself", func(ctx context.Context) error {
		metadata, err := describe(ctx, client, nil)
		if err == nil && len(metadata.Brokers) == 0 {
			return errors.New("it lists no brokers")
		}
		return err
	})
	t.awaitServed(client, 1, []string{topic}, anyLeader)
	return time.Since(began)
}

func scaleChart(t *testing.T, results *Results) string {
	failover, memory := Panel{Title: "Session expiry until new leaders serve, ms"}, Panel{Title: "Memory of the largest broker, MiB"}
	var positions []float64
	for _, size := range clusterSizes {
		positions = append(positions, float64(size))
		for _, side := range []Side{Gregor, Peer} {
			took := results.Median(failoverFigure(size), side)
			if math.IsNaN(took) {
				t.Fatal("the chart needs the whole of SideBySide/scale")
			}
			failover.Values[side] = append(failover.Values[side], took)
			memory.Values[side] = append(memory.Values[side], results.Median(memoryFigure(size), side))
		}
	}
	return Chart("Partitions, each with three replicas", positions, failover, memory)
}
