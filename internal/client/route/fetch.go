package route

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
)

// Isolation says how far a reader may see. Brokers before 0.11 have no transactions, and ignore it.
type Isolation int8

// The values are those on the wire.
const (
	// ReadUncommitted sees up to the high watermark.
	ReadUncommitted Isolation = 0
	// ReadCommitted sees up to the last stable offset, where the oldest open transaction starts.
	ReadCommitted Isolation = 1
)

const (
	// fetchWithResponseLimit is the first version that has a limit for the response, and that
	// sends its first batch whole whatever the limits (KIP-74).
	fetchWithResponseLimit = 3
	// newestFetch is the first version with zstd, and the last that only a leader answers.
	newestFetch = 10
)

// FetchRequest asks one broker for records.
type FetchRequest struct {
	// Partitions are filled in this order, as far as grouping them by topic allows.
	Partitions         []FetchPartition
	MaxWait            time.Duration
	MinBytes, MaxBytes int32
	Isolation          Isolation
	// AnyReplica asks as a debugging tool, which a follower answers too.
	AnyReplica bool
}

// FetchPartition says where to read one partition, and how much of it.
type FetchPartition struct {
	kafka.TopicPartition
	Offset   int64
	MaxBytes int32
}

// Fetched is one partition's answer. An offset that the broker's version lacks is NoOffset.
type Fetched struct {
	Err error
	// Records holds batches or message sets as they are stored. The last may be cut off.
	Records                         []byte
	HighWatermark, LastStableOffset int64
	// Aborted lists the aborted transactions that reach into Records, under ReadCommitted.
	Aborted []AbortedTransaction
}

// End is how far a reader may read.
func (f Fetched) End(isolation Isolation) int64 {
	if isolation == ReadCommitted && f.LastStableOffset >= 0 {
		return f.LastStableOffset
	}
	return f.HighWatermark
}

// AbortedTransaction runs from FirstOffset to its producer's next abort marker.
type AbortedTransaction struct{ ProducerID, FirstOffset int64 }

// LimitsFetches reports whether the broker obeys FetchRequest.MaxBytes, and sends a first batch
// that is over the limits whole. One before 0.10.1 cuts each partition off at its own MaxBytes.
func (c *Conn) LimitsFetches() bool {
	_, err := c.Version(kmsg.Fetch, fetchWithResponseLimit, newestFetch)
	return err == nil
}

// Fetch makes one request, and returns an answer for each of its partitions, in their order.
//
// It is not left to sarama, which cannot read the lz4 of Kafka 0.8 or a very long batch,
// decompresses without limit, and fails every partition for one bad batch.
func (c *Conn) Fetch(ctx context.Context, request FetchRequest) ([]Fetched, error) {
	for {
		fetched, withheld, err := c.fetchOnce(ctx, request)
		// Whoever waits for nothing takes no records to mean that there are none.
		if !withheld || request.MaxWait > 0 {
			return fetched, err
		}
	}
}

// FetchOne is Fetch for one partition, which takes the place of the request's own and sets its MaxBytes.
// That partition's error is returned too.
func (c *Conn) FetchOne(ctx context.Context, asked FetchPartition, request FetchRequest) (Fetched, error) {
	request.Partitions, request.MaxBytes = []FetchPartition{asked}, asked.MaxBytes
	answers, err := c.Fetch(ctx, request)
	if err != nil {
		return Fetched{}, err
	}
	return answers[0], answers[0].Err
}

// fetchOnce also reports whether a quota may have kept all records out.
func (c *Conn) fetchOnce(ctx context.Context, request FetchRequest) (_ []Fetched, withheld bool, err error) {
	response, err := Ask[*kmsg.FetchResponse](ctx, c, request.encode(), newestFetch)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, false, err
	}
	// A throttled answer is empty. Waiting here keeps the connection from being lent to a heartbeat.
	throttled := c.Throttled()
	if throttled > 0 && !wait.Sleep(ctx, throttled) {
		return nil, false, ctx.Err()
	}
	answers := make(map[kafka.TopicPartition]*kmsg.FetchResponseTopicPartition, len(request.Partitions))
	withheld = response.ThrottleMillis > 0
	for _, topic := range response.Topics {
		for i, answer := range topic.Partitions {
			withheld = withheld && answer.ErrorCode == 0 && len(answer.RecordBatches) == 0
			answers[kafka.TopicPartition{Topic: topic.Topic, Partition: topic.Partitions[i].Partition}] = &topic.Partitions[i]
		}
	}
	fetched := make([]Fetched, len(request.Partitions))
	for i, asked := range request.Partitions {
		answer := answers[asked.TopicPartition]
		fetched[i] = fetchedOf(answer)
		if answer == nil && response.ThrottleMillis > 0 || withheld {
			fetched[i] = fetchedOf(nil) // With a high watermark and no records, a batch would seem too large.
			fetched[i].Err = nil
		}
	}
	return fetched, withheld, nil
}

func (r FetchRequest) encode() *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.IsolationLevel = replicaID(r.AnyReplica), int8(r.Isolation)
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(r.MaxWait.Milliseconds()), r.MinBytes, r.MaxBytes
	places := map[string]int{}
	for _, asked := range r.Partitions {
		place, listed := places[asked.Topic]
		if !listed {
			place = len(request.Topics)
			places[asked.Topic] = place
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: asked.Topic})
		}
		// No leader epoch: the one we know goes stale while ZooKeeper is out of reach, and a
		// deposed leader can serve nothing but committed records.
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = asked.Partition, asked.Offset, asked.MaxBytes
		request.Topics[place].Partitions = append(request.Topics[place].Partitions, partition)
	}
	return request
}

func fetchedOf(answer *kmsg.FetchResponseTopicPartition) Fetched {
	if answer == nil {
		return Fetched{Err: ErrLeftOut, HighWatermark: NoOffset, LastStableOffset: NoOffset}
	}
	fetched := Fetched{
		Err: kerr.ErrorForCode(answer.ErrorCode), Records: answer.RecordBatches,
		HighWatermark: answer.HighWatermark, LastStableOffset: answer.LastStableOffset,
	}
	for _, aborted := range answer.AbortedTransactions {
		fetched.Aborted = append(fetched.Aborted, AbortedTransaction{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
	}
	return fetched
}

// replicaID is the number by which Fetch and ListOffsets tell who asks.
func replicaID(anyReplica bool) int32 {
	const consumer, debuggingTool = -1, -2
	if anyReplica {
		return debuggingTool
	}
	return consumer
}
