package roles

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Term is one broker's time as controller. Each of its writes checks the version of
// /controller_epoch, and gives ErrFenced once there has been another election.
type Term struct {
	conn  *zkmeta.Conn
	epoch int32
	// version is that of /controller_epoch, for as long as the term lasts.
	version int32
}

// ElectController takes /controller and the next epoch in one step. It gives ErrNodeExists if
// another session is the controller.
func ElectController(ctx context.Context, conn *zkmeta.Conn, brokerID int32) (*Term, error) {
	for {
		// In this order, a /controller that is ours proves that the epoch read is ours too.
		counter, err := lookup(ctx, conn.Reader, znode.ControllerEpochPath)
		if err != nil {
			return nil, err
		}
		holder, err := lookup(ctx, conn.Reader, znode.ControllerPath)
		if err != nil {
			return nil, err
		}
		var epoch int32
		if counter.Exists {
			if epoch, err = znode.DecodeControllerEpoch(counter.Data); err != nil {
				return nil, malformed(counter, err)
			}
		}
		ops, err := epochOps(ctx, conn, counter, epoch+1)
		if err != nil {
			return nil, err
		}
		ops = append([]zkmeta.Op{zkmeta.EphemeralOp(znode.ControllerPath, znode.EncodeController(brokerID))}, ops...)
		switch {
		case !holder.Exists:
		case holder.Stat.EphemeralOwner == conn.SessionID() && holder.Stat.Czxid == counter.Stat.Mzxid:
			return &Term{conn: conn, epoch: epoch, version: counter.Stat.Version}, nil
		case holder.Stat.EphemeralOwner == conn.SessionID(), holder.Stat.EphemeralOwner == 0:
			// Someone has rewritten the epoch, or has made a /controller that would never expire.
			ops = append([]zkmeta.Op{zkmeta.DeleteOp(znode.ControllerPath, holder.Stat.Version)}, ops...)
		default:
			return nil, fmt.Errorf("%s: %w", znode.ControllerPath, zkmeta.ErrNodeExists)
		}
		if err := conn.Multi(ctx, ops...); errs.Unless(err, zkmeta.ErrNodeExists, zkmeta.ErrNoNode, zkmeta.ErrBadVersion, zkmeta.ErrUnknownOutcome) != nil {
			return nil, err
		}
	}
}

// epochOps writes the controller epoch, and the copy by which a held cluster knows that it is ours.
func epochOps(ctx context.Context, conn *zkmeta.Conn, counter zkmeta.Node, epoch int32) ([]zkmeta.Op, error) {
	data := []byte(znode.Decimal(epoch))
	own, err := lookup(ctx, conn.Reader, znode.OwnEpochPath)
	if err != nil || !own.Exists {
		return []zkmeta.Op{counter.ReplaceOp(data)}, err
	}
	return []zkmeta.Op{counter.ReplaceOp(data), own.ReplaceOp(data)}, nil
}

// Epoch is the controller epoch of this term.
func (t *Term) Epoch() int32 { return t.epoch }

// Check gives ErrFenced if the term is over. Pass the Reader of a Watcher to hear when it may be.
func (t *Term) Check(ctx context.Context, r zkmeta.Reader) error {
	nodes, err := r.GetAll(ctx, []string{znode.ControllerPath, znode.ControllerEpochPath})
	if err != nil {
		return err
	}
	holder, counter := nodes[0], nodes[1]
	if holder.Stat.EphemeralOwner != t.conn.SessionID() || !counter.Exists || counter.Stat.Version != t.version {
		return fmt.Errorf("controller of epoch %d: %w", t.epoch, zkmeta.ErrFenced)
	}
	return nil
}

// Resign ends the term, so that the brokers hold another election.
func (t *Term) Resign(ctx context.Context) error {
	return errs.Unless(t.repeatCommit(ctx, zkmeta.DeleteOp(znode.ControllerPath, zkmeta.AnyVersion)), zkmeta.ErrFenced, zkmeta.ErrNoNode)
}

func (t *Term) fence() zkmeta.Op { return zkmeta.FenceOp(znode.ControllerEpochPath, t.version) }

func (t *Term) commit(ctx context.Context, ops ...zkmeta.Op) error {
	return t.conn.Multi(ctx, append([]zkmeta.Op{t.fence()}, ops...)...)
}

func (t *Term) repeatCommit(ctx context.Context, ops ...zkmeta.Op) error {
	return Repeat(ctx, t.conn, append([]zkmeta.Op{t.fence()}, ops...)...)
}

// put writes a node whose parent exists, whatever it held.
func (t *Term) put(ctx context.Context, path string, data []byte) error {
	if err := t.repeatCommit(ctx, zkmeta.CreateOp(path, data)); !errors.Is(err, zkmeta.ErrNodeExists) {
		return err
	}
	return t.repeatCommit(ctx, zkmeta.SetOp(path, data, zkmeta.AnyVersion))
}

// UpdateTopic is Conn.UpdateTopic, fenced.
func (t *Term) UpdateTopic(ctx context.Context, topic zkmeta.Topic) error {
	return t.conn.UpdateTopic(ctx, topic, t.fence())
}
