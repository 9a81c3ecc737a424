// Package kafka holds the vocabulary that every part of Gregor shares: how topics and
// partitions are named, and the hashes that Kafka places things by.
package kafka

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
)

// OffsetsTopic is where coordinators keep committed offsets and group state.
const OffsetsTopic = "__consumer_offsets"

// TransactionsTopic is where coordinators keep the state of each transactional id.
const TransactionsTopic = "__transaction_state"

// IsInternal reports whether a topic is one of those two, which only coordinators write to.
func IsInternal(topic string) bool { return topic == OffsetsTopic || topic == TransactionsTopic }

// BrokerClientID starts the client id with which a broker calls the others, and its id follows. In era 0.8
// that tells brokers, who still speak today's protocol, from clients on the same listener.
const BrokerClientID = "gregor-broker-"

// MetadataDir is where a controller node keeps the quorum's log. Kafka tolerates a directory of this
// name among a broker's partitions, and so no topic may have it.
const MetadataDir = metadataTopic + "-0"

const metadataTopic = "__cluster_metadata"

// maxTopicLength leaves room for "-<partition>" in a 255-byte directory name.
const maxTopicLength = 249

// TopicPartition names one partition of one topic.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// String gives the name of the partition's log directory, such as "haha-0".
func (tp TopicPartition) String() string {
	return tp.Topic + "-" + strconv.Itoa(int(tp.Partition))
}

// Compare orders by topic, then by partition.
func (tp TopicPartition) Compare(other TopicPartition) int {
	return cmp.Or(cmp.Compare(tp.Topic, other.Topic), cmp.Compare(tp.Partition, other.Partition))
}

// Sorted lists the partitions that a map has entries for, in order.
func Sorted[Map ~map[TopicPartition]Value, Value any](entries Map) []TopicPartition {
	return slices.SortedFunc(maps.Keys(entries), TopicPartition.Compare)
}

// ByTopic yields each run of partitions that share a topic, as requests list them.
func ByTopic(partitions []TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var run []int32
		for i, tp := range partitions {
			run = append(run, tp.Partition)
			if i+1 < len(partitions) && partitions[i+1].Topic == tp.Topic {
				continue
			}
			if !yield(tp.Topic, run) {
				return
			}
			run = nil
		}
	}
}

// AppendPartitions undoes ByTopic for one topic.
func AppendPartitions(list []TopicPartition, topic string, partitions []int32) []TopicPartition {
	for _, partition := range partitions {
		list = append(list, TopicPartition{Topic: topic, Partition: partition})
	}
	return list
}

// ValidateTopic applies Kafka's naming rule, which also keeps a name from escaping a
// directory or a znode path.
func ValidateTopic(name string) error {
	switch {
	case name == "":
		return errors.New("topic name is empty")
	case name == "." || name == ".." || name == metadataTopic:
		return fmt.Errorf("topic name cannot be %q", name)
	case len(name) > maxTopicLength:
		return fmt.Errorf("topic name is %d bytes long; the limit is %d", len(name), maxTopicLength)
	}
	for _, r := range name {
		if !legalInTopic(r) {
			return fmt.Errorf("topic name %q contains %q; use ASCII letters, digits, '.', '_' and '-'", name, r)
		}
	}
	return nil
}

// ValidateOffset checks an offset that is to be committed.
func ValidateOffset(tp TopicPartition, offset int64) error {
	if ValidateTopic(tp.Topic) != nil || tp.Partition < 0 || offset < 0 {
		return fmt.Errorf("cannot commit offset %d of %s: no such place can exist", offset, tp)
	}
	return nil
}

func legalInTopic(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
}

// ID identifies a topic or a cluster for life, whatever reuses its name. The zero ID means unknown.
type ID [16]byte

// NewID returns a random ID whose text does not start with '-', so that it never reads as a flag.
func NewID() ID {
	for {
		var id ID
		rand.Read(id[:])
		if id.String()[0] != '-' {
			return id
		}
	}
}

// ParseID reads the form that String writes.
func ParseID(text string) (ID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(ID{}) {
		return ID{}, fmt.Errorf("%q is not an id: want 22 characters of URL-safe base64", text)
	}
	return ID(raw), nil
}

// IsZero reports whether the ID is unknown.
func (id ID) IsZero() bool { return id == ID{} }

// String gives the form found in znodes and files: URL-safe base64 without padding.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// heldSuffix ends the id of a topic that got it while its cluster kept an old release's formats.
const heldSuffix = "held"

// HeldID makes such an id. The same seed gives the same one.
func HeldID(seed []byte) (id ID) {
	sum := sha256.Sum256(seed)
	copy(id[:], sum[:])
	copy(id[len(id)-len(heldSuffix):], heldSuffix)
	id[0] &= 0x7f // Kafka's ids never start with a dash.
	return id
}

// Held reports whether HeldID made the id.
func (id ID) Held() bool { return bytes.HasSuffix(id[:], []byte(heldSuffix)) }
