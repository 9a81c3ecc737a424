package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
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

// Origins returns where the partitions of an assignment are, or were before they began to move.
func Origins(ctx context.Context, client Client, targets Assignment) (Assignment, error) {
	moving, current, err := whereabouts(ctx, client, targets)
	for tp := range current {
		if move, isMoving := moving[tp]; isMoving {
			current[tp] = without(move.Replicas, move.Adding)
		}
	}
	return current, err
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
