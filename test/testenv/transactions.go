package testenv

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// SendOffsets puts a group's offsets of one topic into a client's open transaction. franz-go itself
// does that only for a member of the group, and only as it commits.
func SendOffsets(ctx context.Context, client *kgo.Client, group, topic string, offsets map[int32]int64) error {
	id, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	name := client.OptValue(kgo.TransactionalID).(string)
	add := kmsg.AddOffsetsToTxnRequest{TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: group}
	commit := kmsg.TxnOffsetCommitRequest{
		TransactionalID: name, ProducerID: id, ProducerEpoch: epoch, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic}},
	}
	for partition, offset := range offsets {
		commit.Topics[0].Partitions = append(commit.Topics[0].Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{Partition: partition, Offset: offset, LeaderEpoch: -1})
	}
	return whileRetriable(ctx, func() error {
		added, err := add.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		if added.ErrorCode != 0 {
			return kerr.ErrorForCode(added.ErrorCode)
		}
		committed, err := commit.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		for _, partition := range committed.Topics[0].Partitions {
			if partition.ErrorCode != 0 {
				return kerr.ErrorForCode(partition.ErrorCode)
			}
		}
		return nil
	})
}

func whileRetriable(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}
