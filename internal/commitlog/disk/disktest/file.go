package disktest

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

// file is an open file. Like a descriptor, it outlives its name.
type file struct {
	disk   *Memory
	node   *node
	path   string
	closed bool
}

func (f *file) do(op Op, operation func(n *node, fault error) error) error {
	return f.disk.do(op, f.path, func(fault error) error {
		if f.closed {
			return fs.ErrClosed
		}
		return operation(f.node, fault)
	})
}

func (f *file) ReadAt(p []byte, position int64) (count int, err error) {
	err = f.do(Read, func(n *node, fault error) error {
		if fault == nil && position < int64(len(n.data)) {
			count = copy(p, n.data[position:])
		}
		return fault
	})
	if err == nil && count < len(p) {
		err = io.EOF
	}
	return count, err
}

func (f *file) WriteAt(p []byte, position int64) (count int, err error) {
	err = f.do(Write, func(n *node, fault error) error {
		if fault != nil {
			p = p[:len(p)/2]
		}
		if f.disk.capacity >= 0 {
			room := max(0, f.disk.capacity-f.disk.root.size()) + int64(len(n.data)) - position
			if int64(len(p)) > room {
				p, fault = p[:max(0, room)], syscall.ENOSPC
			}
		}
		if start, end := int(position), int(position)+len(p); start < end {
			n.data, n.modTime = resize(n.data, max(len(n.data), end)), f.disk.now()
			n.dirty = append(n.dirty, [2]int{start, end})
			count = copy(n.data[start:], p)
		}
		return fault
	})
	return count, err
}

func (f *file) Truncate(size int64) error {
	return f.do(Truncate, func(n *node, fault error) error {
		if fault == nil && int(size) != len(n.data) {
			n.data, n.modTime = resize(n.data, int(size)), f.disk.now()
		}
		return fault
	})
}

func (f *file) Sync() error {
	return f.do(Sync, func(n *node, fault error) error {
		if fault == nil {
			n.durable = resize(n.durable, len(n.data))
			for _, span := range n.dirty {
				if end := min(span[1], len(n.data)); span[0] < end {
					copy(n.durable[span[0]:end], n.data[span[0]:])
				}
			}
		}
		if !errors.Is(fault, ErrKilled) {
			n.dirty = nil
		}
		return fault
	})
}

func (f *file) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.closed {
		return fs.ErrClosed
	}
	f.closed = true
	f.disk.open--
	return nil
}
