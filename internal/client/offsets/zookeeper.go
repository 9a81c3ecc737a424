package offsets

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// ZooKeeper is the store at /consumers/<group>/offsets/<topic>/<partition>.
type ZooKeeper struct {
	Conn *zkmeta.Conn
	// MemberID, if set, makes Write give zkmeta.ErrFenced unless that member is registered.
	MemberID string
}

// FromZnode reads a znode that should hold one offset.
func FromZnode(node zkmeta.Node) Result {
	if !node.Exists {
		return noCommit
	}
	offset, err := znode.ParseOffset(node.Data)
	if err != nil {
		err = &zkmeta.MalformedError{Path: node.Path, Data: node.Data, Err: err}
	}
	return parsed(offset, err)
}

func parsed(offset int64, err error) Result {
	switch {
	case err != nil:
		return Result{State: Malformed, Offset: route.NoOffset, Err: err}
	case offset == znode.NoOffset:
		return noCommit
	}
	return Result{State: Committed, Offset: offset}
}

// Read implements Store.
func (z ZooKeeper) Read(ctx context.Context, group string, partitions []kafka.TopicPartition) Results {
	read := make([]Result, len(partitions))
	// A failure is its partition's result, so that the others go on.
	_ = wait.Pipeline(ctx, len(partitions), znode.PipelineDepth, func(ctx context.Context, i int) error {
		read[i] = z.readOne(ctx, group, partitions[i])
		return nil
	})
	results := make(Results, len(partitions))
	for i, tp := range partitions {
		results[tp] = read[i]
	}
	return results
}

func (z ZooKeeper) readOne(ctx context.Context, group string, tp kafka.TopicPartition) Result {
	path, err := znode.OffsetPath(group, tp)
	if err != nil {
		return unknown(err)
	}
	data, _, err := z.Conn.Get(ctx, path)
	if errs.Unless(err, zkmeta.ErrNoNode) != nil {
		return unknown(err)
	}
	return FromZnode(zkmeta.Node{Path: path, Exists: err == nil, Data: data})
}

// ReadAll reads every partition that has a znode. A topic's znodes that name no partition are
// Malformed together, at partition -1.
func (z ZooKeeper) ReadAll(ctx context.Context, group string) (Results, error) {
	root, err := znode.GroupPath(group)
	if err != nil {
		return nil, err
	}
	nodes, err := z.Conn.OffsetsUnder(ctx, root+"/offsets")
	if err != nil {
		return nil, err
	}
	results := make(Results, len(nodes))
	for _, node := range nodes {
		if earlier, repeated := results[node.TopicPartition]; repeated {
			node.Err = errors.Join(earlier.Err, node.Err)
		}
		results[node.TopicPartition] = parsed(node.Offset, node.Err)
	}
	return results, nil
}

// Write implements Store.
func (z ZooKeeper) Write(ctx context.Context, group string, commits Commits) error {
	offsets := make(map[kafka.TopicPartition]int64, len(commits))
	for tp, commit := range commits {
		offsets[tp] = commit.Offset
	}
	return z.Conn.CommitOffsets(ctx, group, z.MemberID, offsets)
}

// Delete removes the partitions' znodes, whatever they hold.
func (z ZooKeeper) Delete(ctx context.Context, group string, partitions []kafka.TopicPartition) error {
	return wait.Pipeline(ctx, len(partitions), znode.PipelineDepth, func(ctx context.Context, i int) error {
		path, err := znode.OffsetPath(group, partitions[i])
		if err != nil {
			return err
		}
		return z.Conn.DeleteTree(ctx, path)
	})
}
