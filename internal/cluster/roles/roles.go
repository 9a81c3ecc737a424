// Package roles has what only those with a role in a cluster do in ZooKeeper: a broker registers,
// a leader writes its ISR, the controller serves a [Term], an operator sends it requests, and a
// pre-0.9 consumer claims partitions. It is built on zkmeta's public API, and follows its rules.
package roles

import (
	"context"
	"errors"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/zkmeta"
)

// lookup takes a missing node for an answer.
func lookup(ctx context.Context, r zkmeta.Reader, path string) (zkmeta.Node, error) {
	data, stat, err := r.Get(ctx, path)
	return zkmeta.Node{Path: path, Exists: err == nil, Data: data, Stat: stat}, errs.Unless(err, zkmeta.ErrNoNode)
}

// childNodes takes a missing node for one without children.
func childNodes(ctx context.Context, r zkmeta.Reader, dir string) ([]zkmeta.Node, error) {
	nodes, err := r.ChildNodes(ctx, dir)
	return nodes, errs.Unless(err, zkmeta.ErrNoNode)
}

func malformed(node zkmeta.Node, err error) error {
	return &zkmeta.MalformedError{Path: node.Path, Data: node.Data, Err: err}
}

// Repeat is Multi until it has an answer, for operations that do no harm if they are sent twice.
func Repeat(ctx context.Context, conn *zkmeta.Conn, ops ...zkmeta.Op) error {
	for {
		if err := conn.Multi(ctx, ops...); !errors.Is(err, zkmeta.ErrUnknownOutcome) {
			return err
		}
	}
}
