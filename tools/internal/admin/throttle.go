package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// The topic settings that say which replicas a broker's throttle applies to.
const (
	throttledLeaders   = "leader.replication.throttled.replicas"
	throttledFollowers = "follower.replication.throttled.replicas"
)

// Throttle limits the copying that a reassignment is about to cause, on each broker that sends or receives.
func Throttle(ctx context.Context, client Client, origins, targets Assignment, bytesPerSecond int64) error {
	senders, receivers := map[string][]string{}, map[string][]string{}
	for _, tp := range kafka.Sorted(targets) {
		for _, id := range origins[tp] {
			senders[tp.Topic] = append(senders[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
		}
		for _, id := range without(targets[tp], origins[tp]) {
			receivers[tp.Topic] = append(receivers[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
		}
	}
	// Even a topic that copies nothing is marked, since Unthrottle goes by the marks.
	for topic := range senders {
		set := map[string]string{throttledLeaders: strings.Join(senders[topic], ",")}
		if added := receivers[topic]; added != nil {
			set[throttledFollowers] = strings.Join(added, ",")
		}
		if err := client.AlterConfig(ctx, zkmeta.TopicEntity(topic), set, nil); err != nil {
			return err
		}
	}
	rate := strconv.FormatInt(bytesPerSecond, 10)
	return alterBrokers(ctx, client, map[string]string{topics.LeaderThrottle: rate, topics.FollowerThrottle: rate}, nil)
}

// Unthrottle undoes Throttle, and reports whether there was anything to undo. A topic's marks stay
// while any of its partitions is moving, and the brokers' limits while any partition at all is.
func Unthrottle(ctx context.Context, client Client, targets Assignment) (bool, error) {
	throttled, err := client.Describe(ctx, topicsOf(kafka.Sorted(targets)))
	if err != nil {
		return false, err
	}
	moving, err := client.Moving(ctx)
	busy := topicsOf(kafka.Sorted(moving))
	throttled = slices.DeleteFunc(throttled, func(topic Topic) bool {
		return slices.Contains(busy, topic.Name) || topic.Config[throttledLeaders] == "" && topic.Config[throttledFollowers] == ""
	})
	if err != nil || len(throttled) == 0 {
		return false, err
	}
	if len(moving) == 0 {
		if err := alterBrokers(ctx, client, nil, []string{topics.LeaderThrottle, topics.FollowerThrottle}); err != nil {
			return false, err
		}
	}
	for _, topic := range throttled {
		if err := client.AlterConfig(ctx, zkmeta.TopicEntity(topic.Name), nil, []string{throttledLeaders, throttledFollowers}); err != nil {
			return false, err
		}
	}
	return true, nil
}

func alterBrokers(ctx context.Context, client Client, set map[string]string, remove []string) error {
	brokers, err := client.Brokers(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		if err := client.AlterConfig(ctx, zkmeta.BrokerEntity(broker.ID), set, remove); err != nil {
			return err
		}
	}
	return nil
}
