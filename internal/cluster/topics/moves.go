package topics

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// ErrReassigning refuses a reassignment through ZooKeeper, which takes one at a time.
var ErrReassigning = kafka.Refuse(kerr.ReassignmentInProgress, "an earlier reassignment has not finished")

// CheckMove refuses a target that is no list of replicas, or that adds a broker which is not running.
func CheckMove(tp kafka.TopicPartition, current, target []int32, live []placement.Broker) error {
	if err := CheckReplicas(tp, target); err != nil {
		return err
	}
	return checkLive(tp, slices.DeleteFunc(slices.Clone(target), func(id int32) bool { return slices.Contains(current, id) }), live)
}

// Reassign asks the controller to move partitions to the given replicas.
func Reassign(ctx context.Context, conn *zkmeta.Conn, targets map[kafka.TopicPartition][]int32) error {
	if len(targets) == 0 {
		return kafka.Refuse(kerr.InvalidRequest, "no partitions are given to reassign")
	}
	partitions := kafka.Sorted(targets)
	topics, err := readTopicsOf(ctx, conn, partitions)
	if err != nil {
		return err
	}
	brokers, err := LiveBrokers(ctx, conn)
	if err != nil {
		return err
	}
	for _, tp := range partitions {
		if err := CheckMove(tp, topics[tp.Topic].Replicas[tp.Partition], targets[tp], brokers); err != nil {
			return err
		}
	}
	err = roles.RequestReassign(ctx, conn, targets)
	if errors.Is(err, zkmeta.ErrNodeExists) {
		return ErrReassigning
	}
	return err
}

// ElectPreferred asks the controller to give partitions to their preferred leaders. It waits
// until the controller has done what it can.
func ElectPreferred(ctx context.Context, conn *zkmeta.Conn, partitions []kafka.TopicPartition) error {
	if _, err := readTopicsOf(ctx, conn, partitions); err != nil {
		return err
	}
	const perRequest = 3000 // fits in a znode with the longest topic names
	for batch := range slices.Chunk(partitions, perRequest) {
		if err := roles.RequestElection(ctx, conn, batch); errors.Is(err, zkmeta.ErrNodeExists) {
			return kafka.Refuse(kerr.InvalidRequest, "an earlier preferred replica election has not finished; is there a controller?")
		} else if err != nil {
			return err
		}
		err := await(ctx, conn, func(w *zkmeta.Watcher) (bool, error) {
			_, version, err := roles.ElectionRequest(ctx, w.Reader)
			return version == roles.NotWritten, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readTopicsOf reads the topics of some partitions, which must all exist.
func readTopicsOf(ctx context.Context, conn *zkmeta.Conn, partitions []kafka.TopicPartition) (map[string]zkmeta.Topic, error) {
	topics := map[string]zkmeta.Topic{}
	for _, tp := range partitions {
		topic, read := topics[tp.Topic]
		if !read {
			var err error
			if topic, err = readTopic(ctx, conn, tp.Topic); err != nil {
				return nil, err
			}
			topics[tp.Topic] = topic
		}
		if tp.Partition < 0 || int(tp.Partition) >= len(topic.Replicas) {
			return nil, kafka.Refuse(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", tp.Topic, tp.Partition)
		}
	}
	return topics, nil
}
