package topics

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// AddPartitions grows a topic to total partitions. If added is nil, it places them itself.
func AddPartitions(ctx context.Context, conn *zkmeta.Conn, name string, total int32, added [][]int32, options Options) error {
	for {
		topic, err := readTopic(ctx, conn, name)
		if err != nil {
			return err
		}
		brokers, err := LiveBrokers(ctx, conn)
		if err != nil {
			return err
		}
		have := len(topic.Replicas)
		if topic, err = grow(topic, brokers, int(total), added); err != nil {
			return err
		}
		if err := checkRoomForPartitions(ctx, conn, int(total)-have, options); err != nil || options.ValidateOnly {
			return err
		}
		if err := conn.UpdateTopic(ctx, topic); !errors.Is(err, zkmeta.ErrBadVersion) {
			return explainWrite(err, name)
		}
	}
}

func grow(topic zkmeta.Topic, brokers []placement.Broker, total int, added [][]int32) (zkmeta.Topic, error) {
	have, factor := len(topic.Replicas), len(topic.Replicas[0])
	switch {
	case topic.Name == kafka.OffsetsTopic:
		return topic, kafka.Refuse(kerr.InvalidTopicException, "%s cannot grow: every group would lose its offsets", topic.Name)
	case topic.Name == kafka.TransactionsTopic:
		return topic, kafka.Refuse(kerr.InvalidTopicException, "%s cannot grow: producers would lose their transactions", topic.Name)
	case len(topic.Adding)+len(topic.Removing) > 0:
		return topic, kafka.Refuse(kerr.ReassignmentInProgress, "topic %q is being reassigned; add partitions when that is done", topic.Name)
	case total <= have:
		return topic, kafka.Refuse(kerr.InvalidPartitions, "topic %q already has %d partitions, and the number can only grow", topic.Name, have)
	case added != nil && len(added) != total-have:
		return topic, kafka.Refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, but replicas are given for %d", total-have, len(added))
	}
	if err := checkCount(total); err != nil {
		return topic, err
	}
	if added == nil {
		var err error
		if added, err = placement.Assign(brokers, have, total-have, factor, placement.Start(brokers, topic.Replicas[0][0])); err != nil {
			return topic, kafka.Refuse(kerr.InvalidReplicationFactor, "%v", err)
		}
	}
	for i, replicas := range added {
		if err := checkLive(kafka.TopicPartition{Topic: topic.Name, Partition: int32(have + i)}, replicas, brokers); err != nil {
			return topic, err
		}
	}
	topic.Replicas = slices.Concat(topic.Replicas, added)
	return topic, checkAssignment(topic.Name, have, added, factor)
}

// AwaitLeaders waits until every partition of a topic has a leader.
func AwaitLeaders(ctx context.Context, conn *zkmeta.Conn, name string) error {
	topic, err := readTopic(ctx, conn, name)
	if err != nil {
		return err
	}
	// Watching one partition at a time spares ZooKeeper thousands of notifications.
	waiting := topic.Partitions()
	return await(ctx, conn, func(w *zkmeta.Watcher) (bool, error) {
		for len(waiting) > 0 {
			if state, err := w.PartitionState(ctx, waiting[0]); errors.Is(err, zkmeta.ErrNoNode) {
				return false, nil
			} else if err != nil || state.Leader == zkmeta.NoLeader {
				return false, err
			}
			states, err := conn.PartitionStates(ctx, waiting)
			if err != nil {
				return false, err
			}
			waiting = slices.DeleteFunc(waiting, func(tp kafka.TopicPartition) bool {
				state, exists := states[tp]
				return exists && state.Leader != zkmeta.NoLeader
			})
		}
		return true, nil
	})
}
