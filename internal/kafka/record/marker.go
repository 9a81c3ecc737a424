package record

import "encoding/binary"

// Marker ends a producer's transaction in one partition. It is stored as a control batch of one record:
//
//	key: version 2 | type 2        value: version 2 | coordinator epoch 4
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	CoordinatorEpoch int32
	Commit           bool
}

// MarkerSize is the size of every marker's batch.
const MarkerSize = BatchHeaderSize + 7 + markerKeySize + markerValueSize

const (
	abortType, commitType          = 0, 1
	markerKeySize, markerValueSize = 4, 6
)

// Batch returns the marker's control batch, at offset 0.
func (m Marker) Batch(timestampMs int64) Batch {
	key, value := make([]byte, markerKeySize), make([]byte, markerValueSize)
	if m.Commit {
		binary.BigEndian.PutUint16(key[2:], commitType)
	}
	binary.BigEndian.PutUint32(value[2:], uint32(m.CoordinatorEpoch))
	var builder Builder
	builder.Add(timestampMs, key, value, nil)
	builder.header()
	batch := Batch(builder.plain)
	batch.setProducer(m.ProducerID, m.ProducerEpoch, -1, transactionalBit|controlBit)
	return batch
}

// IsMarker reports whether the batch ends a transaction. A control batch that compaction has emptied does not.
func (b Batch) IsMarker() bool { return b.Control() && b.Transactional() && b.Count() > 0 }

// Marker decodes a whole batch for which IsMarker holds.
func (b Batch) Marker() (Marker, error) {
	const largest = 1 << 10
	for r, err := range b.Records(largest) {
		if err != nil {
			return Marker{}, err
		}
		if !b.IsMarker() || len(r.Key) < markerKeySize || len(r.Value) < markerValueSize {
			break
		}
		kind := binary.BigEndian.Uint16(r.Key[2:])
		if kind != abortType && kind != commitType {
			break
		}
		return Marker{
			ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(),
			CoordinatorEpoch: int32(binary.BigEndian.Uint32(r.Value[2:])), Commit: kind == commitType,
		}, nil
	}
	return Marker{}, corrupt("the batch at offset %d is not a transaction marker", b.BaseOffset())
}
