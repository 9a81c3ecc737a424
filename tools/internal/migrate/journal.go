package migrate

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// A journal is a file of JSON lines: a header, and then an entry for each write that was
// about to be made. An entry is on disk before its write is sent, so a last line that is cut
// short stands for a write that never was, and is dropped.
const (
	journalFormat  = "gregor-migration-journal"
	journalVersion = 1
	// lastReadVersion is that of a journal with StoredLastRead, which a reader of version 1 would roll back wrongly.
	lastReadVersion = 2
)

type journalHeader struct {
	Format  string           `json:"format"`
	Version int              `json:"version"`
	Target  groups.StoreName `json:"target"`
	// Cluster is empty for Kafka before 0.10.1. Brokers, their addresses, then stand in for it.
	Cluster string   `json:"cluster"`
	Brokers []string `json:"brokers,omitempty"`
	// StoredLastRead means that each znode holds one less than the entries say.
	StoredLastRead bool `json:"storedLastRead,omitempty"`
}

type journalEntry struct {
	Group   string   `json:"group"`
	Changes []change `json:"changes"`
}

// change is one offset about to be written. Old is -1 if there was none.
type change struct {
	kafka.TopicPartition
	Old         int64  `json:"old"`
	OldMetadata string `json:"oldMetadata,omitempty"`
	New         int64  `json:"new"`
	NewMetadata string `json:"newMetadata,omitempty"`
}

type journal struct {
	path      string
	file      *os.File
	header    journalHeader
	histories *shelf[histories]

	mu sync.Mutex
	// started is false while the file has no header. That is written with the first entry.
	started bool
	// unended is set if the last line is whole, but for its newline.
	unended bool
	// broken is set by a failed append, which may have left half a line that nothing must follow.
	broken error
}

// wantedHeader is that of a journal of writes to a target.
func (m *Migration) wantedHeader(to target) journalHeader {
	header, cluster := journalHeader{Format: journalFormat, Version: journalVersion, Target: groups.StoreName(to.name())}, m.cluster
	if znodes, is := to.(zooKeeperTarget); is {
		if cluster = m.oldKafka.Cluster; znodes.storedLastRead {
			header.Version, header.StoredLastRead = lastReadVersion, true
		}
	}
	if header.Cluster = cluster.ClusterID(); header.Cluster == "" {
		header.Brokers = brokerAddrs(cluster)
	}
	return header
}

func (m *Migration) journalPath() string {
	header := m.wantedHeader(m.target)
	return cmp.Or(m.options.Journal, fmt.Sprintf("migrate-to-%s-%s.journal", header.Target, filepath.Base(cmp.Or(header.Cluster, "cluster"))))
}

// openJournal opens or starts the journal for writes to this migration's target.
func (m *Migration) openJournal() (*journal, error) {
	j, err := loadJournal(m.journalPath(), os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if wanted := m.wantedHeader(m.target); !j.started {
		j.header = wanted
	} else if err := j.checkFor(wanted, m.options.DifferentCluster); err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

// readJournal reads the journal that a writing run would use, if there is one. That run may be under way.
func (m *Migration) readJournal() (*journal, error) {
	j := &journal{path: m.journalPath(), histories: newShelf[histories]()}
	file, err := os.Open(j.path)
	if err != nil {
		return nil, CodeJournal.wrap(errs.Unless(err, fs.ErrNotExist))
	}
	if _, err := j.replay(file); errors.Join(err, file.Close()) != nil {
		return nil, CodeJournal.Errorf("journal %s: %w", j.path, err)
	}
	if !j.started {
		return j, nil
	}
	return j, j.checkFor(m.wantedHeader(m.target), m.options.DifferentCluster)
}

// checkFor refuses the journal of another target. One that does not say which passes if the cluster has no id, or the user vouches.
func (j *journal) checkFor(wanted journalHeader, vouched bool) error {
	own := j.header
	switch {
	case own.Target != wanted.Target || own.StoredLastRead != wanted.StoredLastRead:
		return CodeJournal.Errorf("%s is the journal of a migration to %s, or with another --stored; name a new file with --journal", j.path, own.Target)
	case own.Cluster != "" && own.Cluster != wanted.Cluster:
		return CodeOtherCluster.Errorf("%s is the journal of cluster %s, and this is cluster %q", j.path, own.Cluster, wanted.Cluster)
	case own.Cluster != "" || vouched || len(own.Brokers) == 0 && wanted.Cluster == "":
		return nil
	case !slices.ContainsFunc(own.Brokers, func(addr string) bool { return slices.Contains(wanted.Brokers, addr) }):
		return CodeOtherCluster.Errorf("%s is the journal of a cluster with no id, and brokers %v; if this is that cluster, moved or upgraded, pass --different-cluster", j.path, own.Brokers)
	}
	return nil
}

// loadJournal locks and reads a journal. The header of a new one is zero.
func loadJournal(path string, flags int) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|flags, 0o600)
	if err != nil {
		return nil, CodeJournal.Errorf("open the journal: %w", err)
	}
	j := &journal{path: path, file: file, histories: newShelf[histories]()}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(CodeJournal.Errorf("lock %s: %w; is another migration using it?", path, err), file.Close())
	}
	whole, err := j.replay(file)
	if err == nil {
		err = file.Truncate(whole)
	}
	if err == nil && j.unended {
		_, err = file.WriteString("\n")
	}
	if err != nil {
		return nil, errors.Join(CodeJournal.Errorf("journal %s: %w", path, err), file.Close())
	}
	return j, nil
}

