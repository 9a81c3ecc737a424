package placement_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
)

// brokersOn makes brokers 0, 1 and so on, each on the rack that its letter names.
func brokersOn(racks string) []placement.Broker {
	brokers := make([]placement.Broker, len(racks))
	for i, rack := range racks {
		brokers[i] = placement.Broker{ID: int32(i), Rack: string(rack)}
	}
	return brokers
}

func distinct[T comparable](items []T) int {
	seen := map[T]bool{}
	for _, item := range items {
		seen[item] = true
	}
	return len(seen)
}

// checkRacks requires different brokers, on as many racks as there can be.
func checkRacks(t *rapid.T, racks string, replicas []int32, factor int) {
	var used []byte
	for _, id := range replicas {
		used = append(used, racks[id])
	}
	if len(replicas) != factor || distinct(replicas) != factor || distinct(used) != min(factor, distinct([]byte(racks))) {
		t.Fatalf("replicas %v are on racks %s of %s", replicas, used, racks)
	}
}

// spread gives the difference between the busiest and the idlest broker, as leaders and as replicas.
func spread(brokers int, assignment [][]int32) (leaders, replicas int) {
	leads, holds := make([]int, brokers), make([]int, brokers)
	for _, list := range assignment {
		leads[list[0]]++
		for _, id := range list {
			holds[id]++
		}
	}
	return slices.Max(leads) - slices.Min(leads), slices.Max(holds) - slices.Min(holds)
}

func TestAssignSpreadsLeadersAndRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.StringMatching("[abc]{1,8}").Draw(t, "racks")
		brokers, factor := brokersOn(racks), rapid.IntRange(1, len(racks)).Draw(t, "factor")
		count, start := rapid.IntRange(1, 40).Draw(t, "partitions"), rapid.IntRange(0, 99).Draw(t, "start")
		assignment, err := placement.Assign(brokers, 0, count, factor, start)
		if err != nil {
			t.Fatal(err)
		}
		added, err := placement.Assign(brokers, count, 5, factor, placement.Start(brokers, assignment[0][0]))
		if err != nil {
			t.Fatal(err)
		}
		assignment = append(assignment, added...)
		for _, replicas := range assignment {
			checkRacks(t, racks, replicas, factor)
		}
		if leaders, _ := spread(len(brokers), assignment); leaders > 1 {
			t.Fatalf("uneven leaders: %v", assignment)
		}
	})
}

func TestEqualRacksShareReplicasAndADeadLeadersLoad(t *testing.T) {
	for _, racks := range []string{"aaaa", "aabb", "aabbcc"} {
		assignment, err := placement.Assign(brokersOn(racks), 0, 12*len(racks), 2, 0)
		if err != nil {
			t.Fatal(err)
		}
		var heirs []int32
		for _, replicas := range assignment {
			if replicas[0] == 0 {
				heirs = append(heirs, replicas[1])
			}
		}
		elsewhere := max(len(racks)-strings.Count(racks, "a"), strings.Count(racks, "a")-1)
		if _, replicas := spread(len(racks), assignment); replicas > 0 || distinct(heirs) != elsewhere {
			t.Errorf("racks %s: replicas differ by %d, and broker 0's partitions fall to %v", racks, replicas, heirs)
		}
	}
}

func byPartition(assignment [][]int32) map[kafka.TopicPartition][]int32 {
	current := map[kafka.TopicPartition][]int32{}
	for i, replicas := range assignment {
		current[kafka.TopicPartition{Topic: "t", Partition: int32(i)}] = replicas
	}
	return current
}

func TestReassignRespectsRacksAndEvensOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.StringMatching("a{1,6}|[abc]{1,6}").Draw(t, "racks")
		factor := rapid.IntRange(1, min(3, len(racks))).Draw(t, "factor")
		anywhere := rapid.SliceOfNDistinct(rapid.Int32Range(0, 7), factor, factor, rapid.ID)
		proposed, err := placement.Reassign(byPartition(rapid.SliceOfN(anywhere, 1, 30).Draw(t, "current")), brokersOn(racks))
		if err != nil {
			t.Fatal(err)
		}
		for _, replicas := range proposed {
			checkRacks(t, racks, replicas, factor)
		}
		if _, replicas := spread(len(racks), slices.Collect(maps.Values(proposed))); distinct([]byte(racks)) == 1 && replicas > 1 {
			t.Fatalf("uneven: %v", proposed)
		}
		if again, _ := placement.Reassign(proposed, brokersOn(racks)); !cmp.Equal(again, proposed) {
			t.Fatalf("%v is moved again, to %v", proposed, again)
		}
	})
}

func TestANewBrokerGetsItsShareAndNothingElseIsCopied(t *testing.T) {
	before, err := placement.Assign(brokersOn("aaa"), 0, 12, 2, 0)
	if err != nil {
		t.Fatal(err)
	}
	proposed, err := placement.Reassign(byPartition(before), brokersOn("aaaa"))
	if err != nil {
		t.Fatal(err)
	}
	copies := 0
	for tp, replicas := range proposed {
		for _, id := range replicas {
			if !slices.Contains(before[tp.Partition], id) {
				copies++
			}
		}
	}
	if leaders, replicas := spread(4, slices.Collect(maps.Values(proposed))); copies != 6 || leaders+replicas > 0 {
		t.Errorf("%d copies make %v", copies, proposed)
	}
}

func TestImpossiblePlacements(t *testing.T) {
	for _, factor := range []int{0, 3} {
		if _, err := placement.Assign(brokersOn("ab"), 0, 1, factor, 0); err == nil {
			t.Errorf("placed %d replicas on 2 brokers", factor)
		}
	}
	if _, err := placement.Reassign(byPartition([][]int32{{1, 2}}), []placement.Broker{{ID: 1}, {ID: 1}}); err == nil {
		t.Error("took one broker for two")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1:2,2:3", " 1 : 2 ", "", "1,", "-1", "1:x", "99999999999"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		assignment, err := placement.Parse(text)
		if err != nil {
			return
		}
		written := strings.NewReplacer("] [", ",", " ", ":", "[", "", "]", "").Replace(fmt.Sprint(assignment))
		again, err := placement.Parse(written)
		if err != nil || !cmp.Equal(again, assignment) || len(assignment) != strings.Count(text, ",")+1 {
			t.Errorf("%q gives %v, then %v, %v", text, assignment, again, err)
		}
	})
}
