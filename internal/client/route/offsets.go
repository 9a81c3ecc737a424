package route

import (
	"context"
	"fmt"
	"sync"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// The two ends of a log, in place of a time. Latest is the high watermark.
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// MaxTimestamp, in place of a time, asks Conn.ListOne for the record with the largest timestamp (KIP-734).
const MaxTimestamp int64 = -3

// NoOffset answers a time that is later than every record.
const NoOffset int64 = -1

// ListOffsets returns each partition's Earliest or Latest offset, or that of its first record at
// or after a time in Unix milliseconds. Brokers before 0.10.1 know only when segments were written,
// and give the start of one, which may be well before the time.
//
// It retries until ctx ends, or without a deadline for the request timeout. What succeeded comes
// back beside a PartitionErrors.
func (c *Cluster) ListOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]int64, error) {
	return c.ListOffsetsIsolated(ctx, partitions, at, ReadUncommitted)
}

// ListOffsetsIsolated is ListOffsets for a reader of either isolation. Under ReadCommitted, Latest is the last stable offset.
func (c *Cluster) ListOffsetsIsolated(ctx context.Context, partitions []kafka.TopicPartition, at int64, isolation Isolation) (map[kafka.TopicPartition]int64, error) {
	if at < Earliest {
		return nil, fmt.Errorf("cannot look up offsets at %d ms, which is before 1970", at)
	}
	offsets := make(map[kafka.TopicPartition]int64, len(partitions))
	err := c.retryPartitions(ctx, partitions, func(ctx context.Context, pending []kafka.TopicPartition) PartitionErrors {
		byLeader, failed := c.groupByLeader(ctx, pending)
		var mu sync.Mutex
		var asking sync.WaitGroup
		for leader, led := range byLeader {
			asking.Go(func() {
				var answers []Listed
				err := c.OnBroker(ctx, leader, func(conn *Conn) (err error) {
					answers, err = conn.ListOffsets(ctx, OffsetsRequest{Partitions: led, At: at, Isolation: isolation})
					return err
				})
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					failed.setAll(led, err)
				}
				for i, answer := range answers {
					if answer.Err != nil {
						failed[led[i]] = answer.Err
					} else {
						offsets[led[i]] = answer.Offsets[0]
					}
				}
			})
		}
		asking.Wait()
		return failed
	})
	return offsets, err
}

func (c *Cluster) groupByLeader(ctx context.Context, partitions []kafka.TopicPartition) (map[Broker][]kafka.TopicPartition, PartitionErrors) {
	byLeader, failed := map[Broker][]kafka.TopicPartition{}, PartitionErrors{}
	topics := make([]string, len(partitions))
	for i, tp := range partitions {
		topics[i] = tp.Topic
	}
	if err := c.Track(ctx, topics); err != nil {
		failed.setAll(partitions, err)
		return nil, failed
	}
	for _, tp := range partitions {
		if leader, err := c.Leader(ctx, tp); err != nil {
			failed[tp] = err
		} else {
			byLeader[leader] = append(byLeader[leader], tp)
		}
	}
	return byLeader, failed
}

// OffsetsRequest asks one broker for offsets.
type OffsetsRequest struct {
	Partitions []kafka.TopicPartition
	// At is Earliest, Latest, or a time in Unix milliseconds.
	At        int64
	Isolation Isolation
	// AnyReplica asks as a debugging tool. A follower answers too, and Latest is the log's true end.
	AnyReplica bool
	// Segments asks for up to so many starts of segments after the first offset, newest first.
	// Only version 0 has them, so Kafka 4 gives kerr.UnsupportedVersion.
	Segments int32
}

// Listed is one partition's answer: an error, or at least one offset.
type Listed struct {
	Offsets []int64
	Err     error
}

// ListOffsets makes one request, and returns an answer for each of its partitions, in their order.
func (c *Conn) ListOffsets(ctx context.Context, asked OffsetsRequest) ([]Listed, error) {
	newest := int16(2) // The first with an isolation level.
	if asked.Segments > 0 {
		newest = 0
	}
	version, err := c.Version(kmsg.ListOffsets, 0, newest)
	if err != nil {
		return nil, err
	}
	request := &sarama.OffsetRequest{Version: version, IsolationLevel: sarama.IsolationLevel(asked.Isolation)}
	request.SetReplicaID(replicaID(asked.AnyReplica))
	for _, tp := range asked.Partitions {
		request.AddBlock(tp.Topic, tp.Partition, asked.At, 1+asked.Segments)
	}
	response, err := call(ctx, c, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return nil, err
	}
	answers := make([]Listed, len(asked.Partitions))
	var starts []Listed
	for i, tp := range asked.Partitions {
		switch block := response.GetBlock(tp.Topic, tp.Partition); {
		case block != nil && block.Err != sarama.ErrNoError:
			answers[i].Err = errorOf(block.Err)
		case block != nil && len(block.Offsets) > 0:
			answers[i].Offsets = block.Offsets
		case block == nil || asked.At < 0:
			answers[i].Err = ErrLeftOut
		default: // Version 0 lists nothing when every segment was written later.
			if starts == nil {
				starts, err = c.ListOffsets(ctx, OffsetsRequest{Partitions: asked.Partitions, At: Earliest, AnyReplica: asked.AnyReplica})
			}
			if err != nil {
				return nil, err
			}
			answers[i] = starts[i]
		}
	}
	return answers, nil
}

// ListOne is ListOffsets for one partition, which takes the place of the request's own. It also knows MaxTimestamp.
func (c *Conn) ListOne(ctx context.Context, tp kafka.TopicPartition, asked OffsetsRequest) ([]int64, error) {
	if asked.At == MaxTimestamp {
		return c.listMaxTimestamp(ctx, tp)
	}
	asked.Partitions = []kafka.TopicPartition{tp}
	answers, err := c.ListOffsets(ctx, asked)
	if err != nil {
		return nil, err
	}
	return answers[0].Offsets, answers[0].Err
}

// listMaxTimestamp needs a version that sarama lacks.
func (c *Conn) listMaxTimestamp(ctx context.Context, tp kafka.TopicPartition) ([]int64, error) {
	const version = 7 // Older ones would take -3 for a time.
	if _, err := c.Version(kmsg.ListOffsets, version, version); err != nil {
		return nil, err
	}
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = tp.Partition, MaxTimestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	response, err := Ask[*kmsg.ListOffsetsResponse](ctx, c, request, version)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return nil, ErrLeftOut
	}
	answer := response.Topics[0].Partitions[0]
	return []int64{answer.Offset}, kerr.ErrorForCode(answer.ErrorCode)
}
