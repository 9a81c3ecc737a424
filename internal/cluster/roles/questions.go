package roles

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// AskController leaves a question in an ephemeral znode, and waits until a controller has put the
// answer in its place. That reaches a controller that is no broker, and so has no listener.
func AskController(ctx context.Context, conn *zkmeta.Conn, question []byte) (answer []byte, err error) {
	path := znode.Child(znode.QuestionsPath, kafka.NewID().String())
	defer func() {
		// If this fails too, the node goes with the session.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), conn.SessionTimeout())
		defer cancel()
		if err := letGo(ctx, conn, path); err != nil {
			conn.Logger().Debugf("Could not remove %s: %v", path, err)
		}
	}()
	if err := repeat(ctx, conn, zkmeta.EphemeralOp(path, question)); errs.Unless(err, zkmeta.ErrNodeExists) != nil {
		return nil, err
	}
	watcher := conn.Watch()
	defer watcher.Close()
	for {
		if answer, stat, err := watcher.Get(ctx, path); err != nil || stat.Version > 0 {
			return answer, err
		}
		select {
		case <-watcher.Changed():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Questions reads what was asked with AskController and has no answer yet.
// Pass the Reader of a Watcher to hear of the next.
func (t *Term) Questions(ctx context.Context, r zkmeta.Reader) ([]zkmeta.Node, error) {
	nodes, err := childNodes(ctx, t.conn, r, znode.QuestionsPath)
	return slices.DeleteFunc(nodes, func(node zkmeta.Node) bool { return node.Stat.Version > 0 }), err
}

// Answer replies to one of Questions, unless the asker has given up.
func (t *Term) Answer(ctx context.Context, question zkmeta.Node, answer []byte) error {
	return errs.Unless(t.repeatCommit(ctx, question.ReplaceOp(answer)), zkmeta.ErrNoNode, zkmeta.ErrBadVersion)
}
