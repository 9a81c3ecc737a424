// Package disktest is a disk in memory that can fail any operation, fill up, and lose in a
// crash whatever was not synced.
package disktest

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gregor/gregor/internal/commitlog/disk"
)

// Op names a kind of operation.
type Op string

// The operations that a Fault is asked about.
const (
	Open     Op = "open"
	Mkdir    Op = "mkdir"
	List     Op = "list"
	Rename   Op = "rename"
	Remove   Op = "remove"
	SetTime  Op = "set time"
	SyncDir  Op = "sync dir"
	Read     Op = "read"
	Write    Op = "write"
	Truncate Op = "truncate"
	Sync     Op = "sync"
)

// Fault is asked before each operation, with no lock held, and fails it by returning an error.
// A failed write writes half of its bytes. A failed sync, as on Linux, leaves the bytes
// readable and never writes them.
type Fault func(op Op, path string) error

// ErrKilled is a fault that stands for the death of the process: the disk itself is sound, and
// a sync that ends this way leaves its bytes to a later one.
var ErrKilled = errors.New("killed")

// Memory implements disk.Disk. Its root directory exists from the start.
type Memory struct {
	now func() time.Time

	mu       sync.Mutex
	root     *node
	fault    Fault
	capacity int64
	locks    map[string]bool
	open     int
}

// node is a directory if it has entries, and else a file.
type node struct {
	entries map[string]*node
	// history is the entries as they were at the last sync, and after each change since.
	history []map[string]*node

	data, durable []byte
	dirty         [][2]int
	modTime       time.Time
}

func newDir() *node { return &node{entries: map[string]*node{}, history: []map[string]*node{{}}} }

func (n *node) changed() { n.history = append(n.history, maps.Clone(n.entries)) }

// New returns an empty disk whose files take their times from now.
func New(now func() time.Time) *Memory {
	return &Memory{now: now, root: newDir(), capacity: -1, locks: map[string]bool{}}
}

// SetFault sets the fault, or with nil removes it.
func (m *Memory) SetFault(fault Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// SetRoom lets the files grow by only so many bytes in all, or with -1 without limit.
func (m *Memory) SetRoom(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.capacity = bytes; bytes >= 0 {
		m.capacity += m.root.size()
	}
}

// OpenFiles counts the files that are open.
func (m *Memory) OpenFiles() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.open
}

func (n *node) size() int64 {
	size := int64(len(n.data))
	for _, child := range n.entries {
		size += child.size()
	}
	return size
}

// Crash returns a disk with what a power failure might leave: all that was synced, some of each
// directory's later changes in order, and any mix of the bytes written since. With a nil
// random it is only what was synced.
func (m *Memory) Crash(random *rand.Rand) *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	after := New(m.now)
	after.root = m.root.survivor(random)
	return after
}

func (n *node) survivor(random *rand.Rand) *node {
	if n.entries == nil {
		data := n.survivingBytes(random)
		return &node{data: data, durable: slices.Clone(data), modTime: n.modTime}
	}
	dir, entries := newDir(), n.history[0]
	if random != nil {
		entries = n.history[random.IntN(len(n.history))]
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		dir.entries[name] = entries[name].survivor(random)
	}
	dir.history[0] = maps.Clone(dir.entries)
	return dir
}

func (n *node) survivingBytes(random *rand.Rand) []byte {
	const block = 64
	data := slices.Clone(n.durable)
	if random == nil || random.IntN(4) == 0 {
		return data
	}
	size := len(n.data)
	if size > len(data) && random.IntN(2) == 0 {
		size = len(data) + random.IntN(size-len(data))
	}
	data = resize(data, size)
	holes := random.IntN(3) == 0
	for _, span := range n.dirty {
		for at, end := span[0], min(span[1], size); at < end; at += block {
			if !holes || random.IntN(4) > 0 {
				copy(data[at:min(at+block, end)], n.data[at:])
			}
		}
	}
	return data
}

func resize(data []byte, size int) []byte {
	return append(data, make([]byte, max(0, size-len(data)))...)[:size]
}

