package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// source is somewhere that offsets can be read.
type source interface {
	name() string
	groups(ctx context.Context) ([]string, error)
	read(ctx context.Context, group string) (reading, error)
	// reread is read for a caller that has an earlier reading, which it may return if that still holds.
	reread(ctx context.Context, group string, earlier reading) (reading, error)
}

// target is somewhere that they can be written.
type target interface {
	name() string
	// readSome gives each of the partitions an offset or a fault, unless it surely has neither.
	readSome(ctx context.Context, group string, partitions []kafka.TopicPartition) (reading, error)
	// write is given what the group held, as last read.
	write(ctx context.Context, group string, held reading, offsets positions) error
	remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error
}

type positions = map[kafka.TopicPartition]route.Committed

// reading is what a store held for one group. Its fields are exported for the shelf.
type reading struct {
	// Absent, unless empty, says that the store does not know the group.
	Absent string
	// Members names the group's members, if it has any.
	Members string
	// HadMembers is set for a group that has ever been joined in Kafka.
	HadMembers bool
	Offsets    positions
	// Writes say when each offset that came from a znode was written.
	Writes map[kafka.TopicPartition]znodeWrite
	Faults []fault
	// Topics are those that the group is known to read, with offsets or without.
	Topics []string
	// Layouts name the ways in which the offsets were kept.
	Layouts []string
	// Changed is when a znode of the group last changed.
	Changed time.Time
	// Versions let ZooKeeper confirm the reading cheaply.
	Versions []znodeVersion
}

// znodeWrite is the transaction that last wrote a znode, and its time.
type znodeWrite struct{ Zxid, Millis int64 }

// fault is a place whose offset is unknown, or that may hold one and is not understood. Its partition may be -1.
type fault struct {
	kafka.TopicPartition
	Problem
}

func (r reading) offset(tp kafka.TopicPartition) Offset {
	if position, found := r.Offsets[tp]; found {
		return Offset(position.Offset)
	}
	if _, faulty := r.faultAt(tp); faulty {
		return Unknown
	}
	return None
}

// faultAt also finds a fault of the whole topic.
func (r reading) faultAt(tp kafka.TopicPartition) (Problem, bool) {
	i := slices.IndexFunc(r.Faults, func(f fault) bool { return f.Topic == tp.Topic && (f.Partition == tp.Partition || f.Partition < 0) })
	if i < 0 {
		return Problem{}, false
	}
	return r.Faults[i].Problem, true
}

// topics lists those that the group reads.
func (r reading) topics() []string {
	topics := map[string]bool{}
	for tp := range r.Offsets {
		topics[tp.Topic] = true
	}
	for _, f := range r.Faults {
		topics[f.Topic] = true
	}
	// A group that never committed anything has no place to go on from, unless it is about to.
	if len(topics) > 0 || r.Members != "" {
		for _, topic := range r.Topics {
			topics[topic] = true
		}
	}
	maps.DeleteFunc(topics, func(topic string, _ bool) bool { return kafka.ValidateTopic(topic) != nil })
	return slices.Sorted(maps.Keys(topics))
}

// movedSince names the first offset that differs from an earlier reading.
func (r reading) movedSince(earlier reading) error {
	if maps.Equal(r.Offsets, earlier.Offsets) && len(r.Faults) == len(earlier.Faults) {
		return nil
	}
	partitions := slices.AppendSeq(slices.Collect(maps.Keys(r.Offsets)), maps.Keys(earlier.Offsets))
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	for _, tp := range partitions {
		if was, is := earlier.offset(tp), r.offset(tp); was != is {
			return fmt.Errorf("%s moved from %s to %s", tp, was, is)
		}
	}
	if len(r.Faults) > len(earlier.Faults) {
		return errors.New(r.Faults[len(r.Faults)-1].Message)
	}
	return nil
}

// checkStill gives a groups.ActiveError if a group has members, or offsets other than it had.
func (r reading) checkStill(store, group string, earlier reading) error {
	if r.Members != "" {
		return groups.ActiveError(r.Members)
	}
	if moved := r.movedSince(earlier); moved != nil {
		return groups.ActiveError(fmt.Sprintf("something commits for group %q in %s (%v)", group, store, moved))
	}
	return nil
}

// describeMembers words the members of a group, or gives "" if it has none.
func describeMembers(group groups.Group) string {
	active, _ := errors.AsType[groups.ActiveError](group.CheckInactive())
	return string(active)
}
