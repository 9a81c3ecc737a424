package offsetcheck

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// maxTimestamp, in place of a time, asks for the record with the largest timestamp (KIP-734).
const maxTimestamp int64 = -3

// ParseTime reads Unix milliseconds, or one of Kafka's names or numbers for a place in a log.
func ParseTime(text string) (int64, error) {
	if at, named := map[string]int64{"latest": route.Latest, "earliest": route.Earliest, "max-timestamp": maxTimestamp}[text]; named {
		return at, nil
	}
	at, err := strconv.ParseInt(text, 10, 64)
	if err != nil || at < maxTimestamp {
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
	if at != maxTimestamp && segments == 0 {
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
		switch offsets, err := askLeader(ctx, cluster, tp, at, segments); {
		case err != nil:
			failures = errors.Join(failures, fmt.Errorf("%s: %w", tp, err))
		case offsets[0] != route.NoOffset:
			found = append(found, Found{tp, offsets[0], offsets[1:]})
		}
	}
	return found, failures
}

func askLeader(ctx context.Context, cluster *route.Cluster, tp kafka.TopicPartition, at int64, segments int32) (offsets []int64, err error) {
	leader, err := cluster.Leader(ctx, tp)
	if err != nil {
		return nil, err
	}
	err = cluster.OnBroker(ctx, leader, func(conn *route.Conn) error {
		if at == maxTimestamp {
			offset, err := askNewest(ctx, conn, tp)
			offsets = []int64{offset}
			return err
		}
		answers, err := conn.ListOffsets(ctx, route.OffsetsRequest{Partitions: []kafka.TopicPartition{tp}, At: at, Segments: segments})
		if err != nil {
			return err
		}
		offsets = answers[0].Offsets
		return answers[0].Err
	})
	return offsets, err
}

func askNewest(ctx context.Context, conn *route.Conn, tp kafka.TopicPartition) (int64, error) {
	const version = 7 // Older ones would take -3 for a time.
	if _, err := conn.Version(kmsg.ListOffsets, version, version); err != nil {
		return 0, err
	}
	asked := kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = tp.Partition, maxTimestamp
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID = -1
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: tp.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	response, err := route.Ask[*kmsg.ListOffsetsResponse](ctx, conn, request, version)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, route.ErrLeftOut
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}
