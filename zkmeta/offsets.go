package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// Offset is one znode of a group's offsets.
type Offset struct {
	TopicPartition
	// Offset is the next one to read.
	Offset int64
	Path   string
	Stat   Stat
	// Err is a *MalformedError if the znode holds no offset, or if its path names no partition.
	// In the latter case Partition may be -1.
	Err error
}

// Offsets reads a group's offsets, and leaves out the partitions that have none.
// A znode that holds -1 counts as none.
func (r Reader) Offsets(ctx context.Context, group string, partitions []TopicPartition) (map[TopicPartition]int64, error) {
	offsets := make(map[TopicPartition]int64, len(partitions))
	path := func(tp TopicPartition) (string, error) { return znode.OffsetPath(group, tp) }
	err := decodeEach(ctx, r, partitions, path, func(tp TopicPartition, node Node) error {
		offset, err := znode.ParseOffset(node.Data)
		if offset != znode.NoOffset {
			offsets[tp] = offset
		}
		return err
	})
	return offsets, err
}

// GroupOffsets reads all of a group's offsets, sorted. A malformed one is listed with its Err.
func (r Reader) GroupOffsets(ctx context.Context, group string) ([]Offset, error) {
	path, err := znode.GroupPath(group)
	if err != nil {
		return nil, err
	}
	offsets, err := r.OffsetsUnder(ctx, path+"/offsets")
	return slices.DeleteFunc(offsets, func(o Offset) bool { return o.Offset == znode.NoOffset && o.Err == nil }), err
}

// OffsetsUnder is GroupOffsets for any tree of the form <root>/<topic>/<partition>.
// It also lists the znodes that hold -1, which means no commit.
func (r Reader) OffsetsUnder(ctx context.Context, root string) ([]Offset, error) {
	nodes, err := r.partitionNodes(ctx, root)
	if err != nil {
		return nil, err
	}
	offsets := make([]Offset, len(nodes))
	for i, node := range nodes {
		offset := Offset{Offset: -1, Path: node.Path, Stat: node.Stat}
		if offset.TopicPartition, err = partitionAt(node.Path); err == nil {
			offset.Offset, err = znode.ParseOffset(node.Data)
		}
		if err != nil {
			offset.Err = node.malformed(err)
		}
		offsets[i] = offset
	}
	slices.SortStableFunc(offsets, func(a, b Offset) int { return a.Compare(b.TopicPartition) })
	return offsets, nil
}

// CommitOffsets writes a group's offsets, up to 500 of them atomically. With a member id, it
// writes only while that member is registered, and otherwise gives ErrFenced.
func (c *Conn) CommitOffsets(ctx context.Context, group, memberID string, offsets map[TopicPartition]int64) error {
	var fence []Op
	if memberID != "" {
		path, err := znode.MemberPath(group, memberID)
		if err != nil {
			return err
		}
		fence = []Op{FenceOp(path, AnyVersion)}
	}
	writes := make([]Op, 0, len(offsets))
	for _, tp := range kafka.Sorted(offsets) {
		path, err := znode.OffsetPath(group, tp)
		if err != nil {
			return err
		}
		writes = append(writes, SetOp(path, strconv.AppendInt(nil, offsets[tp], 10), AnyVersion))
	}
	for batch := range slices.Chunk(writes, znode.BatchSize) {
		if err := c.putAll(ctx, fence, batch); errors.Is(err, ErrFenced) {
			return fmt.Errorf("%s is no longer a member of group %s: %w", memberID, group, ErrFenced)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// putAll sets nodes in one multi. It looks which of them must be created only if that fails.
func (c *Conn) putAll(ctx context.Context, fence, writes []Op) error {
	for {
		err := c.multiWithParents(ctx, slices.Concat(fence, writes)...)
		if !errs.IsAny(err, ErrNoNode, ErrNodeExists, ErrUnknownOutcome) {
			return err
		}
		err = wait.Pipeline(ctx, len(writes), znode.PipelineDepth, func(ctx context.Context, i int) error {
			_, err := c.Stat(ctx, writes[i].path)
			if writes[i].kind = opSet; errors.Is(err, ErrNoNode) {
				writes[i].kind = opCreate
			}
			return errs.Unless(err, ErrNoNode)
		})
		if err != nil {
			return err
		}
	}
}
