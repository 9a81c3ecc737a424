package offsetlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

const (
	offsetKeyVersion = 1 // Kafka 0.8 has the same fields under version 0.
	groupKeyVersion  = 2

	// valueVersion is the last before flexible fields, which Kafka 3.9 reads but does not write.
	valueVersion = 3
	// expiringOffsetVersion is the only one with an expiry time.
	expiringOffsetVersion = 1
	newestValueVersion    = 4

	noTimestamp = -1
)

// Decode reads one record. The entry shares no memory with its arguments. When only the value
// is at fault, the entry that comes with the error still has its key.
func Decode(key, value []byte) (Entry, error) {
	var entry Entry
	var err error
	if entry.Key, err = decodeKey(key); err != nil {
		return Entry{}, fmt.Errorf("key of an offsets record: %w", err)
	}
	switch {
	case value == nil:
	case entry.Key.Kind == KindOffset:
		entry.Offset, err = decodeOffset(value)
	default:
		entry.Group, err = decodeGroup(value)
	}
	if err != nil {
		return entry, fmt.Errorf("value of offsets record %s: %w", entry.Key, err)
	}
	return entry, nil
}

func readVersion(data []byte, newest int16) (int16, error) {
	if len(data) < 2 {
		return 0, errors.New("too short to hold a version")
	}
	version := int16(binary.BigEndian.Uint16(data))
	if version < 0 || version > newest {
		return 0, fmt.Errorf("%w %d", ErrUnknownVersion, version)
	}
	return version, nil
}

func decodeKey(data []byte) (Key, error) {
	version, err := readVersion(data, groupKeyVersion)
	if err != nil {
		return Key{}, err
	}
	if version == groupKeyVersion {
		var key kmsg.GroupMetadataKey
		err := key.ReadFrom(data)
		return Key{Kind: KindGroup, Group: key.Group}, err
	}
	var key kmsg.OffsetCommitKey
	err = key.ReadFrom(data)
	return Key{Kind: KindOffset, Group: key.Group, Partition: kafka.TopicPartition{Topic: key.Topic, Partition: key.Partition}}, err
}

func decodeOffset(data []byte) (*Offset, error) {
	if _, err := readVersion(data, newestValueVersion); err != nil {
		return nil, err
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(withoutNullMetadata(data)); err != nil {
		return nil, err
	}
	offset := &Offset{
		Offset: value.Offset, LeaderEpoch: NoLeaderEpoch, Metadata: value.Metadata,
		CommitTime: fromMillis(value.CommitTimestamp),
	}
	if value.Version == expiringOffsetVersion {
		offset.ExpireTime = fromMillis(value.ExpireTimestamp)
	}
	if value.Version >= 3 {
		offset.LeaderEpoch = value.LeaderEpoch
	}
	if size := offsetValueSize(value.Version, value.Metadata); value.Version <= valueVersion && len(data) == size+len(offset.TopicID) {
		copy(offset.TopicID[:], data[size:])
	}
	return offset, nil
}

// withoutNullMetadata turns the null string that a version 0 value may hold into an empty one.
func withoutNullMetadata(value []byte) []byte {
	const lengthAt = 2 + 8 // After the version and the offset.
	if len(value) < lengthAt+2 || binary.BigEndian.Uint16(value) != 0 || int16(binary.BigEndian.Uint16(value[lengthAt:])) != -1 {
		return value
	}
	value = bytes.Clone(value)
	binary.BigEndian.PutUint16(value[lengthAt:], 0)
	return value
}

func decodeGroup(data []byte) (*Group, error) {
	if _, err := readVersion(data, newestValueVersion); err != nil {
		return nil, err
	}
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(data); err != nil {
		return nil, err
	}
	group := &Group{
		ProtocolType: value.ProtocolType, Generation: value.Generation,
		Protocol: orEmpty(value.Protocol), Leader: orEmpty(value.Leader),
	}
	if value.Version >= 2 {
		group.StateTime = fromMillis(value.CurrentStateTimestamp)
	}
	for _, member := range value.Members {
		if value.Version == 0 { // One timeout served for both until Kafka 0.10.1.
			member.RebalanceTimeoutMillis = member.SessionTimeoutMillis
		}
		group.Members = append(group.Members, Member{
			ID: member.MemberID, InstanceID: orEmpty(member.InstanceID),
			ClientID: member.ClientID, ClientHost: member.ClientHost,
			RebalanceTimeout: time.Duration(member.RebalanceTimeoutMillis) * time.Millisecond,
			SessionTimeout:   time.Duration(member.SessionTimeoutMillis) * time.Millisecond,
			Subscription:     append([]byte(nil), member.Subscription...),
			Assignment:       append([]byte(nil), member.Assignment...),
		})
	}
	return group, nil
}

func fromMillis(millis int64) time.Time {
	if millis == noTimestamp {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return noTimestamp
	}
	return t.UnixMilli()
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
