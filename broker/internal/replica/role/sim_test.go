package role_test

import (
	"errors"
	"flag"
	"maps"
	"slices"
	"testing"
)

var (
	seedCount = flag.Uint64("seeds", 2000, "how many seeds to simulate")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them, to share a long run among processes")
	onlySeed  = flag.Uint64("seed", 0, "simulate only this seed, and print what happens")
)

func TestSimulation(t *testing.T) {
	if *onlySeed != 0 {
		w := newWorld(*onlySeed, "")
		w.trace = t.Logf
		if err := w.run(); err != nil {
			t.Fatal(err)
		}
		return
	}
	happened, seeds := map[string]int{}, *seedCount
	if testing.Short() {
		seeds /= 20
	}
	for seed := *firstSeed; seed < *firstSeed+seeds; seed++ {
		w := newWorld(seed, "")
		if err := w.run(); err != nil {
			t.Errorf("%.300v\nreplay it with -run 'TestSimulation$' -seed %d", err, seed)
			if happened["failure"]++; happened["failure"] == 10 {
				return
			}
		}
		for name, count := range w.ledger.happened {
			happened[name] += count
		}
		happened["leader epoch"] += len(w.ledger.leaders)
	}
	wanted := []string{"ISR change", "truncation", "election of the longest log", "setting aside", "mending", "broker ahead of ZooKeeper", "accepted loss"}
	for _, fault := range simFaults {
		wanted = append(wanted, fault.name)
	}
	for _, name := range wanted {
		if happened[name] == 0 && *seedCount > 100 {
			t.Errorf("no run met this: %s", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(happened)) {
		t.Logf("%8d x %s", happened[name], name)
	}
}

func TestSimulationWithPowerCuts(t *testing.T) {
	first, count, cuts := *firstSeed, max(1, *seedCount/8), 0
	if *onlySeed != 0 {
		first, count = *onlySeed, 1
	}
	for seed := first; seed < first+count; seed++ {
		w := newWorld(seed, "").syncing()
		if *onlySeed != 0 {
			w.trace = t.Logf
		}
		if err := w.run(); err != nil {
			t.Fatalf("%.300v\nreplay it with -run WithPowerCuts -seed %d", err, seed)
		}
		cuts += w.ledger.happened[powerCut]
	}
	if cuts == 0 && count > 10 {
		t.Error("no run met a power cut")
	}
}

// After a restore, a blank disk beside one that had been wiped let a short log lead.
func TestSeedsThatOnceFailed(t *testing.T) {
	for _, seed := range []uint64{311691, 976835, 993392} {
		if err := newWorld(seed, "").run(); err != nil {
			t.Errorf("seed %d: %.300v", seed, err)
		}
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	for seed := uint64(1); seed <= 20; seed++ {
		first, second := newWorld(seed, ""), newWorld(seed, "")
		if err := errors.Join(first.run(), second.run()); err != nil || first.step != second.step || !slices.Equal(first.ledger.committed, second.ledger.committed) {
			t.Fatalf("two runs of seed %d differ: %v", seed, err)
		}
	}
}

func TestSimulationCatchesBrokenRules(t *testing.T) {
	for _, broken := range []sabotage{
		ackAtAppend, truncateToWatermark, electUnclean, trustEmptyDisk, unversionedWrite, shrinkBeforeWrite, ignoreFetchEpoch,
		forgetOtherDisks, trustOlderDisk, trustRestoredState, neverSetAside, commitUnsynced, fetchUnsynced,
	} {
		t.Run(string(broken), func(t *testing.T) {
			for seed := uint64(1); seed <= *seedCount; seed++ {
				w := newWorld(seed, broken)
				if broken == commitUnsynced || broken == fetchUnsynced {
					w.syncing()
				}
				if err := w.run(); err != nil && !errors.Is(err, errNoRecovery) {
					t.Logf("seed %d: %.100s", seed, err)
					return
				}
			}
			t.Error("no seed broke a promise")
		})
	}
}
