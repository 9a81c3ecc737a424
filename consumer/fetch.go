package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
)

const (
	// newestFetch is the first version with zstd, and the last that only a leader answers.
	newestFetch = 10
	// wholeBatchFetch is the first version that has a limit for the response, and that sends
	// its first batch whole whatever the limits.
	wholeBatchFetch = 3
)

var errUnanswered = fmt.Errorf("the broker's answer left it out: %w", kerr.LeaderNotAvailable)

// fetch makes one Fetch request. It is not left to sarama, which cannot read the lz4 of Kafka 0.8
// or a very long batch, decompresses without limit, and fails every partition for one bad batch.
func (f *fetcher) fetch(ctx context.Context, leader route.Broker, reads []read) []outcome {
	var response kmsg.Response
	err := f.cluster.OnBroker(ctx, leader, func(conn *route.Conn) error {
		version, err := conn.Version(kmsg.Fetch, 0, newestFetch)
		if err == nil {
			response, err = conn.Request(ctx, f.config.fetchRequest(version, reads))
		}
		return err
	})
	if err == nil {
		err = kerr.ErrorForCode(response.(*kmsg.FetchResponse).ErrorCode)
	}
	if err != nil {
		outcomes := make([]outcome, len(reads))
		for i, r := range reads {
			outcomes[i] = r.failed(err)
		}
		return outcomes
	}
	return f.config.outcomesOf(response.(*kmsg.FetchResponse), reads)
}

func (c Config) fetchRequest(version int16, reads []read) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.ReplicaID = version, -1
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(c.FetchMaxWait.Milliseconds()), c.FetchMinBytes, c.FetchMaxBytes
	places := map[string]int{}
	for _, r := range reads {
		place, listed := places[r.tp.Topic]
		if !listed {
			place, places[r.tp.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: r.tp.Topic})
		}
		// No leader epoch: the one we know goes stale while ZooKeeper is out of reach, and a
		// deposed leader can serve nothing but committed records.
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset = r.tp.Partition, r.offset
		partition.PartitionMaxBytes = c.partitionLimit(version, r, len(reads))
		request.Topics[place].Partitions = append(request.Topics[place].Partitions, partition)
	}
	return request
}

func (c Config) partitionLimit(version int16, r read, partitions int) int32 {
	limit := c.MaxPartitionFetchBytes
	if version < wholeBatchFetch {
		limit = min(limit, max(c.FetchMaxBytes/int32(partitions), 1))
	}
	return max(limit, r.maxBytes)
}

// outcomesOf unpacks until FetchMaxBytes is used up, however well the records were compressed.
// Reads come in random order, so no partition is always the one left out.
func (c Config) outcomesOf(response *kmsg.FetchResponse, reads []read) []outcome {
	answers := make(map[TopicPartition]*kmsg.FetchResponseTopicPartition, len(reads))
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answers[TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[i].Partition}] = &topic.Partitions[i]
		}
	}
	outcomes, room := make([]outcome, len(reads)), int(c.FetchMaxBytes)
	var cut []int
	for i, r := range reads {
		switch answer := answers[r.tp]; {
		case answer == nil:
			outcomes[i] = r.failed(errUnanswered)
		case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
			outcomes[i] = r.failed(ErrOffsetOutOfRange)
		case answer.ErrorCode != 0:
			outcomes[i] = r.failed(kerr.ErrorForCode(answer.ErrorCode))
		case len(answer.RecordBatches) == 0 || room <= 0:
			outcomes[i] = outcome{read: r, next: r.offset}
		default:
			outcomes[i] = unpack(r, answer.RecordBatches, room)
			if room -= outcomes[i].size; outcomes[i].err == nil && outcomes[i].next == r.offset {
				cut = append(cut, i)
			}
		}
	}
	if response.Version >= wholeBatchFetch && slices.ContainsFunc(outcomes, func(o outcome) bool { return o.next > o.offset }) {
		return outcomes // They were cut to make room for others.
	}
	for _, i := range cut {
		outcomes[i] = c.askForMore(reads[i], c.partitionLimit(response.Version, reads[i], len(reads)))
	}
	return outcomes
}

// askForMore deals with an old broker's way to say that a record is larger than the limit.
func (c Config) askForMore(r read, limit int32) outcome {
	if limit >= c.FetchMaxBytes {
		return r.failed(fmt.Errorf("no whole record fits in %d bytes; raise fetch.max.bytes: %w", limit, kerr.MessageTooLarge))
	}
	r.maxBytes = int32(min(4*int64(limit), int64(c.FetchMaxBytes)))
	return outcome{read: r, next: r.offset}
}
