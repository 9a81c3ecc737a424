package producer

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Versions of Produce that added something we use.
const (
	produceWithTimestamps = 2
	produceWithBatches    = 3
	produceWithZstd       = 7
)

// send puts one request on the wire, and sees to it that its shipments are answered.
func (w *sender) send(conn *route.Conn, shipments []shipment) {
	version, err := w.produceVersion(conn)
	if err != nil {
		w.answerAll(shipments, err)
		return
	}
	request, unsent := w.encode(shipments, version)
	sent := time.Now()
	answer := func(response *kmsg.ProduceResponse, err error) {
		outcomes := outcomesOf(response)
		w.answer(shipments, sent, func(q *queue) outcome {
			if failure := cmp.Or(unsent[q], err); failure != nil || w.config.Acks == AcksNone {
				return withoutOffset(failure)
			}
			if result, answered := outcomes[q.TopicPartition]; answered {
				return result
			}
			return withoutOffset(route.ErrLeftOut)
		})
	}
	if len(request.Topics) > 0 {
		err = conn.Produce(request, answer)
	}
	if len(request.Topics) == 0 || err != nil || w.config.Acks == AcksNone {
		answer(&kmsg.ProduceResponse{}, err)
	}
}

// encode makes a request of the shipments that the version can carry, and says why of the others.
func (w *sender) encode(shipments []shipment, version int16) (request *kmsg.ProduceRequest, unsent map[*queue]error) {
	timeout := int32(min(w.config.connection.RequestTimeout.Milliseconds(), math.MaxInt32))
	request, unsent = &kmsg.ProduceRequest{Version: version, Acks: int16(w.config.Acks), TimeoutMillis: timeout}, map[*queue]error{}
	if w.transaction != nil {
		request.TransactionID = &w.config.TransactionalID
	}
	places := map[string]int{}
	w.encoder.reset()
	for _, s := range shipments {
		q := s.queue()
		records, err := w.encoder.encode(s, version)
		if s[0].stamp.set && version < produceWithBatches {
			err = errOldForIdempotence
		}
		if err != nil {
			unsent[q] = err
			continue
		}
		place, listed := places[q.Topic]
		if !listed {
			place = len(request.Topics)
			places[q.Topic] = place
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: q.Topic})
		}
		topic := &request.Topics[place]
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: q.Partition, Records: records})
	}
	return request, unsent
}

var errOldFormat = fmt.Errorf("headers and idempotence need the topic's message.format.version to be 0.11 or later: %w", kerr.UnsupportedForMessageFormat)

func outcomesOf(response *kmsg.ProduceResponse) map[kafka.TopicPartition]outcome {
	outcomes := map[kafka.TopicPartition]outcome{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			result := outcome{offset: partition.BaseOffset, err: kerr.ErrorForCode(partition.ErrorCode)}
			if partition.ErrorCode == kerr.UnsupportedForMessageFormat.Code {
				result.err = errOldFormat
			}
			if partition.LogAppendTime >= 0 {
				result.appendTime = time.UnixMilli(partition.LogAppendTime)
			}
			outcomes[kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = result
		}
	}
	return outcomes
}

func (w *sender) answerAll(shipments []shipment, err error) {
	w.answer(shipments, time.Now(), func(*queue) outcome { return withoutOffset(err) })
}

func (w *sender) produceVersion(conn *route.Conn) (int16, error) {
	version, err := conn.Version(kmsg.Produce, 0, produceWithZstd)
	switch {
	case err != nil:
		return 0, err
	case w.config.Compression == Zstd && version < produceWithZstd:
		return 0, fmt.Errorf("compression.type=zstd needs Kafka 2.1 or later: %w", kerr.UnsupportedCompressionType)
	}
	return version, nil
}
