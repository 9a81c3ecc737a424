package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
)

// Propose spreads the topics over the brokers with those ids.
func Propose(ctx context.Context, client Client, names []string, ids []int32, ignoreRacks bool) (current, proposed Assignment, err error) {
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
	described, err := client.Describe(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	current = replicasOf(ByPartition(described))
	proposed, err = placement.Reassign(current, targets)
	return current, proposed, err
}

// Reassignment is a partition on its way. Until it arrives, its replicas are both the old and the new.
type Reassignment struct {
	kafka.TopicPartition
	Replicas []int32 `json:"replicas"`
	Adding   []int32 `json:"adding"`
	Removing []int32 `json:"removing"`
}

func newReassignment(tp kafka.TopicPartition, replicas, adding, removing []int32) Reassignment {
	return Reassignment{tp, replicas, without(adding, removing), append([]int32{}, removing...)}
}

// Start begins a reassignment, limited to so many bytes a second unless that is 0. Before anything
// changes, it shows keep where the partitions were before they began to move. The throttle must be
// in place before the copying starts, so after a refusal it is put back as it was.
func Start(ctx context.Context, client Client, targets Assignment, bytesPerSecond int64, keep func(origins Assignment) error) error {
	origins, err := checkTargets(ctx, client, targets)
	if err == nil {
		err = keep(origins)
	}
	switch {
	case err != nil:
		return err
	case bytesPerSecond == 0:
		return client.Reassign(ctx, targets)
	}
	undo, err := throttle(ctx, client, origins, targets, bytesPerSecond)
	if err == nil {
		err = client.Reassign(ctx, targets)
	}
	if err == nil {
		return nil
	}
	ctx, cancel := wait.Grace(ctx, settlePatience)
	defer cancel()
	return errors.Join(err, undo(ctx))
}

// checkTargets refuses what the cluster would, and returns the partitions' origins.
func checkTargets(ctx context.Context, client Client, targets Assignment) (Assignment, error) {
	moving, current, err := whereabouts(ctx, client, targets)
	if err != nil {
		return nil, err
	}
	live, err := client.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	for _, tp := range kafka.Sorted(targets) {
		if err := topics.CheckMove(tp, current[tp], targets[tp], live); err != nil {
			return nil, err
		}
		if move, isMoving := moving[tp]; isMoving {
			current[tp] = without(move.Replicas, move.Adding)
		}
	}
	return current, client.TakesReassignment(ctx)
}

// Cancel sends back those of a reassignment's partitions that are still moving, and returns them.
func Cancel(ctx context.Context, client Client, targets Assignment) (map[kafka.TopicPartition]Reassignment, error) {
	moving, err := client.Moving(ctx)
	maps.DeleteFunc(moving, func(tp kafka.TopicPartition, _ Reassignment) bool { return targets[tp] == nil })
	if err != nil || len(moving) == 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	return moving, client.CancelMoves(ctx, kafka.Sorted(moving))
}

// whereabouts reads the moves first, so that one that ends between the two reads still counts as moving.
func whereabouts(ctx context.Context, client Client, targets Assignment) (map[kafka.TopicPartition]Reassignment, Assignment, error) {
	moving, err := client.Moving(ctx)
	if err != nil {
		return nil, nil, err
	}
	states, err := DescribePartitions(ctx, client, kafka.Sorted(targets))
	return moving, replicasOf(states), err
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
	moving, current, err := whereabouts(ctx, client, targets)
	if err != nil {
		return nil, err
	}
	var moves []Move
	for _, tp := range kafka.Sorted(targets) {
		move := Move{TopicPartition: tp, Status: MoveDiffers, Replicas: current[tp], Target: targets[tp]}
		if _, isMoving := moving[tp]; isMoving {
			move.Status = MoveInProgress
		} else if slices.Equal(move.Replicas, move.Target) {
			move.Status = MoveDone
		}
		moves = append(moves, move)
	}
	return moves, nil
}

// CheckDone fails unless every partition is at its target. Until then the throttle must stay.
func CheckDone(moves []Move) error {
	unfinished := slices.DeleteFunc(slices.Clone(moves), func(move Move) bool { return move.Status == MoveDone })
	if len(unfinished) > 0 {
		return fmt.Errorf("%d of %d partitions are not at their target; if they are in progress, run --verify again later", len(unfinished), len(moves))
	}
	return nil
}
