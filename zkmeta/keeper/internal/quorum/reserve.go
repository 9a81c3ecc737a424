package quorum

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"github.com/sirupsen/logrus"
)

const (
	reserveFile = "reserve"
	// reserveStep is less than a broker needs to take its log directory back into use.
	reserveStep    = 1 << 20
	refillInterval = time.Minute
)

// reserve is a file that only takes up room, and gives it to the voter when the disk is full.
// The quorum can then still agree to delete a topic.
type reserve struct {
	path   string
	wanted int64
	log    logrus.FieldLogger

	mu       sync.Mutex
	size     int64
	refilled time.Time
}

func openReserve(config Config) *reserve {
	r := &reserve{path: filepath.Join(config.Dir, reserveFile), log: config.Logger}
	if config.Dir != "" {
		r.wanted = config.ReserveBytes
	}
	if info, err := os.Stat(r.path); err == nil && r.wanted > 0 {
		r.size = info.Size()
	}
	return r
}

// write repeats a write that finds the disk full, for as long as there is room to give.
func (r *reserve) write(try func() error) error {
	err := try()
	for errors.Is(err, syscall.ENOSPC) && r.give() {
		err = try()
	}
	if err == nil {
		r.refill()
	}
	return err
}

func (r *reserve) give() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size == 0 {
		return false
	}
	r.size, r.refilled = max(0, r.size-reserveStep), time.Now()
	r.log.Warnf("The disk is full. The quorum goes on in its reserve, of which %d MiB are left; delete a topic, or make room", r.size>>20)
	return os.Truncate(r.path, r.size) == nil
}

// refill takes all that is wanted, or nothing.
func (r *reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size >= r.wanted || time.Since(r.refilled) < refillInterval {
		return
	}
	r.refilled = time.Now()
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		// Zeros would take no room on a file system that compresses.
		if _, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), r.wanted-r.size); err != nil {
			err = errors.Join(err, file.Truncate(r.size))
		}
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		r.log.WithError(err).Warn("Cannot set room aside for the quorum")
		return
	}
	r.size = r.wanted
}

// reservedStore is the log's file, written with the reserve behind it.
type reservedStore struct {
	*raftboltdb.BoltStore
	reserve *reserve
}

func (s reservedStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s reservedStore) StoreLogs(entries []*raft.Log) error {
	return s.reserve.write(func() error { return s.BoltStore.StoreLogs(entries) })
}

func (s reservedStore) DeleteRange(first, last uint64) error {
	return s.reserve.write(func() error { return s.BoltStore.DeleteRange(first, last) })
}

func (s reservedStore) Set(key, value []byte) error {
	return s.reserve.write(func() error { return s.BoltStore.Set(key, value) })
}

func (s reservedStore) SetUint64(key []byte, value uint64) error {
	return s.reserve.write(func() error { return s.BoltStore.SetUint64(key, value) })
}
