package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// HangingSearch says where to look for transactions that no coordinator will end (KIP-664).
type HangingSearch struct {
	// Topic, unless empty, is the only one, and Partition, unless nil, the only one of it.
	Topic     string
	Partition *int32
	// Broker is the one whose replicas are searched, or route.NoBroker for the leaders.
	Broker int32
	// WrittenBefore leaves out the transactions that have a later record.
	WrittenBefore time.Time
}

// FindHanging returns what it is sure of, beside an error for what it could not search or check.
func FindHanging(ctx context.Context, cluster *route.Cluster, search HangingSearch) ([]Producer, error) {
	partitions, err := search.partitions(ctx, cluster)
	if err != nil {
		return []Producer{}, err
	}
	suspects, unsearched := DescribeProducers(ctx, cluster, partitions, search.Broker)
	suspects = slices.DeleteFunc(suspects, func(p Producer) bool {
		return p.StartOffset < 0 || p.LastTimestamp >= search.WrittenBefore.UnixMilli()
	})
	if len(suspects) == 0 {
		return suspects, unsearched
	}
	owners, err := transactionsOf(ctx, cluster, suspects)
	if err != nil {
		return []Producer{}, errors.Join(unsearched, fmt.Errorf("cannot tell whether %d open transactions hang: %w", len(suspects), err))
	}
	suspects = slices.DeleteFunc(suspects, func(p Producer) bool { return slices.Contains(owners[p.ID].Partitions, p.topicPartition()) })
	hanging, err := stillOpen(ctx, cluster, suspects, search.Broker)
	return hanging, errors.Join(unsearched, err)
}

func (s HangingSearch) partitions(ctx context.Context, cluster *route.Cluster) (found []kafka.TopicPartition, err error) {
	if s.Partition != nil {
		return []kafka.TopicPartition{{Topic: s.Topic, Partition: *s.Partition}}, nil
	}
	if _, live := cluster.Broker(s.Broker); s.Broker != route.NoBroker && !live {
		return nil, fmt.Errorf("broker %d is not running", s.Broker)
	}
	topics := []string{s.Topic}
	if s.Topic == "" {
		topics, err = cluster.Topics(ctx)
	}
	if err == nil {
		err = cluster.Track(ctx, topics)
	}
	if err != nil {
		return nil, err
	}
	for _, topic := range topics {
		partitions, err := cluster.Partitions(ctx, topic)
		if err != nil {
			return nil, err
		}
		for id, partition := range partitions {
			if s.Broker == route.NoBroker || slices.Contains(partition.Replicas, s.Broker) {
				found = append(found, kafka.TopicPartition{Topic: topic, Partition: int32(id)})
			}
		}
	}
	return found, nil
}

// stillOpen drops the transactions that ended in the ordinary way while their coordinators were being asked.
func stillOpen(ctx context.Context, cluster *route.Cluster, suspects []Producer, broker int32) ([]Producer, error) {
	type place struct {
		partition             kafka.TopicPartition
		producer, startOffset int64
	}
	partitions, wereOpen := map[kafka.TopicPartition]bool{}, map[place]bool{}
	for _, p := range suspects {
		partitions[p.topicPartition()] = true
		wereOpen[place{p.topicPartition(), p.ID, p.StartOffset}] = true
	}
	now, err := DescribeProducers(ctx, cluster, kafka.Sorted(partitions), broker)
	return slices.DeleteFunc(now, func(p Producer) bool { return !wereOpen[place{p.topicPartition(), p.ID, p.StartOffset}] }), err
}

// transactionsOf asks the coordinators about producers. One that has no entry is known to none of them.
func transactionsOf(ctx context.Context, cluster *route.Cluster, producers []Producer) (map[int64]Transaction, error) {
	filter := kmsg.NewListTransactionsRequest()
	for _, p := range producers {
		filter.ProducerIDFilters = append(filter.ProducerIDFilters, p.ID)
	}
	listed, err := listTransactions(ctx, cluster, filter)
	if err != nil {
		return nil, err
	}
	owners := map[int64]Transaction{}
	for _, entry := range listed {
		owners[entry.ProducerID], err = DescribeTransaction(ctx, cluster, entry.TransactionalID)
		if err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(producers, func(p Producer) bool { return owners[p.ID].TransactionalID == "" }) {
		return owners, checkNoneHidden(ctx, cluster)
	}
	return owners, nil
}

// checkNoneHidden asks about an id that nobody has, since a list silently leaves out what the user may not describe.
func checkNoneHidden(ctx context.Context, cluster *route.Cluster) error {
	_, err := DescribeTransaction(ctx, cluster, rand.Text())
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return errors.New("the owner may be hidden from this user, who needs Describe on the transactional id *")
	}
	return errs.Unless(err, kerr.TransactionalIDNotFound)
}

// ErrMayBeLive refuses to abort a transaction that is not known to hang.
var ErrMayBeLive = errors.New("aborting it in one partition could tear it")

// OpenTransactionAt finds the producer whose open transaction begins at an offset.
func OpenTransactionAt(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, startOffset int64) (Producer, error) {
	producers, err := DescribeProducers(ctx, cluster, []kafka.TopicPartition{tp}, route.NoBroker)
	if err != nil {
		return Producer{}, err
	}
	if i := slices.IndexFunc(producers, func(p Producer) bool { return p.StartOffset == startOffset }); i >= 0 {
		return producers[i], nil
	}
	return Producer{}, fmt.Errorf("no open transaction starts at offset %d of %s; describe-producers shows those that are open", startOffset, tp)
}

// AbortTransaction writes an abort marker for a producer to one partition. Unless evenIfLive is set, it first
// makes sure that the transaction is open there, and that no coordinator could still commit it.
func AbortTransaction(ctx context.Context, cluster *route.Cluster, p Producer, evenIfLive bool) error {
	if !evenIfLive {
		if err := checkHanging(ctx, cluster, p); err != nil {
			return err
		}
	}
	return writeAbortMarker(ctx, cluster, p)
}

func checkHanging(ctx context.Context, cluster *route.Cluster, target Producer) error {
	tp := target.topicPartition()
	open, err := DescribeProducers(ctx, cluster, []kafka.TopicPartition{tp}, route.NoBroker)
	if errors.Is(err, kerr.UnsupportedVersion) {
		return fmt.Errorf("brokers before Kafka 3.0 cannot tell whether the transaction hangs, and %w", ErrMayBeLive)
	}
	if err != nil {
		return err
	}
	open = slices.DeleteFunc(open, func(p Producer) bool { return p.ID != target.ID || p.StartOffset < 0 })
	if len(open) == 0 {
		return fmt.Errorf("producer %d has no open transaction in %s", target.ID, tp)
	}
	owners, err := transactionsOf(ctx, cluster, open)
	if err != nil {
		return fmt.Errorf("cannot tell whether the transaction hangs (%w), and %w", err, ErrMayBeLive)
	}
	if owner := owners[target.ID]; slices.Contains(owner.Partitions, tp) && owner.State != "PrepareAbort" {
		return fmt.Errorf("the transaction does not hang: the coordinator of %q has it as %s and will end it, and %w", owner.TransactionalID, owner.State, ErrMayBeLive)
	}
	open, err = stillOpen(ctx, cluster, open, route.NoBroker)
	if err == nil && len(open) == 0 {
		return fmt.Errorf("the transaction of producer %d in %s has ended meanwhile", target.ID, tp)
	}
	return err
}