// do runs an operation under the lock, and tells it the fault's verdict.
func (m *Memory) do(op Op, path string, operation func(fault error) error) error {
	m.mu.Lock()
	fault := m.fault
	m.mu.Unlock()
	var err error
	if fault != nil {
		err = fault(op, path)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err = operation(err); err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

// at runs an operation, unless the fault stops it, on the node at a path.
func (m *Memory) at(op Op, path, nodePath string, operation func(*node) error) error {
	return m.do(op, path, func(fault error) error {
		if fault != nil {
			return fault
		}
		n := m.root
		for _, name := range split(nodePath) {
			if n = n.entries[name]; n == nil {
				return syscall.ENOENT
			}
		}
		return operation(n)
	})
}

func split(path string) []string {
	return strings.FieldsFunc(filepath.Clean("/"+path), func(r rune) bool { return r == '/' })
}

// Open implements disk.Disk.
func (m *Memory) Open(path string, create bool) (opened disk.File, err error) {
	err = m.at(Open, path, filepath.Dir(path), func(dir *node) error {
		name := filepath.Base(path)
		if dir.entries[name] == nil {
			if !create {
				return syscall.ENOENT
			}
			dir.entries[name] = &node{modTime: m.now()}
			dir.changed()
		}
		m.open++
		opened = &file{disk: m, node: dir.entries[name], path: path}
		return nil
	})
	return opened, err
}

// MkdirAll implements disk.Disk.
func (m *Memory) MkdirAll(path string) error {
	return m.at(Mkdir, path, "/", func(dir *node) error {
		for _, name := range split(path) {
			if dir.entries[name] == nil {
				dir.entries[name] = newDir()
				dir.changed()
			}
			dir = dir.entries[name]
		}
		return nil
	})
}

// List implements disk.Disk.
func (m *Memory) List(path string) (entries []disk.Entry, err error) {
	err = m.at(List, path, path, func(dir *node) error {
		for _, name := range slices.Sorted(maps.Keys(dir.entries)) {
			n := dir.entries[name]
			entries = append(entries, disk.Entry{Name: name, IsDir: n.entries != nil, Size: int64(len(n.data)), ModTime: n.modTime})
		}
		return nil
	})
	return entries, err
}

// Rename implements disk.Disk, within one directory.
func (m *Memory) Rename(from, to string) error {
	return m.at(Rename, from, filepath.Dir(from), func(dir *node) error {
		n := dir.entries[filepath.Base(from)]
		if n == nil {
			return syscall.ENOENT
		}
		target := m.root
		for _, name := range split(filepath.Dir(to)) {
			if target = target.entries[name]; target == nil {
				return syscall.ENOENT
			}
		}
		delete(dir.entries, filepath.Base(from))
		target.entries[filepath.Base(to)] = n
		if dir.changed(); target != dir {
			// A journalling file system never loses both names of a file that it moves.
			target.history = []map[string]*node{maps.Clone(target.entries)}
		}
		return nil
	})
}

// Remove implements disk.Disk.
func (m *Memory) Remove(path string) error {
	return m.at(Remove, path, filepath.Dir(path), func(dir *node) error {
		delete(dir.entries, filepath.Base(path))
		dir.changed()
		return nil
	})
}

// SetModTime implements disk.Disk.
func (m *Memory) SetModTime(path string, t time.Time) error {
	return m.at(SetTime, path, path, func(n *node) error { n.modTime = t; return nil })
}

// SyncDir implements disk.Disk.
func (m *Memory) SyncDir(path string) error {
	return m.at(SyncDir, path, path, func(dir *node) error {
		dir.history = dir.history[len(dir.history)-1:]
		return nil
	})
}

type unlocker func()

func (u unlocker) Close() error { u(); return nil }

// Lock implements disk.Disk, without making a file.
func (m *Memory) Lock(path string) (io.Closer, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.locks[path] {
		return nil, disk.ErrLocked
	}
	m.locks[path] = true
	return unlocker(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.locks, path)
	}), nil
}
