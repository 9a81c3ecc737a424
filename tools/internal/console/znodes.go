package console

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/gregor/gregor/zkmeta"
)

// How many children of one znode are listed, and how many znodes in one answer.
const maxChildren, maxZnodes = 100, 1000

// znodeView has Children only if it was asked to be open. They may be fewer than ChildCount.
type znodeView struct {
	Path       string    `json:"path"`
	Data       *string   `json:"data"`
	Owner      string    `json:"owner"`
	Version    int32     `json:"version"`
	Modified   time.Time `json:"modified"`
	ChildCount int32     `json:"childCount"`
	// Stamp differs after any change to the node or to its list of children.
	Stamp    string       `json:"stamp"`
	Children []*znodeView `json:"children,omitempty"`
}

func newZnode(node zkmeta.Node) *znodeView {
	return &znodeView{
		Path: node.Path, Data: show(node.Data), Owner: sessionName(node.Stat.EphemeralOwner),
		Version: node.Stat.Version, Modified: node.Stat.Modified, ChildCount: node.Stat.NumChildren,
		Stamp: strconv.FormatInt(max(node.Stat.Mzxid, node.Stat.Pzxid), 16),
	}
}

// readTree reads root, and the children of the open nodes below it, level by level.
func readTree(ctx context.Context, conns *connections, root string, open []string) (*znodeView, error) {
	root = path.Join("/", root) // As in a shell, /consumers/ is /consumers.
	conn, err := conns.zooKeeper()
	if err != nil {
		return nil, err
	}
	data, stat, err := conn.Get(ctx, root)
	if errors.Is(err, zkmeta.ErrNoNode) {
		return nil, badRequest("there is no znode %s", root)
	}
	if err != nil {
		return nil, err
	}
	top, room := newZnode(zkmeta.Node{Path: root, Data: data, Stat: stat}), maxZnodes-1
	for queue := []*znodeView{top}; len(queue) > 0 && room > 0; queue = queue[1:] {
		if node := queue[0]; node.ChildCount > 0 && (node == top || slices.Contains(open, node.Path)) {
			if node.Children, err = readChildren(ctx, conn, node.Path, min(room, maxChildren)); err != nil {
				return nil, err
			}
			room -= len(node.Children)
			queue = append(queue, node.Children...)
		}
	}
	return top, nil
}

func readChildren(ctx context.Context, conn *zkmeta.Conn, parent string, limit int) (children []*znodeView, err error) {
	names, err := conn.Children(ctx, parent)
	if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
		return nil, err
	}
	slices.SortStableFunc(names, numbersInOrder)
	paths := make([]string, min(len(names), limit))
	for i := range paths {
		paths[i] = path.Join(parent, names[i])
	}
	nodes, err := conn.GetAll(ctx, paths)
	if errors.Is(err, zkmeta.ErrNoAuth) { // One guarded znode should not hide its siblings.
		return readEach(ctx, conn, paths)
	}
	for _, node := range nodes {
		if node.Exists {
			children = append(children, newZnode(node))
		}
	}
	return children, err
}

func readEach(ctx context.Context, conn *zkmeta.Conn, paths []string) (nodes []*znodeView, err error) {
	for _, name := range paths {
		switch data, stat, err := conn.Get(ctx, name); {
		case err == nil:
			nodes = append(nodes, newZnode(zkmeta.Node{Path: name, Data: data, Stat: stat}))
		case errors.Is(err, zkmeta.ErrNoAuth):
			nodes = append(nodes, &znodeView{Path: name, Data: new("(its ACL forbids reading)")})
		case !errors.Is(err, zkmeta.ErrNoNode):
			return nil, err
		}
	}
	return nodes, nil
}

// numbersInOrder puts partition 2 before partition 10, and other names after both.
func numbersInOrder(a, b string) int {
	rank := func(name string) uint64 {
		if number, err := strconv.ParseUint(name, 10, 32); err == nil {
			return number
		}
		return 1 << 32
	}
	return cmp.Compare(rank(a), rank(b))
}
