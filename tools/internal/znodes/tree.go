// Package znodes reads and shows a subtree of ZooKeeper, whatever it holds.
package znodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// Walk visits the node at root and all below it, parents first and siblings by name. It holds
// one directory's nodes at a time for each level, and skips nodes that vanish on the way.
func Walk(ctx context.Context, reader zkmeta.Reader, root string, visit func(zkmeta.Node)) error {
	data, stat, err := reader.Get(ctx, root)
	if err != nil {
		return err
	}
	return walk(ctx, reader, zkmeta.Node{Path: root, Exists: true, Data: data, Stat: stat}, visit)
}

func walk(ctx context.Context, reader zkmeta.Reader, node zkmeta.Node, visit func(zkmeta.Node)) error {
	visit(node)
	if node.Stat.NumChildren == 0 {
		return nil
	}
	children, err := Children(ctx, reader, node.Path)
	if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
		return err
	}
	for _, child := range children {
		if err := walk(ctx, reader, child, visit); err != nil {
			return err
		}
	}
	return nil
}

// Children reads the nodes directly under parent.
func Children(ctx context.Context, reader zkmeta.Reader, parent string) ([]zkmeta.Node, error) {
	names, err := reader.Children(ctx, parent)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = path.Join(parent, name)
	}
	nodes, err := reader.GetAll(ctx, paths)
	existing := nodes[:0]
	for _, node := range nodes {
		if node.Exists {
			existing = append(existing, node)
		}
	}
	return existing, err
}

// PrintTree prints a subtree, a node a line, indented by depth.
func PrintTree(ctx context.Context, w io.Writer, reader zkmeta.Reader, root string) error {
	return Walk(ctx, reader, root, func(node zkmeta.Node) {
		name := root
		if node.Path != root {
			below := strings.Trim(strings.TrimPrefix(node.Path, root), "/")
			name = strings.Repeat("  ", 1+strings.Count(below, "/")) + path.Base(below)
		}
		fmt.Fprintln(w, Line(name, node))
	})
}

// Line shows a node under the given name, with its data and whether it is ephemeral.
func Line(name string, node zkmeta.Node) string {
	name = kafka.Printable(name)
	if len(node.Data) > 0 {
		name += " = " + kafka.Printable(string(node.Data))
	}
	if node.Stat.EphemeralOwner != 0 {
		name += "  (ephemeral)"
	}
	return name
}
