package zkmeta

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/kafka"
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

func encodePartitions(partitions []TopicPartition, replicas map[TopicPartition][]int32) []byte {
	entries := make([]partitionEntry, len(partitions))
	for i, tp := range partitions {
		entries[i] = partitionEntry{tp.Topic, &tp.Partition, replicas[tp]}
	}
	return encode(partitionsNode{Version: 1, Partitions: entries})
}

func encodeReassignment(targets map[TopicPartition][]int32) []byte {
	return encodePartitions(kafka.Sorted(targets), targets)
}

// decodeEntries gives each partition that a node names, with its replicas if it has any.
func decodeEntries(from Node) (map[TopicPartition][]int32, error) {
	node, err := decodeObject[partitionsNode](from.Data)
	if err != nil {
		return nil, err
	}
	if node.Partitions == nil {
		return nil, errors.New("it has no list of partitions")
	}
	entries := make(map[TopicPartition][]int32, len(node.Partitions))
	for _, entry := range node.Partitions {
		if entry.Partition == nil {
			return nil, errors.New("an entry has no partition")
		}
		tp := TopicPartition{Topic: entry.Topic, Partition: *entry.Partition}
		if err := validatePartition(tp); err != nil {
			return nil, err
		}
		entries[tp] = entry.Replicas
	}
	return entries, nil
}

func decodePartitions(from Node) ([]TopicPartition, error) {
	entries, err := decodeEntries(from)
	if err != nil {
		return nil, err
	}
	return orEmpty(kafka.Sorted(entries)), nil
}

func decodeReassignment(from Node) (map[TopicPartition][]int32, error) {
	targets, err := decodeEntries(from)
	for tp, replicas := range targets {
		if err := checkReplicas(replicas); err != nil {
			return nil, fmt.Errorf("%s: %w", tp, err)
		}
	}
	return targets, err
}

// readRequest reads an admin request. The version is NotWritten if there is none, and is that of
// the znode even if it is malformed.
func readRequest[T any](ctx context.Context, r Reader, path string, decode func(Node) (T, error)) (request T, version int32, err error) {
	node, err := r.optionalNode(ctx, path)
	if err != nil || !node.Exists {
		return request, NotWritten, err
	}
	if request, err = decode(node); err != nil {
		err = node.malformed(err)
	}
	return request, node.Stat.Version, err
}

// DeleteRequests lists the topics that are marked for deletion.
func (r Reader) DeleteRequests(ctx context.Context) ([]string, error) {
	return r.optionalChildren(ctx, deleteTopicsPath)
}

// RequestDelete marks a topic for deletion. It gives ErrNoNode if there is no such topic, and
// ErrNodeExists if it is already marked.
func (c *Conn) RequestDelete(ctx context.Context, topic string) error {
	if err := kafka.ValidateTopic(topic); err != nil {
		return err
	}
	return c.createOnce(ctx, CreateOp(child(deleteTopicsPath, topic), []byte{}), CheckOp(topicPath(topic), AnyVersion))
}

// ReassignRequest reads the target replicas of the requested moves that have not finished, and
// the version of their znode. With no request, they are nil and NotWritten.
func (r Reader) ReassignRequest(ctx context.Context) (targets map[TopicPartition][]int32, version int32, err error) {
	return readRequest(ctx, r, reassignPath, decodeReassignment)
}

// RequestReassign asks the controller to move partitions. It gives ErrNodeExists while an
// earlier request has not finished.
func (c *Conn) RequestReassign(ctx context.Context, targets map[TopicPartition][]int32) error {
	data := encodeReassignment(targets)
	if _, err := decodeReassignment(Node{Data: data}); err != nil {
		return err
	}
	return c.createOnce(ctx, CreateOp(reassignPath, data))
}

// ElectionRequest reads the partitions that are to go back to their preferred leaders, and the
// version of their znode. With no request, they are nil and NotWritten.
func (r Reader) ElectionRequest(ctx context.Context) (partitions []TopicPartition, version int32, err error) {
	return readRequest(ctx, r, electionPath, decodePartitions)
}

// RequestElection asks the controller to give partitions to their preferred leaders. It gives
// ErrNodeExists while an earlier request has not finished.
func (c *Conn) RequestElection(ctx context.Context, partitions []TopicPartition) error {
	data := encodePartitions(partitions, nil)
	if _, err := decodePartitions(Node{Data: data}); err != nil {
		return err
	}
	return c.createOnce(ctx, CreateOp(electionPath, data))
}
