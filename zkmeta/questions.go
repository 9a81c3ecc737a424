package zkmeta

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/kafka"
)

// AskController leaves a question in an ephemeral znode, and waits until a controller has put the
// answer in its place. That reaches a controller that is no broker, and so has no listener.
func (c *Conn) AskController(ctx context.Context, question []byte) (answer []byte, err error) {
	path := child(questionsPath, kafka.NewID().String())
	defer func() {
		// If this fails too, the node goes with the session.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.SessionTimeout())
		defer cancel()
		if err := c.letGo(ctx, path); err != nil {
			c.log.Debugf("Could not remove %s: %v", path, err)
		}
	}()
	if err := c.createOnce(ctx, ephemeralOp(path, question)); unless(err, ErrNodeExists) != nil {
		return nil, err
	}
	watcher := c.Watch()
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
func (t *Term) Questions(ctx context.Context, r Reader) ([]Node, error) {
	paths, err := r.childPaths(ctx, []string{questionsPath})
	if err != nil {
		return nil, err
	}
	nodes, err := r.unwatched().GetAll(ctx, paths)
	return slices.DeleteFunc(nodes, func(node Node) bool { return !node.Exists || node.Stat.Version > 0 }), err
}

// Answer replies to one of Questions, unless the asker has given up.
func (t *Term) Answer(ctx context.Context, question Node, answer []byte) error {
	return unless(t.repeatCommit(ctx, question.replaceOp(answer)), ErrNoNode, ErrBadVersion)
}
