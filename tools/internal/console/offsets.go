package console

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// askEnds fills in what one broker knows. High watermarks come first, so that none is past its log's end.
func askEnds(ctx context.Context, conn *route.Conn, id int32, p *picture) error {
	var led, held []kafka.TopicPartition
	for tp, state := range p.partitions() {
		if state.Leader == id {
			led = append(led, tp)
		}
		if slices.Contains(state.Replicas, id) {
			held = append(held, tp)
		}
	}
	watermarks, err := listLatest(ctx, conn, route.OffsetsRequest{Partitions: led})
	if err != nil {
		return err
	}
	ends, err := listLatest(ctx, conn, route.OffsetsRequest{Partitions: held, AnyReplica: true})
	for tp, state := range p.partitions() {
		if found := watermarks[tp]; len(found) > 0 && state.Leader == id {
			state.HighWatermark = found[0]
		}
		if found, i := ends[tp], slices.Index(state.Replicas, id); len(found) > 0 && i >= 0 {
			state.Ends[i] = found[0]
		}
	}
	return err
}

// listLatest asks for the ends of logs, and leaves out the partitions that the broker refuses.
func listLatest(ctx context.Context, conn *route.Conn, request route.OffsetsRequest) (map[kafka.TopicPartition][]int64, error) {
	request.At = route.Latest
	answers, err := conn.ListOffsets(ctx, request)
	offsets := map[kafka.TopicPartition][]int64{}
	for i, answer := range answers {
		if answer.Err == nil {
			offsets[request.Partitions[i]] = answer.Offsets
		}
	}
	return offsets, err
}
