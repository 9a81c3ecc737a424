package roles

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// DeleteTopic removes a topic's znodes, its settings and the request to delete it. The last
// step is atomic, so that a request can never outlive its topic and strike a new one.
// Knowing how many partitions it has, if that is so, saves listing its znodes.
func (t *Term) DeleteTopic(ctx context.Context, topic string, partitions int) error {
	if err := znode.CheckStep("topic", topic); err != nil {
		return err
	}
	roots := []string{znode.TopicPath(topic), znode.EntityPath(zkmeta.EntityTopics, topic), znode.Child(znode.DeleteTopicsPath, topic)}
	before, err := t.conn.Stat(ctx, roots[0])
	if errs.Unless(err, zkmeta.ErrNoNode) != nil {
		return err
	}
	if ops := usualDeletion(topic, partitions, roots); len(ops) <= znode.BatchSize {
		if err := t.commit(ctx, ops...); !mayTryAgain(err) {
			return err
		}
	}
	for {
		nodes, err := t.conn.GetAll(ctx, roots)
		if err != nil {
			return err
		}
		if nodes[0].Exists && nodes[0].Stat.Czxid != before.Czxid {
			return nil // An attempt whose answer was lost has done it, and this is a new topic.
		}
		var ops []zkmeta.Op
		for _, node := range nodes {
			if err := t.deleteChildren(ctx, node.Path); err != nil {
				return err
			}
			if node.Exists {
				ops = append(ops, zkmeta.DeleteOp(node.Path, zkmeta.AnyVersion))
			}
		}
		if err := t.commit(ctx, ops...); !mayTryAgain(err) {
			return err
		}
	}
}

func mayTryAgain(err error) bool {
	return errs.IsAny(err, zkmeta.ErrNoNode, zkmeta.ErrNotEmpty, zkmeta.ErrUnknownOutcome)
}

// usualDeletion removes a topic that has a state for each partition, and no other znodes.
func usualDeletion(topic string, partitions int, roots []string) (ops []zkmeta.Op) {
	var paths []string
	for partition := range int32(partitions) {
		state := znode.StatePath(kafka.TopicPartition{Topic: topic, Partition: partition})
		paths = append(paths, state, znode.Parent(state))
	}
	for _, path := range slices.Concat(paths, []string{znode.PartitionsPath(topic)}, roots) {
		ops = append(ops, zkmeta.DeleteOp(path, zkmeta.AnyVersion))
	}
	return ops
}

func (t *Term) deleteChildren(ctx context.Context, path string) error {
	names, err := t.conn.Children(ctx, path)
	for _, name := range names {
		if err := t.conn.DeleteTree(ctx, znode.Child(path, name), t.fence()); err != nil {
			return err
		}
	}
	return errs.Unless(err, zkmeta.ErrNoNode)
}

// DropDeleteRequest removes a request to delete a topic, and leaves the topic.
func (t *Term) DropDeleteRequest(ctx context.Context, topic string) error {
	if err := znode.CheckStep("topic", topic); err != nil {
		return err
	}
	return t.conn.DeleteTree(ctx, znode.Child(znode.DeleteTopicsPath, topic), t.fence())
}

// DeletedTopic records the brokers that were down when a topic was deleted, and still hold its logs.
type DeletedTopic struct {
	Name       string
	ID         kafka.ID
	Partitions int32
	Brokers    []int32
}

// deletedTopicNode is /admin/gregor_deleted_topics/<topic id>.
type deletedTopicNode struct {
	Version    int     `json:"version"`
	Topic      string  `json:"topic"`
	Partitions int32   `json:"partitions"`
	Brokers    []int32 `json:"brokers"`
}

func decodeDeletedTopic(name string, from zkmeta.Node) (DeletedTopic, error) {
	const mostThatFitInATopicNode = znode.PacketLimit / 8
	id, err := kafka.ParseID(name)
	if err != nil {
		return DeletedTopic{}, err
	}
	node, err := znode.DecodeObject[deletedTopicNode](from.Data)
	switch {
	case err != nil:
		return DeletedTopic{}, err
	case id.IsZero() || node.Version != 1 || node.Partitions < 1 || node.Partitions > mostThatFitInATopicNode:
		return DeletedTopic{}, errors.New("want version 1, a topic's id and its number of partitions")
	}
	return DeletedTopic{node.Topic, id, node.Partitions, node.Brokers}, errors.Join(kafka.ValidateTopic(node.Topic), znode.CheckReplicas(node.Brokers))
}

// DeletedTopics reads the records that SaveDeletedTopic made.
func (t *Term) DeletedTopics(ctx context.Context) ([]DeletedTopic, error) {
	nodes, err := childNodes(ctx, t.conn.Reader, znode.DeletedTopicsPath)
	if err != nil {
		return nil, err
	}
	var records []DeletedTopic
	var faults []error
	for _, node := range nodes {
		if record, err := decodeDeletedTopic(path.Base(node.Path), node); err != nil {
			faults = append(faults, malformed(node, err))
		} else {
			records = append(records, record)
		}
	}
	return records, errors.Join(faults...)
}

// SaveDeletedTopic writes a record, or removes one that has no brokers left.
func (t *Term) SaveDeletedTopic(ctx context.Context, record DeletedTopic) error {
	path := znode.Child(znode.DeletedTopicsPath, record.ID.String())
	if len(record.Brokers) == 0 {
		return t.conn.DeleteTree(ctx, path, t.fence())
	}
	if err := t.conn.Create(ctx, znode.DeletedTopicsPath, nil); errs.Unless(err, zkmeta.ErrNodeExists) != nil {
		return err
	}
	return t.put(ctx, path, znode.Encode(deletedTopicNode{1, record.Name, record.Partitions, record.Brokers}))
}
