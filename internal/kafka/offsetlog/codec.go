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
	offsetKeyVersion = 1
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

// ErrTooLong refuses an entry with a name or metadata that the format cannot hold.
var ErrTooLong = errors.New("a string is longer than 32,767 bytes")

// Encode gives the record's key and value. A tombstone's value is nil.
func (e Entry) Encode() (key, value []byte, err error) {
	key = e.Key.encode()
	switch {
	case e.Offset != nil:
		value = e.Offset.encode()
	case e.Group != nil:
		value = e.Group.encode()
	}
	if key == nil || value == nil && !e.IsTombstone() {
		return nil, nil, ErrTooLong
	}
	return key, value, nil
}

func (k Key) encode() []byte {
	if k.Kind == KindGroup {
		return (&kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: k.Group}).AppendTo(nil)
	}
	const fixedBytes = 2 + 2 + 2 + 4
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: k.Group, Topic: k.Partition.Topic, Partition: k.Partition.Partition}
	return key.AppendTo(make([]byte, 0, fixedBytes+len(key.Group)+len(key.Topic)))
}

func (o *Offset) encode() []byte {
	value := kmsg.OffsetCommitValue{
		Version: valueVersion, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		CommitTimestamp: toMillis(o.CommitTime),
	}
	if !o.ExpireTime.IsZero() {
		value.Version, value.ExpireTimestamp = expiringOffsetVersion, toMillis(o.ExpireTime)
	}
	const mostFixedBytes = 2 + 8 + 2 + 8 + 8
	return value.AppendTo(make([]byte, 0, mostFixedBytes+len(o.Metadata)))
}

func (g *Group) encode() []byte {
	value := kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: g.ProtocolType, Generation: g.Generation,
		Protocol: orNull(g.Protocol), Leader: orNull(g.Leader), CurrentStateTimestamp: toMillis(g.StateTime),
	}
	for _, member := range g.Members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID: member.ID, InstanceID: orNull(member.InstanceID),
			ClientID: member.ClientID, ClientHost: member.ClientHost,
			RebalanceTimeoutMillis: int32(member.RebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(member.SessionTimeout.Milliseconds()),
			Subscription:           member.Subscription, Assignment: member.Assignment,
		})
	}
	return value.AppendTo(nil)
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
