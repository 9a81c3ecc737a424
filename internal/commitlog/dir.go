package commitlog

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
)

// logDir is one entry of log.dirs. Its locks are taken after those of a log.
type logDir struct {
	store *Store
	path  string
	lock  io.Closer
	meta  *format.Meta // nil until there is a meta.properties; guarded by the store's creating lock
	clean bool         // the last broker here shut down in good order
	fresh bool         // no broker had been here

	// hasStartOffsets is set if there was a checkpoint of start offsets, and wroteStartOffsets if Gregor wrote it last.
	hasStartOffsets, wroteStartOffsets bool
	// expected are the partitions that had committed records here, by the checkpoints at the start.
	expected []kafka.TopicPartition

	failed   atomic.Pointer[error]
	reported bool // OnDirChange knows of the failure; only the healer uses it

	naming      sync.Mutex
	created     atomic.Int64 // counts the logs made here
	syncedNames int64        // guarded by naming: how many of them have a durable name

	checkpointing sync.Mutex
	stored        [checkpointFiles]format.Offsets // guarded by checkpointing: what each file holds
	unsure        [checkpointFiles]bool           // or may not, after a failed write

	mu    sync.Mutex
	logs  map[kafka.TopicPartition]*Log
	trash []string // directories of deleted logs, yet to be removed
}

// open locks the directory and reads who it belongs to.
func (d *logDir) open() (err error) {
	if err := d.store.disk.MkdirAll(d.path); err != nil {
		return err
	}
	if d.lock, err = d.store.disk.Lock(filepath.Join(d.path, format.LockFile)); err != nil {
		return fmt.Errorf("log directory %s: %w", d.path, err)
	}
	path := filepath.Join(d.path, format.MetaFile)
	data, err := disk.ReadFile(d.store.disk, path)
	if err != nil || data == nil {
		return err
	}
	meta, err := format.DecodeMeta(data)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	d.meta = &meta
	return nil
}

// load opens every log in the directory.
func (d *logDir) load() error {
	if err := d.nestStrays(); err != nil {
		return err
	}
	entries, err := d.store.disk.List(d.path)
	if err != nil {
		return err
	}
	if err := d.readCheckpoints(); err != nil {
		return err
	}
	d.expected = slices.Collect(maps.Keys(d.stored[highWatermarks]))
	for _, entry := range entries {
		if err := d.classify(entry); err != nil {
			return err
		}
	}
	d.fresh = d.meta == nil && len(d.logs) == 0
	if err := d.eachLog(func(l *Log) error { return l.load(d.clean) }); err != nil {
		return err
	}
	return d.checkpointIfAhead(d.all()...)
}

func (d *logDir) classify(entry disk.Entry) error {
	tp, isLog := format.ParseDirName(entry.Name)
	switch {
	case !entry.IsDir:
		d.clean = d.clean || entry.Name == format.CleanShutdownFile
		d.hasStartOffsets = d.hasStartOffsets || entry.Name == format.StartOffsetsFile
	case isLog:
		l := newLog(d.store, d, tp)
		for i, checkpoint := range checkpoints {
			checkpoint.of(l).Store(d.stored[i][tp])
		}
		d.logs[tp] = l
	case entry.Name == format.NestDir:
		nest := filepath.Join(d.path, entry.Name)
		nested, err := d.store.disk.List(nest)
		for _, entry := range nested {
			if entry.IsDir {
				d.classifyUnserved(filepath.Join(nest, entry.Name))
			}
		}
		return err
	default:
		d.classifyUnserved(filepath.Join(d.path, entry.Name))
	}
	return nil
}

func (d *logDir) classifyUnserved(path string) {
	switch name := filepath.Base(path); {
	case format.IsDeletedDir(name):
		d.trash = append(d.trash, path)
	case strings.HasSuffix(name, format.StrayDir):
		d.store.logger.Warnf("%s holds records that were set aside; see `gregor set-aside`", path)
	case name != "lost+found" && name != kafka.MetadataDir:
		d.store.logger.Warnf("Leaving %s alone: it is not a partition's log", path)
	}
}

// markInUse removes the mark of a clean shutdown, before anything is appended. Its sync also
// settles checkpoints that a killed broker had renamed but not yet made durable.
func (d *logDir) markInUse() error {
	if d.fresh && !d.clean {
		return nil
	}
	if err := d.store.disk.Remove(filepath.Join(d.path, format.CleanShutdownFile)); err != nil {
		return err
	}
	return d.store.disk.SyncDir(d.path)
}

// close flushes every log, and marks the shutdown as clean if that worked.
func (d *logDir) close() error {
	if d.failure() != nil {
		if err := d.heal(); err != nil {
			d.store.logger.WithError(err).Errorf("Closing %s, which is still failing", d.path)
		}
	}
	if err := errors.Join(d.eachLog((*Log).close), d.checkpoint(), d.emptyTrash()); err != nil {
		return err
	}
	if err := disk.WriteFile(d.store.disk, filepath.Join(d.path, format.CleanShutdownFile), nil, false); err != nil {
		return err
	}
	return d.store.disk.SyncDir(d.path)
}

func (d *logDir) all() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.logs))
}

func (d *logDir) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.logs)
}

// eachLog works on several logs at once, so that their waits for the disk overlap. It visits
// all of them, and returns the first error.
func (d *logDir) eachLog(work func(*Log) error) error {
	var group errgroup.Group
	group.SetLimit(max(1, d.store.config.RecoveryThreads))
	for _, l := range d.all() {
		group.Go(func() error { return work(l) })
	}
	return group.Wait()
}

func (d *logDir) emptyTrash() error {
	d.mu.Lock()
	trash := d.trash
	d.trash = nil
	d.mu.Unlock()
	if len(trash) == 0 {
		return nil
	}
	// A half-removed log must not get its old name back in a crash. What fails here, a start removes.
	err := d.store.disk.SyncDir(d.path)
	if err != nil {
		return err
	}
	for _, path := range trash {
		err = errors.Join(err, d.store.disk.Remove(path))
	}
	return err
}

func (d *logDir) create(tp kafka.TopicPartition) (*Log, error) {
	if err := d.failure(); err != nil {
		return nil, err
	}
	l := newLog(d.store, d, tp)
	// The checkpoints may still speak of an earlier log of this name.
	if err := d.checkpointIfAhead(l); err != nil {
		return nil, d.writeFailed(err)
	}
	if err := d.store.disk.MkdirAll(l.path); errors.Is(err, syscall.ENAMETOOLONG) {
		return nil, storageError(err)
	} else if err != nil {
		return nil, d.writeFailed(err)
	}
	d.created.Add(1)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logs[tp] = l
	return l, nil
}

// syncNames makes the names of new logs durable. One sync serves all that were made before it.
func (d *logDir) syncNames() error {
	d.naming.Lock()
	defer d.naming.Unlock()
	created := d.created.Load()
	if created == d.syncedNames {
		return nil
	}
	if err := d.store.disk.SyncDir(d.path); err != nil {
		return err
	}
	d.syncedNames = created
	return nil
}

// remove closes a log and gives its directory a name with the ending. If that fails, the log
// stays, to be reloaded when the disk works again.
func (d *logDir) remove(l *Log, ending string) (string, error) {
	l.shut()
	path, err := d.retiredPath(l.tp, ending)
	if err == nil {
		err = d.store.disk.Rename(l.path, path)
	}
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unusable = nil
		return "", l.abandon(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, l.tp)
	if ending == format.DeletedDir {
		d.trash = append(d.trash, path)
	}
	return path, nil
}
