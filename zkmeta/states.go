package zkmeta

import (
	"context"
	"errors"
	"slices"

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
	// Losses are the replicas that have lost their log, or the end of it.
	Losses []Loss
	// Ahead are the replicas that knew a later state than ZooKeeper did. It is cleared by an election.
	Ahead []int32
	// ResumeAt, unless 0, is the least offset of the next record, in an old format whose log has lost its end.
	ResumeAt int64
	// Version is the znode's.
	Version int32
	// Zxid is the transaction that wrote it, to compare with a broker's epoch. Only reads set it.
	Zxid int64
}

// Loss records that a broker was allowed to go on with less of a log than it once had.
type Loss struct {
	Broker int32 `json:"broker"`
	// ReplacedIn, unless 0, is the leader epoch in which it began a new log, while the old one may
	// still be on another disk. A log from before that is not the one that the ISR speaks of.
	ReplacedIn int32 `json:"replaced_in"`
	// Refilled is set once it has been seen in the ISR again.
	Refilled bool `json:"refilled"`
}

// LossOf returns a broker's entry in Losses, or the zero Loss.
func (s PartitionState) LossOf(broker int32) Loss {
	if i := slices.IndexFunc(s.Losses, func(l Loss) bool { return l.Broker == broker }); i >= 0 {
		return s.Losses[i]
	}
	return Loss{}
}

// stateNode is /brokers/topics/<topic>/partitions/<partition>/state.
type stateNode struct {
	ControllerEpoch int32   `json:"controller_epoch"`
	Leader          *int32  `json:"leader"`
	Version         int     `json:"version"`
	LeaderEpoch     int32   `json:"leader_epoch"`
	ISR             []int32 `json:"isr"`
	UncleanEpoch    int32   `json:"gregor_unclean_epoch,omitempty"`
	Losses          []Loss  `json:"gregor_losses,omitempty"`
	Ahead           []int32 `json:"gregor_ahead,omitempty"`
	// An old Kafka cannot parse a znode that has a number of over 32 bits.
	ResumeAt int64 `json:"gregor_resume_at,omitempty,string"`
}

// Encode gives the data of the state's znode.
func (s PartitionState) Encode() []byte {
	return znode.Encode(stateNode{s.ControllerEpoch, &s.Leader, 1, s.LeaderEpoch, znode.OrEmpty(s.ISR), s.UncleanEpoch, s.Losses, s.Ahead, s.ResumeAt})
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
		ControllerEpoch: node.ControllerEpoch, UncleanEpoch: node.UncleanEpoch, Losses: node.Losses, Ahead: node.Ahead, ResumeAt: node.ResumeAt,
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
