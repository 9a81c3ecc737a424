package producer

import (
	"fmt"
	"math"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/record"
)

// encoder puts shipments into sarama's types, in memory that it reuses for each request.
type encoder struct {
	records  []sarama.Record
	pointers []*sarama.Record
}

// recordBatch returns a batch that is valid until reset.
func (e *encoder) recordBatch(s shipment, codec sarama.CompressionCodec) *sarama.RecordBatch {
	start := len(e.records)
	first := s[0].records[0].millis
	latest := first
	for entry := range s.entries {
		latest = max(latest, entry.millis)
		encoded := sarama.Record{
			Key: entry.key, Value: entry.value,
			OffsetDelta: int64(len(e.records) - start), TimestampDelta: time.Duration(entry.millis-first) * time.Millisecond,
		}
		for _, header := range entry.headers {
			encoded.Headers = append(encoded.Headers, &sarama.RecordHeader{Key: append([]byte{}, header.Key...), Value: header.Value})
		}
		e.records = append(e.records, encoded)
	}
	for i := start; i < len(e.records); i++ {
		e.pointers = append(e.pointers, &e.records[i])
	}
	batch := &sarama.RecordBatch{
		Version: 2, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault, PartitionLeaderEpoch: -1,
		FirstTimestamp: time.UnixMilli(first), MaxTimestamp: time.UnixMilli(latest),
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		LastOffsetDelta: int32(len(e.records) - start - 1), Records: e.pointers[start:],
	}
	if at := s[0].stamp; at.set {
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = at.producerID, at.epoch, at.sequence
	}
	return batch
}

func (e *encoder) reset() {
	clear(e.records)
	clear(e.pointers)
	e.records, e.pointers = e.records[:0], e.pointers[:0]
}

// messageSet encodes a shipment for a broker before 0.11.
func messageSet(s shipment, version int16, codec record.Codec) ([]byte, error) {
	var builder record.Builder
	for entry := range s.entries {
		if len(entry.headers) > 0 {
			return nil, fmt.Errorf("a record in the batch has headers, which need Kafka 0.11 or later: %w", kerr.UnsupportedForMessageFormat)
		}
		builder.Add(entry.millis, entry.key, entry.value, nil)
	}
	built, err := builder.Finish(codec)
	if err != nil {
		return nil, err
	}
	conversion := record.Conversion{MaxBytes: math.MaxInt32, AtLeastOne: true, MaxDecompressed: math.MaxInt32}
	if version >= produceWithTimestamps {
		conversion.Magic = 1
	}
	return record.AppendLegacy(nil, record.Batches(built), conversion)
}
