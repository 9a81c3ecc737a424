// Package znodes reads and shows a subtree of ZooKeeper, whatever it holds, and copies a cluster's
// znodes to another ZooKeeper.
package znodes

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// PrintTree prints a subtree, a node a line, indented by depth.
func PrintTree(ctx context.Context, w io.Writer, reader zkmeta.Reader, root string) error {
	return reader.Walk(ctx, root, func(node zkmeta.Node) {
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
