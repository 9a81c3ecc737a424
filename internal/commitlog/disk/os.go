package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// OS is the machine's own file system. Its files are *os.File.
type OS struct{}

// Open implements Disk.
func (OS) Open(path string, create bool) (File, error) {
	flags := unix.O_RDWR | unix.O_CLOEXEC
	if create {
		flags |= unix.O_CREAT
	}
	// os.OpenFile would spend five more system calls on finding out that a file cannot be polled.
	for {
		fd, err := unix.Open(path, flags, 0o644)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// MkdirAll implements Disk.
func (OS) MkdirAll(path string) error {
	if os.Mkdir(path, 0o700) == nil { // the usual case, in one call
		return nil
	}
	return os.MkdirAll(path, 0o700)
}

// List implements Disk. It follows symbolic links, which operators use to move a partition.
func (OS) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, entry := range found {
		if entry.IsDir() {
			entries[i] = Entry{Name: entry.Name(), IsDir: true}
			continue
		}
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		entries[i] = Entry{Name: entry.Name(), IsDir: info.IsDir(), Size: info.Size(), ModTime: info.ModTime()}
	}
	return entries, nil
}

// Rename implements Disk.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements Disk.
func (OS) Remove(path string) error { return os.RemoveAll(path) }

// SetModTime implements Disk.
func (OS) SetModTime(path string, t time.Time) error { return os.Chtimes(path, t, t) }

// SyncDir implements Disk.
func (OS) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// locked holds the real paths of this process's locks. Java takes POSIX record locks, so we
// must too for Kafka and Gregor to exclude each other; but those belong to the whole process,
// which would be granted the same one twice, and lose it on closing either file.
var locked sync.Map

type lock struct {
	file *os.File
	key  string
}

// Lock implements Disk.
func (OS) Lock(path string) (io.Closer, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	l := &lock{key: filepath.Join(dir, filepath.Base(path))}
	if _, held := locked.LoadOrStore(l.key, l); held {
		return nil, ErrLocked
	}
	if l.file, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644); err != nil {
		locked.Delete(l.key)
		return nil, err
	}
	err = unix.FcntlFlock(l.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *lock) Close() error {
	defer locked.CompareAndDelete(l.key, l)
	return l.file.Close()
}

// OpenFileLimit is how many descriptors this process may have.
func OpenFileLimit() (int, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 0, err
	}
	return int(min(limit.Cur, 1<<20)), nil
}
