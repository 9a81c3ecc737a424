package roles

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// partitionsNode is the shape shared by admin requests and ISR change notices.
type partitionsNode struct {
	Version    int              `json:"version"`
	Partitions []partitionEntry `json:"partitions"`
}

type partitionEntry struct {
	Topic     string  `json:"topic"`
	Partition *int32  `json:"partition"`
	Replicas  []int32 `json:"replicas,omitempty"`
}

func encodePartitions(partitions []kafka.TopicPartition, replicas map[kafka.TopicPartition][]int32) []byte {
	entries := make([]partitionEntry, len(partitions))
	for i, tp := range partitions {
		entries[i] = partitionEntry{tp.Topic, &tp.Partition, replicas[tp]}
	}
	return znode.Encode(partitionsNode{Version: 1, Partitions: entries})
}

func encodeReassignment(targets map[kafka.TopicPartition][]int32) []byte {
	return encodePartitions(kafka.Sorted(targets), targets)
}

// decodeEntries gives each partition that a node names, with its replicas if it has any.
func decodeEntries(from zkmeta.Node) (map[kafka.TopicPartition][]int32, error) {
	node, err := znode.DecodeObject[partitionsNode](from.Data)
	if err != nil {
		return nil, err
	}
	if node.Partitions == nil {
		return nil, errors.New("it has no list of partitions")
	}
	entries := make(map[kafka.TopicPartition][]int32, len(node.Partitions))
	for _, entry := range node.Partitions {
		if entry.Partition == nil {
			return nil, errors.New("an entry has no partition")
		}
		tp := kafka.TopicPartition{Topic: entry.Topic, Partition: *entry.Partition}
		if err := znode.ValidatePartition(tp); err != nil {
			return nil, err
		}
		entries[tp] = entry.Replicas
	}
	return entries, nil
}

func decodePartitions(from zkmeta.Node) ([]kafka.TopicPartition, error) {
	entries, err := decodeEntries(from)
	if err != nil {
		return nil, err
	}
	return znode.OrEmpty(kafka.Sorted(entries)), nil
}

func decodeReassignment(from zkmeta.Node) (map[kafka.TopicPartition][]int32, error) {
	targets, err := decodeEntries(from)
	for tp, replicas := range targets {
		if err := znode.CheckReplicas(replicas); err != nil {
			return nil, fmt.Errorf("%s: %w", tp, err)
		}
	}
	return targets, err
}

// readRequest reads an admin request. The version is NotWritten if there is none, and is that of
// the znode even if it is malformed.
func readRequest[T any](ctx context.Context, r zkmeta.Reader, path string, decode func(zkmeta.Node) (T, error)) (request T, version int32, err error) {
	node, err := lookup(ctx, r, path)
	if err != nil || !node.Exists {
		return request, NotWritten, err
	}
	if request, err = decode(node); err != nil {
		err = malformed(node, err)
	}
	return request, node.Stat.Version, err
}

// ReassignRequest reads the target replicas of the requested moves that have not finished, and
// the version of their znode. With no request, they are nil and NotWritten.
func ReassignRequest(ctx context.Context, r zkmeta.Reader) (targets map[kafka.TopicPartition][]int32, version int32, err error) {
	return readRequest(ctx, r, znode.ReassignPath, decodeReassignment)
}

// RequestReassign asks the controller to move partitions. It gives ErrNodeExists while an
// earlier request has not finished.
func RequestReassign(ctx context.Context, conn *zkmeta.Conn, targets map[kafka.TopicPartition][]int32) error {
	data := encodeReassignment(targets)
	if _, err := decodeReassignment(zkmeta.Node{Data: data}); err != nil {
		return err
	}
	return conn.Create(ctx, znode.ReassignPath, data)
}

// ElectionRequest reads the partitions that are to go back to their preferred leaders, and the
// version of their znode. With no request, they are nil and NotWritten.
func ElectionRequest(ctx context.Context, r zkmeta.Reader) (partitions []kafka.TopicPartition, version int32, err error) {
	return readRequest(ctx, r, znode.ElectionPath, decodePartitions)
}

// RequestElection asks the controller to give partitions to their preferred leaders. It gives
// ErrNodeExists while an earlier request has not finished.
func RequestElection(ctx context.Context, conn *zkmeta.Conn, partitions []kafka.TopicPartition) error {
	data := encodePartitions(partitions, nil)
	if _, err := decodePartitions(zkmeta.Node{Data: data}); err != nil {
		return err
	}
	return conn.Create(ctx, znode.ElectionPath, data)
}

// UpdateReassignRequest leaves only the given moves in the request, and removes it if there are
// none. Whatever the error, read the request again.
func (t *Term) UpdateReassignRequest(ctx context.Context, remaining map[kafka.TopicPartition][]int32, version int32) error {
	if len(remaining) == 0 {
		return t.commit(ctx, zkmeta.DeleteOp(znode.ReassignPath, version))
	}
	return t.commit(ctx, zkmeta.SetOp(znode.ReassignPath, encodeReassignment(remaining), version))
}

// DropElectionRequest removes the request. Whatever the error, read the request again.
func (t *Term) DropElectionRequest(ctx context.Context, version int32) error {
	return t.commit(ctx, zkmeta.DeleteOp(znode.ElectionPath, version))
}
