// Package placement decides which brokers hold which replicas. It does no I/O.
package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Broker is a place for replicas. Brokers without a rack count as sharing one.
type Broker struct {
	ID   int32
	Rack string
}

// Assign places count partitions, numbered from firstPartition. Leaders go round the brokers,
// beginning at start, which is best chosen at random for each topic. The followers of one
// leader's partitions vary, so that its load spreads if it fails. Each partition is on as many
// racks as it can be.
func Assign(brokers []Broker, firstPartition, count, replicationFactor, start int) ([][]int32, error) {
	if err := checkFactor(replicationFactor, brokers); err != nil {
		return nil, err
	}
	if firstPartition < 0 || count < 0 || start < 0 {
		return nil, fmt.Errorf("cannot place %d partitions from partition %d and position %d", count, firstPartition, start)
	}
	ring := alternateRacks(brokers)
	racks := countRacks(ring)
	assignment := make([][]int32, count)
	for i := range assignment {
		partition := firstPartition + i
		leader := (start + partition) % len(ring)
		others := slices.Concat(ring[leader+1:], ring[:leader])
		if len(others) > 0 {
			// Turning by whole rounds of racks keeps them alternating.
			turn := (start + partition) / len(ring) * racks % len(others)
			others = slices.Concat(others[turn:], others[:turn])
		}
		chosen := []Broker{ring[leader]}
		for len(chosen) < replicationFactor {
			next := leastCrowded(others, chosen)
			chosen = append(chosen, others[next])
			others = slices.Delete(others, next, next+1)
		}
		assignment[i] = ids(chosen)
	}
	return assignment, nil
}

// Start gives the start at which Assign makes a broker the leader of partition 0, so that
// partitions added later carry on the round.
func Start(brokers []Broker, firstLeader int32) int {
	return max(slices.Index(ids(alternateRacks(brokers)), firstLeader), 0)
}

func checkFactor(replicationFactor int, brokers []Broker) error {
	if replicationFactor < 1 {
		return fmt.Errorf("the replication factor is %d; it must be at least 1", replicationFactor)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids(brokers))))) != len(brokers) {
		return fmt.Errorf("a broker is listed twice in %v", ids(brokers))
	}
	if replicationFactor > len(brokers) {
		return fmt.Errorf("replication factor %d is larger than the number of available brokers, %d", replicationFactor, len(brokers))
	}
	return nil
}

// alternateRacks lists the first broker of each rack, then the second of each, and so on.
func alternateRacks(brokers []Broker) []Broker {
	ring := slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	round := make(map[int32]int, len(ring))
	for i, broker := range ring {
		round[broker.ID] = onRack(ring[:i], broker.Rack)
	}
	slices.SortFunc(ring, func(a, b Broker) int {
		return cmp.Or(cmp.Compare(round[a.ID], round[b.ID]), cmp.Compare(a.Rack, b.Rack))
	})
	return ring
}

// leastCrowded finds the first candidate whose rack has the fewest of the chosen.
func leastCrowded(candidates, chosen []Broker) int {
	best := 0
	for i, candidate := range candidates {
		if onRack(chosen, candidate.Rack) < onRack(chosen, candidates[best].Rack) {
			best = i
		}
	}
	return best
}

func onRack(brokers []Broker, rack string) (count int) {
	for _, broker := range brokers {
		if broker.Rack == rack {
			count++
		}
	}
	return count
}

func countRacks(brokers []Broker) (count int) {
	for i, broker := range brokers {
		if onRack(brokers[:i], broker.Rack) == 0 {
			count++
		}
	}
	return count
}

func ids(brokers []Broker) []int32 {
	list := make([]int32, len(brokers))
	for i, broker := range brokers {
		list[i] = broker.ID
	}
	return list
}

// Parse reads --replica-assignment: partitions between commas, and their brokers between colons.
func Parse(text string) ([][]int32, error) {
	var assignment [][]int32
	for partition, list := range strings.Split(text, ",") {
		var replicas []int32
		for word := range strings.SplitSeq(list, ":") {
			id, err := strconv.ParseUint(strings.TrimSpace(word), 10, 31)
			if err != nil {
				return nil, fmt.Errorf("partition %d: %q is not a broker id; want the form 1:2,2:3", partition, word)
			}
			replicas = append(replicas, int32(id))
		}
		assignment = append(assignment, replicas)
	}
	return assignment, nil
}
