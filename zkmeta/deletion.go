package zkmeta

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/kafka"
)

// DeleteTopic removes a topic's znodes, its settings and the request to delete it. The last
// step is atomic, so that a request can never outlive its topic and strike a new one.
func (t *Term) DeleteTopic(ctx context.Context, topic string) error {
	if err := checkStep("topic", topic); err != nil {
		return err
	}
	roots := []string{topicPath(topic), TopicEntity(topic).path(), child(deleteTopicsPath, topic)}
	var created int64
	for first := true; ; first = false {
		nodes, err := t.conn.GetAll(ctx, roots)
		if err != nil {
			return err
		}
		if first {
			created = nodes[0].Stat.Czxid
		} else if nodes[0].Exists && nodes[0].Stat.Czxid != created {
			return nil // An attempt whose answer was lost has done it, and this is a new topic.
		}
		below, err := t.conn.childPaths(ctx, roots)
		if err != nil {
			return err
		}
		for _, path := range below {
			if err := t.conn.deleteTree(ctx, path, t.commit); err != nil {
				return err
			}
		}
		var ops []Op
		for _, node := range nodes {
			if node.Exists {
				ops = append(ops, DeleteOp(node.Path, AnyVersion))
			}
		}
		if err := t.commit(ctx, ops...); !isAny(err, ErrNoNode, ErrNotEmpty, ErrUnknownOutcome) {
			return err
		}
	}
}

// DropDeleteRequest removes a request to delete a topic, and leaves the topic.
func (t *Term) DropDeleteRequest(ctx context.Context, topic string) error {
	if err := checkStep("topic", topic); err != nil {
		return err
	}
	return t.conn.deleteTree(ctx, child(deleteTopicsPath, topic), t.commit)
}

// DeletedTopic records the brokers that were down when a topic was deleted, and still hold its logs.
type DeletedTopic struct {
	Name       string
	ID         ID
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

func decodeDeletedTopic(name string, from Node) (DeletedTopic, error) {
	const mostThatFitInATopicNode = serverPacketLimit / 8
	id, err := kafka.ParseID(name)
	if err != nil {
		return DeletedTopic{}, err
	}
	node, err := decodeObject[deletedTopicNode](from.Data)
	switch {
	case err != nil:
		return DeletedTopic{}, err
	case id.IsZero() || node.Version != 1 || node.Partitions < 1 || node.Partitions > mostThatFitInATopicNode:
		return DeletedTopic{}, errors.New("want version 1, a topic's id and its number of partitions")
	}
	return DeletedTopic{node.Topic, id, node.Partitions, node.Brokers}, errors.Join(kafka.ValidateTopic(node.Topic), checkReplicas(node.Brokers))
}

// DeletedTopics reads the records that SaveDeletedTopic made.
func (t *Term) DeletedTopics(ctx context.Context) ([]DeletedTopic, error) {
	names, err := t.conn.optionalChildren(ctx, deletedTopicsPath)
	if err != nil {
		return nil, err
	}
	var records []DeletedTopic
	err = decodeEach(ctx, t.conn.Reader, names, under(deletedTopicsPath), func(name string, node Node) error {
		record, err := decodeDeletedTopic(name, node)
		if err == nil {
			records = append(records, record)
		}
		return err
	})
	return records, err
}

// SaveDeletedTopic writes a record, or removes one that has no brokers left.
func (t *Term) SaveDeletedTopic(ctx context.Context, record DeletedTopic) error {
	path := child(deletedTopicsPath, record.ID.String())
	if len(record.Brokers) == 0 {
		return t.conn.deleteTree(ctx, path, t.commit)
	}
	if err := t.conn.ensure(ctx, deletedTopicsPath); err != nil {
		return err
	}
	return t.put(ctx, path, encode(deletedTopicNode{1, record.Name, record.Partitions, record.Brokers}))
}
