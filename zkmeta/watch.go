package zkmeta

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka/znode"
)

// Watcher is a Reader that also watches whatever it reads, missing nodes included. The way to
// use it is a loop: read through it, act, wait for Changed.
//
// A watch reports once. Reading the node again renews it, and reading it twice costs nothing more.
type Watcher struct {
	Reader
	changed chan struct{}

	// Guarded by watches.mu.
	paths  map[string]struct{}
	closed bool
}

// Change names a znode that may have changed, in its data, its children or its existence.
type Change struct {
	Path string
	// Topic is set at and below /brokers/topics/<topic>.
	Topic string
	// Partition is -1 unless the path is that of a partition's state.
	Partition int32
}

// Watch returns a new Watcher. Close it when done.
func (c *Conn) Watch() *Watcher {
	w := &Watcher{changed: make(chan struct{}, 1), paths: map[string]struct{}{}}
	w.Reader = Reader{conn: c, watcher: w}
	return w
}

// Changed yields once for any number of changes. A reconnect and the loss of the session count
// as a change of everything that was watched.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Take lists what has changed since the last call, for those who read again only that.
func (w *Watcher) Take() []Change {
	w.conn.watches.mu.Lock()
	paths := w.paths
	w.paths = map[string]struct{}{}
	w.conn.watches.mu.Unlock()

	changes := make([]Change, 0, len(paths))
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		changes = append(changes, changeAt(path))
	}
	return changes
}

func changeAt(path string) Change {
	change := Change{Path: path, Partition: -1}
	if rest, inTopics := strings.CutPrefix(path, znode.TopicsPath+"/"); inTopics {
		steps := strings.Split(rest, "/")
		change.Topic = steps[0]
		if len(steps) == 4 && steps[1] == "partitions" && steps[3] == "state" {
			if partition, ok := znode.ParseIndex(steps[2]); ok {
				change.Partition = partition
			}
		}
	}
	return change
}

// Close stops the watching.
func (w *Watcher) Close() {
	all := &w.conn.watches
	all.mu.Lock()
	defer all.mu.Unlock()
	w.closed = true
	for key, watch := range all.byKey {
		watch.watchers = slices.DeleteFunc(watch.watchers, func(other *Watcher) bool { return other == w })
		if len(watch.watchers) == 0 && !watch.set {
			delete(all.byKey, key)
		}
	}
}

type watchKey struct {
	path     string
	children bool
}

type watch struct {
	// set means that ZooKeeper has this watch. It cannot be removed, and setting it again would
	// add to the library's memory each time.
	set      bool
	watchers []*Watcher
}

// watches shares one ZooKeeper watch of each path and kind among a session's Watchers.
type watches struct {
	mu    sync.Mutex
	byKey map[watchKey]*watch
}

// subscribe comes before the read, so that no change after the read is missed.
func (all *watches) subscribe(w *Watcher, key watchKey) (shared *watch, needsSetting bool) {
	if w == nil {
		return nil, false
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if w.closed {
		return nil, false
	}
	if shared = all.byKey[key]; shared == nil {
		if all.byKey == nil {
			all.byKey = map[watchKey]*watch{}
		}
		shared = &watch{}
		all.byKey[key] = shared
	}
	if !slices.Contains(shared.watchers, w) {
		shared.watchers = append(shared.watchers, w)
	}
	return shared, !shared.set
}

// markSet is harmless if the watch has fired meanwhile: it is then no longer in the table.
func (all *watches) markSet(shared *watch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	shared.set = true
}

func (all *watches) fire(path string, event zk.EventType) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if event != zk.EventNodeChildrenChanged {
		all.spend(watchKey{path: path})
	}
	if event != zk.EventNodeDataChanged {
		all.spend(watchKey{path: path, children: true})
	}
}

func (all *watches) spend(key watchKey) {
	if watch := all.byKey[key]; watch != nil {
		watch.notify(key.path)
		delete(all.byKey, key)
	}
}

// fireAll has everything read again. The watches stay set, since the library renews them.
func (all *watches) fireAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for key, watch := range all.byKey {
		watch.notify(key.path)
	}
}

func (shared *watch) notify(path string) {
	// A Watcher that never calls Take would otherwise remember every name that came and went.
	const mostRemembered = 1 << 20
	for _, w := range shared.watchers {
		if len(w.paths) < mostRemembered {
			w.paths[path] = struct{}{}
		}
		wait.Wake(w.changed)
	}
}
