package console

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// maxGroupProblems bounds what is said of a group whose every znode is malformed.
const maxGroupProblems = 5

// storedGroup is what one store last said of a group.
type storedGroup struct {
	groups.Group
	// failure is why the latest look has told nothing newer.
	failure error
}

type groupSummary struct {
	Name        string `json:"name"`
	MemberCount int    `json:"memberCount"`
	// Lag leaves out a store that the group does not use.
	Lag      map[groups.StoreName]totalLag `json:"lag"`
	Problems []string                      `json:"problems"`
}

// group sets what the two stores know under one name side by side.
type group struct {
	groupSummary
	Stores    []storedGroup `json:"stores"`
	Positions []position    `json:"positions"`
	// OffsetsPartition is the group's partition of __consumer_offsets, if it is in Kafka.
	OffsetsPartition *int32 `json:"offsetsPartition"`
}

type position struct {
	kafka.TopicPartition
	HighWatermark int64                         `json:"highWatermark"`
	Standings     map[groups.StoreName]standing `json:"standings"`
	// Owners are two if members of both eras read the partition, unaware of each other.
	Owners []string `json:"owners"`
}

// memberID prints without most of the UUID that a coordinator adds to a client's name.
type memberID string

var uuidTail = regexp.MustCompile(`(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (id memberID) String() string { return uuidTail.ReplaceAllString(string(id), "…") }

func (g group) memberIDs() (ids []memberID) {
	for _, store := range g.Stores {
		for _, member := range store.Members {
			ids = append(ids, memberID(member.ID))
		}
	}
	return ids
}

// in gives an empty group for a store that has none.
func (g group) in(store groups.StoreName) storedGroup {
	if i := slices.IndexFunc(g.Stores, func(s storedGroup) bool { return s.Store == store }); i >= 0 {
		return g.Stores[i]
	}
	return storedGroup{}
}

// partitionsRead lists every partition of the topics that a group has an offset in or owns, and
// those that it knows and the cluster does not.
func partitionsRead(sizeOf func(topic string) int, stores ...storedGroup) []kafka.TopicPartition {
	read, topics := map[kafka.TopicPartition]bool{}, map[string]bool{}
	for _, store := range stores {
		for tp := range store.Results {
			read[tp] = true
		}
		for _, member := range store.Members {
			for _, claim := range member.Partitions {
				read[claim.TopicPartition] = true
			}
		}
	}
	for tp := range read {
		topics[tp.Topic] = true
	}
	for name := range topics {
		for i := range sizeOf(name) {
			read[kafka.TopicPartition{Topic: name, Partition: int32(i)}] = true
		}
	}
	// A malformed znode that names no partition is among the group's problems.
	maps.DeleteFunc(read, func(tp kafka.TopicPartition, _ bool) bool { return tp.Partition < 0 })
	return kafka.Sorted(read)
}

func joinGroup(name string, stores []storedGroup, logs logEnds, p *picture) group {
	g := group{groupSummary: groupSummary{Name: name, Problems: []string{}}, Stores: stores, Positions: []position{}}
	owners := map[kafka.TopicPartition][]string{}
	for _, store := range stores {
		g.MemberCount += len(store.Members)
		for _, member := range store.Members {
			for _, claim := range member.Partitions {
				owners[claim.TopicPartition] = append(owners[claim.TopicPartition], cmp.Or(claim.Stream, member.ID))
			}
		}
		for _, err := range append([]error{store.failure}, store.Unreadable...) {
			if err != nil && len(g.Problems) < maxGroupProblems {
				g.Problems = append(g.Problems, explain(err))
			}
		}
	}
	standings := g.measureLag(logs)
	for _, tp := range partitionsRead(logs.sizeOf, stores...) {
		g.Positions = append(g.Positions, position{tp, logs.highWatermark(tp), standings[tp], append([]string{}, owners[tp]...)})
	}
	if count := p.sizeOf(kafka.OffsetsTopic); count > 0 && g.in(groups.InKafka).Store != "" {
		g.OffsetsPartition = new(kafka.PartitionByHashCode(name, int32(count)))
	}
	return g
}
