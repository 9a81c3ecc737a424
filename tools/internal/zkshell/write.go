package zkshell

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// create, like ZooKeeper's own, makes no parents: a mistyped path must not grow a tree.
func (s Shell) create(ctx context.Context, c call) (err error) {
	parent := zkmeta.CheckOp(znode.Parent(c.path), zkmeta.AnyVersion)
	switch {
	case c.has("-s") && c.has("-e"):
		return UsageError("create takes -s or -e, not both")
	case c.has("-s"):
		c.path, err = s.createSequential(ctx, c, parent)
	case c.has("-e"):
		err = s.Conn.Multi(ctx, parent, zkmeta.EphemeralOp(c.path, c.data))
	default:
		err = s.Conn.Multi(ctx, parent, zkmeta.CreateOp(c.path, c.data))
	}
	if err == nil {
		fmt.Fprintln(s.Out, "Created", c.path)
	}
	return err
}

// createSequential finds the znode's name by listing, since a Multi does not tell it. If another
// client made one just like it at the same moment, or has removed it, the number is left as a star.
func (s Shell) createSequential(ctx context.Context, c call, parent zkmeta.Op) (path string, err error) {
	before, err := s.Conn.Stat(ctx, znode.Parent(c.path))
	if err != nil {
		return "", err
	}
	if err := s.Conn.Multi(ctx, parent, zkmeta.SequentialOp(c.path, c.data)); err != nil {
		return "", err
	}
	siblings, err := s.Conn.ChildNodes(ctx, znode.Parent(c.path))
	if err != nil {
		return "", fmt.Errorf("the znode was created, but its name is unknown: %w", err)
	}
	made := slices.DeleteFunc(siblings, func(node zkmeta.Node) bool {
		return node.Stat.Czxid <= before.Pzxid || !strings.HasPrefix(node.Path, c.path) || !bytes.Equal(node.Data, c.data)
	})
	if len(made) != 1 {
		return c.path + "*", nil
	}
	return made[0].Path, nil
}

func (s Shell) set(ctx context.Context, c call) error {
	if err := s.Conn.Multi(ctx, zkmeta.SetOp(c.path, c.data, c.version)); err != nil || !c.has("-s") {
		return err
	}
	return s.stat(ctx, c)
}

func (s Shell) delete(ctx context.Context, c call) error {
	return s.Conn.Multi(ctx, zkmeta.DeleteOp(c.path, c.version))
}

func (s Shell) deleteAll(ctx context.Context, c call) error {
	if _, err := s.Conn.Stat(ctx, c.path); err != nil { // DeleteTree would pass over a mistyped path.
		return err
	}
	return s.Conn.DeleteTree(ctx, c.path)
}
