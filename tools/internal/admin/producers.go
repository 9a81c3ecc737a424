package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Producer is what a replica knows of one producer.
type Producer struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	ID        int64  `json:"producerId"`
	Epoch     int16  `json:"producerEpoch"`
	// CoordinatorEpoch is that of its last marker, or -1.
	CoordinatorEpoch int32 `json:"coordinatorEpoch"`
	LastSequence     int32 `json:"lastSequence"`
	LastTimestamp    int64 `json:"lastTimestamp"`
	// StartOffset is where its open transaction begins, or -1.
	StartOffset int64 `json:"transactionStartOffset"`
}

func (p Producer) topicPartition() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.Topic, Partition: p.Partition}
}

// electionPatience outlasts a change of leader, and still reports a dead cluster within 10 s.
const electionPatience = 8 * time.Second

// DescribeProducers asks one broker, or with route.NoBroker the leaders. It returns what it learnt beside
// an error for the rest.
func DescribeProducers(ctx context.Context, cluster *route.Cluster, partitions []kafka.TopicPartition, broker int32) ([]Producer, error) {
	var producers []Producer
	describe := func() (err error) {
		producers, err = describeProducers(ctx, cluster, partitions, broker)
		return err
	}
	var err error
	if broker == route.NoBroker {
		patience, cancel := context.WithTimeout(ctx, electionPatience)
		defer cancel()
		err = cluster.Retry(patience, describe)
	} else {
		err = describe()
	}
	slices.SortFunc(producers, func(a, b Producer) int {
		return cmp.Or(a.topicPartition().Compare(b.topicPartition()), cmp.Compare(a.ID, b.ID))
	})
	return producers, err
}

func describeProducers(ctx context.Context, cluster *route.Cluster, partitions []kafka.TopicPartition, broker int32) ([]Producer, error) {
	byBroker, unled := map[int32][]kafka.TopicPartition{}, route.PartitionErrors{}
	for _, tp := range partitions {
		if broker != route.NoBroker {
			byBroker[broker] = append(byBroker[broker], tp)
		} else if leader, err := cluster.Leader(ctx, tp); err != nil {
			unled[tp] = err
		} else {
			byBroker[leader.ID] = append(byBroker[leader.ID], tp)
		}
	}
	producers := []Producer{}
	var failed error
	if len(unled) > 0 {
		failed = unled
	}
	for id, held := range byBroker {
		_, err := askEach(ctx, cluster, []int32{id}, func(conn *route.Conn) (struct{}, error) {
			found, err := describeProducersAt(ctx, conn, held)
			producers = append(producers, found...)
			return struct{}{}, err
		})
		failed = errors.Join(failed, err)
	}
	return producers, failed
}

func describeProducersAt(ctx context.Context, conn *route.Conn, partitions []kafka.TopicPartition) (producers []Producer, err error) {
	request, failed := kmsg.NewPtrDescribeProducersRequest(), route.PartitionErrors{}
	for topic, ids := range kafka.ByTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: ids})
	}
	for _, tp := range partitions {
		failed[tp] = route.ErrLeftOut
	}
	response, err := route.Ask[*kmsg.DescribeProducersResponse](ctx, conn, request, 0)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			tp := kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
			if partition.ErrorCode != 0 {
				failed[tp] = kafka.ErrorFor(partition.ErrorCode, partition.ErrorMessage)
				continue
			}
			delete(failed, tp)
			for _, p := range partition.ActiveProducers {
				producers = append(producers, Producer{
					Topic: tp.Topic, Partition: tp.Partition, ID: p.ProducerID, Epoch: int16(p.ProducerEpoch), CoordinatorEpoch: p.CoordinatorEpoch,
					LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp, StartOffset: p.CurrentTxnStartOffset,
				})
			}
		}
	}
	if len(failed) > 0 {
		return producers, failed
	}
	return producers, nil
}

// writeAbortMarker makes one try: a second could end the producer's next transaction.
func writeAbortMarker(ctx context.Context, cluster *route.Cluster, p Producer) error {
	request := &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.ID, ProducerEpoch: p.Epoch, CoordinatorEpoch: max(p.CoordinatorEpoch, 0), // No coordinator's epoch is below 0.
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.Topic, Partitions: []int32{p.Partition}}},
	}}}
	err := cluster.OnLeader(ctx, p.topicPartition(), func(conn *route.Conn) error {
		response, err := route.Ask[*kmsg.WriteTxnMarkersResponse](ctx, conn, request, 1)
		if err != nil {
			return err
		}
		if m := response.Markers; len(m) != 1 || len(m[0].Topics) != 1 || len(m[0].Topics[0].Partitions) != 1 {
			return route.ErrLeftOut
		}
		return kerr.ErrorForCode(response.Markers[0].Topics[0].Partitions[0].ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("write the abort marker to %s: %w", p.topicPartition(), err)
	}
	return nil
}
