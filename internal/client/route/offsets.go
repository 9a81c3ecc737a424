package route

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/kafka"
)

// The two ends of a log, in place of a time. Latest is the high watermark.
const (
	Earliest int64 = -2
	Latest   int64 = -1
)

// NoOffset answers a time that is later than every record.
const NoOffset int64 = -1

// ListOffsets returns each partition's Earliest or Latest offset, or that of its first record at
// or after a time in Unix milliseconds. Brokers before 0.10.1 know only when segments were written,
// and give the start of one, which may be well before the time.
//
// It retries until ctx ends, or without a deadline for the request timeout. What succeeded comes
// back beside a PartitionErrors.
func (c *Cluster) ListOffsets(ctx context.Context, partitions []kafka.TopicPartition, at int64) (map[kafka.TopicPartition]int64, error) {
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
				answer := listed{offsets: map[kafka.TopicPartition]int64{}, failed: PartitionErrors{}}
				err := c.OnBroker(ctx, leader, func(conn *Conn) error { return answer.ask(ctx, conn, led, at) })
				mu.Lock()
				defer mu.Unlock()
				if err != nil {
					failed.setAll(led, err)
					return
				}
				maps.Copy(offsets, answer.offsets)
				maps.Copy(failed, answer.failed)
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

// listed is one leader's answer.
type listed struct {
	offsets map[kafka.TopicPartition]int64
	failed  PartitionErrors
}

func (l listed) ask(ctx context.Context, conn *Conn, partitions []kafka.TopicPartition, at int64) error {
	version, err := conn.Version(kmsg.ListOffsets, 0, 2)
	if err != nil {
		return err
	}
	request := &sarama.OffsetRequest{Version: version}
	for _, tp := range partitions {
		request.AddBlock(tp.Topic, tp.Partition, at, 1)
	}
	response, err := Call(ctx, conn, (*sarama.Broker).GetAvailableOffsets, request)
	if err != nil {
		return err
	}
	var allLater []kafka.TopicPartition
	for _, tp := range partitions {
		switch block := response.GetBlock(tp.Topic, tp.Partition); {
		case block != nil && block.Err != sarama.ErrNoError:
			l.failed[tp] = Err(block.Err)
		case block != nil && len(block.Offsets) > 0:
			l.offsets[tp] = block.Offsets[0]
		case block != nil && at >= 0: // Version 0 lists nothing when every segment was written later.
			allLater = append(allLater, tp)
		default:
			l.failed[tp] = ErrLeftOut
		}
	}
	if len(allLater) > 0 {
		return l.ask(ctx, conn, allLater, Earliest)
	}
	return nil
}
