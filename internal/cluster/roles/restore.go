package roles

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// epochLeap lifts epochs clear of those that brokers which are still down may have seen.
const epochLeap = 1000

// Distrusted is what a broker that is ahead of ZooKeeper makes of a partition's state: no leader, and
// nobody in sync. The controller then waits for every replica, and elects the longest log.
func Distrusted(state zkmeta.PartitionState, brokerID, seenLeaderEpoch int32) zkmeta.PartitionState {
	state.Losses = slices.Clone(state.Losses)
	for i, loss := range state.Losses { // The ISR may be all that shows a replica to have caught up.
		state.Losses[i].Refilled = loss.Refilled || slices.Contains(state.ISR, loss.Broker)
	}
	state.Leader, state.ISR, state.Zxid = zkmeta.NoLeader, nil, 0
	state.LeaderEpoch = max(state.LeaderEpoch, seenLeaderEpoch) + epochLeap
	if !slices.Contains(state.Ahead, brokerID) {
		state.Ahead = append(slices.Clone(state.Ahead), brokerID)
	}
	return state
}

// DistrustStates makes the state of each partition of a broker Distrusted, and returns their number.
func (l Leader) DistrustStates(ctx context.Context, brokerID, seenLeaderEpoch int32) (int, error) {
	conn := l.Conn
	names, err := conn.TopicNames(ctx)
	if err != nil {
		return 0, err
	}
	topics, err := conn.Topics(ctx, names)
	if errs.Unless(err, zkmeta.ErrMalformed) != nil {
		return 0, err
	}
	var partitions []kafka.TopicPartition
	for _, topic := range topics {
		if err := conn.Create(ctx, znode.PartitionsPath(topic.Name), nil, zkmeta.FenceOp(znode.TopicPath(topic.Name), zkmeta.AnyVersion)); errs.Unless(err, zkmeta.ErrNodeExists, zkmeta.ErrFenced) != nil {
			return 0, err
		}
		for _, tp := range topic.Partitions() {
			if slices.Contains(topic.Replicas[tp.Partition], brokerID) {
				partitions = append(partitions, tp)
			}
		}
	}
	states, err := conn.PartitionStates(ctx, partitions)
	if errs.Unless(err, zkmeta.ErrMalformed) != nil {
		return 0, err
	}
	pending := map[kafka.TopicPartition]zkmeta.PartitionState{}
	for _, tp := range partitions {
		state, written := states[tp]
		if !written {
			state.Version = NotWritten
		}
		pending[tp] = Distrusted(state, brokerID, seenLeaderEpoch)
	}
	for len(pending) > 0 {
		results, err := writeStates(ctx, conn, pending, l.commitWithNotice)
		if err != nil {
			return 0, err
		}
		pending = map[kafka.TopicPartition]zkmeta.PartitionState{}
		for tp, result := range results {
			if !result.Written && result.Exists {
				pending[tp] = Distrusted(result.State, brokerID, seenLeaderEpoch)
			}
		}
	}
	return len(partitions), nil
}

// RaiseControllerEpoch ends the present controller's term, and has the next begin above an epoch.
func RaiseControllerEpoch(ctx context.Context, conn *zkmeta.Conn, seen int32) error {
	for {
		counter, err := lookup(ctx, conn.Reader, znode.ControllerEpochPath)
		if err != nil {
			return err
		}
		if counter.Exists {
			stored, err := znode.DecodeControllerEpoch(counter.Data)
			if err != nil {
				return malformed(counter, err)
			}
			seen = max(seen, stored)
		}
		ops, err := epochOps(ctx, conn, counter, seen+1)
		if err != nil {
			return err
		}
		err = conn.Multi(ctx, ops...)
		if !errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrNodeExists, zkmeta.ErrUnknownOutcome) {
			return err
		}
	}
}
