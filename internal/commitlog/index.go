package commitlog

import (
	"errors"
	"io"
	"sort"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
)

// spillEntries is how many entries an index gathers before it writes them.
const spillEntries = 256

// index is a segment's offset index or time index: entries in a file, then the newest in
// memory. It only grows, so a copy of the struct is a stable view of it.
type index struct {
	format.IndexLayout
	file     *disk.Handle
	exists   bool
	unsynced bool
	padded   bool // zeros follow the entries
	written  int
	pending  []format.IndexEntry
}

func (x *index) len() int { return x.written + len(x.pending) }

func (x *index) add(key, value int64) {
	x.pending = append(x.pending, format.IndexEntry{Key: key, Value: value})
}

func (x *index) create() error {
	if x.exists {
		return nil
	}
	err := x.file.Create()
	x.exists = err == nil
	return err
}

// needsFile reports whether spill will make the file. Only a time index can do without one.
func (x *index) needsFile() bool { return !x.exists && (!x.ByTime || len(x.pending) > 0) }

func (x *index) sync() error {
	if !x.exists {
		return nil
	}
	return x.file.Sync()
}

// pad fills the file with zeros up to a size, which takes no room on the disk.
func (x *index) pad(size int) error {
	if err := x.create(); err != nil {
		return err
	}
	x.padded = true
	return x.file.Truncate(int64(max(size/x.EntrySize(), x.written) * x.EntrySize()))
}

// unpad undoes pad.
func (x *index) unpad() error {
	if !x.padded {
		return nil
	}
	return x.trim()
}

// trim ends the file after the entries that count as written.
func (x *index) trim() error {
	x.padded, x.unsynced = false, true
	return x.file.Truncate(int64(x.written * x.EntrySize()))
}

// spill writes the pending entries.
func (x *index) spill() error {
	if x.needsFile() {
		if err := x.create(); err != nil {
			return err
		}
	}
	if len(x.pending) == 0 {
		return nil
	}
	data := make([]byte, 0, len(x.pending)*x.EntrySize())
	for _, entry := range x.pending {
		data = x.Append(data, entry)
	}
	if err := x.file.Write(data, int64(x.written*x.EntrySize())); err != nil {
		return err
	}
	x.written, x.pending, x.unsynced = x.len(), nil, true
	return nil
}

func (x *index) read(buffer []byte, from, count int) ([]byte, error) {
	buffer = buffer[:count*x.EntrySize()]
	_, err := x.file.ReadAt(buffer, int64(from*x.EntrySize()))
	if errors.Is(err, io.EOF) {
		err = errBadIndex
	}
	return buffer, err
}

// last returns the last entry, if there is one.
func (x *index) last() (entry format.IndexEntry, found bool, err error) {
	if len(x.pending) > 0 {
		return x.pending[len(x.pending)-1], true, nil
	}
	if x.written == 0 {
		return entry, false, nil
	}
	data, err := x.read(make([]byte, x.EntrySize()), x.written-1, 1)
	return x.Entry(data, 0), err == nil, err
}

// floor returns the last entry whose key is at most key. It searches the file entry by entry
// until what is left fits in one read.
func (x *index) floor(key int64) (entry format.IndexEntry, found bool, err error) {
	if i := sort.Search(len(x.pending), func(i int) bool { return x.pending[i].Key > key }); i > 0 {
		return x.pending[i-1], true, nil
	}
	if x.written == 0 {
		return entry, false, nil
	}
	buffer := takeBuffer(headerWindow)
	defer giveBuffer(buffer)
	low, high := 0, x.written
	for (high-low)*x.EntrySize() > headerWindow {
		middle := (low + high) / 2
		data, err := x.read(*buffer, middle, 1)
		if err != nil {
			return entry, false, err
		}
		if x.Entry(data, 0).Key > key {
			high = middle
		} else {
			low = middle
		}
	}
	data, err := x.read(*buffer, low, high-low)
	if err != nil {
		return entry, false, err
	}
	if i := sort.Search(high-low, func(i int) bool { return x.Entry(data, i).Key > key }); i > 0 {
		return x.Entry(data, i-1), true, nil
	}
	return entry, false, nil
}

// cut keeps only the sound entries for offsets below limit. No view may be in use.
func (x *index) cut(limit int64) error {
	if err := x.spill(); err != nil || !x.exists {
		return err
	}
	var entries []format.IndexEntry
	if limit > x.BaseOffset {
		data, err := x.read(make([]byte, x.written*x.EntrySize()), 0, x.written)
		if err != nil && !errors.Is(err, errBadIndex) {
			return err
		}
		entries = x.Rising(data)
	}
	x.written = sort.Search(len(entries), func(i int) bool { return x.Offset(entries[i]) >= limit })
	return x.trim()
}

func (x *index) entries() ([]format.IndexEntry, error) {
	entries := make([]format.IndexEntry, x.written, x.len())
	if x.written > 0 {
		data, err := x.read(make([]byte, x.written*x.EntrySize()), 0, x.written)
		if err != nil {
			return nil, err
		}
		for i := range entries {
			entries[i] = x.Entry(data, i)
		}
	}
	return append(entries, x.pending...), nil
}
