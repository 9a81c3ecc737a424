package producer

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/record"
)

// encoder turns shipments into bytes, in memory that it reuses for each request.
type encoder struct {
	codec         record.Codec
	transactional bool
	builder       record.Builder
	headers       []record.Header
	out           []byte
}

// reset frees the bytes of the last request for the next.
func (e *encoder) reset() { e.out = e.out[:0] }

// encode returns a shipment in the format that a version of Produce takes. It is valid until reset.
func (e *encoder) encode(s shipment, version int16) ([]byte, error) {
	e.builder.Reset()
	for entry := range s.entries {
		if len(entry.headers) > 0 && version < produceWithBatches {
			return nil, fmt.Errorf("a record in the batch has headers, which need Kafka 0.11 or later: %w", kerr.UnsupportedForMessageFormat)
		}
		e.headers = e.headers[:0]
		for _, header := range entry.headers {
			e.headers = append(e.headers, record.Header{Key: []byte(header.Key), Value: header.Value})
		}
		e.builder.Add(entry.millis, entry.key, entry.value, e.headers)
	}
	built, err := e.builder.Finish(e.codec)
	if err != nil {
		return nil, err
	}
	if version < produceWithBatches {
		conversion := record.Conversion{MaxBytes: math.MaxInt32, AtLeastOne: true, MaxDecompressed: math.MaxInt32}
		if version >= produceWithTimestamps {
			conversion.Magic = 1
		}
		return record.AppendLegacy(nil, record.Batches(built), conversion)
	}
	switch at := s[0].stamp; {
	case e.transactional:
		built.SetTransactionalProducer(at.producerID, at.epoch, at.sequence)
	case at.set:
		built.SetProducer(at.producerID, at.epoch, at.sequence)
	}
	start := len(e.out)
	e.out = append(e.out, built...)
	return e.out[start:], nil
}
