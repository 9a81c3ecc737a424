package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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

// store is somewhere that they can be written too.
type store interface {
	source
	write(ctx context.Context, group string, offsets positions) error
	remove(ctx context.Context, group string, partitions []kafka.TopicPartition) error
}

type positions = map[kafka.TopicPartition]route.Committed

// reading is what a source held for one group.
type reading struct {
	// absent is nil if the source knows the group, and otherwise says that it does not.
	absent error
	// members names the group's members, if it has any.
	members string
	offsets positions
	faults  []fault
	// versions lets ZooKeeper confirm the reading cheaply.
	versions []znodeVersion
}

// fault is a place that should hold an offset and does not. Its partition may be -1.
type fault struct {
	kafka.TopicPartition
	reason string
}

func (r reading) offset(tp kafka.TopicPartition) Offset {
	if position, found := r.offsets[tp]; found {
		return Offset(position.Offset)
	}
	return None
}

// movedSince names the first offset that differs from an earlier reading.
func (r reading) movedSince(earlier reading) error {
	if maps.Equal(r.offsets, earlier.offsets) {
		return nil
	}
	partitions := slices.AppendSeq(slices.Collect(maps.Keys(r.offsets)), maps.Keys(earlier.offsets))
	slices.SortFunc(partitions, kafka.TopicPartition.Compare)
	for _, tp := range partitions {
		if was, is := earlier.offset(tp), r.offset(tp); was != is {
			return fmt.Errorf("%s moved from %s to %s", tp, was, is)
		}
	}
	return nil
}

// checkStill gives a groups.ActiveError if a group has members, or offsets other than it had.
func checkStill(ctx context.Context, in source, group string, earlier reading) error {
	now, err := in.reread(ctx, group, earlier)
	if err != nil {
		return err
	}
	if now.members != "" {
		return groups.ActiveError(now.members)
	}
	if moved := now.movedSince(earlier); moved != nil {
		return groups.ActiveError(fmt.Sprintf("something commits for group %q in %s (%v)", group, in.name(), moved))
	}
	return nil
}

// membersOf tells a group's members from a failure to ask for them.
func membersOf(ctx context.Context, in groups.Store, group string) (members string, err error) {
	err = in.CheckInactive(ctx, group)
	if active, is := errors.AsType[groups.ActiveError](err); is {
		return string(active), nil
	}
	return "", err
}
