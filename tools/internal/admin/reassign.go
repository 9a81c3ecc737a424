package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/placement"
	"github.com/gregor/gregor/internal/topicadmin"
	"github.com/gregor/gregor/zkmeta"
)

// The topic settings that say which replicas a broker's throttle applies to.
const (
	throttledLeaders   = "leader.replication.throttled.replicas"
	throttledFollowers = "follower.replication.throttled.replicas"
)

// Propose spreads the topics over the brokers with those ids.
func Propose(ctx context.Context, client Client, topics []string, ids []int32, ignoreRacks bool) (current, proposed Assignment, err error) {
	live, err := client.Brokers(ctx)
	if err != nil {
		return nil, nil, err
	}
	var targets []placement.Broker
	for _, id := range ids {
		i := slices.IndexFunc(live, func(broker placement.Broker) bool { return broker.ID == id })
		if i < 0 {
			return nil, nil, fmt.Errorf("broker %d is not running; start it, or leave it out", id)
		}
		if ignoreRacks {
			live[i].Rack = ""
		}
		targets = append(targets, live[i])
	}
	described, err := client.Describe(ctx, topics)
	if err != nil {
		return nil, nil, err
	}
	current = replicasOf(ByPartition(described))
	proposed, err = placement.Reassign(current, targets)
	return current, proposed, err
}

// Current returns where the partitions of an assignment are now.
func Current(ctx context.Context, client Client, targets Assignment) (Assignment, error) {
	states, err := DescribePartitions(ctx, client, kafka.Sorted(targets))
	return replicasOf(states), err
}

func replicasOf(states map[kafka.TopicPartition]Partition) Assignment {
	assignment := make(Assignment, len(states))
	for tp, state := range states {
		assignment[tp] = state.Replicas
	}
	return assignment
}

// MoveStatus is how far a partition's reassignment has come.
type MoveStatus string

// The values of MoveStatus.
const (
	MoveDone       MoveStatus = "done"
	MoveInProgress MoveStatus = "in-progress"
	// MoveDiffers means that the partition is not moving, and is not where it was meant to be.
	MoveDiffers MoveStatus = "differs"
)

// Move is the progress of one partition.
type Move struct {
	kafka.TopicPartition
	Status   MoveStatus `json:"status"`
	Replicas []int32    `json:"replicas"`
	Target   []int32    `json:"target"`
}

// Progress compares partitions with their targets.
func Progress(ctx context.Context, client Client, targets Assignment) ([]Move, error) {
	// In this order a move that ends between the two reads shows as in progress, not as differing.
	moving, err := client.Moving(ctx)
	if err != nil {
		return nil, err
	}
	current, err := Current(ctx, client, targets)
	if err != nil {
		return nil, err
	}
	var moves []Move
	for _, tp := range kafka.Sorted(targets) {
		move := Move{TopicPartition: tp, Status: MoveDiffers, Replicas: current[tp], Target: targets[tp]}
		if slices.Contains(moving, tp) {
			move.Status = MoveInProgress
		} else if slices.Equal(move.Replicas, move.Target) {
			move.Status = MoveDone
		}
		moves = append(moves, move)
	}
	return moves, nil
}

// Throttle limits the copying that a reassignment is about to cause, on each broker that sends or receives.
func Throttle(ctx context.Context, client Client, current, targets Assignment, bytesPerSecond int64) error {
	senders, receivers := map[string][]string{}, map[string][]string{}
	for _, tp := range kafka.Sorted(targets) {
		for _, id := range current[tp] {
			senders[tp.Topic] = append(senders[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
		}
		for _, id := range targets[tp] {
			if !slices.Contains(current[tp], id) {
				receivers[tp.Topic] = append(receivers[tp.Topic], fmt.Sprintf("%d:%d", tp.Partition, id))
			}
		}
	}
	for topic, added := range receivers {
		set := map[string]string{throttledLeaders: strings.Join(senders[topic], ","), throttledFollowers: strings.Join(added, ",")}
		if err := client.AlterConfig(ctx, zkmeta.TopicEntity(topic), set, nil); err != nil {
			return err
		}
	}
	rate := strconv.FormatInt(bytesPerSecond, 10)
	return alterBrokers(ctx, client, map[string]string{topicadmin.LeaderThrottle: rate, topicadmin.FollowerThrottle: rate}, nil)
}

// Unthrottle undoes Throttle, and reports whether there was anything to undo. The brokers'
// limits stay while any other partition is moving.
func Unthrottle(ctx context.Context, client Client, targets Assignment) (bool, error) {
	topics, err := client.Describe(ctx, topicsOf(kafka.Sorted(targets)))
	if err != nil {
		return false, err
	}
	topics = slices.DeleteFunc(topics, func(topic Topic) bool {
		return topic.Config[throttledLeaders] == "" && topic.Config[throttledFollowers] == ""
	})
	moving, err := client.Moving(ctx)
	if err != nil || len(topics) == 0 {
		return false, err
	}
	if len(moving) == 0 {
		if err := alterBrokers(ctx, client, nil, []string{topicadmin.LeaderThrottle, topicadmin.FollowerThrottle}); err != nil {
			return false, err
		}
	}
	for _, topic := range topics {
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
