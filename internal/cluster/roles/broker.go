package roles

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// RegisterBroker announces a broker for as long as the session lasts, and returns its epoch.
// It waits for the node of a predecessor that crashed to expire. A node that outlives the
// session timeout belongs to another broker with the same id: that is ErrNodeExists.
func RegisterBroker(ctx context.Context, conn *zkmeta.Conn, broker zkmeta.Broker) (epoch int64, err error) {
	path := znode.Child(znode.BrokerIDsPath, znode.Decimal(broker.ID))
	data, err := broker.Encode()
	if err != nil {
		return 0, fmt.Errorf("register %w", err)
	}
	watcher := conn.Watch()
	defer watcher.Close()
	for {
		node, err := hold(ctx, conn, path, data)
		if !errors.Is(err, zkmeta.ErrNodeExists) {
			return node.Stat.Czxid, err
		}
		if _, err := watcher.Stat(ctx, path); errors.Is(err, zkmeta.ErrNoNode) {
			continue
		} else if err != nil {
			return 0, err
		}
		// The server rounds expiry up to its tick. A reconnect starts the wait anew, because a
		// restarted server gives every session a new timeout.
		patience := conn.SessionTimeout()*3/2 + 2*time.Second
		conn.Logger().Infof("Waiting up to %v for the earlier registration of broker %d to expire", patience, broker.ID)
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return 0, fmt.Errorf("wait for the earlier %s to expire: %w", path, ctx.Err())
		case <-time.After(patience):
			if stat, err := conn.Stat(ctx, path); err == nil && stat.Czxid == node.Stat.Czxid {
				return 0, fmt.Errorf("broker id %d is in use by a running broker, so give each its own: %s holds %s: %w",
					broker.ID, path, node.Data, zkmeta.ErrNodeExists)
			}
		}
	}
}

const producerIDsPerBlock = 1000

// NextBrokerID counts 1, 2 and so on across the cluster. It may skip a number, but repeats none.
func NextBrokerID(ctx context.Context, conn *zkmeta.Conn) (int32, error) {
	for {
		stat, err := conn.Stat(ctx, znode.BrokerSequencePath)
		if errors.Is(err, zkmeta.ErrNoNode) { // Kafka 0.8 has none.
			err = errs.Unless(conn.Create(ctx, znode.BrokerSequencePath, nil), zkmeta.ErrNodeExists)
		}
		if err != nil {
			return 0, err
		}
		err = conn.Multi(ctx, zkmeta.SetOp(znode.BrokerSequencePath, []byte{}, stat.Version))
		if !errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrUnknownOutcome) {
			return stat.Version + 1, err
		}
	}
}

type producerIDBlockNode struct {
	Version int   `json:"version"`
	Broker  int32 `json:"broker"`
	First   int64 `json:"block_start,string"`
	Last    int64 `json:"block_end,string"`
}

// nextProducerID gives the first id after the block in a node, which may be empty.
func nextProducerID(from zkmeta.Node) (int64, error) {
	if len(from.Data) == 0 {
		return 0, nil
	}
	block, err := znode.DecodeObject[producerIDBlockNode](from.Data)
	if err == nil && (block.Last <= block.First || block.First < 0 || block.Last > math.MaxInt64-producerIDsPerBlock) {
		err = fmt.Errorf("no block can follow %d to %d", block.First, block.Last)
	}
	return block.Last + 1, err
}

// NextProducerIDBlock reserves producer ids that nobody else is ever given, from first to last,
// and none below least.
func NextProducerIDBlock(ctx context.Context, conn *zkmeta.Conn, brokerID int32, least int64) (first, last int64, err error) {
	for {
		node, err := lookup(ctx, conn.Reader, znode.ProducerIDBlockPath)
		if err != nil {
			return 0, 0, err
		}
		if first, err = nextProducerID(node); err != nil {
			return 0, 0, malformed(node, err)
		}
		first = max(first, least)
		last = first + producerIDsPerBlock - 1
		// A block whose answer was lost is simply left unused.
		err = conn.Multi(ctx, node.ReplaceOp(znode.Encode(producerIDBlockNode{1, brokerID, first, last})))
		if !errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrNodeExists, zkmeta.ErrUnknownOutcome) {
			return first, last, err
		}
	}
}