// replay takes in each whole line, and returns their length.
func (j *journal) replay(content io.Reader) (whole int64, err error) {
	lines := bufio.NewReader(content)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) && json.Valid(line) {
			j.unended, err = true, nil
		}
		switch {
		case errors.Is(err, io.EOF) && bytes.ContainsRune(bytes.TrimSpace(line), '\r'):
			return 0, fmt.Errorf("line %d: its lines must end in a newline, not a carriage return", number)
		case errors.Is(err, io.EOF) && number == 1 && !couldStartHeader(line):
			return 0, errNotJournal
		case errors.Is(err, io.EOF):
			return whole, nil
		case err != nil:
			return 0, err
		case number == 1:
			err = j.takeHeader(line)
		case len(bytes.TrimSpace(line)) > 0:
			err = j.takeEntry(line)
		}
		if err != nil {
			return 0, fmt.Errorf("line %d: %w", number, err)
		}
		whole += int64(len(line))
	}
}

var errNotJournal = errors.New("it is not a migration journal")

// couldStartHeader tells a torn header from some other file, which must not be emptied.
func couldStartHeader(text []byte) bool {
	const start = `{"format":"` + journalFormat
	length := min(len(text), len(start))
	return string(text[:length]) == start[:length]
}

func (j *journal) takeHeader(line []byte) error {
	switch err := json.Unmarshal(line, &j.header); {
	case err != nil || j.header.Format != journalFormat:
		return errNotJournal
	case j.header.Version != journalVersion && j.header.Version != lastReadVersion:
		return fmt.Errorf("it has version %d, and this gregor reads up to version %d", j.header.Version, lastReadVersion)
	case j.header.Target != groups.InKafka && j.header.Target != groups.InZooKeeper:
		return fmt.Errorf("its target %q is not kafka or zookeeper", j.header.Target)
	}
	j.started = true
	return nil
}

func (j *journal) takeEntry(line []byte) error {
	var entry journalEntry
	if err := json.Unmarshal(line, &entry); err != nil {
		return err
	}
	if entry.Group == "" || len(entry.Changes) == 0 {
		return errors.New("want a group and its changes")
	}
	for _, c := range entry.Changes {
		if kafka.ValidateTopic(c.Topic) != nil || c.Partition < 0 || c.Old < int64(None) || c.New < 0 {
			return fmt.Errorf("%s from %d to %d is no change of an offset", c.TopicPartition, c.Old, c.New)
		}
	}
	return j.remember(entry)
}

// record returns once the changes are on disk.
func (j *journal) record(group string, changes []change) error {
	entry := journalEntry{group, changes}
	if err := j.append(entry); err != nil {
		return err
	}
	err := errors.Join(j.file.Sync(), j.remember(entry)) // Outside the lock, so that the syncs of several groups merge.
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.noteFailure(err)
}

func (j *journal) append(entry journalEntry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.broken != nil {
		return j.broken
	}
	lines := json.NewEncoder(j.file)
	if !j.started {
		if j.started = true; j.noteFailure(errors.Join(lines.Encode(j.header), syncDirectory(j.path))) != nil {
			return j.broken
		}
	}
	return j.noteFailure(lines.Encode(entry))
}

// pathIfUsed is empty for a journal that holds nothing.
func (j *journal) pathIfUsed() string {
	if !j.started {
		return ""
	}
	return j.path
}

// noteFailure makes the first failure that of every later append too. The caller holds mu.
func (j *journal) noteFailure(err error) error {
	if err != nil && j.broken == nil {
		j.broken = CodeJournal.Errorf("write the journal: %w", err)
	}
	return j.broken
}

func (j *journal) close() error { return j.file.Close() }

// syncDirectory makes a new file's name as durable as its content.
func syncDirectory(file string) error {
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
