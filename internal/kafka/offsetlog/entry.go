// Package offsetlog reads and writes the records of __consumer_offsets, in Kafka's format.
//
// Keys and values each begin with an int16 version. The key's version says what the record is:
//
//	key 0, 1  group, topic, partition   value 0-4: a committed offset
//	key 2     group                     value 0-4: the group's generation and members
//
// A null value is a tombstone. Every version that Kafka wrote from 0.8.2 to 3.9 is read, and
// any of those releases can be written for.
package offsetlog

import (
	"errors"
	"time"

	"github.com/gregor/gregor/internal/kafka"
)

// ErrUnknownVersion marks a record that is not damaged but of a later Kafka, such as those of
// its server-side assignment protocol.
var ErrUnknownVersion = errors.New("unknown version")

// Kind tells the two sorts of record apart.
type Kind int8

const (
	// KindOffset is a committed offset, or its removal.
	KindOffset Kind = iota
	// KindGroup is a group's membership, or its removal.
	KindGroup
)

// Key is what compaction keeps the latest record of.
type Key struct {
	Kind  Kind
	Group string
	// Partition is set for KindOffset only.
	Partition kafka.TopicPartition
}

// Entry is one record. The value that matches the key's kind is set, or neither in a tombstone.
type Entry struct {
	Key    Key
	Offset *Offset
	Group  *Group
}

// NoLeaderEpoch stands where a commit named no leader epoch.
const NoLeaderEpoch = -1

// Offset is a group's position in one partition.
type Offset struct {
	// Offset is that of the next record to read.
	Offset      int64
	LeaderEpoch int32
	Metadata    string
	CommitTime  time.Time
	// ExpireTime is zero unless an old client chose its own retention. Such an offset is
	// stored in a format that has no leader epoch.
	ExpireTime time.Time
	// TopicID, unless zero, is the topic that the offset was committed in. Kafka's value has no
	// room for it, so it is kept in the record's TopicIDHeader, which Kafka passes over. Where
	// the log has no headers, it follows the value's last field.
	TopicID kafka.ID
}

// TopicIDHeader holds the 16 bytes of Offset.TopicID.
const TopicIDHeader = "gregor.topic.id"

// Group is one generation of a group. An empty group has no protocol, leader or members.
type Group struct {
	ProtocolType string
	Protocol     string
	Leader       string
	Generation   int32
	// StateTime is when the group became stable or empty; it is zero before Kafka 2.1.
	StateTime time.Time
	Members   []Member
}

// Member is one member of a stored generation.
type Member struct {
	ID string
	// InstanceID is empty unless the member is static.
	InstanceID       string
	ClientID         string
	ClientHost       string
	RebalanceTimeout time.Duration
	SessionTimeout   time.Duration
	// Subscription and Assignment are in the format of the group's protocol type.
	Subscription []byte
	Assignment   []byte
}

// OffsetEntry commits an offset or, given nil, removes it.
func OffsetEntry(group string, partition kafka.TopicPartition, offset *Offset) Entry {
	return Entry{Key: Key{Kind: KindOffset, Group: group, Partition: partition}, Offset: offset}
}

// GroupEntry stores a group's membership or, given nil, removes it.
func GroupEntry(group string, value *Group) Entry {
	return Entry{Key: Key{Kind: KindGroup, Group: group}, Group: value}
}

// IsTombstone reports whether the entry removes its key.
func (e Entry) IsTombstone() bool { return e.Offset == nil && e.Group == nil }
