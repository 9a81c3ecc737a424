package znodes

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"github.com/gregor/gregor/zkmeta"
)

// EventKind says what happened to a znode.
type EventKind string

// The values of EventKind.
const (
	// Present is for the nodes that were there when following began.
	Present EventKind = "present"
	Created EventKind = "created"
	Changed EventKind = "changed"
	Deleted EventKind = "deleted"
)

// Event is a znode as it now is. Of a deleted one, only the path is known.
type Event struct {
	Kind EventKind
	zkmeta.Node
}

// Follow reports the subtree at root, which need not exist yet, and then its changes, until
// ctx ends, the session is lost or report fails. As always with ZooKeeper's watches, changes
// in quick succession may show as one.
func Follow(ctx context.Context, conn *zkmeta.Conn, root string, report func(Event) error) error {
	f := follower{watcher: conn.Watch(), root: root, known: map[string]*known{}, arrival: Present, report: report}
	defer f.watcher.Close()
	stale := []string{root}
	for {
		if err := f.refresh(ctx, stale); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.watcher.Changed():
		}
		f.arrival, stale = Created, nil
		for _, change := range f.watcher.Take() {
			stale = append(stale, change.Path)
		}
	}
}

type follower struct {
	watcher *zkmeta.Watcher
	root    string
	known   map[string]*known
	arrival EventKind
	report  func(Event) error
}

type known struct {
	stat     zkmeta.Stat
	children map[string]bool // By path.
}

// refresh reads the paths again, which renews their watches, and descends into new children.
func (f *follower) refresh(ctx context.Context, paths []string) error {
	nodes, err := f.watcher.GetAll(ctx, paths)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := f.update(node); err != nil {
			return err
		}
		if f.known[node.Path] == nil {
			continue
		}
		names, err := f.watcher.Children(ctx, node.Path)
		if err != nil && !errors.Is(err, zkmeta.ErrNoNode) {
			return err
		}
		var arrived []string
		for _, name := range names {
			if child := path.Join(node.Path, name); f.known[child] == nil {
				arrived = append(arrived, child)
			}
		}
		if err := f.refresh(ctx, arrived); err != nil {
			return err
		}
	}
	return nil
}

// update reports how a node differs from what was known of it.
func (f *follower) update(node zkmeta.Node) error {
	if before := f.known[node.Path]; before != nil && before.stat.Czxid != node.Stat.Czxid {
		if err := f.forget(node.Path); err != nil {
			return err
		}
	}
	before, parent := f.known[node.Path], f.known[path.Dir(node.Path)]
	switch {
	case !node.Exists:
		return nil
	case before != nil && before.stat.Mzxid == node.Stat.Mzxid:
		return nil
	case before != nil:
		before.stat = node.Stat
		return f.report(Event{Changed, node})
	case node.Path != f.root && parent == nil:
		return nil // It is reported after its parent, whose watch has yet to fire.
	case node.Path != f.root:
		parent.children[node.Path] = true
	}
	f.known[node.Path] = &known{stat: node.Stat, children: map[string]bool{}}
	return f.report(Event{f.arrival, node})
}

// forget reports a node as deleted, after all that was below it.
func (f *follower) forget(gone string) error {
	for _, child := range slices.Sorted(maps.Keys(f.known[gone].children)) {
		if err := f.forget(child); err != nil {
			return err
		}
	}
	delete(f.known, gone)
	if parent := f.known[path.Dir(gone)]; parent != nil {
		delete(parent.children, gone)
	}
	return f.report(Event{Deleted, zkmeta.Node{Path: gone}})
}
