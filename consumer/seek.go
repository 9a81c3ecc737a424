package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/route"
)

// Position returns the offset from which Poll goes on in an assigned partition. It is local,
// and may be far from what is Committed. For a new partition it waits for the lookup.
func (c *Consumer) Position(ctx context.Context, tp TopicPartition) (int64, error) {
	for {
		changed := c.changed.Next()
		if position, err := c.buffer.position(tp); position != unknown || err != nil {
			return position, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return unknown, fmt.Errorf("look up the position of %s: %w", tp, ctx.Err())
		}
	}
}

// Seek makes Poll go on from offset in an assigned partition. It does not block, and commits
// nothing. An offset outside the log is treated as Config.Reset says. With TrackDone, the records
// from offset on no longer await Done, since they will be handed out again; earlier ones still do.
func (c *Consumer) Seek(tp TopicPartition, offset int64) error {
	if offset < 0 {
		return fmt.Errorf("seek %s to %d: an offset cannot be negative", tp, offset)
	}
	return c.buffer.seek(Offsets{tp: offset})
}

// SeekToBeginning seeks to the oldest record kept, in the given partitions or else in all assigned.
// Right after Subscribe there are none, so call it from Listener.Assigned.
//
// Like SeekToEnd and SeekToTime, it asks the leaders at once and moves all of the partitions or none.
// It retries until ctx ends, or for request.timeout.ms if ctx has no deadline.
func (c *Consumer) SeekToBeginning(ctx context.Context, partitions ...TopicPartition) error {
	return c.seekTo(ctx, route.Earliest, partitions)
}

// SeekToEnd seeks past the newest record, in the given partitions or else in all assigned.
func (c *Consumer) SeekToEnd(ctx context.Context, partitions ...TopicPartition) error {
	return c.seekTo(ctx, route.Latest, partitions)
}

// SeekToTime seeks to the first record stamped at or after a time, or to the end if there is
// none, in the given partitions or else in all assigned. A broker before Kafka 0.10.1 knows
// only when each segment was written, so it answers with an earlier offset.
func (c *Consumer) SeekToTime(ctx context.Context, at time.Time, partitions ...TopicPartition) error {
	return c.seekTo(ctx, max(at.UnixMilli(), 0), partitions)
}

func (c *Consumer) seekTo(ctx context.Context, at int64, partitions []TopicPartition) error {
	assigned := c.buffer.partitions()
	if len(partitions) == 0 {
		partitions = assigned
	} else if strangers := without(partitions, assigned); len(strangers) > 0 {
		return fmt.Errorf("%s: %w", strangers[0], ErrNotAssigned)
	}
	// The ends are read first, so that a record which arrives meanwhile is not passed over.
	offsets, err := c.listEnds(ctx, partitions, min(at, route.Latest), c.config.isolation())
	if err != nil {
		return err
	}
	if at >= 0 {
		found, err := c.shared.cluster.ListOffsetsIsolated(ctx, partitions, at, c.config.isolation())
		if err != nil {
			return err
		}
		for tp, offset := range found {
			if offset >= 0 {
				offsets[tp] = offset
			}
		}
	}
	return c.buffer.seek(offsets)
}

// listEnds asks the leaders for one end of their logs. What succeeded comes back beside the error.
func (c *Consumer) listEnds(ctx context.Context, partitions []TopicPartition, end int64, isolation route.Isolation) (Offsets, error) {
	offsets, err := c.shared.cluster.ListOffsetsIsolated(ctx, partitions, end, isolation)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return offsets, err
	}
	if err := c.shared.cluster.Refresh(ctx); err != nil { // The group may have heard of it before the routes.
		return offsets, err
	}
	return c.shared.cluster.ListOffsetsIsolated(ctx, partitions, end, isolation)
}

// Pause makes Poll pass over assigned partitions until Resume, or until they are revoked. They
// stay assigned, and what was fetched ahead for them is dropped.
func (c *Consumer) Pause(partitions ...TopicPartition) error {
	return c.buffer.setPaused(partitions, true)
}

// Resume undoes Pause.
func (c *Consumer) Resume(partitions ...TopicPartition) error {
	return c.buffer.setPaused(partitions, false)
}
