package zkmeta

import (
	"context"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// ChildNodes reads the znodes directly under parent, sorted by name, or gives ErrNoNode. A Watcher
// hears when one comes or goes, but not when its data changes.
func (r Reader) ChildNodes(ctx context.Context, parent string) ([]Node, error) {
	paths, err := r.Children(ctx, parent)
	if err != nil {
		return nil, err
	}
	for i, name := range paths {
		paths[i] = znode.Child(parent, name)
	}
	nodes, err := r.unwatched().GetAll(ctx, paths)
	return slices.DeleteFunc(nodes, func(node Node) bool { return !node.Exists }), err
}

// Walk visits the znode at root and all below it, parents first and siblings by name, or gives
// ErrNoNode. It holds one list of siblings for each level, and skips nodes that vanish on the way.
func (r Reader) Walk(ctx context.Context, root string, visit func(Node)) error {
	node, err := r.node(ctx, root)
	if err != nil {
		return err
	}
	return r.walk(ctx, node, visit)
}

func (r Reader) walk(ctx context.Context, node Node, visit func(Node)) error {
	visit(node)
	if node.Stat.NumChildren == 0 {
		return nil
	}
	children, err := r.ChildNodes(ctx, node.Path)
	if errs.Unless(err, ErrNoNode) != nil {
		return err
	}
	for _, child := range children {
		if err := r.walk(ctx, child, visit); err != nil {
			return err
		}
	}
	return nil
}

// descendants lists a node and all below it, each parent before its children. It reads no data.
func (r Reader) descendants(ctx context.Context, root string) ([]string, error) {
	if _, err := r.Stat(ctx, root); err != nil {
		return nil, errs.Unless(err, ErrNoNode)
	}
	var all []string
	for level := []string{root}; len(level) > 0; {
		all = append(all, level...)
		var err error
		if level, err = r.childPaths(ctx, level); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// childPaths lists the children of many nodes, pipelined.
func (r Reader) childPaths(ctx context.Context, parents []string) ([]string, error) {
	paths := make([][]string, len(parents))
	err := wait.Pipeline(ctx, len(parents), znode.PipelineDepth, func(ctx context.Context, i int) error {
		names, err := r.optionalChildren(ctx, parents[i])
		for _, name := range names {
			paths[i] = append(paths[i], znode.Child(parents[i], name))
		}
		return err
	})
	return slices.Concat(paths...), err
}
