package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// AnyVersion makes a write unconditional.
const AnyVersion = -1

const (
	// maxMultiBytes stays clear of the server's limit.
	maxMultiBytes = 1000 * 1000
	// opOverhead allows for an operation's header, version and ACL.
	opOverhead = 128
)

type opKind int8

const (
	opCreate opKind = iota
	opSet
	opDelete
	opCheck
	opFence
)

// Op is one step of a Multi.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	version int32
	flags   int32
	// parents has a create that finds its parent missing make it.
	parents bool
	// acl, unless it is nil, replaces the one that the session gives to new nodes.
	acl []zk.ACL
}

// CreateOp makes a persistent znode whose parent exists.
func CreateOp(path string, data []byte) Op { return Op{kind: opCreate, path: path, data: data} }

// EphemeralOp makes a znode that lasts as long as the session. Missing parents are made beforehand.
func EphemeralOp(path string, data []byte) Op {
	return Op{kind: opCreate, path: path, data: data, flags: zk.FlagEphemeral, parents: true}
}

// SequentialOp makes a znode whose path is the prefix and a new number. Missing parents are made beforehand.
func SequentialOp(prefix string, data []byte) Op {
	return Op{kind: opCreate, path: prefix, data: data, flags: zk.FlagSequence, parents: true}
}

// WithACLs has a create give its znode this access list. Nil leaves the session's own.
func (op Op) WithACLs(list []ACL) Op {
	op.acl = storedACLs(list)
	return op
}

// SetOp replaces the data of a znode that is at the given version.
func SetOp(path string, data []byte, version int32) Op {
	return Op{kind: opSet, path: path, data: data, version: version}
}

// ReplaceOp writes a node only if it is still as it was read, or still missing.
func (n Node) ReplaceOp(data []byte) Op {
	if n.Exists {
		return SetOp(n.Path, data, n.Stat.Version)
	}
	return CreateOp(n.Path, data)
}

// DeleteOp removes a childless znode that is at the given version.
func DeleteOp(path string, version int32) Op { return Op{kind: opDelete, path: path, version: version} }

// CheckOp requires that a znode is at the given version.
func CheckOp(path string, version int32) Op { return Op{kind: opCheck, path: path, version: version} }

// FenceOp is a CheckOp that fails with ErrFenced. It names the znode that gives the writer its role.
func FenceOp(path string, version int32) Op { return Op{kind: opFence, path: path, version: version} }

// Multi applies all of the operations or none. A refusal is a *MultiError. If the connection
// breaks, it gives ErrUnknownOutcome and does not try again: read to see what happened.
func (c *Conn) Multi(ctx context.Context, ops ...Op) error {
	for {
		err := c.multi(ctx, ops)
		refused, ok := errors.AsType[*MultiError](err)
		if !ok {
			return err
		}
		switch op := ops[refused.Index]; {
		case op.kind == opFence && errs.IsAny(err, ErrNoNode, ErrBadVersion):
			refused.Err = ErrFenced
			return refused
		case op.kind != opCreate || !op.parents || !errors.Is(err, ErrNoNode):
			return err
		}
		if err := c.ensure(ctx, znode.Parent(refused.Path)); err != nil {
			return err
		}
	}
}

func (c *Conn) multi(ctx context.Context, ops []Op) error {
	if len(ops) == 0 {
		return nil
	}
	requests, err := c.requests(ops)
	if err != nil {
		return err
	}
	results, err := attempt(ctx, c, func() ([]zk.MultiResponse, error) { return c.client.Multi(requests...) })
	if err == nil {
		return nil
	}
	// Those before the failed operation show no error, although they were rolled back.
	if i := slices.IndexFunc(results, func(r zk.MultiResponse) bool { return r.Error != nil }); i >= 0 && i < len(ops) {
		return &MultiError{Index: i, Path: ops[i].path, Err: err}
	}
	return fmt.Errorf("write %s: %w", ops[len(ops)-1].path, err)
}

// refusedAtGuard reports whether a Multi failed at one of the guards that it began with.
func refusedAtGuard(err error, guards []Op) bool {
	refused, ok := errors.AsType[*MultiError](err)
	return ok && refused.Index < len(guards)
}

// requests puts operations in the untyped form that the library takes.
func (c *Conn) requests(ops []Op) ([]any, error) {
	requests := make([]any, len(ops))
	size := 0
	for i, op := range ops {
		if err := znode.ValidatePath(op.path); err != nil {
			return nil, err
		}
		path := c.absolute(op.path)
		if size += len(path) + len(op.data) + opOverhead; size > maxMultiBytes {
			return nil, fmt.Errorf("write %s: %w: the limit is %d bytes", op.path, ErrTooLarge, maxMultiBytes)
		}
		switch op.kind {
		case opCreate:
			if op.acl == nil {
				op.acl = c.rights.at(op.path)
			}
			requests[i] = &zk.CreateRequest{Path: path, Data: op.data, Acl: op.acl, Flags: op.flags}
		case opSet:
			requests[i] = &zk.SetDataRequest{Path: path, Data: op.data, Version: op.version}
		case opDelete:
			requests[i] = &zk.DeleteRequest{Path: path, Version: op.version}
		case opCheck, opFence:
			requests[i] = &zk.CheckVersionRequest{Path: path, Version: op.version}
		}
	}
	return requests, nil
}
