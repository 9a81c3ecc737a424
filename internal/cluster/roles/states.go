package roles

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// batchDepth is how many large multis are kept in flight.
const batchDepth = 4

// NotWritten is the Version of a PartitionState whose znode does not exist yet.
const NotWritten = -1

// StateResult is the outcome of one versioned write.
type StateResult struct {
	Written bool
	// Exists is false if the znode is missing, malformed, or barred by its ACL.
	Exists bool
	// State is what ZooKeeper now holds. Of a malformed znode, only the Version is known.
	State zkmeta.PartitionState
}

// Leader is a broker's session, as the leader of partitions uses it.
type Leader struct {
	*zkmeta.Conn
	// NoticeRoot is the cluster's znode.Hold.NoticeRoot.
	NoticeRoot string
}

// WriteISRs is how leaders change ISRs. Each state is written if its znode is still at the
// state's Version, whatever happens to the others, and the controller is notified.
//
// With an error, the outcome is unknown for the partitions that have no result. Calling again
// with the same states settles it.
func (l Leader) WriteISRs(ctx context.Context, states map[kafka.TopicPartition]zkmeta.PartitionState) (map[kafka.TopicPartition]StateResult, error) {
	for tp, state := range states {
		if state.Version < 0 {
			return nil, fmt.Errorf("the ISR of %s cannot be written without a version", tp)
		}
	}
	return writeStates(ctx, l.Conn, states, l.commitWithNotice)
}

func (l Leader) commitWithNotice(ctx context.Context, batch []kafka.TopicPartition, ops []zkmeta.Op) error {
	return l.Multi(ctx, append(ops, l.isrChangeOp(batch))...)
}

// WriteStates writes each state whose znode is still at the state's Version, in a few pipelined
// multis. A Version of NotWritten creates the znode, once the topic's id has been saved.
func (t *Term) WriteStates(ctx context.Context, states map[kafka.TopicPartition]zkmeta.PartitionState) (map[kafka.TopicPartition]StateResult, error) {
	return writeStates(ctx, t.conn, states, func(ctx context.Context, _ []kafka.TopicPartition, ops []zkmeta.Op) error {
		return t.commit(ctx, ops...)
	})
}

type commitStates func(ctx context.Context, batch []kafka.TopicPartition, ops []zkmeta.Op) error

func writeStates(ctx context.Context, conn *zkmeta.Conn, states map[kafka.TopicPartition]zkmeta.PartitionState, commit commitStates) (map[kafka.TopicPartition]StateResult, error) {
	for tp := range states {
		if err := znode.ValidatePartition(tp); err != nil {
			return nil, err
		}
	}
	write := stateWrite{conn: conn, states: states, commit: commit, results: make(map[kafka.TopicPartition]StateResult, len(states))}
	batches := slices.Collect(slices.Chunk(kafka.Sorted(states), znode.BatchSize))
	err := wait.Pipeline(ctx, len(batches), batchDepth, func(ctx context.Context, i int) error { return write.batch(ctx, batches[i]) })
	return write.results, err
}

// stateWrite is one call of writeStates.
type stateWrite struct {
	conn   *zkmeta.Conn
	states map[kafka.TopicPartition]zkmeta.PartitionState
	commit commitStates

	mu      sync.Mutex
	results map[kafka.TopicPartition]StateResult
}

