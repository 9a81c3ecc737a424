// Package offsets reads and writes a group's offsets: in ZooKeeper, in Kafka, or in both.
//
// A read gives a Result for each partition, which keeps "there is no commit" apart from "it makes
// no sense" and "I could not see it". To take either for the first is to skip or repeat records.
package offsets

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Store is where a group keeps its offsets.
type Store interface {
	// Read gives a Result for every partition that it is asked about.
	Read(ctx context.Context, group string, partitions []kafka.TopicPartition) Results
	// Write may succeed in part. A route.PartitionErrors names the partitions that may not have
	// been written; any other error stands for all of them.
	Write(ctx context.Context, group string, commits Commits) error
}

// Commits holds the next offset to read in each partition. ZooKeeper drops the metadata.
type Commits = map[kafka.TopicPartition]route.Committed

// At gives commits without metadata.
func At(offsets map[kafka.TopicPartition]int64) Commits {
	commits := make(Commits, len(offsets))
	for tp, offset := range offsets {
		commits[tp] = route.Committed{Offset: offset}
	}
	return commits
}

// State says what a read found.
type State int8

const (
	// Unknown means that the read failed or was not allowed. It is the zero value, so that a
	// partition that nobody asked about does not pass for one without a commit.
	Unknown State = iota
	// NoCommit means that the store has no offset, or has -1.
	NoCommit
	// Committed means that the store has an offset.
	Committed
	// Malformed means that the store has something that is not an offset.
	Malformed
)

// Result is what a store holds for one partition.
type Result struct {
	State State
	// Offset is the next one to read, or -1 in any state but Committed.
	Offset   int64
	Metadata string
	// Err says why the state is Unknown or Malformed.
	Err error
}

var noCommit = Result{State: NoCommit, Offset: route.NoOffset}

func unknown(err error) Result { return Result{State: Unknown, Offset: route.NoOffset, Err: err} }

// Results holds a Result for each partition.
type Results map[kafka.TopicPartition]Result

// All gives each of the partitions the same result, which has no offset.
func All(partitions []kafka.TopicPartition, result Result) Results {
	result.Offset = route.NoOffset
	results := make(Results, len(partitions))
	for _, tp := range partitions {
		results[tp] = result
	}
	return results
}

// Offsets gives the offsets of the partitions that have one.
func (r Results) Offsets() map[kafka.TopicPartition]int64 {
	offsets := make(map[kafka.TopicPartition]int64, len(r))
	for tp, result := range r {
		if result.State == Committed {
			offsets[tp] = result.Offset
		}
	}
	return offsets
}

// Commits is Offsets with the metadata.
func (r Results) Commits() Commits {
	commits := make(Commits, len(r))
	for tp, result := range r {
		if result.State == Committed {
			commits[tp] = route.Committed{Offset: result.Offset, Metadata: result.Metadata}
		}
	}
	return commits
}

// Err is a route.PartitionErrors of the partitions that are Unknown or Malformed, or nil.
func (r Results) Err() error {
	failed := route.PartitionErrors{}
	for tp, result := range r {
		if result.Err != nil {
			failed[tp] = result.Err
		}
	}
	return failed.OrNil()
}

// ErrorOf gives one partition's part in the error of a Write.
func ErrorOf(err error, tp kafka.TopicPartition) error {
	if failed, is := errors.AsType[route.PartitionErrors](err); is {
		return failed[tp]
	}
	return err
}

// Dual is Kafka's dual.commit.enabled, for a group on its way from one store to the other.
type Dual struct{ ZooKeeper, Kafka Store }

// Read takes the larger of the two offsets. If either is in doubt, so is the larger.
func (d Dual) Read(ctx context.Context, group string, partitions []kafka.TopicPartition) Results {
	results := d.Kafka.Read(ctx, group, partitions)
	for tp, other := range d.ZooKeeper.Read(ctx, group, partitions) {
		if other.Err != nil || results[tp].Err == nil && other.Offset > results[tp].Offset {
			results[tp] = other
		}
	}
	return results
}

// Write goes to ZooKeeper first, so that its fence covers both stores.
func (d Dual) Write(ctx context.Context, group string, commits Commits) error {
	if err := d.ZooKeeper.Write(ctx, group, commits); err != nil {
		return err
	}
	return d.Kafka.Write(ctx, group, commits)
}
