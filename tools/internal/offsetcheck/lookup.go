package offsetcheck

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// ParseTime reads Unix milliseconds, or one of Kafka's names or numbers for a place in a log.
func ParseTime(text string) (int64, error) {
	if at, named := map[string]int64{"latest": route.Latest, "earliest": route.Earliest, "max-timestamp": route.MaxTimestamp}[text]; named {
		return at, nil
	}
	at, err := strconv.ParseInt(text, 10, 64)
	if err != nil || at < route.MaxTimestamp {
		return 0, fmt.Errorf("%q is not latest (-1), earliest (-2), max-timestamp (-3) or milliseconds since 1970", text)
	}
	return at, nil
}

// Found is one partition's answer.
type Found struct {
	kafka.TopicPartition
	Offset int64 `json:"offset"`
	// Segments are the starts of earlier segments, newest first, if they were asked for.
	Segments []int64 `json:"segments,omitempty"`
}

// Lookup returns what it found beside an error for the rest. It leaves out a partition with no record
// from that time on. Segments asks for up to so many starts of segments as well.
func Lookup(ctx context.Context, cluster *route.Cluster, partitions []kafka.TopicPartition, at int64, segments int32) ([]Found, error) {
	found := []Found{}
	if at != route.MaxTimestamp && segments == 0 {
		offsets, err := cluster.ListOffsets(ctx, partitions, at)
		for _, tp := range kafka.Sorted(offsets) {
			if offsets[tp] != route.NoOffset {
				found = append(found, Found{TopicPartition: tp, Offset: offsets[tp]})
			}
		}
		return found, err
	}
	var failures error
	for _, tp := range partitions {
		var offsets []int64
		err := cluster.OnLeader(ctx, tp, func(conn *route.Conn) (err error) {
			offsets, err = conn.ListOne(ctx, tp, route.OffsetsRequest{At: at, Segments: segments})
			return err
		})
		switch {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", tp, err))
		case offsets[0] != route.NoOffset:
			found = append(found, Found{tp, offsets[0], offsets[1:]})
		}
	}
	return found, failures
}
