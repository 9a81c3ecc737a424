package producer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/record"
	"github.com/gregor/gregor/internal/route"
)

// Versions of Produce that added something we use.
const (
	produceWithTimestamps = 2
	produceWithBatches    = 3
	produceWithZstd       = 7
)

var errLeftOut = errors.New("the broker left the partition out of its answer")

// send puts one request on the wire, and sees to it that its batches are answered.
func (l *link) send(ctx context.Context, conn *route.Conn, batches []*batch) {
	version, err := l.produceVersion(conn)
	switch {
	case err != nil:
	case version < produceWithBatches:
		err = l.sendMessageSets(ctx, conn, version, batches)
	default:
		err = l.sendBatches(conn, version, batches)
	}
	if err != nil {
		l.answerAll(batches, err)
	}
}

func (l *link) answerAll(batches []*batch, err error) {
	l.answer(batches, func(*batch) outcome { return outcome{offset: NoOffset, err: err} })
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

// sendBatches does not wait for the answer. If it returns an error, the batches were not answered.
func (l *link) sendBatches(conn *route.Conn, version int16, batches []*batch) error {
	request := &sarama.ProduceRequest{Version: version, RequiredAcks: sarama.RequiredAcks(l.config.Acks), Timeout: l.timeoutMillis()}
	for _, b := range batches {
		request.AddBatch(b.queue.Topic, b.queue.Partition, b.forSarama(sarama.CompressionCodec(l.codec())))
	}
	err := conn.Produce(request, func(response *sarama.ProduceResponse, err error) {
		if err != nil {
			l.answerAll(batches, err)
			return
		}
		l.answer(batches, func(b *batch) outcome {
			block := response.GetBlock(b.queue.Topic, b.queue.Partition)
			if block == nil {
				return failedWith(errLeftOut)
			}
			return outcome{offset: block.Offset, appendTime: block.Timestamp, err: route.Err(block.Err)}
		})
	})
	if err == nil && l.config.Acks == AcksNone {
		l.answerAll(batches, nil)
	}
	return err
}

func (b *batch) forSarama(codec sarama.CompressionCodec) *sarama.RecordBatch {
	encoded := &sarama.RecordBatch{
		Version: 2, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault, PartitionLeaderEpoch: -1,
		FirstTimestamp: time.UnixMilli(b.firstMillis), MaxTimestamp: time.UnixMilli(b.maxMillis),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(b.records) - 1), Records: make([]*sarama.Record, len(b.records)),
	}
	if b.stamp.set {
		encoded.ProducerID, encoded.ProducerEpoch, encoded.FirstSequence = b.stamp.producerID, b.stamp.epoch, b.stamp.sequence
	}
	for i := range b.records {
		encoded.Records[i] = &b.records[i]
	}
	return encoded
}

// sendMessageSets serves brokers before 0.11, and waits for the answer. It does without sarama,
// which can neither wrap a compressed set for a caller nor write 0.8's kind of lz4.
func (l *link) sendMessageSets(ctx context.Context, conn *route.Conn, version int16, batches []*batch) error {
	request := &kmsg.ProduceRequest{Version: version, Acks: int16(l.config.Acks), TimeoutMillis: l.timeoutMillis()}
	outcomes := make(map[*batch]outcome, len(batches))
	for _, b := range batches {
		set, err := b.messageSet(version, record.Codec(l.codec()))
		outcomes[b] = outcome{offset: NoOffset, err: err}
		if err != nil {
			continue
		}
		// Old brokers keep only the last entry of a topic that is listed twice.
		i := slices.IndexFunc(request.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == b.queue.Topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.ProduceRequestTopic{Topic: b.queue.Topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: b.queue.Partition, Records: set})
	}
	var response *kmsg.ProduceResponse
	if len(request.Topics) > 0 {
		answer, err := conn.Request(ctx, request)
		if err != nil {
			return err
		}
		response = answer.(*kmsg.ProduceResponse)
	}
	l.answer(batches, func(b *batch) outcome {
		if outcomes[b].err != nil || l.config.Acks == AcksNone {
			return outcomes[b]
		}
		return findOutcome(response, b.queue)
	})
	return nil
}

func (b *batch) messageSet(version int16, codec record.Codec) ([]byte, error) {
	var builder record.Builder
	for i := range b.records {
		if len(b.records[i].Headers) > 0 {
			return nil, fmt.Errorf("a record in the batch has headers, which need Kafka 0.11 or later: %w", kerr.UnsupportedForMessageFormat)
		}
		builder.Add(b.millisOf(i), b.records[i].Key, b.records[i].Value, nil)
	}
	built, err := builder.Finish(codec)
	if err != nil {
		return nil, err
	}
	conversion := record.Conversion{MaxBytes: math.MaxInt32, AtLeastOne: true, MaxDecompressed: math.MaxInt32}
	if version >= produceWithTimestamps {
		conversion.Magic = 1
	}
	return record.AppendLegacy(nil, built, conversion)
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
	return failedWith(errLeftOut)
}
