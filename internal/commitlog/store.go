package commitlog

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/logging"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
)

// Options connects a Store to its surroundings. All but BrokerID may be left out.
type Options struct {
	// BrokerID must match meta.properties; -1 adopts the id found there.
	BrokerID int32
	Logger   logrus.FieldLogger
	Disk     disk.Disk
	Now      func() time.Time
	// OnDirChange is told when a log directory stops taking writes, and, with a nil failure,
	// when it takes them again. It is called from one goroutine, with no lock held.
	OnDirChange func(dir string, failure error)
	// OnHealthChange is told, in the same way, when damage was found or mended, or records set aside.
	OnHealthChange func()
}

// Store is all the logs of a broker. It is safe for concurrent use.
type Store struct {
	config      Config
	disk        disk.Disk
	files       *disk.Cache
	logger      logrus.FieldLogger
	now         func() time.Time
	onDirChange func(dir string, failure error)
	dirs        []*logDir
	missesLogs  bool
	// nestsDeleted is set while a Kafka that does not know format.DeletedDir may take the logs back.
	nestsDeleted atomic.Bool
	// largeBatch admits one caller at a time to decompress more than most batches ever need.
	largeBatch chan struct{}

	creating sync.Mutex // held while logs are added or removed; taken before any lock of a log
	identity format.Meta
	closed   bool

	bytesChecked, damageFound, damageMended atomic.Uint64

	setAsideMu    sync.Mutex
	setAsideCount uint64
	setAsides     []SetAsideEvent

	background
}

// Open locks the log directories, recovers every log in them, and starts the background work.
func Open(config Config, options Options) (*Store, error) {
	s, err := open(config, options)
	if err != nil {
		return nil, err
	}
	s.startBackground(options.OnHealthChange)
	return s, nil
}

func open(config Config, options Options) (*Store, error) {
	s, err := newStore(config, options)
	if err != nil {
		return nil, err
	}
	if err := s.load(); err != nil {
		for _, l := range s.Logs() {
			l.shut()
		}
		return nil, errors.Join(err, s.unlock())
	}
	return s, nil
}

func newStore(config Config, options Options) (*Store, error) {
	s := &Store{
		config: config, disk: options.Disk, logger: options.Logger, now: options.Now, onDirChange: options.OnDirChange,
		identity: format.Meta{BrokerID: options.BrokerID}, largeBatch: make(chan struct{}, 1), background: newBackground(),
	}
	if s.disk == nil {
		s.disk = disk.OS{}
	}
	if s.now == nil {
		s.now = time.Now
	}
	s.logger = logging.OrSilent(s.logger)
	if config.MaxOpenFiles == 0 {
		limit, err := disk.OpenFileLimit()
		if err != nil {
			return nil, err
		}
		config.MaxOpenFiles = limit / 3
	}
	s.files = disk.NewCache(s.disk, config.MaxOpenFiles, func(err error) { s.logger.WithError(err).Error("Cannot close a log file") })
	for _, path := range config.Dirs {
		path = filepath.Clean(path)
		if slices.ContainsFunc(s.dirs, func(d *logDir) bool { return d.path == path }) {
			return nil, fmt.Errorf("log.dirs names %s twice", path)
		}
		s.dirs = append(s.dirs, &logDir{store: s, path: path, logs: map[kafka.TopicPartition]*Log{}})
	}
	if len(s.dirs) == 0 {
		return nil, errors.New("log.dirs is empty")
	}
	return s, nil
}

func (s *Store) load() error {
	for _, d := range s.dirs {
		if err := d.open(); err != nil {
			return err
		}
		if err := s.checkOwner(d); err != nil {
			return err
		}
	}
	if err := s.eachDir((*logDir).load); err != nil {
		return err
	}
	logs := s.Logs()
	for i := 1; i < len(logs); i++ {
		if logs[i].tp == logs[i-1].tp {
			return fmt.Errorf("%s and %s hold the same partition; move one of them away", logs[i-1].path, logs[i].path)
		}
	}
	for _, d := range s.dirs {
		s.missesLogs = s.missesLogs || slices.ContainsFunc(d.expected, func(tp kafka.TopicPartition) bool {
			_, found := s.Log(tp)
			return !found
		})
		d.expected = nil
	}
	return s.eachDir((*logDir).markInUse)
}

