package quorum

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	logFile        = "raft.db"
	identityKey    = "gregor.identity"
	identityFormat = 1
)

// identity says whose log this is. It is kept in the log's own file, so neither outlives the other.
type identity struct {
	Format    int     `json:"format"`
	ID        int32   `json:"id"`
	Voters    []int32 `json:"voters"`
	Directory string  `json:"directory"`
	// Quorum is the founder's Directory, and empty until this voter has met its quorum.
	Quorum string `json:"quorum"`
}

// store is what a voter keeps.
type store struct {
	logs      raft.LogStore
	stable    raft.StableStore
	snapshots raft.SnapshotStore
	close     func() error
	member    member
	// agreed is the latest format that all voters are known to read. It changes under mu.
	agreed atomic.Int32

	mu       sync.Mutex
	identity identity // Only Quorum changes.
}

func openStore(config Config, logger hclog.Logger) (*store, error) {
	memory := raft.NewInmemStore()
	s := &store{logs: memory, stable: memory, snapshots: raft.NewInmemSnapshotStore(), close: func() error { return nil }}
	var err error
	if config.Dir != "" {
		err = s.openFiles(config.Dir, openReserve(config), logger)
	}
	if err == nil {
		err = s.loadIdentity(config)
	}
	if err == nil {
		err = s.loadAgreed()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", config.Dir, err), s.close())
	}
	s.member = newMember(s.identity.ID, s.identity.Directory)
	return s, nil
}

func (s *store) openFiles(dir string, spare *reserve, logger hclog.Logger) error {
	// The log holds session passwords and ACL hashes.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	db := reservedStore{reserve: spare}
	err := spare.write(func() (err error) {
		db.BoltStore, err = raftboltdb.New(raftboltdb.Options{
			Path:                    filepath.Join(dir, logFile),
			BoltOptions:             &bbolt.Options{Timeout: time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
			MsgpackUseNewTimeFormat: true,
		})
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return errors.New("another keeper is using it; stop that one or choose another directory")
	} else if err != nil {
		return err
	}
	s.stable, s.close = db, db.Close
	const cachedEntries, snapshotsKept = 64, 2
	if s.logs, err = raft.NewLogCache(cachedEntries, db); err != nil {
		return err
	}
	err = spare.write(func() (err error) {
		s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, snapshotsKept, logger)
		return err
	})
	if err != nil {
		return err
	}
	return errors.Join(syncDir(dir), syncDir(filepath.Dir(dir)))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (s *store) loadIdentity(config Config) error {
	wanted := identity{Format: identityFormat, ID: config.ID, Voters: slices.Sorted(maps.Keys(config.Voters))}
	stored, err := s.get(identityKey)
	if err != nil {
		return err
	}
	if len(stored) == 0 {
		if used, err := s.hasState(); err != nil {
			return err
		} else if used {
			return fmt.Errorf("it has snapshots, but their %s is missing; restore that file or empty the directory", logFile)
		}
		wanted.Directory = rand.Text()
		return s.save(wanted)
	}
	switch err := json.Unmarshal(stored, &s.identity); {
	case err != nil:
		return fmt.Errorf("read its identity: %w", err)
	case s.identity.Format != identityFormat:
		return fmt.Errorf("it has format %d, and this release reads only %d", s.identity.Format, identityFormat)
	case s.identity.ID != wanted.ID || !slices.Equal(s.identity.Voters, wanted.Voters):
		return fmt.Errorf("it belongs to voter %d of %v, not voter %d of %v; the set of voters cannot change",
			s.identity.ID, s.identity.Voters, wanted.ID, wanted.Voters)
	}
	return nil
}

// get gives nil for a key that was never set.
func (s *store) get(key string) ([]byte, error) {
	value, err := s.stable.Get([]byte(key))
	if err != nil && err.Error() == raftboltdb.ErrKeyNotFound.Error() { // The store in memory has no sentinel.
		return nil, nil
	}
	return value, err
}

func (s *store) hasState() (bool, error) { return raft.HasExistingState(s.logs, s.stable, s.snapshots) }

func (s *store) save(id identity) error {
	data, err := json.Marshal(id)
	if err != nil {
		return err
	}
	if err := s.stable.Set([]byte(identityKey), data); err != nil {
		return err
	}
	s.identity = id
	return nil
}

func (s *store) current() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// join binds the directory to a quorum for good. It runs prepare first, if it is not yet bound.
func (s *store) join(quorum string, prepare func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.identity.Quorum {
	case quorum:
		return nil
	case "":
		if err := prepare(); err != nil {
			return err
		}
		joined := s.identity
		joined.Quorum = quorum
		return s.save(joined)
	default:
		return errors.New("its directory belongs to another quorum")
	}
}

// fragileLog stops the voter at the first failed write, as ZooKeeper does. The library would only
// step down, and then panic when it cannot record its next term.
type fragileLog struct {
	raft.LogStore
	fail func(error)
}

func (l fragileLog) StoreLogs(entries []*raft.Log) error {
	err := l.LogStore.StoreLogs(entries)
	if err != nil {
		l.fail(fmt.Errorf("write to %s: %w", logFile, err))
	}
	return err
}
