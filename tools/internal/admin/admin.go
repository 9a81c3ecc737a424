// Package admin manages topics on Gregor or on real Kafka, either through ZooKeeper as the
// old tools did, or through the brokers' admin requests.
package admin

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/acls"
	"github.com/gregor/gregor/internal/cluster/clients"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// BrokerDefault, as a count of partitions or replicas, leaves the choice to the cluster.
const BrokerDefault = topics.DefaultFactor

// Assignment gives the replicas of partitions, the preferred leader first.
type Assignment = map[kafka.TopicPartition][]int32

// Client is one way of managing a cluster. Its refusals wrap kerr values, and reading creates nothing.
type Client interface {
	Brokers(ctx context.Context) ([]placement.Broker, error)
	// TopicNames are sorted.
	TopicNames(ctx context.Context) ([]string, error)
	// Describe returns those of the topics that it could read, and an error for the rest.
	Describe(ctx context.Context, names []string) ([]Topic, error)

	Create(ctx context.Context, spec topics.Spec) error
	// AddPartitions grows a topic to total partitions, placed as in added unless that is nil.
	AddPartitions(ctx context.Context, topic string, total int32, added [][]int32) error
	// AwaitLeaders waits until every partition of the topic has a leader.
	AwaitLeaders(ctx context.Context, topic string) error
	Delete(ctx context.Context, topic string) error
	AwaitDeleted(ctx context.Context, topic string) error

	// Config returns the settings that an entity overrides.
	Config(ctx context.Context, entity zkmeta.Entity) (map[string]string, error)
	// AllConfig returns every setting in force, but for secrets. Only brokers can tell.
	AllConfig(ctx context.Context, entity zkmeta.Entity) (map[string]string, error)
	AlterConfig(ctx context.Context, entity zkmeta.Entity, set map[string]string, remove []string) error

	// ClientConfigs returns the settings of all users and client ids, less salts and keys.
	ClientConfigs(ctx context.Context) (clients.Configs, error)
	AlterClient(ctx context.Context, change ClientChange) error

	ACLs(ctx context.Context, filter acls.Filter) ([]acls.Binding, error)
	AddACL(ctx context.Context, acl acls.Binding) error
	// RemoveACLs returns those that it removed, after an error too.
	RemoveACLs(ctx context.Context, filter acls.Filter) ([]acls.Binding, error)

	// TakesReassignment refuses while no further reassignment can be started.
	TakesReassignment(ctx context.Context) error
	Reassign(ctx context.Context, targets Assignment) error
	// Moving returns the reassignments that have not finished.
	Moving(ctx context.Context) (map[kafka.TopicPartition]Reassignment, error)
	// CancelMoves sends partitions back to where they were, and waits until they are there. Only brokers can.
	CancelMoves(ctx context.Context, partitions []kafka.TopicPartition) error
	// ElectPreferred, given sorted partitions, moves leadership where it can; Describe shows where it could not.
	ElectPreferred(ctx context.Context, partitions []kafka.TopicPartition) error

	Close()
}

// Open reaches the cluster through its brokers if the config names any, and else through ZooKeeper.
func Open(ctx context.Context, config route.Config) (Client, error) {
	if len(config.Bootstrap) > 0 {
		cluster, err := route.Open(ctx, config)
		if err != nil {
			return nil, err
		}
		return ViaBrokers(cluster), nil
	}
	conn, err := zkmeta.Dial(ctx, config.ZooKeeperConfig())
	if err != nil {
		return nil, err
	}
	return ViaZooKeeper(conn), nil
}

// Topic is the state of a topic.
type Topic struct {
	Name              string            `json:"name"`
	Config            map[string]string `json:"config"`
	MarkedForDeletion bool              `json:"markedForDeletion"`
	// MinISR is min.insync.replicas, or 0 where no broker has told it.
	MinISR     int         `json:"minIsr,omitempty"`
	Partitions []Partition `json:"partitions"`
}

// Partition is the state of a partition.
type Partition struct {
	Partition int32 `json:"partition"`
	// Leader is -1 when no live broker leads.
	Leader int32 `json:"leader"`
	// Replicas are those assigned (AR). They divide into those in sync (ISR) and those out of it (OSR).
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	OSR      []int32 `json:"osr"`
}

func newPartition(index int, leader int32, replicas, isr []int32) Partition {
	return Partition{Partition: int32(index), Leader: leader, Replicas: replicas, ISR: append([]int32{}, isr...), OSR: without(replicas, isr)}
}

// without is never nil, so JSON shows an empty list.
func without(ids, unwanted []int32) []int32 {
	return slices.DeleteFunc(append([]int32{}, ids...), func(id int32) bool { return slices.Contains(unwanted, id) })
}

// Available reports whether the partition can be read and written.
func (p Partition) Available() bool { return p.Leader != zkmeta.NoLeader }

// LedByPreferred reports whether the first replica leads.
func (p Partition) LedByPreferred() bool { return len(p.Replicas) > 0 && p.Leader == p.Replicas[0] }

// MatchTopics finds the topics that --topic means: all if it is empty, the topic of that name
// if it is a legal name, and else those that it matches as a regular expression. Kafka takes
// even a name for an expression, so that deleting "a.b" deletes "axb" too.
func MatchTopics(ctx context.Context, client Client, pattern string) ([]string, error) {
	names, err := client.TopicNames(ctx)
	if err != nil || pattern == "" {
		return names, err
	}
	matches := func(name string) bool { return name == pattern }
	if kafka.ValidateTopic(pattern) != nil {
		expression, err := regexp.Compile("^(?:" + strings.ReplaceAll(pattern, ",", "|") + ")$")
		if err != nil {
			return nil, fmt.Errorf("%q is neither a topic name nor a regular expression: %w", pattern, err)
		}
		matches = expression.MatchString
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !matches(name) })
	if len(names) == 0 {
		return nil, unknownTopic(pattern)
	}
	return names, nil
}

func unknownTopic(name string) error {
	return kafka.Refuse(kerr.UnknownTopicOrPartition, "topic %q does not exist; `gregor topics --list` shows those that do", name)
}

// DescribePartitions returns the state of partitions, which must all exist.
func DescribePartitions(ctx context.Context, client Client, partitions []kafka.TopicPartition) (map[kafka.TopicPartition]Partition, error) {
	described, err := client.Describe(ctx, topicsOf(partitions))
	if err != nil {
		return nil, err
	}
	all := ByPartition(described)
	states := make(map[kafka.TopicPartition]Partition, len(partitions))
	for _, tp := range partitions {
		state, exists := all[tp]
		if !exists {
			return nil, kafka.Refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", tp.Topic, tp.Partition)
		}
		states[tp] = state
	}
	return states, nil
}

// ByPartition indexes the partitions of topics.
func ByPartition(topics []Topic) map[kafka.TopicPartition]Partition {
	states := map[kafka.TopicPartition]Partition{}
	for _, topic := range topics {
		for _, partition := range topic.Partitions {
			states[kafka.TopicPartition{Topic: topic.Name, Partition: partition.Partition}] = partition
		}
	}
	return states
}

func topicsOf(partitions []kafka.TopicPartition) []string {
	names := make([]string, len(partitions))
	for i, tp := range partitions {
		names[i] = tp.Topic
	}
	slices.Sort(names)
	return slices.Compact(names)
}
