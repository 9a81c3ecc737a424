package migrate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gregor/gregor/internal/base/process"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/localcluster"
	"github.com/gregor/gregor/test/testenv"
)

const manyGroups = 4 * groupsAtOnce

// crowdedSite has three broker processes, and many groups that are at 40 in both partitions
// in ZooKeeper, and at 10 in the first in Kafka.
func crowdedSite(t *testing.T) (*site, *localcluster.Cluster) {
	t.Parallel()
	config := localcluster.Config{Brokers: 3, Binary: testenv.Binary(t), Settings: map[string]string{"offsets.topic.num.partitions": "1"}}
	cluster, err := localcluster.Start(testenv.Context(t), config)
	testenv.Must(t, err)
	testenv.Cleanup(t, cluster.Close)
	s := siteAt(t, cluster.ZooKeeper, cluster.Bootstrap())
	_, err = s.admin.CreateTopic(s.ctx, 2, 3, nil, "t")
	testenv.Must(t, err)
	s.produce("t", 2, 50)
	for i := range manyGroups {
		s.commit(fmt.Sprintf("g%d", i), 0, 10, "first")
		s.put(fmt.Sprintf("g%d/offsets/t/0", i), "40", fmt.Sprintf("g%d/offsets/t/1", i), "40")
	}
	return s, cluster
}

// finishAndRollBack runs the migration again, and then undoes all of it.
func (s *site) finishAndRollBack() {
	for _, step := range []struct {
		do   operation
		want held
	}{{apply, held{"t-0": "40", "t-1": "40"}}, {rollback, held{"t-0": "10 first"}}} {
		report, err := s.try(step.do, Options{})
		testenv.Must(s.t, err)
		wantComplete(s.t, report)
		for i := range manyGroups {
			s.wantKafka(fmt.Sprintf("g%d", i), step.want)
		}
	}
}

func TestKilledMidRun(t *testing.T) {
	s, cluster := crowdedSite(t)
	// The limit on reads stretches the writing over seconds.
	cmd := exec.Command(testenv.Binary(t), "migrate", "apply", "--zookeeper", cluster.ZooKeeper, "--all-groups",
		"--journal", s.journal, "--quiet-period", "0s", "--max-reads-per-second", "300")
	run, err := process.Start(cmd, filepath.Join(t.TempDir(), "output"))
	testenv.Must(t, err)
	testenv.Cleanup(t, run.Kill)
	entries := func() int {
		content, err := os.ReadFile(s.journal)
		if !errors.Is(err, os.ErrNotExist) {
			testenv.Must(t, err)
		}
		return strings.Count(string(content), "\n") - 1
	}
	testenv.Eventually(t, "the first writes", func() error {
		if entries() <= groupsAtOnce {
			return errors.New(run.LastLines(3))
		}
		return nil
	})
	testenv.Must(t, run.Kill())
	t.Logf("killed with %d of %d groups journalled", entries(), manyGroups)
	s.finishAndRollBack()
}

func TestCoordinatorKilledMidRun(t *testing.T) {
	s, cluster := crowdedSite(t)
	state, err := s.conn.PartitionState(s.ctx, kafka.TopicPartition{Topic: kafka.OffsetsTopic})
	testenv.Must(t, err)
	coordinator := cluster.Broker(state.Leader)
	var written atomic.Int32
	report, err := s.try(apply, Options{Progress: func(phase string, _ int) func() {
		return func() {
			if phase == "writing" && written.Add(1) == groupsAtOnce {
				if err := errors.Join(coordinator.Kill(), coordinator.ExpireSession(s.ctx)); err != nil {
					t.Error(err)
				}
			}
		}
	}})
	testenv.Must(t, err)
	wantComplete(t, report)
	if coordinator.Running() {
		t.Fatal("the coordinator was not killed")
	}
	testenv.Must(t, coordinator.Start(s.ctx))
	s.finishAndRollBack()
}
