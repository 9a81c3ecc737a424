package repair

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// AcceptLoss asks for an unclean election. A partition with no leader then goes on from the longest log
// that is up. One whose leader has damage gives up the records of which no replica has a good copy.
func AcceptLoss(ctx context.Context, config route.Config, tp kafka.TopicPartition) error {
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
		ElectionType: unclean, TimeoutMillis: 20_000,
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
					return fmt.Errorf("%s has a leader, and that knows of no damage: there is no loss to accept", tp)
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
