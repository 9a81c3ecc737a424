package format

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
)

// A checkpoint file is text: the version, 0; the number of entries; then an entry a line.
func checkpointHeader(entries int) []byte { return fmt.Appendf(nil, "0\n%d\n", entries) }

func decodeCheckpoint(data []byte, accept func(fields []string) bool) error {
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	if len(lines) < 2 || strings.TrimSpace(lines[0]) != "0" {
		return errors.New("want version 0 and a count on the first two lines")
	}
	if count := strings.TrimSpace(lines[1]); count != strconv.Itoa(len(lines)-2) {
		return fmt.Errorf("it announces %.20q entries and holds %d", count, len(lines)-2)
	}
	for i, line := range lines[2:] {
		if !accept(strings.Fields(line)) {
			return fmt.Errorf("line %d is malformed: %.100q", i+3, line)
		}
	}
	return nil
}

// Offsets is the contents of a checkpoint file at the top of a log directory.
type Offsets map[kafka.TopicPartition]int64

// Encode gives lines of topic, partition and offset.
func (o Offsets) Encode() []byte {
	data := checkpointHeader(len(o))
	for _, tp := range kafka.Sorted(o) {
		data = fmt.Appendf(data, "%s %d %d\n", tp.Topic, tp.Partition, o[tp])
	}
	return data
}

// DecodeOffsets undoes Offsets.Encode.
func DecodeOffsets(data []byte) (Offsets, error) {
	offsets := Offsets{}
	err := decodeCheckpoint(data, func(fields []string) bool {
		if len(fields) != 3 {
			return false
		}
		partition, partitionErr := strconv.ParseUint(fields[1], 10, 31)
		offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
		offsets[kafka.TopicPartition{Topic: fields[0], Partition: int32(partition)}] = max(offset, 0)
		return partitionErr == nil && offsetErr == nil
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// EpochStart is the first offset of a leader epoch.
type EpochStart struct {
	Epoch  int32
	Offset int64
}

// EncodeEpochs returns the contents of a leader-epoch-checkpoint file.
func EncodeEpochs(epochs []EpochStart) []byte {
	data := checkpointHeader(len(epochs))
	for _, start := range epochs {
		data = fmt.Appendf(data, "%d %d\n", start.Epoch, start.Offset)
	}
	return data
}

// DecodeEpochs undoes EncodeEpochs. Epochs must rise, and offsets must not fall.
func DecodeEpochs(data []byte) ([]EpochStart, error) {
	var epochs []EpochStart
	err := decodeCheckpoint(data, func(fields []string) bool {
		if len(fields) != 2 {
			return false
		}
		epoch, epochErr := strconv.ParseUint(fields[0], 10, 31)
		offset, offsetErr := strconv.ParseUint(fields[1], 10, 63)
		start, last := EpochStart{int32(epoch), int64(offset)}, len(epochs)-1
		epochs = append(epochs, start)
		return epochErr == nil && offsetErr == nil &&
			(last < 0 || start.Epoch > epochs[last].Epoch && start.Offset >= epochs[last].Offset)
	})
	if err != nil {
		return nil, err
	}
	return epochs, nil
}

// EncodeCopy gives a copy of a file that shows whether it is sound: a line with the version, 1,
// and the CRC-32 of the rest.
func EncodeCopy(data []byte) []byte {
	return fmt.Appendf(nil, "1 %08x\n%s", crc32.ChecksumIEEE(data), data)
}

// DecodeCopy undoes EncodeCopy.
func DecodeCopy(stored []byte) (data []byte, sound bool) {
	_, data, _ = bytes.Cut(stored, []byte("\n"))
	return data, bytes.Equal(stored, EncodeCopy(data))
}
