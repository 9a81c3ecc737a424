package roles

import (
	"context"
	"fmt"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/zkmeta"
)

// hold makes an ephemeral node and returns it. If another session has it, that one is returned
// with ErrNodeExists. The owning session decides: equal data proves nothing.
func hold(ctx context.Context, conn *zkmeta.Conn, path string, data []byte) (zkmeta.Node, error) {
	for {
		if err := conn.Multi(ctx, zkmeta.EphemeralOp(path, data)); errs.Unless(err, zkmeta.ErrNodeExists, zkmeta.ErrUnknownOutcome) != nil {
			return zkmeta.Node{}, err
		}
		node, err := lookup(ctx, conn.Reader, path)
		switch {
		case err != nil:
			return zkmeta.Node{}, err
		case !node.Exists:
			continue
		case node.Stat.EphemeralOwner != conn.SessionID():
			return node, fmt.Errorf("%s: %w", path, zkmeta.ErrNodeExists)
		case string(node.Data) != string(data):
			return node, Repeat(ctx, conn, zkmeta.SetOp(path, data, zkmeta.AnyVersion))
		}
		return node, nil
	}
}

// release deletes an ephemeral node only if it is this session's.
func release(ctx context.Context, conn *zkmeta.Conn, path string) error {
	for {
		stat, err := conn.Stat(ctx, path)
		if err != nil || stat.EphemeralOwner != conn.SessionID() {
			return errs.Unless(err, zkmeta.ErrNoNode)
		}
		if err := conn.Multi(ctx, zkmeta.DeleteOp(path, stat.Version)); !errs.IsAny(err, zkmeta.ErrUnknownOutcome, zkmeta.ErrBadVersion, zkmeta.ErrNoNode) {
			return err
		}
	}
}
