package hold

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// followKafka drops the requests to delete that a Kafka before 1.0 has left. By default it passed
// over them, so their topics may be in use.
func (a Arrival) followKafka(ctx context.Context, conn *zkmeta.Conn, hold znode.Hold) error {
	if !hold.Active() {
		_, err := conn.Stat(ctx, znode.LogDirEventsPath) // It came with 1.0.
		if errors.Is(err, zkmeta.ErrNoNode) {
			return a.dropDeleteRequests(ctx, conn)
		}
		return err
	}
	// In this order, an election of ours between the two reads does not look like Kafka's.
	epoch, _, err := readEpoch(ctx, conn, znode.ControllerEpochPath)
	if err != nil {
		return err
	}
	own, node, err := readEpoch(ctx, conn, znode.OwnEpochPath)
	if err != nil || node.Exists && own >= epoch {
		return err
	}
	if err := a.dropDeleteRequests(ctx, conn); err != nil {
		return err
	}
	return conn.Multi(ctx, node.ReplaceOp([]byte(znode.Decimal(epoch))))
}

func readEpoch(ctx context.Context, conn *zkmeta.Conn, path string) (int32, zkmeta.Node, error) {
	nodes, err := conn.GetAll(ctx, []string{path})
	if err != nil || !nodes[0].Exists {
		return 0, zkmeta.Node{Path: path}, err
	}
	epoch, err := znode.DecodeControllerEpoch(nodes[0].Data)
	if err != nil {
		return 0, nodes[0], &zkmeta.MalformedError{Path: path, Data: nodes[0].Data, Err: err}
	}
	return epoch, nodes[0], nil
}

func (a Arrival) dropDeleteRequests(ctx context.Context, conn *zkmeta.Conn) error {
	if !a.DropDeleteRequests {
		return nil
	}
	topics, err := conn.DeleteRequests(ctx)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		conn.Logger().Warnf("Kafka left topic %q marked for deletion, and did not delete it. Dropping the mark; delete the topic again if it is to go", topic)
		if err := conn.DeleteTree(ctx, znode.Child(znode.DeleteTopicsPath, topic)); errs.Unless(err, zkmeta.ErrNoNode) != nil {
			return err
		}
	}
	return nil
}
