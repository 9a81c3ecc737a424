package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// Topic is a topic's replica assignment.
type Topic struct {
	Name string
	// ID is zero from when an old tool writes the znode until the controller puts the id back.
	ID ID
	// Replicas lists each partition's brokers, the preferred leader first.
	Replicas [][]int32
	// Adding and Removing say, by partition, which of the Replicas a reassignment is moving.
	Adding, Removing map[int32][]int32
	// GrowsUntil, unless 0, is the Unix time in milliseconds until which brokers that start are given
	// replicas of the topic, up to three. It is set if nobody chose the replication factor.
	GrowsUntil int64
	// Version is the znode's.
	Version int32
	// Czxid is the transaction that made the znode. Only reads set it.
	Czxid int64
}

// Partitions lists the topic's partitions in order.
func (t Topic) Partitions() []TopicPartition {
	partitions := make([]TopicPartition, len(t.Replicas))
	for i := range partitions {
		partitions[i] = TopicPartition{Topic: t.Name, Partition: int32(i)}
	}
	return partitions
}

// topicNode is /brokers/topics/<topic>. Every Kafka picks out the fields it knows, whatever the version.
type topicNode struct {
	Version    int               `json:"version"`
	ID         string            `json:"topic_id,omitempty"`
	Partitions map[int32][]int32 `json:"partitions"`
	Adding     map[int32][]int32 `json:"adding_replicas,omitzero"`
	Removing   map[int32][]int32 `json:"removing_replicas,omitzero"`
	// GrowsUntil is quoted: Kafka 0.11 and older cannot read a znode with a number of over 32 bits.
	GrowsUntil int64 `json:"gregor_grows_until_ms,omitempty,string"`
}

func encodeTopic(topic Topic) ([]byte, error) {
	node := topicNode{Version: 2, Partitions: map[int32][]int32{}, Adding: nonEmpty(topic.Adding), Removing: nonEmpty(topic.Removing)}
	node.GrowsUntil = topic.GrowsUntil
	if !topic.ID.IsZero() {
		node.Version, node.ID = 3, topic.ID.String()
	}
	if (topic.ID.IsZero() || topic.ID.Held()) && len(node.Adding)+len(node.Removing) == 0 {
		node.Version, node.Adding, node.Removing = 1, nil, nil
	}
	for partition, replicas := range topic.Replicas {
		node.Partitions[int32(partition)] = replicas
	}
	if _, err := node.topic(topic.Name); err != nil {
		return nil, fmt.Errorf("topic %q: %w", topic.Name, err)
	}
	return znode.Encode(node), nil
}

func nonEmpty(lists map[int32][]int32) map[int32][]int32 {
	kept := map[int32][]int32{}
	for partition, list := range lists {
		if len(list) > 0 {
			kept[partition] = list
		}
	}
	return kept
}

func decodeTopic(name string, from Node) (Topic, error) {
	node, err := znode.DecodeObject[topicNode](from.Data)
	if err != nil {
		return Topic{}, err
	}
	topic, err := node.topic(name)
	topic.Version, topic.Czxid = from.Stat.Version, from.Stat.Czxid
	return topic, err
}

func (node topicNode) topic(name string) (topic Topic, err error) {
	if err := kafka.ValidateTopic(name); err != nil {
		return Topic{}, err
	}
	if len(node.Partitions) == 0 {
		return Topic{}, errors.New("it has no partitions")
	}
	topic = Topic{Name: name, Replicas: make([][]int32, len(node.Partitions)), GrowsUntil: node.GrowsUntil}
	for i := range topic.Replicas {
		topic.Replicas[i] = node.Partitions[int32(i)]
		if err := znode.CheckReplicas(topic.Replicas[i]); err != nil {
			return Topic{}, fmt.Errorf("partition %d: %w", i, err)
		}
	}
	if adding := nonEmpty(node.Adding); len(adding) > 0 {
		topic.Adding = adding
	}
	if removing := nonEmpty(node.Removing); len(removing) > 0 {
		topic.Removing = removing
	}
	if node.ID != "" {
		topic.ID, err = kafka.ParseID(node.ID)
	}
	return topic, err
}

