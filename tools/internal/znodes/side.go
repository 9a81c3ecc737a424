package znodes

import (
	"context"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/zkmeta"
)

// side is the source or the target of a Move.
type side struct {
	name     string
	conn     *zkmeta.Conn
	root     zkmeta.Stat
	excluded []string
}

func openSide(ctx context.Context, name string, conn *zkmeta.Conn, excluded []string) (s side, err error) {
	s = side{name: name, conn: conn, excluded: excluded}
	if err := conn.Sync(ctx); err != nil {
		return s, s.failed(err)
	}
	s.root, err = conn.Stat(ctx, "/")
	if s.root.Czxid == 0 { // There is no chroot, so the server's own nodes show.
		s.excluded = append(slices.Clip(excluded), "/zookeeper")
	}
	return s, s.failed(err)
}

func (s side) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}

// record is all that a client can know of a znode.
type record struct {
	zkmeta.Node
	acl      []zkmeta.ACL // nil if anyone may do anything
	children []string     // sorted, without the excluded
}

// creations counts the children that the node has ever had. It is the number of the next sequential one.
func (r record) creations() uint32 { return uint32(r.Stat.ChildVersion+r.Stat.NumChildren) / 2 }

// read returns a record for each path, in order, whether or not its node exists.
func (s side) read(ctx context.Context, paths ...string) ([]record, error) {
	records := make([]record, len(paths))
	err := wait.Pipeline(ctx, len(paths), znode.PipelineDepth, func(ctx context.Context, i int) (err error) {
		r := &records[i]
		r.Path = paths[i]
		r.Data, r.Stat, err = s.conn.Get(ctx, r.Path)
		if err == nil {
			r.acl, err = s.conn.ACLs(ctx, r.Path)
		}
		if err == nil && r.Stat.NumChildren > 0 {
			r.children, err = s.conn.Children(ctx, r.Path)
		}
		r.Exists = err == nil
		r.children = slices.DeleteFunc(r.children, func(name string) bool { return znode.Within(znode.Child(r.Path, name), s.excluded...) })
		return errs.Unless(err, zkmeta.ErrNoNode)
	})
	return records, s.failed(err)
}

// walk visits the nodes at paths and all below them, a pipeline's worth at a time. A node comes
// after each that is no deeper and sorts before it, and so after its parent. It holds the data of
// one such group, and the names of one group's children for each level.
func (s side) walk(ctx context.Context, paths []string, visit func([]record) error) error {
	for group := range slices.Chunk(paths, znode.PipelineDepth) {
		records, err := s.read(ctx, group...)
		if err != nil {
			return err
		}
		var below []string
		for _, r := range records {
			if !r.Exists {
				return fmt.Errorf("%s is in use: %s was deleted while it was read", s.name, r.Path)
			}
			for _, name := range r.children {
				below = append(below, znode.Child(r.Path, name))
			}
		}
		if err := visit(records); err != nil {
			return err
		}
		if err := s.walk(ctx, below, visit); err != nil {
			return err
		}
	}
	return nil
}
