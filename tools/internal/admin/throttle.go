package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/settings"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// The topic settings that say which replicas a broker's throttle applies to.
const (
	throttledLeaders   = "leader.replication.throttled.replicas"
	throttledFollowers = "follower.replication.throttled.replicas"
)

// throttle limits the copying that a reassignment is about to cause, on each broker that sends or
// receives. It returns a function that puts back the settings it has changed, also beside an error.
func throttle(ctx context.Context, client Client, origins, targets Assignment, bytesPerSecond int64) (undo func(context.Context) error, err error) {
	var undos []func(context.Context) error
	undo = func(ctx context.Context) (err error) {
		for _, step := range undos {
			err = errors.Join(err, step(ctx))
		}
		return err
	}
	change := func(entity zkmeta.Entity, edit func(before map[string]string) map[string]string) error {
		before, err := client.Config(ctx, entity)
		if err != nil {
			return err
		}
		set := edit(before)
		if err := client.AlterConfig(ctx, entity, set, nil); err != nil {
			return err
		}
		undos = append(undos, func(ctx context.Context) error { return restore(ctx, client, entity, before, set) })
		return nil
	}
	for _, topic := range topicsOf(kafka.Sorted(targets)) {
		if err := change(zkmeta.TopicEntity(topic), func(before map[string]string) map[string]string { return marks(topic, before, origins, targets) }); err != nil {
			return undo, err
		}
	}
	brokers, err := client.Brokers(ctx)
	rate := strconv.FormatInt(bytesPerSecond, 10)
	for i := 0; i < len(brokers) && err == nil; i++ {
		err = change(zkmeta.BrokerEntity(brokers[i].ID), func(map[string]string) map[string]string {
			return map[string]string{topics.LeaderThrottle: rate, topics.FollowerThrottle: rate}
		})
	}
	return undo, err
}

// marks lists a topic's throttled replicas. Those of partitions that another reassignment is moving
// stay. Even a topic that copies nothing is marked, since Unthrottle goes by the marks.
func marks(topic string, before map[string]string, origins, targets Assignment) map[string]string {
	lists := map[string][]string{}
	for _, name := range []string{throttledLeaders, throttledFollowers} {
		lists[name] = settings.SplitList(before[name])
	}
	for _, tp := range kafka.Sorted(targets) {
		if tp.Topic != topic {
			continue
		}
		for name, ids := range map[string][]int32{throttledLeaders: origins[tp], throttledFollowers: without(targets[tp], origins[tp])} {
			prefix := fmt.Sprintf("%d:", tp.Partition)
			lists[name] = slices.DeleteFunc(lists[name], func(mark string) bool { return strings.HasPrefix(mark, prefix) })
			for _, id := range ids {
				lists[name] = append(lists[name], fmt.Sprint(prefix, id))
			}
		}
	}
	set := map[string]string{}
	for name, list := range lists {
		if before[name] != "*" && (len(list) > 0 || before[name] != "") {
			set[name] = strings.Join(list, ",")
		}
	}
	return set
}

func restore(ctx context.Context, client Client, entity zkmeta.Entity, before, changed map[string]string) error {
	set, remove := map[string]string{}, []string{}
	for name := range changed {
		if old, had := before[name]; had {
			set[name] = old
		} else {
			remove = append(remove, name)
		}
	}
	return client.AlterConfig(ctx, entity, set, remove)
}

// Unthrottle lifts the throttle of a reassignment, and reports whether there was one. A topic's marks stay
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
		if err := liftRates(ctx, client); err != nil {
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

func liftRates(ctx context.Context, client Client) error {
	brokers, err := client.Brokers(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		if err := client.AlterConfig(ctx, zkmeta.BrokerEntity(broker.ID), nil, []string{topics.LeaderThrottle, topics.FollowerThrottle}); err != nil {
			return err
		}
	}
	return nil
}
