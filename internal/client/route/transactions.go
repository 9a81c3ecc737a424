package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// ErrUnknownOutcome is a commit that the coordinator may or may not have carried out.
var ErrUnknownOutcome = errors.New("it is not known whether the transaction was committed")

// GroupMetadata is how a group knows the consumer whose offsets a transaction commits (KIP-447).
type GroupMetadata struct {
	Group string
	// Generation is -1, and MemberID empty, for a consumer that has not joined the group.
	Generation           int32
	MemberID, InstanceID string
}

// Transactor is a transactional producer, as its coordinator knows it.
type Transactor struct {
	TransactionalID string
	// ProducerID and Epoch are -1 before InitTransactions.
	ProducerID int64
	Epoch      int16
}

// InitTransactions returns the producer's next epoch, which fences all before it. It needs the version
// that names the present one (KIP-360): without that, a zombie that asked would fence its successor.
func (c *Conn) InitTransactions(ctx context.Context, t Transactor, timeout time.Duration) (Transactor, error) {
	const firstWithEpoch, newest = 3, 4
	if _, err := c.Version(kmsg.InitProducerID, firstWithEpoch, newest); err != nil {
		return t, fmt.Errorf("transactions need Kafka 2.5 or later: %w", err)
	}
	response, err := Ask[*kmsg.InitProducerIDResponse](ctx, c, &kmsg.InitProducerIDRequest{
		TransactionalID: &t.TransactionalID, TransactionTimeoutMillis: int32(timeout.Milliseconds()), ProducerID: t.ProducerID, ProducerEpoch: t.Epoch,
	}, newest)
	if err != nil {
		return t, err
	}
	if response.ErrorCode == 0 {
		t.ProducerID, t.Epoch = response.ProducerID, response.ProducerEpoch
	}
	return t, kerr.ErrorForCode(response.ErrorCode)
}

// newestOfTransactions is the last version, of each request below, that Kafka 3.7 takes from clients.
const newestOfTransactions = 3

// AddPartitionsToTxn adds all of the partitions or none.
func (c *Conn) AddPartitionsToTxn(ctx context.Context, t Transactor, partitions []kafka.TopicPartition) error {
	request := &kmsg.AddPartitionsToTxnRequest{TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.Epoch}
	for topic, ids := range kafka.ByTopic(partitions) {
		request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: ids})
	}
	response, err := Ask[*kmsg.AddPartitionsToTxnResponse](ctx, c, request, newestOfTransactions)
	if err != nil {
		return err
	}
	codes := map[kafka.TopicPartition]int16{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			codes[kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.ErrorCode
		}
	}
	return refusals(partitions, codes)
}

// AddOffsetsToTxn adds the partition of __consumer_offsets that holds a group.
func (c *Conn) AddOffsetsToTxn(ctx context.Context, t Transactor, group string) error {
	response, err := Ask[*kmsg.AddOffsetsToTxnResponse](ctx, c, &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.Epoch, Group: group,
	}, newestOfTransactions)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// TxnOffsetCommit is for the group's coordinator, after AddOffsetsToTxn.
func (c *Conn) TxnOffsetCommit(ctx context.Context, t Transactor, member GroupMetadata, offsets map[kafka.TopicPartition]int64) error {
	const firstWithMember = 3
	if _, err := c.Version(kmsg.TxnOffsetCommit, firstWithMember, newestOfTransactions); err != nil {
		return err
	}
	request := &kmsg.TxnOffsetCommitRequest{
		TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.Epoch,
		Group: member.Group, Generation: member.Generation, MemberID: member.MemberID,
	}
	if member.InstanceID != "" {
		request.InstanceID = &member.InstanceID
	}
	partitions := kafka.Sorted(offsets)
	for name, ids := range kafka.ByTopic(partitions) {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: name}
		for _, id := range ids {
			partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			partition.Partition, partition.Offset = id, offsets[kafka.TopicPartition{Topic: name, Partition: id}]
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := Ask[*kmsg.TxnOffsetCommitResponse](ctx, c, request, newestOfTransactions)
	if err != nil {
		return err
	}
	codes := map[kafka.TopicPartition]int16{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			codes[kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.ErrorCode
		}
	}
	return refusals(partitions, codes)
}

// EndTxn returns once the decision is stored. The markers follow.
func (c *Conn) EndTxn(ctx context.Context, t Transactor, commit bool) error {
	response, err := Ask[*kmsg.EndTxnResponse](ctx, c, &kmsg.EndTxnRequest{
		TransactionalID: t.TransactionalID, ProducerID: t.ProducerID, ProducerEpoch: t.Epoch, Commit: commit,
	}, newestOfTransactions)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

// refusals leaves out the partitions that failed only because another did.
func refusals(asked []kafka.TopicPartition, codes map[kafka.TopicPartition]int16) error {
	failed := PartitionErrors{}
	var bystander error
	for _, tp := range asked {
		switch code, answered := codes[tp]; {
		case !answered:
			failed[tp] = ErrLeftOut
		case code == kerr.OperationNotAttempted.Code:
			bystander = kerr.OperationNotAttempted
		case code != 0:
			failed[tp] = kerr.ErrorForCode(code)
		}
	}
	if len(failed) == 0 {
		return bystander
	}
	return failed
}
