package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// LogStart is where a partition's log begins.
type LogStart struct {
	kafka.TopicPartition
	Offset int64 `json:"lowWatermark"`
}

// DeleteRecordsOf has each log start at its offset, or with -1 at its end. It deletes nothing if a
// partition does not exist; after that, each succeeds or fails alone.
func DeleteRecordsOf(ctx context.Context, cluster *route.Cluster, before map[kafka.TopicPartition]int64) ([]LogStart, error) {
	starts, partitions := []LogStart{}, kafka.Sorted(before)
	for _, tp := range partitions {
		if _, err := cluster.Leader(ctx, tp); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return starts, err
		}
	}
	var failed error
	for _, tp := range partitions {
		switch start, err := deleteRecords(ctx, cluster, tp, before[tp]); {
		case err == nil:
			starts = append(starts, LogStart{tp, start})
		case errors.Is(err, kerr.OffsetOutOfRange):
			failed = errors.Join(failed, fmt.Errorf("%s ends before offset %d; -1 deletes all that it has", tp, before[tp]))
		default:
			failed = errors.Join(failed, fmt.Errorf("%s: %w", tp, err))
		}
	}
	return starts, failed
}

// DeleteRecords has a partition's log start at an offset. It tries once.
func DeleteRecords(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, before int64) error {
	_, err := deleteRecords(ctx, cluster, tp, before)
	return err
}

func deleteRecords(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, before int64) (start int64, err error) {
	request := &kmsg.DeleteRecordsRequest{TimeoutMillis: controllerTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: tp.Partition, Offset: before}},
	}}}
	err = cluster.OnLeader(ctx, tp, func(conn *route.Conn) error {
		response, err := route.Ask[*kmsg.DeleteRecordsResponse](ctx, conn, request, 2)
		if err != nil {
			return err
		}
		if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
			return route.ErrLeftOut
		}
		answer := response.Topics[0].Partitions[0]
		start = answer.LowWatermark
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	return start, err
}
