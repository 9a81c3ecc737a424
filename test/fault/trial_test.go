//go:build interop

package fault

import (
	"cmp"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gregor/gregor/test/testenv"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults to inject; by default one of each kind")
	faultSeed  = flag.Uint64("seed", 0, "the seed of the faults; by default a random one")
	keepDir    = flag.String("keep", "", "an empty directory in which to leave the brokers' files and logs")
)

func startTrial(t testing.TB, options rigOptions) *trial {
	seed := cmp.Or(*faultSeed, rand.Uint64N(1e9))
	t.Logf("repeat these faults with -seed %d", seed)
	r := startRig(t, options)
	return &trial{rig: r, load: startLoad(r), random: rand.New(rand.NewPCG(seed, 0))}
}

// injectFaults injects faults one after another. After each the cluster must become whole by itself.
func (t *trial) injectFaults(count int) {
	injected, kinds := map[string]int{}, faults
	if t.pipelines != nil {
		kinds = slices.Concat(faults, transactionFaults())
	}
	for i, f := range schedule(t.random, kinds, count, t.zooKeeper != nil) {
		t.t.Logf("%s fault %d: %s", time.Now().Format("15:04:05.000"), i+1, f.name)
		f.inject(t)
		injected[f.name]++
		t.awaitRecovery()
		if t.t.Failed() {
			t.t.FailNow()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(injected)) {
		t.t.Logf("%4d x %s", injected[name], name)
	}
}

func (t *trial) awaitRecovery() {
	if t.pipelines != nil {
		t.pipelines.awaitCommits(t.pipelines.history.count())
	}
	t.awaitFullISRs()
	t.load.awaitProgress()
	t.load.checkOffsets([partitions]int64{})
}

func (t *trial) verdict() error {
	logs := t.load.finish()
	var ofTransactions error
	if t.pipelines != nil {
		ofTransactions = t.pipelines.verdict(t.load.endOffsets())
	}
	t.awaitIdenticalLogs()
	t.gregor("replica-verification")
	h, commits := t.load.history, 0
	for _, attempts := range h.commits {
		commits += len(slices.DeleteFunc(slices.Clone(attempts), func(c *commit) bool { return c.answerAt == never }))
	}
	t.t.Logf("%d records and %d offset commits were acknowledged; the replicas' logs are identical", len(h.acknowledged), commits)
	return errors.Join(h.check(logs), t.load.table.check(t.rig), ofTransactions)
}

func TestInteropFaultsLoseNothing(t *testing.T) {
	trial := startTrial(t, rigOptions{})
	trial.injectFaults(cmp.Or(*faultCount, len(faults)))
	testenv.Must(t, trial.verdict())
}

func TestInteropFaultsLoseNothingOnAQuorum(t *testing.T) {
	trial := startTrial(t, rigOptions{quorum: true})
	trial.injectFaults(cmp.Or(*faultCount, 3))
	testenv.Must(t, trial.verdict())
}

func TestInteropCheckerFindsTheLossWithAcksOne(t *testing.T) {
	// The leader must not have time to drop its followers from the ISR, or none could succeed it.
	trial := startTrial(t, rigOptions{acksOne: true, settings: map[string]string{
		"replica.lag.time.max.ms": "60000", "zookeeper.session.timeout.ms": "2000", "auto.leader.rebalance.enable": "false",
	}})
	trial.isolateAndKill()
	err := trial.verdict()
	if !errors.Is(err, errLost) {
		t.Fatalf("the checker found no loss: %v", err)
	}
	t.Logf("as it should, the checker says:\n%v", err)
}
