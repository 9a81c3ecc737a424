package producer

import (
	"math/rand/v2"

	"github.com/gregor/gregor/internal/kafka"
)

// Partitioner returns a record's partition, from 0 to partitions-1, or AnyPartition.
// It is called by Send, so it must be safe for concurrent use.
type Partitioner func(record Record, partitions int32) int32

// AnyPartition leaves the choice to Config.Keyless.
const AnyPartition int32 = -1

// Murmur2 places keys as the Java producer does.
func Murmur2(record Record, partitions int32) int32 {
	if record.Key == nil {
		return AnyPartition
	}
	return kafka.PartitionByMurmur2(record.Key, partitions)
}

// ScalaHashCode places keys as Kafka 0.8's Scala producer placed strings. Keys must be UTF-8.
func ScalaHashCode(record Record, partitions int32) int32 {
	if record.Key == nil {
		return AnyPartition
	}
	return kafka.PartitionByHashCode(string(record.Key), partitions)
}

// Spread is a way to place records that may go anywhere. Each avoids partitions that have no leader.
type Spread string

// The values of partitioner.keyless.
const (
	// Sticky sends a batch's worth of bytes to one partition and then moves on, which fills batches best.
	Sticky Spread = "sticky"
	// RoundRobin moves on after each record.
	RoundRobin Spread = "round-robin"
	// Random draws a partition for each record.
	Random Spread = "random"
)

var spreads = []Spread{Sticky, RoundRobin, Random}

// spreader places one topic's keyless records.
type spreader struct {
	spread    Spread
	batchSize int
	random    *rand.Rand

	// turn counts moves from a random start, so that short-lived producers do not all pick partition 0.
	turn       uint64
	stuckBytes int
}

func newSpreader(spread Spread, batchSize int, random *rand.Rand) spreader {
	return spreader{spread: spread, batchSize: batchSize, random: random, turn: uint64(random.Uint32())}
}

// pick chooses among the candidates for a record of the given size.
func (s *spreader) pick(candidates []int32, size int) int32 {
	switch s.spread {
	case Random:
		return candidates[s.random.IntN(len(candidates))]
	case RoundRobin:
		s.turn++
	case Sticky:
		if s.stuckBytes += size; batchOverhead+s.stuckBytes > s.batchSize {
			s.turn, s.stuckBytes = s.turn+1, size
		}
	}
	return candidates[s.turn%uint64(len(candidates))]
}
