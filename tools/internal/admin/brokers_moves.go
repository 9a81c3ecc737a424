package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

func (viaBrokers) TakesReassignment(context.Context) error { return nil }

// Reassign cancels the move of a partition whose target is nil, unless it has just ended.
func (b viaBrokers) Reassign(ctx context.Context, targets Assignment) error {
	request := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: controllerTimeoutMillis}
	for name, partitions := range kafka.ByTopic(kafka.Sorted(targets)) {
		topic := kmsg.AlterPartitionAssignmentsRequestTopic{Topic: name}
		for _, partition := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.AlterPartitionAssignmentsRequestTopicPartition{
				Partition: partition, Replicas: targets[kafka.TopicPartition{Topic: name, Partition: partition}],
			})
		}
		request.Topics = append(request.Topics, topic)
	}
	return askController(ctx, b, request, 0, func(response *kmsg.AlterPartitionAssignmentsResponse) error {
		failed := kafka.ErrorFor(response.ErrorCode, response.ErrorMessage)
		for _, topic := range response.Topics {
			for _, result := range topic.Partitions {
				if err := kafka.ErrorFor(result.ErrorCode, result.ErrorMessage); err != nil && !errors.Is(err, kerr.NoReassignmentInProgress) {
					failed = errors.Join(failed, fmt.Errorf("%s-%d: %w", topic.Topic, result.Partition, err))
				}
			}
		}
		return failed
	})
}

func (b viaBrokers) Moving(ctx context.Context) (map[kafka.TopicPartition]Reassignment, error) {
	moving := map[kafka.TopicPartition]Reassignment{}
	request := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: controllerTimeoutMillis}
	err := askController(ctx, b, request, 0, func(response *kmsg.ListPartitionReassignmentsResponse) error {
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				tp := kafka.TopicPartition{Topic: topic.Topic, Partition: p.Partition}
				moving[tp] = newReassignment(tp, p.Replicas, p.AddingReplicas, p.RemovingReplicas)
			}
		}
		return kafka.ErrorFor(response.ErrorCode, response.ErrorMessage)
	})
	return moving, err
}

func (b viaBrokers) CancelMoves(ctx context.Context, partitions []kafka.TopicPartition) error {
	nowhere := Assignment{}
	for _, tp := range partitions {
		nowhere[tp] = nil
	}
	if err := b.Reassign(ctx, nowhere); err != nil {
		return err
	}
	return b.cluster.Retry(ctx, func() error {
		moving, err := b.Moving(ctx)
		for _, tp := range partitions {
			if _, still := moving[tp]; still {
				return fmt.Errorf("%s is not back yet; it goes back once its old replicas are in sync: %w", tp, kerr.RequestTimedOut)
			}
		}
		return err
	})
}

func (b viaBrokers) ElectPreferred(ctx context.Context, partitions []kafka.TopicPartition) error {
	request := &kmsg.ElectLeadersRequest{TimeoutMillis: controllerTimeoutMillis}
	for name, indexes := range kafka.ByTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.ElectLeadersRequestTopic{Topic: name, Partitions: indexes})
	}
	var elected []kafka.TopicPartition
	err := askController(ctx, b, request, 2, func(response *kmsg.ElectLeadersResponse) error {
		failed := kafka.ErrorFor(response.ErrorCode, nil)
		for _, topic := range response.Topics {
			for _, result := range topic.Partitions {
				switch err := kafka.ErrorFor(result.ErrorCode, result.ErrorMessage); {
				case err == nil:
					elected = append(elected, kafka.TopicPartition{Topic: topic.Topic, Partition: result.Partition})
				case !errors.Is(err, kerr.ElectionNotNeeded) && !errors.Is(err, kerr.PreferredLeaderNotAvailable):
					failed = err
				}
			}
		}
		return failed
	})
	if err != nil {
		return err
	}
	return b.awaitPreferred(ctx, elected)
}

// awaitPreferred waits for Metadata to show the outcome of elections that the controller has held.
func (b viaBrokers) awaitPreferred(ctx context.Context, elected []kafka.TopicPartition) error {
	return b.cluster.Retry(ctx, func() error {
		states, err := DescribePartitions(ctx, b, elected)
		for tp, state := range states {
			if !state.LedByPreferred() {
				return fmt.Errorf("%s has yet to show its new leader: %w", tp, kerr.LeaderNotAvailable)
			}
		}
		return err
	})
}
