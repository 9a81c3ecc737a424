//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testenv"
)

var (
	runs       = flag.Int("runs", 5, "measured runs of each workload; three times as many on a lone broker")
	warmUp     = flag.Duration("warm-up", 12*time.Second, "how long Kafka runs a workload before it is measured; several times that for a cluster's first")
	chartPath  = flag.String("chart", "", "write the chart of failover and memory to this SVG `file`")
	against    = flag.String("against", "", "measure this other build of Gregor, a `binary`, in Kafka's place")
	profileDir = flag.String("profiles", "", "save a CPU profile of Gregor's first broker for each workload in this `directory`")
)

func TestMain(m *testing.M) { testenv.Main(m) }

type workload struct {
	name string
	run  func(*trial)
}

// scene is a cluster, with the workloads that it runs in order.
type scene struct {
	name      string
	brokers   int
	workloads []workload
}

var scenes = []scene{
	{"lone", 1, []workload{
		{"produce-100B", produceSmall}, {"produce-1kB", produceLarge}, {"fetch", fetchLarge},
		{"old-produce", produceOld}, {"old-fetch", fetchOld}, {"memory", memoryUnderLoad},
		{"crowd", crowd}, {"libraries", libraries}, {"start", restart},
	}},
	{"replicated", 3, []workload{
		{"produce", produceReplicated}, {"commits", commits}, {"latency", latency}, {"idle", latencyBesideIdle},
	}},
	{"scale", 3, []workload{{"failover", failoverBySize}}},
}

// TestSideBySide fails only if a cluster misbehaves, never for being slow.
// Choose parts with -run SideBySide/scene/system/workload.
func TestSideBySide(t *testing.T) {
	debug.SetGCPercent(400) // The load shares the cores with what it measures.
	testenv.Binary(t)
	zooKeeper := peers.StartFastZooKeeper(t)
	var results Results
	for _, s := range scenes {
		t.Run(s.name, func(t *testing.T) { s.play(t, zooKeeper.Addr, &results) })
	}
	fmt.Println()
	results.PrintTable(os.Stdout)
	fmt.Println()
	if *chartPath != "" {
		testenv.Must(t, os.WriteFile(*chartPath, []byte(scaleChart(t, &results)), 0o600))
	}
}

// turns is how a system's measured runs of a workload go.
type turns struct {
	count int
	// giveWay comes before each, and may let the other system have a run.
	giveWay func()
}

// play lets one system at a time use the machine. A virtual machine's speed drifts by the minute,
// so lone brokers take turns run by run. Clusters do not, since their replicas work even when idle.
func (s scene) play(t *testing.T, zooKeeper string, results *Results) {
	machine := make(chan struct{}, 1)
	turns := turns{count: *runs, giveWay: func() {}}
	if s.brokers == 1 {
		turns.count *= 3 // These ratios are the closest, and their runs the shortest.
		turns.giveWay = func() {
			<-machine
			machine <- struct{}{}
		}
	}
	var systems sync.WaitGroup
	for side, system := range []string{Gregor: "gregor", Peer: "kafka"} {
		machine <- struct{}{}
		systems.Go(func() {
			defer func() { <-machine }()
			t.Run(system, func(t *testing.T) {
				c := startCluster(t, Side(side), zooKeeper+"/"+s.name+"-"+system, s.brokers)
				c.turns = turns
				for _, w := range s.workloads {
					t.Run(w.name, func(t *testing.T) { w.run(&trial{T: t, cluster: c, results: results}) })
				}
			})
		})
	}
	systems.Wait()
}

// trial is one workload on one cluster.
type trial struct {
	*testing.T
	*cluster
	results *Results
	warming bool
}

func (t *trial) must(err error) {
	t.Helper()
	testenv.Must(t, err)
}

func (t *trial) record(figure Figure, sample float64) {
	t.Helper()
	if !t.warming {
		t.results.Add(figure, t.side, sample)
		t.Log(rounded(sample), figure.Unit)
	}
}

// repeat warms the cluster up with a run, and then measures it. Only a JVM needs more than one.
func (t *trial) repeat(run func()) {
	length := *warmUp
	if !t.warmed {
		length *= time.Duration(2 + len(t.brokers)) // The first workload has the compilers do most of their work.
	}
	until := time.Now().Add(length)
	t.warming, t.warmed = true, true
	for run(); t.side == Peer && *against == "" && time.Now().Before(until); {
		run()
	}
	t.warming = false
	t.measure(run)
}

// measure is repeat for a cluster that is warm already.
func (t *trial) measure(run func()) {
	if *profileDir != "" && t.side == Gregor {
		defer t.profile(*profileDir, strings.Join(slices.Delete(strings.Split(t.Name(), "/"), 0, 1), "-"))()
	}
	for range t.turns.count {
		t.turns.giveWay()
		run()
	}
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
