package placement

import "slices"

// MaxDefaultFactor is the most replicas that a partition gets when nobody has chosen a number.
const MaxDefaultFactor = 3

// DefaultFactor is the replication factor for a cluster of so many brokers.
func DefaultFactor(brokers int) int { return min(max(brokers, 1), MaxDefaultFactor) }

// Extend adds replicas to a partition until it has the default number. Those it has stay, in
// their order. It adds none while one of them is down, since the move could not finish.
func Extend(replicas []int32, brokers []Broker, start int) []int32 {
	ring := alternateRacks(brokers)
	var chosen, others []Broker
	for i := range ring {
		if broker := ring[(start+i)%len(ring)]; slices.Contains(replicas, broker.ID) {
			chosen = append(chosen, broker)
		} else {
			others = append(others, broker)
		}
	}
	if len(chosen) < len(replicas) {
		return replicas
	}
	for len(chosen) < DefaultFactor(len(brokers)) {
		next := leastCrowded(others, chosen)
		chosen = append(chosen, others[next])
		others = slices.Delete(others, next, next+1)
	}
	return slices.Concat(replicas, ids(chosen[len(replicas):]))
}