// TopicNames lists the topics, sorted. It gives ErrNoNode where no broker has ever started.
func (r Reader) TopicNames(ctx context.Context) ([]string, error) {
	return r.Children(ctx, znode.TopicsPath)
}

// Topic reads one topic, or gives ErrNoNode.
func (r Reader) Topic(ctx context.Context, name string) (Topic, error) {
	if err := kafka.ValidateTopic(name); err != nil {
		return Topic{}, err
	}
	return readOne(ctx, r, znode.TopicPath(name), func(node Node) (Topic, error) { return decodeTopic(name, node) })
}

// Topics reads many topics, in the order given, and leaves out those that do not exist.
func (r Reader) Topics(ctx context.Context, names []string) ([]Topic, error) {
	var topics []Topic
	// A name from TopicNames can be any znode's; one that no topic may have makes it malformed.
	path := func(name string) (string, error) { return znode.TopicPath(name), znode.CheckStep("topic", name) }
	err := decodeEach(ctx, r, names, path, func(name string, node Node) error {
		topic, err := decodeTopic(name, node)
		if err == nil {
			topics = append(topics, topic)
		}
		return err
	})
	return topics, err
}

// CreateTopic writes a topic and its settings at once, or gives ErrNodeExists. It checks only
// the shape: whether the brokers exist and the settings make sense is the caller's business.
func (c *Conn) CreateTopic(ctx context.Context, topic Topic, config map[string]string) error {
	data, err := encodeTopic(topic)
	if err != nil {
		return err
	}
	for {
		// Kafka can leave a deleted topic's settings behind.
		configNode, err := c.optionalNode(ctx, TopicEntity(topic.Name).path())
		if err != nil {
			return err
		}
		err = c.Create(ctx, znode.TopicPath(topic.Name), data, configNode.ReplaceOp(encodeConfig(config)))
		refused, ok := errors.AsType[*MultiError](err)
		if !ok || refused.Index == 0 || !errs.IsAny(err, ErrNodeExists, ErrBadVersion, ErrNoNode) {
			return err
		}
	}
}

// UpdateTopic replaces the assignment of a topic that is still at topic.Version, or gives
// ErrBadVersion. Fields of the znode that Topic does not have are kept. Any guards, such as a
// FenceOp, go first in the same Multi.
func (c *Conn) UpdateTopic(ctx context.Context, topic Topic, guards ...Op) error {
	data, err := encodeTopic(topic)
	if err != nil {
		return err
	}
	for uncertain := false; ; {
		node, err := c.node(ctx, znode.TopicPath(topic.Name))
		if err != nil {
			return err
		}
		merged := znode.Overlay(node.Data, data, "adding_replicas", "removing_replicas")
		if node.Stat.Version != topic.Version {
			if uncertain && string(node.Data) == string(merged) {
				return nil
			}
			return fmt.Errorf("write %s: %w", node.Path, ErrBadVersion)
		}
		err = c.Multi(ctx, slices.Concat(guards, []Op{node.ReplaceOp(merged)})...)
		if refusedAtGuard(err, guards) || !errs.IsAny(err, ErrUnknownOutcome, ErrBadVersion) {
			return err
		}
		uncertain = uncertain || errors.Is(err, ErrUnknownOutcome)
	}
}

// DeleteRequests lists the topics that are marked for deletion.
func (r Reader) DeleteRequests(ctx context.Context) ([]string, error) {
	return r.optionalChildren(ctx, znode.DeleteTopicsPath)
}

// RequestDelete marks a topic for deletion. It gives ErrNoNode if there is no such topic, and
// ErrNodeExists if it is already marked.
func (c *Conn) RequestDelete(ctx context.Context, topic string) error {
	if err := kafka.ValidateTopic(topic); err != nil {
		return err
	}
	return c.Create(ctx, znode.Child(znode.DeleteTopicsPath, topic), []byte{}, CheckOp(znode.TopicPath(topic), AnyVersion))
}
