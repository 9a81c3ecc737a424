package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gregor/gregor/internal/kafka"
)

// NoLeader is the Leader of a partition that is offline.
const NoLeader = -1

// NotWritten is the Version of a PartitionState whose znode does not exist yet.
const NotWritten = -1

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

// StateResult is the outcome of one versioned write.
type StateResult struct {
	Written bool
	// Exists is false if the znode is missing, malformed, or barred by its ACL.
	Exists bool
	// State is what ZooKeeper now holds. Of a malformed znode, only the Version is known.
	State PartitionState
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

func encodeState(state PartitionState) []byte {
	return encode(stateNode{state.ControllerEpoch, &state.Leader, 1, state.LeaderEpoch, orEmpty(state.ISR), state.UncleanEpoch})
}

func decodeState(from Node) (PartitionState, error) {
	node, err := decodeObject[stateNode](from.Data)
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
	}, checkBrokerList(node.ISR)
}

func checkedStatePath(tp TopicPartition) (string, error) { return statePath(tp), validatePartition(tp) }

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

// WriteISRs is how leaders change ISRs. Each state is written if its znode is still at the
// state's Version, whatever happens to the others, and the controller is notified.
//
// With an error, the outcome is unknown for the partitions that have no result. Calling again
// with the same states settles it.
func (c *Conn) WriteISRs(ctx context.Context, states map[TopicPartition]PartitionState) (map[TopicPartition]StateResult, error) {
	for tp, state := range states {
		if state.Version < 0 {
			return nil, fmt.Errorf("the ISR of %s cannot be written without a version", tp)
		}
	}
	return c.writeStates(ctx, states, func(ctx context.Context, batch []TopicPartition, ops []Op) error {
		return c.multiWithParents(ctx, append(ops, isrChangeOp(batch))...)
	})
}

type commitStates func(ctx context.Context, batch []TopicPartition, ops []Op) error

func (c *Conn) writeStates(ctx context.Context, states map[TopicPartition]PartitionState, commit commitStates) (map[TopicPartition]StateResult, error) {
	for tp := range states {
		if err := validatePartition(tp); err != nil {
			return nil, err
		}
	}
	write := stateWrite{conn: c, states: states, commit: commit, results: make(map[TopicPartition]StateResult, len(states))}
	batches := slices.Collect(slices.Chunk(kafka.Sorted(states), batchSize))
	err := pipeline(ctx, len(batches), batchDepth, func(ctx context.Context, i int) error { return write.batch(ctx, batches[i]) })
	return write.results, err
}

// stateWrite is one call of writeStates.
type stateWrite struct {
	conn   *Conn
	states map[TopicPartition]PartitionState
	commit commitStates

	mu      sync.Mutex
	results map[TopicPartition]StateResult
}

// batch writes some states in one multi. If that fails, one pipelined read tells which of them
// are in conflict, or were written although the answer was lost, and the rest go again.
func (w *stateWrite) batch(ctx context.Context, batch []TopicPartition) error {
	for parentsExist := false; len(batch) > 0; parentsExist = true {
		err := w.commit(ctx, batch, w.ops(batch, parentsExist))
		if err == nil {
			for _, tp := range batch {
				w.written(tp)
			}
			return nil
		}
		if i := barred(batch, err); i >= 0 {
			w.conn.log.Warn(err)
			w.record(batch[i], StateResult{State: PartitionState{Version: w.states[batch[i]].Version}})
			batch = slices.Delete(batch, i, i+1)
		} else if !isAny(err, ErrBadVersion, ErrNoNode, ErrNodeExists, ErrUnknownOutcome) {
			return err
		}
		if batch, err = w.settle(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// barred finds the partition whose znode refused the write for want of rights, or returns -1.
func barred(batch []TopicPartition, err error) int {
	refused, ok := errors.AsType[*MultiError](err)
	if !ok || !errors.Is(err, ErrNoAuth) {
		return -1
	}
	return slices.IndexFunc(batch, func(tp TopicPartition) bool {
		return refused.Path == statePath(tp) || refused.Path == parent(statePath(tp))
	})
}

func (w *stateWrite) ops(batch []TopicPartition, parentsExist bool) []Op {
	ops := make([]Op, 0, 2*len(batch)+1)
	for _, tp := range batch {
		path, state := statePath(tp), w.states[tp]
		switch {
		case state.Version != NotWritten:
			ops = append(ops, SetOp(path, encodeState(state), state.Version))
		case parentsExist:
			ops = append(ops, CreateOp(path, encodeState(state)))
		default:
			ops = append(ops, CreateOp(parent(path), nil), CreateOp(path, encodeState(state)))
		}
	}
	return ops
}

// settle records the results that a read can tell, and returns the writes still to be made.
func (w *stateWrite) settle(ctx context.Context, batch []TopicPartition) ([]TopicPartition, error) {
	pending := make([]bool, len(batch))
	err := pipeline(ctx, len(batch), pipelineDepth, func(ctx context.Context, i int) (err error) {
		pending[i], err = w.settleOne(ctx, batch[i])
		return err
	})
	var again []TopicPartition
	for i, tp := range batch {
		if pending[i] {
			again = append(again, tp)
		}
	}
	return again, err
}

func (w *stateWrite) settleOne(ctx context.Context, tp TopicPartition) (pending bool, err error) {
	want := w.states[tp]
	node, err := w.conn.optionalNode(ctx, statePath(tp))
	switch {
	case errors.Is(err, ErrNoAuth):
		w.record(tp, StateResult{State: PartitionState{Version: want.Version}})
	case err != nil:
		return false, err
	case !node.Exists && want.Version == NotWritten:
		err := w.conn.repeatMulti(ctx, CreateOp(parent(node.Path), nil))
		if !isAny(err, ErrNoNode, ErrNoAuth) {
			return true, unless(err, ErrNodeExists)
		}
		w.record(tp, StateResult{State: PartitionState{Version: NotWritten}}) // The topic is gone, or barred.
	case !node.Exists:
		w.record(tp, StateResult{State: PartitionState{Version: NotWritten}})
	case node.Stat.Version == want.Version:
		return true, nil
	case node.Stat.Version == want.Version+1 && string(node.Data) == string(encodeState(want)):
		w.written(tp)
	default:
		state, err := decodeState(node)
		if err != nil {
			w.conn.log.Warn(node.malformed(err))
			state = PartitionState{Version: node.Stat.Version}
		}
		w.record(tp, StateResult{Exists: err == nil, State: state})
	}
	return false, nil
}

func (w *stateWrite) written(tp TopicPartition) {
	state := w.states[tp]
	state.Version++
	state.Zxid = 0
	w.record(tp, StateResult{Written: true, Exists: true, State: state})
}

func (w *stateWrite) record(tp TopicPartition, result StateResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.results[tp] = result
}
