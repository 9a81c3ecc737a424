package producer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/record"
)

// Versions of Produce that added something we use.
const (
	produceWithTimestamps = 2
	produceWithBatches    = 3
	produceWithZstd       = 7
)

// send puts one request on the wire, and sees to it that its shipments are answered.
func (l *link) send(ctx context.Context, conn *route.Conn, shipments []shipment) {
	version, err := l.produceVersion(conn)
	switch {
	case err != nil:
	case version < produceWithBatches:
		err = l.sendMessageSets(ctx, conn, version, shipments)
	default:
		err = l.sendBatches(conn, version, shipments)
	}
	if err != nil {
		l.answerAll(shipments, err)
	}
}

func (l *link) answerAll(shipments []shipment, err error) {
	l.answer(shipments, func(*queue) outcome { return withoutOffset(err) })
}

func (l *link) produceVersion(conn *route.Conn) (int16, error) {
	version, err := conn.Version(kmsg.Produce, 0, produceWithZstd)
	switch {
	case err != nil:
		return 0, err
	case l.config.Compression == Zstd && version < produceWithZstd:
		return 0, fmt.Errorf("compression.type=zstd needs Kafka 2.1 or later: %w", kerr.UnsupportedCompressionType)
	case l.config.Idempotent && version < produceWithBatches:
		return 0, fmt.Errorf("enable.idempotence=true needs Kafka 0.11 or later: %w", kerr.UnsupportedVersion)
	}
	return version, nil
}

func (l *link) timeoutMillis() int32 {
	return int32(min(l.config.connection.RequestTimeout.Milliseconds(), math.MaxInt32))
}

func (l *link) codec() int8 { return int8(slices.Index(compressions, l.config.Compression)) }

// sendBatches does not wait for the answer. If it returns an error, the shipments were not answered.
func (l *link) sendBatches(conn *route.Conn, version int16, shipments []shipment) error {
	request := &sarama.ProduceRequest{Version: version, RequiredAcks: sarama.RequiredAcks(l.config.Acks), Timeout: l.timeoutMillis()}
	defer l.encoder.reset()
	for _, s := range shipments {
		request.AddBatch(s.queue().Topic, s.queue().Partition, l.encoder.recordBatch(s, sarama.CompressionCodec(l.codec())))
	}
	err := conn.Produce(request, func(response *sarama.ProduceResponse, err error) {
		if err != nil {
			l.answerAll(shipments, err)
			return
		}
		l.answer(shipments, func(q *queue) outcome {
			block := response.GetBlock(q.Topic, q.Partition)
			if block == nil {
				return withoutOffset(route.ErrLeftOut)
			}
			return outcome{offset: block.Offset, appendTime: block.Timestamp, err: route.Err(block.Err)}
		})
	})
	if err == nil && l.config.Acks == AcksNone {
		l.answerAll(shipments, nil)
	}
	return err
}

// sendMessageSets serves brokers before 0.11, and waits for the answer. It does without sarama,
// which can neither wrap a compressed set for a caller nor write 0.8's kind of lz4.
func (l *link) sendMessageSets(ctx context.Context, conn *route.Conn, version int16, shipments []shipment) error {
	request := &kmsg.ProduceRequest{Version: version, Acks: int16(l.config.Acks), TimeoutMillis: l.timeoutMillis()}
	unencoded := map[*queue]error{}
	for _, s := range shipments {
		q := s.queue()
		set, err := messageSet(s, version, record.Codec(l.codec()))
		if err != nil {
			unencoded[q] = err
			continue
		}
		i := slices.IndexFunc(request.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == q.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.ProduceRequestTopic{Topic: q.Topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: q.Partition, Records: set})
	}
	var response *kmsg.ProduceResponse
	if len(request.Topics) > 0 {
		answer, err := conn.Request(ctx, request)
		if err != nil {
			return err
		}
		response = answer.(*kmsg.ProduceResponse)
	}
	l.answer(shipments, func(q *queue) outcome {
		if err := unencoded[q]; err != nil || l.config.Acks == AcksNone {
			return withoutOffset(err)
		}
		return findOutcome(response, q)
	})
	return nil
}

func findOutcome(response *kmsg.ProduceResponse, q *queue) outcome {
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if topic.Topic != q.Topic || partition.Partition != q.Partition {
				continue
			}
			result := outcome{offset: partition.BaseOffset, err: kerr.ErrorForCode(partition.ErrorCode)}
			if partition.LogAppendTime >= 0 {
				result.appendTime = time.UnixMilli(partition.LogAppendTime)
			}
			return result
		}
	}
	return withoutOffset(route.ErrLeftOut)
}
