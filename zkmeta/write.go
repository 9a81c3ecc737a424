package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"
)

// AnyVersion makes a write unconditional.
const AnyVersion = -1

const (
	// serverPacketLimit is ZooKeeper's jute.maxbuffer. Past it the server hangs up without a word.
	serverPacketLimit = 1 << 20
	maxMultiBytes     = 1000 * 1000
	// opOverhead allows for an operation's header, version and ACL.
	opOverhead = 128
	// batchSize keeps a multi of small nodes under the limit, even with the longest topic names.
	batchSize = 500
)

type opKind int8

const (
	opCreate opKind = iota
	opSet
	opDelete
	opCheck
)

// Op is one step of a Multi.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
	flags   int32
}

// CreateOp makes a persistent znode whose parent exists.
func CreateOp(path string, data []byte) Op { return Op{kind: opCreate, path: path, data: data} }

// SetOp replaces the data of a znode that is at the given version.
func SetOp(path string, data []byte, version int32) Op {
	return Op{kind: opSet, path: path, data: data, version: version}
}

// DeleteOp removes a childless znode that is at the given version.
func DeleteOp(path string, version int32) Op { return Op{kind: opDelete, path: path, version: version} }

// CheckOp requires that a znode is at the given version.
func CheckOp(path string, version int32) Op { return Op{kind: opCheck, path: path, version: version} }

func ephemeralOp(path string, data []byte) Op {
	return Op{kind: opCreate, path: path, data: data, flags: zk.FlagEphemeral}
}

func sequentialOp(prefix string, data []byte) Op {
	return Op{kind: opCreate, path: prefix, data: data, flags: zk.FlagSequence}
}

// replaceOp writes a node only if it is still as it was read, or still missing.
func (n Node) replaceOp(data []byte) Op {
	if n.Exists {
		return SetOp(n.Path, data, n.Stat.Version)
	}
	return CreateOp(n.Path, data)
}

// Multi applies all of the operations or none. A refusal is a *MultiError. If the connection
// breaks, it gives ErrUnknownOutcome and does not try again: read to see what happened.
func (c *Conn) Multi(ctx context.Context, ops ...Op) error {
	_, err := c.multi(ctx, ops)
	return err
}

func (c *Conn) multi(ctx context.Context, ops []Op) ([]zk.MultiResponse, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	requests, err := c.requests(ops)
	if err != nil {
		return nil, err
	}
	results, err := attempt(ctx, c, func() ([]zk.MultiResponse, error) { return c.client.Multi(requests...) })
	if err == nil {
		return results, nil
	}
	// Those before the failed operation show no error, although they were rolled back.
	if i := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 && i < len(ops) {
		return nil, &MultiError{Index: i, Path: ops[i].path, Err: err}
	}
	return nil, fmt.Errorf("write %s: %w", ops[len(ops)-1].path, err)
}

// requests puts operations in the untyped form that the library takes.
func (c *Conn) requests(ops []Op) ([]any, error) {
	requests := make([]any, len(ops))
	size := 0
	for i, op := range ops {
		if err := validatePath(op.path); err != nil {
			return nil, err
		}
		path := c.absolute(op.path)
		if size += len(path) + len(op.data) + opOverhead; size > maxMultiBytes {
			return nil, fmt.Errorf("write %s: %w: the limit is %d bytes", op.path, ErrTooLarge, maxMultiBytes)
		}
		switch op.kind {
		case opCreate:
			requests[i] = &zk.CreateRequest{Path: path, Data: op.data, Acl: c.rights.at(op.path), Flags: op.flags}
		case opSet:
			requests[i] = &zk.SetDataRequest{Path: path, Data: op.data, Version: op.version}
		case opDelete:
			requests[i] = &zk.DeleteRequest{Path: path, Version: op.version}
		case opCheck:
			requests[i] = &zk.CheckVersionRequest{Path: path, Version: op.version}
		}
	}
	return requests, nil
}

