package roles

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// ForwardToController leaves a request in an ephemeral znode, and waits until a controller has put the
// response in its place. That reaches a controller that is no broker, and so has no listener.
func ForwardToController(ctx context.Context, conn *zkmeta.Conn, request []byte) (response []byte, err error) {
	path := znode.Child(znode.ForwardedRequestsPath, kafka.NewID().String())
	defer func() {
		// If this fails too, the node goes with the session.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.SessionTimeout())
		defer cancel()
		if err := release(ctx, conn, path); err != nil {
			conn.Logger().Debugf("Could not remove %s: %v", path, err)
		}
	}()
	if err := Repeat(ctx, conn, zkmeta.EphemeralOp(path, request)); errs.Unless(err, zkmeta.ErrNodeExists) != nil {
		return nil, err
	}
	watcher := conn.Watch()
	defer watcher.Close()
	for {
		if response, stat, err := watcher.Get(ctx, path); err != nil || stat.Version > 0 {
			return response, err
		}
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ForwardedRequests reads the requests of ForwardToController that have no response yet.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) ForwardedRequests(ctx context.Context, r zkmeta.Reader) ([]zkmeta.Node, error) {
	nodes, err := childNodes(ctx, r, znode.ForwardedRequestsPath)
	return slices.DeleteFunc(nodes, func(node zkmeta.Node) bool { return node.Stat.Version > 0 }), err
}

// Respond replies to one of ForwardedRequests, unless the sender has given up.
func (t *Term) Respond(ctx context.Context, request zkmeta.Node, response []byte) error {
	return errs.Unless(t.repeatCommit(ctx, request.ReplaceOp(response)), zkmeta.ErrNoNode, zkmeta.ErrBadVersion)
}
