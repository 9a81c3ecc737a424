package admin

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// DeleteRecords has a partition's log start at an offset. It tries once.
func DeleteRecords(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, before int64) error {
	leader, err := cluster.Leader(ctx, tp)
	if err != nil {
		return err
	}
	request := &kmsg.DeleteRecordsRequest{TimeoutMillis: controllerTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: tp.Topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: tp.Partition, Offset: before}},
	}}}
	return cluster.OnBroker(ctx, leader, func(conn *route.Conn) error {
		response, err := route.Ask[*kmsg.DeleteRecordsResponse](ctx, conn, request, 2)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, answer := range topic.Partitions {
				err = errors.Join(err, kerr.ErrorForCode(answer.ErrorCode))
			}
		}
		return err
	})
}
