package zkmeta

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/kafka/znode"
)

// NoLeader is the Leader of a partition that is offline.
const NoLeader = -1

// PartitionState says who leads a partition, and who is in sync.
type PartitionState struct {
	Leader, LeaderEpoch int32
	ISR                 []int32
	ControllerEpoch     int32
	// UncleanEpoch is the last leader epoch that began with an unclean election, or 0.
	UncleanEpoch int32
	// Version is the znode's.
	Version int32
	// Zxid is the transaction that wrote it, to compare with a broker's epoch. Only reads set it.
	Zxid int64
}

// stateNode is /brokers/topics/<topic>/partitions/<partition>/state.
type stateNode struct {
	ControllerEpoch int32   `json:"controller_epoch"`
	Leader          *int32  `json:"leader"`
	Version         int     `json:"version"`
	LeaderEpoch     int32   `json:"leader_epoch"`
	ISR             []int32 `json:"isr"`
	UncleanEpoch    int32   `json:"gregor_unclean_epoch,omitempty"`
}

// Encode gives the data of the state's znode.
func (s PartitionState) Encode() []byte {
	return znode.Encode(stateNode{s.ControllerEpoch, &s.Leader, 1, s.LeaderEpoch, znode.OrEmpty(s.ISR), s.UncleanEpoch})
}

func decodeState(from Node) (PartitionState, error) {
	node, err := znode.DecodeObject[stateNode](from.Data)
	switch {
	case err != nil:
		return PartitionState{}, err
	case node.Leader == nil || node.ISR == nil:
		return PartitionState{}, errors.New("it lacks the leader or the isr")
	case node.LeaderEpoch < 0:
		return PartitionState{}, errors.New("its leader epoch is negative")
	}
	return PartitionState{
		// Kafka writes -2 while it deletes the topic.
		Leader: max(*node.Leader, NoLeader), LeaderEpoch: node.LeaderEpoch, ISR: node.ISR,
		ControllerEpoch: node.ControllerEpoch, UncleanEpoch: node.UncleanEpoch,
		Version: from.Stat.Version, Zxid: from.Stat.Mzxid,
	}, znode.CheckBrokerList(node.ISR)
}

func checkedStatePath(tp TopicPartition) (string, error) {
	return znode.StatePath(tp), znode.ValidatePartition(tp)
}

// PartitionState reads one state. It gives ErrNoNode until the partition has had a leader.
func (r Reader) PartitionState(ctx context.Context, tp TopicPartition) (PartitionState, error) {
	path, err := checkedStatePath(tp)
	if err != nil {
		return PartitionState{}, err
	}
	return readOne(ctx, r, path, decodeState)
}

// PartitionStates reads many states, and leaves out those that do not exist.
func (r Reader) PartitionStates(ctx context.Context, partitions []TopicPartition) (map[TopicPartition]PartitionState, error) {
	states := make(map[TopicPartition]PartitionState, len(partitions))
	err := decodeEach(ctx, r, partitions, checkedStatePath, func(tp TopicPartition, node Node) error {
		state, err := decodeState(node)
		if err == nil {
			states[tp] = state
		}
		return err
	})
	return states, err
}
