package hold

import (
	"context"
	"errors"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// Raise ends the hold for good, and makes the znodes that the old release lacked. Running brokers
// follow at once. It can be run again after a failure.
func Raise(ctx context.Context, conn *zkmeta.Conn) error {
	hold, node, err := read(ctx, conn.Reader)
	if err != nil || !node.Exists {
		return err
	}
	if hold.Active() {
		if err := refuseOldBrokers(ctx, conn); err != nil {
			return fmt.Errorf("%w. Nothing was changed", err)
		}
		if err := end(ctx, conn, hold); err != nil {
			return err
		}
	}
	_, err = conn.InitCluster(ctx, "")
	return err
}

func end(ctx context.Context, conn *zkmeta.Conn, hold znode.Hold) error {
	if hold.AsKafka08() { // The id must never be in neither place.
		if err := conn.Create(ctx, znode.ClusterIDPath, znode.EncodeClusterID(hold.ClusterID)); errs.Unless(err, zkmeta.ErrNodeExists) != nil {
			return err
		}
	}
	return conn.Put(ctx, znode.HoldPath, znode.NoHold.Encode())
}

func refuseOldBrokers(ctx context.Context, conn *zkmeta.Conn) error {
	err := RefuseLiveKafka(ctx, conn)
	if _, live := errors.AsType[*LiveKafka](err); live {
		return fmt.Errorf("%w, which raises its formats by its own settings", err)
	} else if err != nil {
		return err
	}
	brokers, err := conn.Brokers(ctx)
	for _, broker := range brokers {
		if broker.Version == 1 {
			return fmt.Errorf("broker %d runs in era 0.8; start it without gregor.era first", broker.ID)
		}
	}
	return errs.Unless(err, zkmeta.ErrMalformed)
}
