package placement

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
)

// Reassign proposes how to hold the given partitions on exactly the given brokers. It evens out
// replicas as far as racks allow, and then preferred leaders. Unlike a fresh placement, it leaves
// a replica where it is unless there is a reason to copy it.
func Reassign(current map[kafka.TopicPartition][]int32, brokers []Broker) (map[kafka.TopicPartition][]int32, error) {
	partitions := kafka.Sorted(current)
	l := layout{brokers: alternateRacks(brokers), racks: countRacks(brokers), load: map[int32]int{}}
	for _, tp := range partitions {
		if err := checkFactor(len(current[tp]), brokers); err != nil {
			return nil, fmt.Errorf("%s: %w", tp, err)
		}
		l.keep(current[tp])
	}
	for i, tp := range partitions {
		l.fill(i, len(current[tp]))
	}
	for l.evenReplicas() {
	}
	l.evenLeaders()

	proposed := make(map[kafka.TopicPartition][]int32, len(partitions))
	for i, tp := range partitions {
		proposed[tp] = ids(l.replicas[i])
	}
	return proposed, nil
}

type layout struct {
	brokers  []Broker
	racks    int
	replicas [][]Broker    // by partition
	load     map[int32]int // replicas by broker
}

// keep adds a partition with those of its replicas that may stay.
func (l *layout) keep(current []int32) {
	var kept []Broker
	repeats := len(current) - min(len(current), l.racks) // how many must share a rack
	for _, id := range current {
		i := slices.IndexFunc(l.brokers, func(b Broker) bool { return b.ID == id })
		if i < 0 || slices.Contains(kept, l.brokers[i]) {
			continue
		}
		if with := append(kept, l.brokers[i]); len(with)-countRacks(with) <= repeats {
			kept = with
			l.load[id]++
		}
	}
	l.replicas = append(l.replicas, kept)
}

func (l *layout) fill(partition, replicationFactor int) {
	for len(l.replicas[partition]) < replicationFactor {
		chosen := l.replicas[partition]
		free := slices.DeleteFunc(l.byLoad(), func(b Broker) bool { return slices.Contains(chosen, b) })
		next := free[leastCrowded(free, chosen)]
		l.replicas[partition] = append(chosen, next)
		l.load[next.ID]++
	}
}

func (l *layout) byLoad() []Broker {
	return slices.SortedStableFunc(slices.Values(l.brokers), func(a, b Broker) int { return cmp.Compare(l.load[a.ID], l.load[b.ID]) })
}

// evenReplicas moves one replica from a fuller broker to an emptier one, if any can move.
func (l *layout) evenReplicas() (moved bool) {
	byLoad := l.byLoad()
	for _, from := range slices.Backward(byLoad) {
		for _, to := range byLoad {
			if l.load[from.ID]-l.load[to.ID] > 1 && l.moveOne(from, to) {
				return true
			}
		}
	}
	return false
}

func (l *layout) moveOne(from, to Broker) bool {
	for _, replicas := range l.replicas {
		i := slices.Index(replicas, from)
		if i < 0 || slices.Contains(replicas, to) {
			continue
		}
		if from.Rack == to.Rack || onRack(replicas, to.Rack) < onRack(replicas, from.Rack) {
			replicas[i] = to
			l.load[from.ID]--
			l.load[to.ID]++
			return true
		}
	}
	return false
}

// evenLeaders only reorders replicas, which copies no data.
func (l *layout) evenLeaders() {
	leads := map[int32]int{}
	for _, replicas := range l.replicas {
		leads[replicas[0].ID]++
	}
	for improved := true; improved; {
		improved = false
		for _, replicas := range l.replicas {
			for i, replica := range replicas {
				if leads[replicas[0].ID]-leads[replica.ID] > 1 {
					leads[replicas[0].ID]--
					leads[replica.ID]++
					replicas[0], replicas[i] = replica, replicas[0]
					improved = true
				}
			}
		}
	}
}
