//go:build bench && linux

package bench

import (
	"flag"
	"fmt"
	"math"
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
	runs       = flag.Int("runs", 5, "measured runs of each workload; some scenes have more or fewer, in proportion")
	scale      = flag.Float64("scale", 1, "the `share` of its sizes and warm-ups that a workload gets; less than 1 only shows that it works")
	warmUp     = flag.Duration("warm-up", 10*time.Second, "how long Kafka runs a workload before it is measured; several times that for a cluster's first")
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
	name    string
	brokers int
	tuning  tuning
	// repeats multiplies -runs: close ratios of short runs get more.
	repeats   float64
	workloads []workload
}

var scenes = []scene{
	{"tuned-replicated", 3, tuned, 0.6, tunedReplicated},
	{"tuned-lone", 1, tuned, 0.6, tunedLone},
	{"lone", 1, stock, 1.8, []workload{
		{"produce-100B", produceSmall}, {"produce-1kB", produceLarge}, {"fetch", fetchLarge},
		{"old-produce", produceOld}, {"old-fetch", fetchOld}, {"memory", memoryUnderLoad},
		{"crowd", crowd}, {"libraries", libraries}, {"start", restart},
	}},
	{"replicated", 3, stock, 1, []workload{
		{"produce", produceReplicated}, {"commits", commits}, {"latency", latency}, {"idle", latencyBesideIdle},
	}},
	{"scale", 3, stock, 1, []workload{{"failover", failoverBySize}}},
}

// TestSideBySide fails only if a cluster misbehaves, never for being slow.
// Choose parts with -run SideBySide/scene/system/workload/client.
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
	turns := turns{count: int(math.Ceil(s.repeats * float64(*runs))), giveWay: func() {}}
	if s.brokers == 1 {
		turns.giveWay = func() {
			<-machine
			machine <- struct{}{}
		}
	}
	var java *javaLoad
	if s.tuning == tuned {
		java = startJavaLoad(t)
	}
	var systems sync.WaitGroup
	for side, system := range []string{Gregor: "gregor", Peer: "kafka"} {
		machine <- struct{}{}
		systems.Go(func() {
			defer func() { <-machine }()
			t.Run(system, func(t *testing.T) {
				c := startCluster(t, Side(side), zooKeeper+"/"+s.name+"-"+system, s.brokers, s.tuning)
				c.turns, c.java = turns, java
				for _, w := range s.workloads {
					t.Run(w.name, func(t *testing.T) { (&trial{T: t, cluster: c, results: results}).play(w.run) })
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
	// library is franz-go unless it is set, and then the figures name it.
	library library
}

// play prints the figures as they stand after the workload, so that a test that is cut off leaves some.
func (t *trial) play(run func(*trial)) {
	defer t.results.PrintChanged(os.Stdout)
	run(t)
}

func (t *trial) label(workload string) string {
	if t.library == "" {
		return workload
	}
	return workload + "; " + string(t.library)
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

// warmth is how much of the code that a workload needs a JVM has compiled.
type warmth int

const (
	fresh warmth = iota
	cold         // It has run other workloads, which shared little with this one.
	warm
)

// warmUpTime is 0 where no JVM needs one.
func (t *trial) warmUpTime() time.Duration {
	kafka := t.side == Peer && *against == ""
	switch {
	case kafka && t.warmth == fresh:
		return *warmUp * time.Duration(3+3*len(t.brokers)) / 2
	case kafka && t.warmth == cold:
		return *warmUp * 5 / 2
	case t.library == javaClient && (kafka || len(t.brokers) > 1):
		// Kafka has just had this workload from franz-go. A lone Gregor waits while Kafka warms the client.
		return *warmUp / 2
	case kafka:
		return *warmUp
	}
	return 0
}

// repeat warms the cluster up with a run or more, and then measures it.
func (t *trial) repeat(run func()) {
	until := time.Now().Add(scaled(t.warmUpTime()))
	t.warming, t.warmth = true, warm
	for run(); time.Now().Before(until); {
		run()
	}
	t.warming = false
	t.measure(run)
}

// measure is repeat for a cluster that is warm already.
func (t *trial) measure(run func()) { t.measureAtMost(t.turns.count, run) }

// measureAtMost is for runs that are long, or that hardly differ.
func (t *trial) measureAtMost(count int, run func()) {
	if *profileDir != "" && t.side == Gregor {
		defer t.profile(*profileDir, strings.Join(slices.Delete(strings.Split(t.Name(), "/"), 0, 1), "-"))()
	}
	for range min(count, t.turns.count) {
		t.turns.giveWay()
		run()
	}
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
