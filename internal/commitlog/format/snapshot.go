package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// SnapshotEntry is a batch of an idempotent producer. The fields are in the file's order.
// Kafka writes only each producer's last batch, and reads the last of several.
// An entry whose LastOffset is -1 has no batch: a marker was the last word of that epoch.
type SnapshotEntry struct {
	ProducerID       int64
	Epoch            int16
	LastSequence     int32
	LastOffset       int64
	OffsetDelta      int32
	Timestamp        int64
	CoordinatorEpoch int32 // -1 unless the producer has ended a transaction
	TxnFirstOffset   int64 // -1 unless it has one open
}

// InTransaction reports whether the producer has one open.
func (e SnapshotEntry) InTransaction() bool { return e.TxnFirstOffset >= 0 }

// snapshotHeader is followed by the entries. The CRC-32C covers all from Count on.
type snapshotHeader struct {
	Version int16
	CRC     uint32
	Count   int32
}

const (
	snapshotVersion = 1
	snapshotCRCAt   = 2
	snapshotCountAt = 6
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// EncodeSnapshot returns the contents of a .snapshot file.
func EncodeSnapshot(entries []SnapshotEntry) ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, snapshotHeader{Version: snapshotVersion, Count: int32(len(entries))})
	if err != nil {
		return nil, err
	}
	if data, err = binary.Append(data, binary.BigEndian, entries); err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(data[snapshotCRCAt:], crc32.Checksum(data[snapshotCountAt:], castagnoli))
	return data, nil
}

// DecodeSnapshot undoes EncodeSnapshot.
func DecodeSnapshot(data []byte) ([]SnapshotEntry, error) {
	var header snapshotHeader
	headerSize, err := binary.Decode(data, binary.BigEndian, &header)
	switch {
	case err != nil:
		return nil, errors.New("the snapshot is cut short")
	case header.Version != snapshotVersion:
		return nil, fmt.Errorf("unknown snapshot version %d", header.Version)
	case header.CRC != crc32.Checksum(data[snapshotCountAt:], castagnoli):
		return nil, errors.New("the snapshot's CRC does not match")
	case int(header.Count)*binary.Size(SnapshotEntry{}) != len(data)-headerSize:
		return nil, fmt.Errorf("the snapshot does not hold the %d entries that it announces", header.Count)
	}
	entries := make([]SnapshotEntry, header.Count)
	_, err = binary.Decode(data[headerSize:], binary.BigEndian, entries)
	return entries, err
}
