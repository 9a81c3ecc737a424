package repair

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// ErrHasLeader means that a partition needed no election.
var ErrHasLeader = errors.New("it has a leader")

// ElectUnclean lets a partition with no leader go on from the longest log that is up.
func ElectUnclean(ctx context.Context, config route.Config, tp kafka.TopicPartition) error {
	return elect(ctx, config, tp, kmsg.Tags{})
}

// AcceptLoss is ElectUnclean, but a leader that has damage also gives up the records of which no replica has a good copy.
func AcceptLoss(ctx context.Context, config route.Config, tp kafka.TopicPartition) error {
	var tags kmsg.Tags
	tags.Set(kafka.TagAcceptLoss, binary.AppendVarint(nil, 1))
	err := elect(ctx, config, tp, tags)
	if errors.Is(err, ErrHasLeader) {
		return fmt.Errorf("%s has a leader, and that knows of no damage: there is no loss to accept", tp)
	}
	return err
}

func elect(ctx context.Context, config route.Config, tp kafka.TopicPartition, tags kmsg.Tags) error {
	cluster, err := route.Open(ctx, config)
	if err != nil {
		return err
	}
	defer cluster.Close()
	if partitions, err := cluster.Partitions(ctx, tp.Topic); err != nil {
		return err
	} else if int(tp.Partition) >= len(partitions) {
		return fmt.Errorf("topic %s has no partition %d", tp.Topic, tp.Partition)
	}
	const unclean, firstWithType, newest = 1, 1, 2
	request := &kmsg.ElectLeadersRequest{
		ElectionType: unclean, TimeoutMillis: 20_000, UnknownTags: tags,
		Topics: []kmsg.ElectLeadersRequestTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}},
	}
	return cluster.OnController(ctx, func(conn *route.Conn) error {
		if _, err := conn.Version(kmsg.ElectLeaders, firstWithType, newest); err != nil {
			return err
		}
		response, err := route.Ask[*kmsg.ElectLeadersResponse](ctx, conn, request, newest)
		if err == nil {
			err = kafka.ErrorFor(response.ErrorCode, nil)
		}
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, result := range topic.Partitions {
				switch err := kafka.ErrorFor(result.ErrorCode, result.ErrorMessage); {
				case errors.Is(err, kerr.ElectionNotNeeded):
					return ErrHasLeader
				case errors.Is(err, kerr.EligibleLeadersNotAvailable):
					return fmt.Errorf("no replica of %s is up; start one first", tp)
				default:
					return err
				}
			}
		}
		return route.ErrLeftOut
	})
}
