package admin

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// ViaZooKeeper manages a cluster by reading and writing its znodes. Close closes conn.
func ViaZooKeeper(conn *zkmeta.Conn) Client { return viaZooKeeper{conn} }

type viaZooKeeper struct{ conn *zkmeta.Conn }

func (z viaZooKeeper) Close() { z.conn.Close() }

func (z viaZooKeeper) Brokers(ctx context.Context) ([]placement.Broker, error) {
	return topics.LiveBrokers(ctx, z.conn)
}

func (z viaZooKeeper) TopicNames(ctx context.Context) ([]string, error) {
	return topics.Names(ctx, z.conn)
}

func (z viaZooKeeper) Describe(ctx context.Context, names []string) ([]Topic, error) {
	// Each of these reads returns what was sound along with an error for what was malformed.
	assignments, topicsErr := z.conn.Topics(ctx, names)
	var partitions []kafka.TopicPartition
	var entities []zkmeta.Entity
	for _, topic := range assignments {
		partitions = append(partitions, topic.Partitions()...)
		entities = append(entities, zkmeta.TopicEntity(topic.Name))
	}
	states, statesErr := z.conn.PartitionStates(ctx, partitions)
	configs, configsErr := z.conn.Configs(ctx, entities)
	brokers, brokersErr := z.Brokers(ctx)
	doomed, doomedErr := z.conn.DeleteRequests(ctx)
	failures := []error{topicsErr, statesErr, configsErr, brokersErr, doomedErr}
	for _, err := range failures {
		if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
			return nil, err
		}
	}

	topics := make([]Topic, len(assignments))
	for i, assigned := range assignments {
		topic := Topic{Name: assigned.Name, Config: map[string]string{}, MarkedForDeletion: slices.Contains(doomed, assigned.Name)}
		maps.Copy(topic.Config, configs[entities[i]])
		for index, tp := range assigned.Partitions() {
			state, written := states[tp]
			if !written || !slices.ContainsFunc(brokers, func(b placement.Broker) bool { return b.ID == state.Leader }) {
				state.Leader = zkmeta.NoLeader
			}
			topic.Partitions = append(topic.Partitions, newPartition(index, state.Leader, assigned.Replicas[index], state.ISR))
		}
		topics[i] = topic
	}
	if topicsErr == nil && len(topics) < len(names) {
		for _, name := range names {
			if !slices.Contains(entities, zkmeta.TopicEntity(name)) {
				failures = append(failures, unknownTopic(name))
			}
		}
	}
	return topics, errors.Join(failures...)
}

func (z viaZooKeeper) Create(ctx context.Context, spec topics.Spec) error {
	// The brokers' defaults are not in ZooKeeper: one partition, on up to three brokers.
	if spec.Partitions == BrokerDefault {
		spec.Partitions = 1
	}
	if err := z.checkRelease(ctx, spec.Config); err != nil {
		return err
	}
	_, err := topics.Create(ctx, z.conn, spec)
	return err
}

func (z viaZooKeeper) AddPartitions(ctx context.Context, topic string, total int32, added [][]int32) error {
	return topics.AddPartitions(ctx, z.conn, topic, total, added, topics.Options{})
}

func (z viaZooKeeper) AwaitLeaders(ctx context.Context, topic string) error {
	return topics.AwaitLeaders(ctx, z.conn, topic)
}

func (z viaZooKeeper) Delete(ctx context.Context, topic string) error {
	return topics.Delete(ctx, z.conn, topic)
}

func (z viaZooKeeper) AwaitDeleted(ctx context.Context, topic string) error {
	return topics.AwaitDeleted(ctx, z.conn, topic)
}

func (z viaZooKeeper) Config(ctx context.Context, entity zkmeta.Entity) (map[string]string, error) {
	return z.conn.Config(ctx, entity)
}

func (viaZooKeeper) AllConfig(context.Context, zkmeta.Entity) (map[string]string, error) {
	return nil, errors.New("only brokers know their defaults")
}

func (z viaZooKeeper) AlterConfig(ctx context.Context, entity zkmeta.Entity, set map[string]string, remove []string) error {
	if entity.Type == zkmeta.EntityTopics {
		if err := z.checkRelease(ctx, set); err != nil {
			return err
		}
	}
	return topics.AlterConfig(ctx, z.conn, entity, set, remove)
}

func (z viaZooKeeper) TakesReassignment(ctx context.Context) error {
	_, err := z.conn.Stat(ctx, znode.ReassignPath)
	if err == nil {
		return topics.ErrReassigning
	}
	return errs.Unless(err, zkmeta.ErrNoNode)
}

func (z viaZooKeeper) Reassign(ctx context.Context, targets Assignment) error {
	return topics.Reassign(ctx, z.conn, targets)
}

func (z viaZooKeeper) Moving(ctx context.Context) (map[kafka.TopicPartition]Reassignment, error) {
	requested, _, err := roles.ReassignRequest(ctx, z.conn.Reader)
	if err != nil {
		return nil, err
	}
	names, err := z.TopicNames(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := z.conn.Topics(ctx, names)
	if err != nil && !errors.Is(err, zkmeta.ErrMalformed) {
		return nil, err
	}
	moving := map[kafka.TopicPartition]Reassignment{}
	for _, topic := range topics {
		for _, tp := range topic.Partitions() {
			replicas, adding, removing := topic.Replicas[tp.Partition], topic.Adding[tp.Partition], topic.Removing[tp.Partition]
			if len(adding)+len(removing) > 0 {
				moving[tp] = newReassignment(tp, replicas, adding, removing)
			} else if target, asked := requested[tp]; asked { // The controller has yet to begin, or is older than Kafka 2.4.
				removing = without(replicas, target)
				moving[tp] = newReassignment(tp, slices.Concat(target, removing), without(target, replicas), removing)
			}
		}
	}
	return moving, nil
}

func (viaZooKeeper) CancelMoves(context.Context, []kafka.TopicPartition) error {
	return errors.New("only brokers can cancel a reassignment")
}

func (z viaZooKeeper) ElectPreferred(ctx context.Context, partitions []kafka.TopicPartition) error {
	return topics.ElectPreferred(ctx, z.conn, partitions)
}
