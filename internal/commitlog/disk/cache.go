package disk

import (
	"io/fs"
	"sync"
	"sync/atomic"
)

// Cache keeps a bounded number of files open. Only files that are in use this instant, or were
// removed under a reader, can take it over its limit.
type Cache struct {
	disk        Disk
	limit       int
	closeFailed func(error)

	mu   sync.Mutex
	open int
	idle Handle // the head of a ring of open files that are not in use; next is the most recent
}

// NewCache returns an empty cache. Files close on behalf of no caller, so closeFailed gets those errors.
func NewCache(d Disk, limit int, closeFailed func(error)) *Cache {
	c := &Cache{disk: d, limit: limit, closeFailed: closeFailed}
	c.idle.next, c.idle.previous = &c.idle, &c.idle
	return c
}

// Handle returns a handle for a path, without touching the disk.
func (c *Cache) Handle(path string) *Handle { return &Handle{cache: c, path: path} }

// Handle stands for one file, and opens it whenever it is needed. It is safe for concurrent use.
type Handle struct {
	cache   *Cache
	version atomic.Uint32

	naming sync.Mutex // held while the path is used or changed; taken before the cache's lock
	path   string

	// Guarded by the cache's lock.
	file           File
	users          int32 // calls that are using file now
	holds          int32 // readers that will come back for more
	retired        bool
	next, previous *Handle // set while in the idle ring
}

// Path is the file's name.
func (h *Handle) Path() string {
	h.naming.Lock()
	defer h.naming.Unlock()
	return h.path
}

// Version changes whenever bytes that were in the file are withdrawn.
func (h *Handle) Version() uint32 { return h.version.Load() }

// Withdraw changes Version. Call it before the bytes change.
func (h *Handle) Withdraw() { h.version.Add(1) }

// Create makes the file, unless it exists.
func (h *Handle) Create() error {
	if _, err := h.acquire(true); err != nil {
		return err
	}
	h.release()
	return nil
}

// Use keeps the file open during a call.
func (h *Handle) Use(use func(File) error) error {
	file, err := h.acquire(false)
	if err != nil {
		return err
	}
	defer h.release()
	return use(file)
}

// ReadAt implements io.ReaderAt.
func (h *Handle) ReadAt(p []byte, position int64) (n int, err error) {
	err = h.Use(func(file File) error {
		n, err = file.ReadAt(p, position)
		return err
	})
	return n, err
}

// Write writes all of p at a position.
func (h *Handle) Write(p []byte, position int64) error {
	return h.Use(func(file File) error {
		_, err := file.WriteAt(p, position)
		return err
	})
}

// Truncate sets the file's size.
func (h *Handle) Truncate(size int64) error {
	return h.Use(func(file File) error { return file.Truncate(size) })
}

// Sync makes the file's bytes durable.
func (h *Handle) Sync() error { return h.Use(File.Sync) }

// SyncData is Sync that may leave out the file's time.
func (h *Handle) SyncData() error { return h.Use(syncData) }

// Rename moves the file. Its users do not notice.
func (h *Handle) Rename(to string) error {
	h.naming.Lock()
	defer h.naming.Unlock()
	if err := h.cache.disk.Rename(h.path, to); err != nil {
		return err
	}
	h.path = to
	return nil
}

// Hold keeps the file readable until Unhold, even if it is retired meanwhile. It costs no descriptor.
func (h *Handle) Hold() {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	h.holds++
}

// Unhold ends a Hold.
func (h *Handle) Unhold() {
	h.cache.mu.Lock()
	h.holds--
	h.settle()
}

// Retire cuts the handle off from its path, which the caller may then remove or reuse. If the
// file is held, it is opened now, and closed when the last reader is done.
func (h *Handle) Retire() {
	h.cache.mu.Lock()
	held := h.holds > 0
	h.cache.mu.Unlock()
	if held {
		// If this fails, the reader learns of it from its next call.
		if _, err := h.acquire(false); err == nil {
			defer h.release()
		}
	}
	h.naming.Lock()
	defer h.naming.Unlock()
	h.cache.mu.Lock()
	h.retired = true
	h.settle()
}

func (h *Handle) acquire(create bool) (File, error) {
	if file := h.useIfOpen(); file != nil {
		return file, nil
	}
	h.naming.Lock()
	defer h.naming.Unlock()
	if file := h.useIfOpen(); file != nil {
		return file, nil
	}
	if h.retired { // only set under naming
		return nil, &fs.PathError{Op: "open", Path: h.path, Err: fs.ErrClosed}
	}
	file, err := h.cache.disk.Open(h.path, create)
	if err != nil {
		return nil, err
	}
	h.cache.mu.Lock()
	h.file = file
	h.users++
	h.cache.open++
	h.settle()
	return file, nil
}

func (h *Handle) useIfOpen() File {
	h.cache.mu.Lock()
	defer h.cache.mu.Unlock()
	if h.file != nil {
		h.users++
		h.leaveRing()
	}
	return h.file
}

func (h *Handle) release() {
	h.cache.mu.Lock()
	h.users--
	h.settle()
}

// settle files the handle where its state says, unlocks the cache, and then closes the file, if
// any, that is no longer wanted: closing a removed file can take as long as freeing its blocks.
func (h *Handle) settle() {
	c := h.cache
	var unwanted *Handle
	switch {
	case h.retired:
		h.leaveRing()
		if h.file != nil && h.users == 0 && h.holds == 0 {
			unwanted = h
		}
	case h.file != nil && h.users == 0 && h.next == nil:
		h.previous, h.next = &c.idle, c.idle.next
		h.previous.next, h.next.previous = h, h
	}
	if unwanted == nil && c.open > c.limit && c.idle.previous != &c.idle {
		unwanted = c.idle.previous
		unwanted.leaveRing()
	}
	if unwanted == nil {
		c.mu.Unlock()
		return
	}
	file := unwanted.file
	unwanted.file = nil
	c.open--
	c.mu.Unlock()
	if err := file.Close(); err != nil {
		c.closeFailed(err)
	}
}

func (h *Handle) leaveRing() {
	if h.next != nil {
		h.previous.next, h.next.previous = h.next, h.previous
		h.next, h.previous = nil, nil
	}
}