// batch writes some states in one multi. If that fails, one pipelined read tells which of them
// are in conflict, or were written although the answer was lost, and the rest go again.
func (w *stateWrite) batch(ctx context.Context, batch []kafka.TopicPartition) error {
	for parentsExist := false; len(batch) > 0; parentsExist = true {
		err := w.commit(ctx, batch, w.ops(batch, parentsExist))
		if err == nil {
			for _, tp := range batch {
				w.written(tp)
			}
			return nil
		}
		if i := barred(batch, err); i >= 0 {
			w.conn.Logger().Warn(err)
			w.record(batch[i], StateResult{State: zkmeta.PartitionState{Version: w.states[batch[i]].Version}})
			batch = slices.Delete(batch, i, i+1)
		} else if !errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrNoNode, zkmeta.ErrNodeExists, zkmeta.ErrUnknownOutcome) {
			return err
		}
		if batch, err = w.settle(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// barred finds the partition whose znode refused the write for want of rights, or returns -1.
func barred(batch []kafka.TopicPartition, err error) int {
	refused, ok := errors.AsType[*zkmeta.MultiError](err)
	if !ok || !errors.Is(err, zkmeta.ErrNoAuth) {
		return -1
	}
	return slices.IndexFunc(batch, func(tp kafka.TopicPartition) bool {
		return refused.Path == znode.StatePath(tp) || refused.Path == znode.Parent(znode.StatePath(tp))
	})
}

func (w *stateWrite) ops(batch []kafka.TopicPartition, parentsExist bool) []zkmeta.Op {
	ops := make([]zkmeta.Op, 0, 2*len(batch)+1)
	for _, tp := range batch {
		path, state := znode.StatePath(tp), w.states[tp]
		switch {
		case state.Version != NotWritten:
			ops = append(ops, zkmeta.SetOp(path, state.Encode(), state.Version))
		case parentsExist:
			ops = append(ops, zkmeta.CreateOp(path, state.Encode()))
		default:
			ops = append(ops, zkmeta.CreateOp(znode.Parent(path), nil), zkmeta.CreateOp(path, state.Encode()))
		}
	}
	return ops
}

// settle records the results that a read can tell, and returns the writes still to be made.
func (w *stateWrite) settle(ctx context.Context, batch []kafka.TopicPartition) ([]kafka.TopicPartition, error) {
	pending := make([]bool, len(batch))
	err := wait.Pipeline(ctx, len(batch), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		pending[i], err = w.settleOne(ctx, batch[i])
		return err
	})
	var again []kafka.TopicPartition
	for i, tp := range batch {
		if pending[i] {
			again = append(again, tp)
		}
	}
	return again, err
}

func (w *stateWrite) settleOne(ctx context.Context, tp kafka.TopicPartition) (pending bool, err error) {
	want := w.states[tp]
	node, err := lookup(ctx, w.conn.Reader, znode.StatePath(tp))
	switch {
	case errors.Is(err, zkmeta.ErrNoAuth):
		w.record(tp, StateResult{State: zkmeta.PartitionState{Version: want.Version}})
	case err != nil:
		return false, err
	case !node.Exists && want.Version == NotWritten:
		err := Repeat(ctx, w.conn, zkmeta.CreateOp(znode.Parent(node.Path), nil))
		if !errs.IsAny(err, zkmeta.ErrNoNode, zkmeta.ErrNoAuth) {
			return true, errs.Unless(err, zkmeta.ErrNodeExists)
		}
		w.record(tp, StateResult{State: zkmeta.PartitionState{Version: NotWritten}}) // The topic is gone, or barred.
	case !node.Exists:
		w.record(tp, StateResult{State: zkmeta.PartitionState{Version: NotWritten}})
	case node.Stat.Version == want.Version:
		return true, nil
	case node.Stat.Version == want.Version+1 && string(node.Data) == string(want.Encode()):
		w.written(tp)
	default:
		state, err := w.conn.PartitionState(ctx, tp)
		if errors.Is(err, zkmeta.ErrMalformed) {
			w.conn.Logger().Warn(err)
			state.Version = node.Stat.Version
		} else if err != nil {
			return true, errs.Unless(err, zkmeta.ErrNoNode, zkmeta.ErrNoAuth) // It has just changed again.
		}
		w.record(tp, StateResult{Exists: err == nil, State: state})
	}
	return false, nil
}

func (w *stateWrite) written(tp kafka.TopicPartition) {
	state := w.states[tp]
	state.Version++
	state.Zxid = 0
	w.record(tp, StateResult{Written: true, Exists: true, State: state})
}

func (w *stateWrite) record(tp kafka.TopicPartition, result StateResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.results[tp] = result
}
