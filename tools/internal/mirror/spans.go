package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/offsets"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/migrate"
)

// span is where a log starts and ends, or why that is not known.
type span struct {
	start, end int64
	err        error
	// at is when that had been read.
	at time.Time
}

// spanPatience is how long a partition may hold up the others.
const spanPatience = 10 * time.Second

// spansOf does not wait for a partition that has no leader.
func spansOf(ctx context.Context, cluster *route.Cluster, partitions []kafka.TopicPartition, isolation route.Isolation) map[kafka.TopicPartition]span {
	ctx, cancel := context.WithTimeout(ctx, spanPatience)
	defer cancel()
	spans := make(map[kafka.TopicPartition]span, len(partitions))
	led := slices.DeleteFunc(slices.Clone(partitions), func(tp kafka.TopicPartition) bool {
		_, err := cluster.Leader(ctx, tp)
		spans[tp] = span{err: err}
		return err != nil
	})
	var starts map[kafka.TopicPartition]int64
	var startsErr error
	var asking sync.WaitGroup
	asking.Go(func() { starts, startsErr = cluster.ListOffsets(ctx, led, route.Earliest) })
	ends, endsErr := cluster.ListOffsetsIsolated(ctx, led, route.Latest, isolation)
	asking.Wait()
	now := time.Now()
	for _, tp := range led {
		spans[tp] = span{starts[tp], max(starts[tp], ends[tp]), cmp.Or(offsets.ErrorOf(startsErr, tp), offsets.ErrorOf(endsErr, tp)), now}
	}
	return spans
}

// sides is one partition in both clusters.
type sides struct {
	kafka.TopicPartition
	source, target span
}

func (s sides) err() error {
	switch {
	case errors.Is(s.source.err, kerr.UnknownTopicOrPartition) && !route.Retriable(s.source.err):
		return migrate.CodeTopicMissing.Errorf("the source: %w", s.source.err)
	case s.source.err != nil:
		return fmt.Errorf("the source: %w", s.source.err)
	case errors.Is(s.target.err, kerr.UnknownTopicOrPartition): // It may have only just been made.
		return doubtful{CodeTargetLost.Errorf("the target: %v", s.target.err)}
	case s.target.err != nil:
		return fmt.Errorf("the target: %w", s.target.err)
	}
	return nil
}
