package zkmeta

import (
	"context"
	"errors"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// repeatMulti is for operations that do no harm if they are applied twice.
func (c *Conn) repeatMulti(ctx context.Context, ops ...Op) error {
	for {
		if err := c.Multi(ctx, ops...); !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// multiWithParents is Multi, but makes the parents that any created node lacks.
func (c *Conn) multiWithParents(ctx context.Context, ops ...Op) error {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].parents = true
	}
	return c.Multi(ctx, ops...)
}

// ensure makes a node and its parents, with null data, where they are missing.
func (c *Conn) ensure(ctx context.Context, path string) error {
	// Look first: creating a node that exists can be refused for want of rights to its parent.
	_, err := c.Stat(ctx, path)
	if !errors.Is(err, ErrNoNode) || path == "/" {
		return err
	}
	if err := c.ensure(ctx, znode.Parent(path)); err != nil {
		return err
	}
	return errs.Unless(c.repeatMulti(ctx, CreateOp(path, nil)), ErrNodeExists)
}

// Put writes a persistent znode whatever it held, and makes it and its parents if need be.
func (c *Conn) Put(ctx context.Context, path string, data []byte) error {
	for {
		if err := c.repeatMulti(ctx, SetOp(path, data, AnyVersion)); !errors.Is(err, ErrNoNode) {
			return err
		}
		if err := c.multiWithParents(ctx, CreateOp(path, data)); !errs.IsAny(err, ErrNodeExists, ErrUnknownOutcome) {
			return err
		}
	}
}

// Create makes a persistent znode and any missing parents, or gives ErrNodeExists. Further operations
// go in the same Multi. After a lost answer it takes a node with the same data for its own.
func (c *Conn) Create(ctx context.Context, path string, data []byte, with ...Op) error {
	for uncertain := false; ; uncertain = true {
		err := c.multiWithParents(ctx, append([]Op{CreateOp(path, data)}, with...)...)
		if uncertain && errors.Is(err, ErrNodeExists) {
			node, readErr := c.optionalNode(ctx, path)
			if readErr != nil || node.Exists && string(node.Data) == string(data) {
				return readErr
			}
		}
		if !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// DeleteTree removes a znode and all below it. A missing node is no error. It is not atomic, and
// may take many a Multi; any guards, such as a FenceOp, go first in each.
func (c *Conn) DeleteTree(ctx context.Context, root string, guards ...Op) error {
	if root == "/" {
		return errors.New("the root znode cannot be deleted")
	}
	for {
		paths, err := c.descendants(ctx, root)
		if err != nil {
			return err
		}
		slices.Reverse(paths)
		if err := c.deleteAll(ctx, paths, guards); refusedAtGuard(err, guards) || !errs.IsAny(err, ErrNoNode, ErrNotEmpty, ErrUnknownOutcome) {
			return err
		}
	}
}

func (c *Conn) deleteAll(ctx context.Context, paths []string, guards []Op) error {
	for batch := range slices.Chunk(paths, znode.BatchSize) {
		ops := slices.Clone(guards)
		for _, path := range batch {
			ops = append(ops, DeleteOp(path, AnyVersion))
		}
		if err := c.Multi(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}
