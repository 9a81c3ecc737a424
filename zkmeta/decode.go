package zkmeta

import (
	"context"
	"errors"
	"strings"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// readOne reads and decodes a znode that must exist.
func readOne[T any](ctx context.Context, r Reader, path string, decode func(Node) (T, error)) (T, error) {
	var none T
	node, err := r.node(ctx, path)
	if err != nil {
		return none, err
	}
	value, err := decode(node)
	if err != nil {
		return none, node.malformed(err)
	}
	return value, nil
}

// decodeEach reads the znode of each key and passes on those that exist. An error from decode
// marks that node as malformed, and the rest go on.
func decodeEach[K any](ctx context.Context, r Reader, keys []K, path func(K) (string, error), decode func(K, Node) error) error {
	paths := make([]string, len(keys))
	for i, key := range keys {
		var err error
		if paths[i], err = path(key); err != nil {
			return err
		}
	}
	nodes, malformed := make([]Node, len(keys)), make([]error, len(keys))
	err := wait.Pipeline(ctx, len(keys), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		nodes[i], err = r.optionalNode(ctx, paths[i])
		// Kafka lets everyone read these, so one that is barred is at fault, and not our credentials.
		if errors.Is(err, ErrNoAuth) && strings.HasPrefix(paths[i], znode.TopicsPath+"/") {
			malformed[i], err = nodes[i].malformed(ErrNoAuth), nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		if err := decode(keys[i], node); err != nil {
			malformed[i] = node.malformed(err)
		}
	}
	return errors.Join(malformed...)
}

// under gives decodeEach the paths of one node's children.
func under(path string) func(string) (string, error) {
	return func(name string) (string, error) { return znode.Child(path, name), nil }
}
