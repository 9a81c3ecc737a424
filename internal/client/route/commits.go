package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// firstInKafka is the least version of OffsetCommit and OffsetFetch that we send: version 0 would
// succeed too, but on the offsets in ZooKeeper.
const firstInKafka = 1

// Committed is a group's position in one partition: the next offset to read.
type Committed struct {
	Offset   int64
	Metadata string
}

// Member is who commits. The coordinator refuses a member of an earlier generation.
type Member struct {
	ID         string
	Generation int32
	InstanceID string
	// Retention, unless 0, is how long the commit is to last, whatever the brokers' own rule. Kafka 0.8 has no field for it.
	Retention time.Duration
}

// NoMember commits from outside the group, which a coordinator accepts only while the group is empty.
var NoMember = Member{Generation: -1}

// FetchOffsets reads a group's offsets from Kafka's own store: those of the given partitions, or
// with nil all of them. A partition with no commit has no entry. It retries until ctx ends, or
// without a deadline for the request timeout. What succeeded comes back beside a PartitionErrors.
//
// With ReadCommitted it gives kerr.UnstableOffsetCommit for a partition whose offset an open
// transaction may yet replace (KIP-447). It does not retry for that, since the others would have to wait too.
// Kafka before 2.5 cannot tell.
func (c *Cluster) FetchOffsets(ctx context.Context, group string, partitions []kafka.TopicPartition, isolation Isolation) (map[kafka.TopicPartition]Committed, error) {
	ctx, cancel := c.withDeadline(ctx)
	defer cancel()
	var offsets map[kafka.TopicPartition]Committed
	var unstable error
	fetch := func(conn *Conn) (err error) {
		offsets, err = fetchOffsets(ctx, conn, group, partitions, isolation)
		if errors.Is(err, kerr.UnstableOffsetCommit) {
			unstable, err = err, nil
		}
		return err
	}
	err := c.Retry(ctx, func() error {
		err := c.OnCoordinator(ctx, group, fetch)
		if partitions != nil || !errors.Is(err, kerr.UnsupportedVersion) {
			return err
		}
		// Before Kafka 0.10.2 a request must name the partitions.
		if partitions, err = c.allPartitions(ctx); err != nil {
			return err
		}
		return c.OnCoordinator(ctx, group, fetch)
	})
	return offsets, cmp.Or(err, unstable)
}

func fetchOffsets(ctx context.Context, conn *Conn, group string, partitions []kafka.TopicPartition, isolation Isolation) (map[kafka.TopicPartition]Committed, error) {
	const firstWithAll, lastPlain, firstWithStable = 2, 5, 7
	least, newest := int16(firstInKafka), int16(lastPlain)
	if partitions == nil {
		least = firstWithAll
	}
	if isolation == ReadCommitted {
		newest = firstWithStable
	}
	version, err := conn.Version(kmsg.OffsetFetch, least, newest)
	offsets := map[kafka.TopicPartition]Committed{}
	if err != nil || partitions != nil && len(partitions) == 0 {
		return offsets, err
	}
	request := &sarama.OffsetFetchRequest{Version: version, ConsumerGroup: group, RequireStable: version >= firstWithStable}
	for _, tp := range partitions {
		request.AddPartition(tp.Topic, tp.Partition)
	}
	response, err := call(ctx, conn, (*sarama.Broker).FetchOffset, request)
	if err != nil {
		return offsets, err
	}
	if err := errorOf(response.Err); err != nil {
		return offsets, fmt.Errorf("read the offsets of group %s: %w", group, err)
	}
	failed := PartitionErrors{}
	for _, tp := range partitions {
		if response.GetBlock(tp.Topic, tp.Partition) == nil {
			failed[tp] = ErrLeftOut
		}
	}
	for topic, blocks := range response.Blocks {
		for partition, block := range blocks {
			tp := kafka.TopicPartition{Topic: topic, Partition: partition}
			switch {
			case block.Err == sarama.ErrUnknownTopicOrPartition: // Old brokers' way to say "no commit".
			case block.Err != sarama.ErrNoError:
				failed[tp] = errorOf(block.Err)
			case block.Offset >= 0:
				offsets[tp] = Committed{Offset: block.Offset, Metadata: block.Metadata}
			}
		}
	}
	return offsets, failed.OrNil()
}

