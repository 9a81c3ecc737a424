// Package control holds the controller's messages to brokers, and their form on the wire.
//
// They are Kafka's requests. What Kafka has no field for rides in tagged fields, which a
// reader that does not know them skips.
package control

import (
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

const (
	// LeaderDeleted, as a partition's leader in UpdateMetadata, removes its topic.
	LeaderDeleted = -2
	// EpochDeleting, as the leader epoch of a Stop, says that the topic is being deleted.
	EpochDeleting = -2
)

// Our tagged fields are numbered far above Kafka's.
const (
	tagFull uint32 = 10_000 + iota
	tagUncleanEpoch
	tagLastEpoch
	tagEndOffset
	tagTopicID
	tagSequence
	tagLosses
	tagGiveUpDamage
	tagDamaged
	tagElsewhereBefore
	tagKeepBefore
	// TagLastChecksum, in a partition of a follower's Fetch, is the CRC of its last batch.
	TagLastChecksum
	// TagTopicMark, there too, is part of the topic's id, which Fetch has only from version 13.
	TagTopicMark
	// TagReplicatedTo, in a partition of the response, is an offset that every replica has reached.
	TagReplicatedTo
	// TagEpochs, there too, says where leader epochs start among messages, which carry none.
	TagEpochs
	// TagSerial, in a marker of WriteTxnMarkers, rises with each transaction that a coordinator ends.
	TagSerial
	// TagLeaderEpoch, in a topic of that marker, is the epoch of the leader that it is meant for.
	TagLeaderEpoch
	// TagCoordinatorEpoch, in a transaction of AddPartitionsToTxn, is the least that may vouch for it.
	TagCoordinatorEpoch
	tagResumeAt
	// TagSynced, in a transaction of AddPartitionsToTxn, says that one of its partitions syncs every write.
	TagSynced
)

// Message is a LeaderAndISR, a StopReplica or an UpdateMetadata.
type Message interface {
	// Addressed gives the header.
	Addressed() Header
	// Request gives the wire form, with its version set.
	Request() kmsg.Request
	// Results reads the response. The error is that of the message as a whole.
	Results(kmsg.Response) ([]Result, error)
}

// Header lets a broker refuse a former controller, and what was meant for its own former self.
type Header struct {
	ControllerID, ControllerEpoch int32
	BrokerEpoch                   int64
	// Sequence rises with each message of a controller's term. A copy that was given up on can
	// arrive after later messages, and must not undo them.
	Sequence int64
}

// Precedes reports whether a message was sent before another.
func (h Header) Precedes(other Header) bool {
	return cmp.Or(cmp.Compare(h.ControllerEpoch, other.ControllerEpoch), cmp.Compare(h.Sequence, other.Sequence)) < 0
}

func readHeader(controllerID, controllerEpoch int32, brokerEpoch int64, tags *kmsg.Tags) Header {
	return Header{controllerID, controllerEpoch, brokerEpoch, ReadTag(tags, tagSequence, 0)}
}

// Addressed implements Message for those that embed a Header.
func (h Header) Addressed() Header { return h }

// Partition is all that the controller says about one partition.
type Partition struct {
	kafka.TopicPartition
	TopicID                             kafka.ID
	State                               zkmeta.PartitionState
	Replicas, Adding, Removing, Offline []int32
	// IsNew allows the recipient to start an empty log. Without it, a broker that has no log has
	// lost it, and must answer kerr.LogDirNotFound.
	IsNew bool
	// GiveUpDamage is the operator's word that damage of which no replica has a good copy may be set aside.
	GiveUpDamage bool
}

// Result is a broker's answer about one partition.
type Result struct {
	kafka.TopicPartition
	Err error
	// LastEpoch and EndOffset describe the broker's log. They matter only while there is no leader.
	LastEpoch int32
	EndOffset int64
	// Damaged says that part of the log cannot be read, so that another replica had better lead.
	Damaged bool
	// ElsewhereBefore goes with kerr.LogDirNotFound. If the topic was made before this transaction of
	// ZooKeeper, the broker's log may be on a disk that is not mounted.
	ElsewhereBefore int64
}

var errWrongResponse = errors.New("the response is not of the request's type")

// Code gives the protocol's number for an error.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if known, found := errors.AsType[*kerr.Error](err); found {
		return known.Code
	}
	return kerr.UnknownServerError.Code
}

// SetTag sets one of our tagged fields.
func SetTag(tags *kmsg.Tags, key uint32, value int64) { tags.Set(key, binary.AppendVarint(nil, value)) }

// ReadTag undoes SetTag.
func ReadTag(tags *kmsg.Tags, key uint32, absent int64) int64 {
	found := absent
	tags.Each(func(k uint32, data []byte) {
		if value, size := binary.Varint(data); k == key && size > 0 {
			found = value
		}
	})
	return found
}

// ReadEpochs gives what TagEpochs holds, if it is there.
func ReadEpochs(tags *kmsg.Tags) (epochs []format.EpochStart, err error) {
	tags.Each(func(key uint32, data []byte) {
		if key == TagEpochs {
			epochs, err = format.DecodeEpochs(data)
		}
	})
	return epochs, err
}

// SetFlag sets a tagged field to 1, or leaves it out.
func SetFlag(tags *kmsg.Tags, key uint32, set bool) {
	if set {
		SetTag(tags, key, 1)
	}
}

const lossSize = 4 + 4 + 1

func setLosses(tags *kmsg.Tags, losses []zkmeta.Loss) {
	var data []byte
	for _, loss := range losses {
		data = kbin.AppendBool(kbin.AppendInt32(kbin.AppendInt32(data, loss.Broker), loss.ReplacedIn), loss.Refilled)
	}
	if data != nil {
		tags.Set(tagLosses, data)
	}
}

func readLosses(tags *kmsg.Tags) (losses []zkmeta.Loss) {
	tags.Each(func(key uint32, data []byte) {
		for r := (kbin.Reader{Src: data}); key == tagLosses && len(r.Src) >= lossSize; {
			losses = append(losses, zkmeta.Loss{Broker: r.Int32(), ReplacedIn: r.Int32(), Refilled: r.Bool()})
		}
	})
	return losses
}
