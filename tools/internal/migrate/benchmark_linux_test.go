//go:build interop

package migrate

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

const benchTopics, benchPartitions = 4, 25

// BenchmarkApply times the whole command, from Debian's ZooKeeper to three Gregor brokers,
// against a pipelined read of the same znodes by their known paths.
func BenchmarkApply(b *testing.B) {
	for _, groups := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(groups*benchTopics*benchPartitions, "-offsets"), func(b *testing.B) { benchmarkApply(b, groups) })
	}
}

func benchmarkApply(b *testing.B, groups int) {
	ctx := context.Background()
	cluster, err := localcluster.Start(ctx, localcluster.Config{
		Brokers: 3, Binary: testenv.Binary(b), ZooKeeper: peers.StartFastZooKeeper(b).Addr,
		Settings: map[string]string{"zookeeper.session.timeout.ms": "60000"},
	})
	testenv.Must(b, err)
	testenv.Cleanup(b, cluster.Close)
	s := siteAt(b, cluster.ZooKeeper, cluster.Bootstrap())
	s.ctx = ctx
	paths := s.fillZooKeeper(groups)

	var reads, applies []time.Duration
	var peakKiB int64
	for round := int64(0); b.Loop(); round++ {
		s.commitEverywhere(groups, round) // One further on each round, so that every offset is written again.
		began := time.Now()
		_, err := s.conn.GetAll(ctx, paths)
		testenv.Must(b, err)
		reads, began = append(reads, time.Since(began)), time.Now()

		cmd := exec.Command(testenv.Binary(b), "migrate", "apply", "--zookeeper", cluster.ZooKeeper, "--all-groups",
			"--quiet-period", "0s", "--journal", fmt.Sprint(s.journal, round))
		var printed strings.Builder
		cmd.Stdout, cmd.Stderr = &printed, os.Stderr
		peak := watchPeakMemory(b, cmd)
		applies, peakKiB = append(applies, time.Since(began)), max(peakKiB, peak)
		if !strings.Contains(printed.String(), fmt.Sprintf(": %d copy.", len(paths))) {
			b.Fatal("not every offset was copied")
		}
	}
	median := func(times []time.Duration) float64 { slices.Sort(times); return times[len(times)/2].Seconds() }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(reads), "read-s")
	b.ReportMetric(median(applies), "apply-s")
	b.ReportMetric(median(applies)/median(reads), "apply/read")
	b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
}

// watchPeakMemory runs cmd, and returns the most KiB that it had resident. The figure that
// wait gives would not do: it includes the parent's memory at the time of the fork.
func watchPeakMemory(b *testing.B, cmd *exec.Cmd) (peakKiB int64) {
	testenv.Must(b, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			testenv.Must(b, err)
			return peakKiB
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // It is gone once cmd has ended.
		if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
			_, err := fmt.Sscan(rest, &peakKiB)
			testenv.Must(b, err)
		}
	}
}

func benchOffsets(offset int64) map[kafka.TopicPartition]int64 {
	offsets := map[kafka.TopicPartition]int64{}
	for topic := range benchTopics {
		for partition := range int32(benchPartitions) {
			offsets[kafka.TopicPartition{Topic: fmt.Sprint("topic-", topic), Partition: partition}] = offset
		}
	}
	return offsets
}

func (s *site) fillZooKeeper(groups int) (paths []string) {
	for topic := range benchTopics {
		_, err := s.admin.CreateTopic(s.ctx, benchPartitions, 3, nil, fmt.Sprint("topic-", topic))
		testenv.Must(s.t, err)
		s.produce(fmt.Sprint("topic-", topic), benchPartitions, 100)
	}
	for group := range groups {
		for tp := range benchOffsets(0) {
			paths = append(paths, fmt.Sprintf("/consumers/group-%d/offsets/%s/%d", group, tp.Topic, tp.Partition))
		}
	}
	return paths
}

func (s *site) commitEverywhere(groups int, offset int64) {
	var committing errgroup.Group
	committing.SetLimit(groupsAtOnce)
	for group := range groups {
		committing.Go(func() error {
			return s.conn.CommitOffsets(s.ctx, fmt.Sprint("group-", group), "", benchOffsets(offset))
		})
	}
	testenv.Must(s.t, committing.Wait())
}
