// Package txnlog reads and writes the records of __transaction_state, in Kafka's format.
//
// Keys and values each begin with an int16 version. The key, of version 0, is a transactional id. The
// value is all that is known of that id; null is a tombstone. Versions 0 and 1 are read, and 0 is
// written, as every Kafka with ZooKeeper does.
package txnlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// MaxIDBytes is the longest transactional id that a key holds.
const MaxIDBytes = math.MaxInt16

const newestKeyVersion, newestValueVersion = 0, 1

// State is where an id's latest transaction stands. It prints as clients spell it.
type State = kmsg.TransactionState

// A transaction goes from Ongoing through one of the Prepare states to the matching Complete state.
const (
	// Empty has had no transaction since its producer began.
	Empty = kmsg.TransactionStateEmpty
	// Ongoing takes more partitions, and records in those that it has.
	Ongoing = kmsg.TransactionStateOngoing
	// PrepareCommit and PrepareAbort are decided for good. Their partitions may still lack markers.
	PrepareCommit, PrepareAbort = kmsg.TransactionStatePrepareCommit, kmsg.TransactionStatePrepareAbort
	// CompleteCommit and CompleteAbort have a marker in every partition.
	CompleteCommit, CompleteAbort = kmsg.TransactionStateCompleteCommit, kmsg.TransactionStateCompleteAbort
)

// Producer is one holder of a transactional id. A higher epoch fences a lower one.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer stands where a request or an id has none yet.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Transaction is the value of a record.
type Transaction struct {
	Producer Producer
	Timeout  time.Duration
	State    State
	// Partitions is sorted, and has no repeats.
	Partitions []kafka.TopicPartition
	// Started is zero until the producer has begun a transaction.
	Started, Updated time.Time
}

// Encode gives a record's key and value. Without a transaction it is a tombstone.
func Encode(id string, t *Transaction) (key, value []byte, err error) {
	if key = (&kmsg.TxnMetadataKey{TransactionalID: id}).AppendTo(nil); key == nil {
		return nil, nil, fmt.Errorf("a transactional id of %d bytes is longer than %d", len(id), MaxIDBytes)
	}
	if t == nil {
		return key, nil, nil
	}
	stored := kmsg.TxnMetadataValue{
		ProducerID: t.Producer.ID, ProducerEpoch: t.Producer.Epoch, TimeoutMillis: int32(t.Timeout.Milliseconds()), State: t.State,
		StartTimestamp: t.StartMillis(), LastUpdateTimestamp: t.Updated.UnixMilli(),
	}
	if t.State != Empty { // Kafka reads a null list in no other state.
		stored.Topics = []kmsg.TxnMetadataValueTopic{}
	}
	for topic, partitions := range kafka.ByTopic(t.Partitions) {
		stored.Topics = append(stored.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: partitions})
	}
	return key, stored.AppendTo(nil), nil
}

// StartMillis is Started as Kafka gives it: -1 for none.
func (t *Transaction) StartMillis() int64 {
	if t.Started.IsZero() {
		return -1
	}
	return t.Started.UnixMilli()
}

// Decode reads one record, and gives no transaction for a tombstone. The results share no memory with
// the arguments. When only the value is at fault, the id comes with the error.
func Decode(key, value []byte) (id string, t *Transaction, err error) {
	var stored kmsg.TxnMetadataKey
	if err = checkVersion(key, newestKeyVersion); err == nil {
		err = stored.ReadFrom(key)
	}
	if err != nil {
		return "", nil, fmt.Errorf("key of a transaction record: %w", err)
	}
	if value == nil {
		return stored.TransactionalID, nil, nil
	}
	if t, err = decodeValue(value); err != nil {
		err = fmt.Errorf("record of transactional id %.100q: %w", stored.TransactionalID, err)
	}
	return stored.TransactionalID, t, err
}

func checkVersion(data []byte, newest uint16) error {
	if len(data) < 2 {
		return errors.New("too short to hold a version")
	}
	if version := binary.BigEndian.Uint16(data); version > newest {
		return fmt.Errorf("unknown version %d", version)
	}
	return nil
}

func decodeValue(data []byte) (*Transaction, error) {
	if err := checkVersion(data, newestValueVersion); err != nil {
		return nil, err
	}
	var stored kmsg.TxnMetadataValue
	if err := stored.ReadFrom(data); err != nil {
		return nil, err
	}
	if stored.State < Empty || stored.State > CompleteAbort { // Kafka has two more, in memory only.
		return nil, fmt.Errorf("unknown state %d", stored.State)
	}
	t := &Transaction{
		Producer: Producer{stored.ProducerID, stored.ProducerEpoch}, State: stored.State,
		Timeout: time.Duration(stored.TimeoutMillis) * time.Millisecond, Updated: time.UnixMilli(stored.LastUpdateTimestamp),
	}
	if stored.StartTimestamp >= 0 {
		t.Started = time.UnixMilli(stored.StartTimestamp)
	}
	for _, topic := range stored.Topics {
		t.Partitions = kafka.AppendPartitions(t.Partitions, topic.Topic, topic.Partitions)
	}
	slices.SortFunc(t.Partitions, kafka.TopicPartition.Compare)
	t.Partitions = slices.Compact(t.Partitions)
	return t, nil
}