// repeatMulti is for operations that do no harm if they are applied twice.
func (c *Conn) repeatMulti(ctx context.Context, ops ...Op) error {
	for {
		if err := c.Multi(ctx, ops...); !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// multiWithParents is Multi, but first makes the parents that a created node lacks.
func (c *Conn) multiWithParents(ctx context.Context, ops ...Op) error {
	for {
		err := c.Multi(ctx, ops...)
		var refused *MultiError
		if !errors.As(err, &refused) || !errors.Is(err, ErrNoNode) || ops[refused.Index].kind != opCreate {
			return err
		}
		if err := c.ensure(ctx, parent(refused.Path)); err != nil {
			return err
		}
	}
}

// ensure makes a node and its parents, with null data, where they are missing.
func (c *Conn) ensure(ctx context.Context, path string) error {
	// Look first: creating a node that exists can be refused for want of rights to its parent.
	_, err := c.Stat(ctx, path)
	if !errors.Is(err, ErrNoNode) || path == "/" {
		return err
	}
	if err := c.ensure(ctx, parent(path)); err != nil {
		return err
	}
	return unless(c.repeatMulti(ctx, CreateOp(path, nil)), ErrNodeExists)
}

// Put writes a persistent znode whatever it held, and makes it and its parents if need be.
func (c *Conn) Put(ctx context.Context, path string, data []byte) error {
	for {
		if err := c.repeatMulti(ctx, SetOp(path, data, AnyVersion)); !errors.Is(err, ErrNoNode) {
			return err
		}
		if err := c.multiWithParents(ctx, CreateOp(path, data)); !isAny(err, ErrNodeExists, ErrUnknownOutcome) {
			return err
		}
	}
}

// createOnce makes a persistent node together with other changes. After a lost answer it takes a
// node with the same data for its own.
func (c *Conn) createOnce(ctx context.Context, create Op, with ...Op) error {
	for uncertain := false; ; uncertain = true {
		err := c.multiWithParents(ctx, append([]Op{create}, with...)...)
		if uncertain && errors.Is(err, ErrNodeExists) {
			node, readErr := c.optionalNode(ctx, create.path)
			if readErr != nil || node.Exists && string(node.Data) == string(create.data) {
				return readErr
			}
		}
		if !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// hold makes an ephemeral node and returns it. If another session has it, that one is returned
// with ErrNodeExists. The owning session decides: equal data proves nothing.
func (c *Conn) hold(ctx context.Context, path string, data []byte) (Node, error) {
	for {
		if err := c.multiWithParents(ctx, ephemeralOp(path, data)); unless(err, ErrNodeExists, ErrUnknownOutcome) != nil {
			return Node{}, err
		}
		node, err := c.optionalNode(ctx, path)
		switch {
		case err != nil:
			return Node{}, err
		case !node.Exists:
			continue
		case node.Stat.EphemeralOwner != c.SessionID():
			return node, fmt.Errorf("%s: %w", path, ErrNodeExists)
		case string(node.Data) != string(data):
			return node, c.repeatMulti(ctx, SetOp(path, data, AnyVersion))
		}
		return node, nil
	}
}

// letGo deletes an ephemeral node only if it is this session's.
func (c *Conn) letGo(ctx context.Context, path string) error {
	for {
		stat, err := c.Stat(ctx, path)
		if err != nil || stat.EphemeralOwner != c.SessionID() {
			return unless(err, ErrNoNode)
		}
		if err := c.Multi(ctx, DeleteOp(path, stat.Version)); !isAny(err, ErrUnknownOutcome, ErrBadVersion, ErrNoNode) {
			return err
		}
	}
}

// DeleteTree removes a znode and all below it. It is not atomic. A missing node is no error.
func (c *Conn) DeleteTree(ctx context.Context, path string) error {
	return c.deleteTree(ctx, path, c.Multi)
}

func (c *Conn) deleteTree(ctx context.Context, root string, commit func(context.Context, ...Op) error) error {
	if root == "/" {
		return errors.New("the root znode cannot be deleted")
	}
	for {
		paths, err := c.descendants(ctx, root)
		if err != nil {
			return err
		}
		slices.Reverse(paths)
		if err := deleteAll(ctx, paths, commit); !isAny(err, ErrNoNode, ErrNotEmpty, ErrUnknownOutcome) {
			return err
		}
	}
}

func deleteAll(ctx context.Context, paths []string, commit func(context.Context, ...Op) error) error {
	for batch := range slices.Chunk(paths, batchSize) {
		ops := make([]Op, len(batch))
		for i, path := range batch {
			ops[i] = DeleteOp(path, AnyVersion)
		}
		if err := commit(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}

// descendants lists a node and all below it, each parent before its children.
func (c *Conn) descendants(ctx context.Context, root string) ([]string, error) {
	if _, err := c.Stat(ctx, root); err != nil {
		return nil, unless(err, ErrNoNode)
	}
	var all []string
	for level := []string{root}; len(level) > 0; {
		all = append(all, level...)
		var err error
		if level, err = c.childPaths(ctx, level); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// childPaths lists the children of many nodes, pipelined.
func (r Reader) childPaths(ctx context.Context, parents []string) ([]string, error) {
	paths := make([][]string, len(parents))
	err := pipeline(ctx, len(parents), pipelineDepth, func(ctx context.Context, i int) error {
		names, err := r.optionalChildren(ctx, parents[i])
		for _, name := range names {
			paths[i] = append(paths[i], child(parents[i], name))
		}
		return err
	})
	return slices.Concat(paths...), err
}
