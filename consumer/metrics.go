package consumer

import (
	"context"
	"time"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// HighWatermarks asks the leaders for the offset after the last replicated record, in any partitions
// or else in all assigned. It retries until ctx ends, or for request.timeout.ms if ctx has no
// deadline. The partitions that did answer come back beside the error.
func (c *Consumer) HighWatermarks(ctx context.Context, partitions ...TopicPartition) (Offsets, error) {
	if len(partitions) == 0 {
		partitions = c.buffer.partitions()
	}
	return c.askEnds(ctx, partitions, route.ReadUncommitted)
}

// Lag counts, for each assigned partition, the offsets from what CommitSync would store now to the
// last that may be read: the high watermark or, with ReadCommitted, the oldest open transaction. A
// partition whose start is still being looked up has no entry. It asks the leaders as HighWatermarks
// does, so it is also right while the consumer is paused or stuck.
func (c *Consumer) Lag(ctx context.Context) (map[TopicPartition]int64, error) {
	positions := c.buffer.positions()
	ends, err := c.askEnds(ctx, kafka.Sorted(positions), c.config.isolation())
	lag := make(map[TopicPartition]int64, len(ends))
	for tp, end := range ends {
		lag[tp] = max(end-positions[tp], 0)
	}
	return lag, err
}

func (c *Consumer) askEnds(ctx context.Context, partitions []TopicPartition, isolation route.Isolation) (Offsets, error) {
	if c.commits.stopped() {
		return nil, ErrClosed
	}
	return c.listEnds(ctx, partitions, route.Latest, isolation)
}

// Hooks feed metrics. Each is optional. They run on the consumer's own goroutines, several at a
// time, and hold up its work: they should only count, and must not call the consumer.
type Hooks struct {
	// Fetch runs for each partition of each fetch, also if that brought nothing or will be retried.
	Fetch func(FetchEvent)
	// Commit runs once for each commit that is sent, automatic ones included, after any retries.
	Commit func(CommitEvent)
	// Rebalance runs before each call that a Listener would get.
	Rebalance func(RebalanceEvent)
}

// FetchEvent is a broker's answer for one partition.
type FetchEvent struct {
	Topic             string
	Partition, Broker int32
	// Records were fetched ahead of Poll, and took Bytes on the wire.
	Records, Bytes int
	// HighWatermark is -1 after an error.
	HighWatermark int64
	// Duration is that of the whole request, which includes the broker's wait for records.
	Duration time.Duration
	Err      error
}

// CommitEvent is the outcome of a commit.
type CommitEvent struct {
	Offsets  Offsets
	Duration time.Duration
	Err      error
}

// RebalanceEvent is a change to the partitions that a member holds.
type RebalanceEvent struct {
	// Kind names the Listener's function: "Assigned", "Revoked" or "Lost".
	Kind       string
	Partitions []TopicPartition
}

// reportFetch has no answers if the request failed as a whole.
func (h Hooks) reportFetch(leader route.Broker, took time.Duration, answers []route.Fetched, outcomes []outcome) {
	if h.Fetch == nil {
		return
	}
	for i, o := range outcomes {
		event := FetchEvent{
			Topic: o.tp.Topic, Partition: o.tp.Partition, Broker: leader.ID,
			Records: len(o.records), HighWatermark: route.NoOffset, Duration: took, Err: o.err,
		}
		if o.err == nil {
			event.Bytes, event.HighWatermark = len(answers[i].Records), answers[i].HighWatermark
		}
		h.Fetch(event)
	}
}
