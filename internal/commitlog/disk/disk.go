// Package disk is all that the log asks of a file system, so that tests can put one in its
// place that fails and forgets, and a cache that bounds how many files are open.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"time"
)

// Disk is a file system. Nothing is durable until synced: a file's bytes by File.Sync, and its
// name by SyncDir on its directory.
type Disk interface {
	// Open opens a file for reading and writing.
	Open(path string, create bool) (File, error)
	MkdirAll(path string) error
	// List returns a directory's entries, sorted by name.
	List(dir string) ([]Entry, error)
	Rename(from, to string) error
	// Remove removes a file or a whole directory. It is no error if there is none.
	Remove(path string) error
	SetModTime(path string, t time.Time) error
	SyncDir(path string) error
	// Lock creates a file and locks it against everyone else, or fails with ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is an open file. It has no position, so any number of goroutines can share it.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

// Entry is a file or a directory in a listing.
type Entry struct {
	Name    string
	IsDir   bool
	Size    int64
	ModTime time.Time
}

// ErrLocked means that someone else holds a lock.
var ErrLocked = errors.New("locked by another broker")

// TempSuffix ends the name of a file that Replace has not finished.
const TempSuffix = ".tmp"

// ReadFile returns all of a small file, or nil if it does not exist.
func ReadFile(d Disk, path string) ([]byte, error) {
	const largest = 256 << 20
	file, err := d.Open(path, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, largest))
	return data, errors.Join(err, file.Close())
}

// WriteFile sets a file's contents. A crash may leave any part of them.
func WriteFile(d Disk, path string, data []byte, sync bool) error {
	file, err := d.Open(path, true)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, 0); err == nil {
		err = file.Truncate(int64(len(data)))
	}
	if err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// SyncFile makes the bytes of a file durable.
func SyncFile(d Disk, path string) error {
	file, err := d.Open(path, false)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Replace sets a file's contents durably. After a failure or a crash it has the old or the new.
func Replace(d Disk, path string, data []byte) error {
	if err := WriteFile(d, path+TempSuffix, data, true); err != nil {
		return err
	}
	if err := d.Rename(path+TempSuffix, path); err != nil {
		return err
	}
	return d.SyncDir(filepath.Dir(path))
}
