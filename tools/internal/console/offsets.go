package console

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Who asks decides where a log seems to end: a consumer sees the leader's high watermark, and a
// debugging tool the true end of any replica.
const asConsumer, asDebugger = -1, -2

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
	version, err := conn.Version(kmsg.ListOffsets, 0, 2)
	if err != nil {
		return err
	}
	watermarks, err := listLatest(ctx, conn, version, asConsumer, led, 1)
	if err != nil {
		return err
	}
	ends, err := listLatest(ctx, conn, version, asDebugger, held, 1)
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

// listLatest gives each log's end and, at version 0, up to limit-1 starts of segments before it.
// The partitions are grouped by topic. Those that the broker refuses are left out.
func listLatest(ctx context.Context, conn *route.Conn, version int16, asker int32, partitions []kafka.TopicPartition, limit int32) (map[kafka.TopicPartition][]int64, error) {
	request := &kmsg.ListOffsetsRequest{ReplicaID: asker}
	for _, tp := range partitions {
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != tp.Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: tp.Topic})
		}
		asked := &request.Topics[len(request.Topics)-1]
		asked.Partitions = append(asked.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: tp.Partition, Timestamp: route.Latest, MaxNumOffsets: limit})
	}
	response, err := route.Ask[*kmsg.ListOffsetsResponse](ctx, conn, request, version)
	if err != nil {
		return nil, err
	}
	offsets := map[kafka.TopicPartition][]int64{}
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			if version > 0 {
				answer.OldStyleOffsets = []int64{answer.Offset}
			}
			if answer.ErrorCode == 0 {
				offsets[kafka.TopicPartition{Topic: t.Topic, Partition: answer.Partition}] = answer.OldStyleOffsets
			}
		}
	}
	return offsets, nil
}