func (s *Store) eachDir(work func(*logDir) error) error {
	var group errgroup.Group
	for _, d := range s.dirs {
		group.Go(func() error { return work(d) })
	}
	return group.Wait()
}

func (s *Store) unlock() (err error) {
	for _, d := range s.dirs {
		if d.lock != nil {
			err = errors.Join(err, d.lock.Close())
		}
	}
	return err
}

// Close stops the background work, and flushes and closes every log.
func (s *Store) Close() error {
	s.creating.Lock()
	wasClosed := s.closed
	s.closed = true
	s.creating.Unlock()
	if wasClosed {
		return nil
	}
	s.stopBackground()
	return errors.Join(s.eachDir((*logDir).close), s.unlock())
}

// DirStatus describes an entry of log.dirs.
type DirStatus struct {
	Path    string
	Failure error // nil if it takes writes
}

// Dirs lists the log directories.
func (s *Store) Dirs() []DirStatus {
	statuses := make([]DirStatus, len(s.dirs))
	for i, d := range s.dirs {
		statuses[i] = DirStatus{Path: d.path, Failure: d.failure()}
	}
	return statuses
}

// Log returns a partition's log, if the store has it.
func (s *Store) Log(tp kafka.TopicPartition) (*Log, bool) {
	for _, d := range s.dirs {
		d.mu.Lock()
		l, found := d.logs[tp]
		d.mu.Unlock()
		if found {
			return l, true
		}
	}
	return nil, false
}

// Logs returns every log, sorted by topic and partition.
func (s *Store) Logs() []*Log {
	var logs []*Log
	for _, d := range s.dirs {
		logs = append(logs, d.all()...)
	}
	slices.SortFunc(logs, func(a, b *Log) int { return a.tp.Compare(b.tp) })
	return logs
}

// Create returns a partition's log with the given settings, and makes it, in the working
// directory with the fewest logs, if there is none. One of another topic id is
// ErrTopicIDMismatch. One that has lost data is accepted as it is, so ask LostData first.
func (s *Store) Create(tp kafka.TopicPartition, id kafka.ID, config topicconfig.Config) (*Log, error) {
	if _, valid := format.ParseDirName(tp.String()); !valid || tp.Partition < 0 {
		return nil, fmt.Errorf("%q cannot name a log: %w", tp, kerr.InvalidTopicException)
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	l, found := s.Log(tp)
	if !found {
		var err error
		if l, err = s.emptiestDir().create(tp); err != nil {
			return nil, err
		}
	}
	if err := l.adopt(id, &config); err != nil {
		return nil, err
	}
	if err := l.acceptLoss(); err != nil {
		return nil, err
	}
	l.SetConfig(config)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writable() != nil {
		return l, nil
	}
	return l, l.prepareAsKafka08(&config)
}

func (s *Store) emptiestDir() *logDir {
	best := s.dirs[0]
	for _, d := range s.dirs[1:] {
		if d.failure() == nil && (best.failure() != nil || d.count() < best.count()) {
			best = d
		}
	}
	return best
}

// Delete removes a partition's log, if there is one. The files go in the background.
func (s *Store) Delete(tp kafka.TopicPartition) error {
	_, err := s.remove(tp, format.DeletedDir)
	wait.Wake(s.janitor)
	return err
}

func (s *Store) remove(tp kafka.TopicPartition, ending string) (string, error) {
	s.creating.Lock()
	defer s.creating.Unlock()
	if s.closed {
		return "", ErrClosed
	}
	if l, found := s.Log(tp); found {
		return l.dir.remove(l, ending)
	}
	return "", nil
}

// decompressing runs work with a limit on decompressed size. It tries a small limit first, so
// that many requests at once cannot each take the large one.
func (s *Store) decompressing(work func(limit int) error) error {
	const usualLimit, rareLimit = 2 << 20, 8 << 20
	limit := s.config.MaxDecompressedBytes
	if err := work(min(limit, usualLimit)); limit <= usualLimit || !errors.Is(err, record.ErrExpandsTooFar) {
		return err
	}
	s.largeBatch <- struct{}{}
	defer func() { <-s.largeBatch }()
	if err := work(min(limit, rareLimit)); limit <= rareLimit || !errors.Is(err, record.ErrExpandsTooFar) {
		return err
	}
	// Left to its own pace, the collector lets a run of such batches pile up several times the limit.
	defer debug.FreeOSMemory()
	return work(limit)
}
