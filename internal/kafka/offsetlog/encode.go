package offsetlog

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// ErrTooLong refuses an entry with a name or metadata that the format cannot hold.
var ErrTooLong = errors.New("a string is longer than 32,767 bytes")

// Format says what the records of a log may be.
type Format struct {
	// Release is the oldest Kafka that must be able to read them.
	Release kafka.Release
	// TrailingID has an offset's topic id follow its value.
	TrailingID bool
}

// Holds reports whether an entry can be stored at all. Kafka 0.8 has no records of groups.
func (f Format) Holds(e Entry) bool { return e.Key.Kind == KindOffset || !f.before(0, 9) }

func (f Format) before(numbers ...int) bool {
	var release kafka.Release
	copy(release[:], numbers)
	return f.Release.Before(release)
}

// Encode gives the record's key and value. A tombstone's value is nil.
func (f Format) Encode(e Entry) (key, value []byte, err error) {
	if e.Group != nil && len(e.Group.Members) == 0 && f.before(0, 10, 1) { // Until then, an empty group was removed.
		e.Group = nil
	}
	key = f.encodeKey(e.Key)
	switch {
	case e.Offset != nil:
		value = f.encodeOffset(e.Offset)
	case e.Group != nil:
		value = f.encodeGroup(e.Group)
	}
	if key == nil || value == nil && !e.IsTombstone() {
		return nil, nil, ErrTooLong
	}
	return key, value, nil
}

func (f Format) encodeKey(k Key) []byte {
	if k.Kind == KindGroup {
		return (&kmsg.GroupMetadataKey{Version: groupKeyVersion, Group: k.Group}).AppendTo(nil)
	}
	const fixedBytes = 2 + 2 + 2 + 4
	key := kmsg.OffsetCommitKey{Version: offsetKeyVersion, Group: k.Group, Topic: k.Partition.Topic, Partition: k.Partition.Partition}
	if f.before(0, 9) {
		key.Version = 0
	}
	return key.AppendTo(make([]byte, 0, fixedBytes+len(key.Group)+len(key.Topic)))
}

// CompactionKey gives both versions of an offset's key the same bytes. Otherwise an offset that
// Kafka 0.8 wrote would come back once a later tombstone is gone.
func CompactionKey(key []byte) []byte {
	if len(key) >= 2 && key[0] == 0 && key[1] == 0 {
		key = slices.Clone(key)
		key[1] = offsetKeyVersion
	}
	return key
}

func (f Format) encodeOffset(o *Offset) []byte {
	value := kmsg.OffsetCommitValue{
		Version: valueVersion, Offset: o.Offset, LeaderEpoch: o.LeaderEpoch, Metadata: o.Metadata,
		CommitTimestamp: toMillis(o.CommitTime),
	}
	switch {
	case !o.ExpireTime.IsZero() && !f.before(0, 9):
		value.Version, value.ExpireTimestamp = expiringOffsetVersion, toMillis(o.ExpireTime)
	case f.before(2, 1): // Those releases count version 0's retention from the commit.
		value.Version = 0
	}
	data := value.AppendTo(make([]byte, 0, offsetValueSize(value.Version, o.Metadata)))
	if data != nil && f.TrailingID && !o.TopicID.IsZero() {
		return append(data, o.TopicID[:]...)
	}
	return data
}

// offsetValueSize holds up to valueVersion.
func offsetValueSize(version int16, metadata string) int {
	size := 2 + 8 + 2 + len(metadata) + 8
	switch version {
	case expiringOffsetVersion:
		return size + 8
	case valueVersion:
		return size + 4
	}
	return size
}

func (f Format) encodeGroup(g *Group) []byte {
	value := kmsg.GroupMetadataValue{
		Version: valueVersion, ProtocolType: g.ProtocolType, Generation: g.Generation,
		Protocol: orNull(g.Protocol), Leader: orNull(g.Leader), CurrentStateTimestamp: toMillis(g.StateTime),
	}
	switch {
	case f.before(0, 10, 1):
		value.Version = 0
	case f.before(2, 1):
		value.Version = 1
	case f.before(2, 3):
		value.Version = 2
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
