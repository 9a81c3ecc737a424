package zkmeta

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// Reader holds the calls that change nothing. Conn and Watcher both embed one.
type Reader struct {
	conn    *Conn
	watcher *Watcher // nil for plain reads
}

// Stat is what ZooKeeper knows about a znode besides its data.
type Stat struct {
	// The transactions that created the node, last set its data, and last changed its children.
	Czxid, Mzxid, Pzxid int64
	Created, Modified   time.Time
	// How often its data, its children and its ACL have changed.
	Version, ChildVersion, ACLVersion int32
	// EphemeralOwner is the session that the node lasts for, or 0.
	EphemeralOwner          int64
	DataLength, NumChildren int32
}

// Node is a znode as it was read. Null data is nil.
type Node struct {
	Path   string
	Exists bool
	Data   []byte
	Stat   Stat
}

func statOf(s *zk.Stat) Stat {
	if s == nil {
		return Stat{}
	}
	return Stat{
		Czxid: s.Czxid, Mzxid: s.Mzxid, Pzxid: s.Pzxid,
		Created: time.UnixMilli(s.Ctime), Modified: time.UnixMilli(s.Mtime),
		Version: s.Version, ChildVersion: s.Cversion, ACLVersion: s.Aversion,
		EphemeralOwner: s.EphemeralOwner, DataLength: s.DataLength, NumChildren: s.NumChildren,
	}
}

// read makes a call on one path. For a Watcher it leaves a watch, on a missing node too.
func read[T any](ctx context.Context, r Reader, key watchKey, call func(path string, watch bool) (T, error)) (T, error) {
	var none T
	c := r.conn
	if err := znode.ValidatePath(key.path); err != nil {
		return none, err
	}
	for {
		if c.reads != nil {
			if err := c.reads.Wait(ctx); err != nil {
				return none, fmt.Errorf("read %s: %w", key.path, err)
			}
		}
		watch, needsSetting := c.watches.subscribe(r.watcher, key)
		value, err := retry(ctx, c, func() (T, error) { return call(c.absolute(key.path), needsSetting) })
		if needsSetting && err == nil {
			c.watches.markSet(watch)
		}
		if needsSetting && errors.Is(err, ErrNoNode) { // That set no watch.
			if _, err = r.Stat(ctx, key.path); err == nil {
				continue
			}
			return none, err
		}
		if err != nil {
			return none, fmt.Errorf("read %s: %w", key.path, err)
		}
		return value, nil
	}
}

// Stat describes a znode, or gives ErrNoNode.
func (r Reader) Stat(ctx context.Context, path string) (Stat, error) {
	client := r.conn.client
	stat, err := read(ctx, r, watchKey{path: path}, func(path string, watch bool) (stat *zk.Stat, err error) {
		var exists bool
		if watch {
			exists, stat, _, err = client.ExistsW(path)
		} else {
			exists, stat, err = client.Exists(path)
		}
		if !exists {
			stat = nil
		}
		return stat, err
	})
	if err == nil && stat == nil {
		err = fmt.Errorf("read %s: %w", path, ErrNoNode)
	}
	return statOf(stat), err
}

// Get reads a znode, or gives ErrNoNode.
func (r Reader) Get(ctx context.Context, path string) ([]byte, Stat, error) {
	node, err := r.node(ctx, path)
	return node.Data, node.Stat, err
}

func (r Reader) node(ctx context.Context, path string) (Node, error) {
	client := r.conn.client
	node, err := read(ctx, r, watchKey{path: path}, func(path string, watch bool) (node Node, err error) {
		var stat *zk.Stat
		if watch {
			node.Data, stat, _, err = client.GetW(path)
		} else {
			node.Data, stat, err = client.Get(path)
		}
		node.Exists, node.Stat = true, statOf(stat)
		return node, err
	})
	node.Path = path
	return node, err
}

// optionalNode takes a missing node for an answer.
func (r Reader) optionalNode(ctx context.Context, path string) (Node, error) {
	node, err := r.node(ctx, path)
	return node, errs.Unless(err, ErrNoNode)
}

// GetAll reads many znodes, pipelined, and returns one Node for each path, in order.
func (r Reader) GetAll(ctx context.Context, paths []string) ([]Node, error) {
	nodes := make([]Node, len(paths))
	err := wait.Pipeline(ctx, len(paths), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		nodes[i], err = r.optionalNode(ctx, paths[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return nodes, nil
}

// Children lists the names under a znode, sorted, or gives ErrNoNode.
func (r Reader) Children(ctx context.Context, path string) ([]string, error) {
	client := r.conn.client
	key := watchKey{path: path, children: true}
	names, err := read(ctx, r, key, func(path string, watch bool) (names []string, err error) {
		if watch {
			names, _, _, err = client.ChildrenW(path)
		} else {
			names, _, err = client.Children(path)
		}
		return names, err
	})
	slices.Sort(names)
	return names, err
}

// optionalChildren takes a missing node for one without children.
func (r Reader) optionalChildren(ctx context.Context, path string) ([]string, error) {
	names, err := r.Children(ctx, path)
	return names, errs.Unless(err, ErrNoNode)
}

// unwatched reads without leaving watches.
func (r Reader) unwatched() Reader { return r.conn.Reader }

// Sync waits until the server that this session reads from has all that its leader had. Without it,
// a read may be behind by any length of time.
func (c *Conn) Sync(ctx context.Context) error {
	_, err := retry(ctx, c, func() (string, error) { return c.client.Sync(c.absolute("/")) })
	return err
}