// allPartitions never returns nil without an error.
func (c *Cluster) allPartitions(ctx context.Context) ([]kafka.TopicPartition, error) {
	topics, err := c.Topics(ctx)
	if err == nil {
		err = c.Track(ctx, topics)
	}
	if err != nil {
		return nil, err
	}
	all := []kafka.TopicPartition{}
	for _, topic := range topics {
		partitions, err := c.TopicPartitions(ctx, topic)
		if Retriable(err) {
			return nil, err
		}
		all = append(all, partitions...)
	}
	return all, nil
}

// CommitOffsets writes offsets to Kafka's own store, retrying as FetchOffsets does.
// Its error is a PartitionErrors; the partitions that it does not name were committed.
func (c *Cluster) CommitOffsets(ctx context.Context, group string, member Member, offsets map[kafka.TopicPartition]Committed) error {
	return c.retryPartitions(ctx, slices.Collect(maps.Keys(offsets)), func(ctx context.Context, pending []kafka.TopicPartition) PartitionErrors {
		return c.commit(ctx, group, member, offsets, pending)
	})
}

// CommitOffsetsOnce is CommitOffsets without retries, for a commit that a later one will overtake.
func (c *Cluster) CommitOffsetsOnce(ctx context.Context, group string, member Member, offsets map[kafka.TopicPartition]Committed) error {
	return c.commit(ctx, group, member, offsets, slices.Collect(maps.Keys(offsets))).OrNil()
}

func (c *Cluster) commit(ctx context.Context, group string, member Member, offsets map[kafka.TopicPartition]Committed, partitions []kafka.TopicPartition) PartitionErrors {
	failed := PartitionErrors{}
	if len(partitions) == 0 {
		return failed
	}
	err := c.OnCoordinator(ctx, group, func(conn *Conn) error {
		request, err := commitRequest(conn, group, member)
		if err != nil {
			return err
		}
		const unknownEpoch = -1
		for _, tp := range partitions {
			request.AddBlock(tp.Topic, tp.Partition, offsets[tp].Offset, unknownEpoch, sarama.ReceiveTime, offsets[tp].Metadata)
		}
		response, err := call(ctx, conn, (*sarama.Broker).CommitOffset, request)
		if err != nil {
			return err
		}
		for _, tp := range partitions {
			switch code, answered := response.Errors[tp.Topic][tp.Partition]; {
			case !answered:
				failed[tp] = ErrLeftOut
			case code == sarama.ErrUnknownTopicOrPartition:
				failed[tp] = missingError("the coordinator knows no such partition")
			case code != sarama.ErrNoError:
				failed[tp] = errorOf(code)
			}
		}
		return failed.OrNil()
	})
	if err != nil && len(failed) == 0 {
		failed.setAll(partitions, err)
	}
	return failed
}

func commitRequest(conn *Conn, group string, member Member) (*sarama.OffsetCommitRequest, error) {
	const firstWithInstanceID, brokersRetention = 7, -1
	request := &sarama.OffsetCommitRequest{
		ConsumerGroup: group, ConsumerGroupGeneration: member.Generation, ConsumerID: member.ID, RetentionTime: brokersRetention,
	}
	least := int16(firstInKafka)
	if member.InstanceID != "" {
		least, request.GroupInstanceId = firstWithInstanceID, &member.InstanceID
	}
	newest := int16(firstWithInstanceID)
	if member.Retention > 0 {
		const lastWithRetention = 4
		newest, request.RetentionTime = lastWithRetention, member.Retention.Milliseconds()
	}
	var err error
	request.Version, err = conn.Version(kmsg.OffsetCommit, least, newest)
	return request, err
}
