package commitlog

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/commitlog/disk"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// SetAsideEvent tells of records that were taken out of a log, and kept.
type SetAsideEvent struct {
	format.SetAsideNote
	Path string `json:"path"`
}

// SetAside stops serving a log and renames its directory, which nothing then reads or removes.
func (s *Store) SetAside(tp kafka.TopicPartition, why string) error {
	l, found := s.Log(tp)
	if !found {
		return nil
	}
	if l.Size() == 0 {
		return s.Delete(tp)
	}
	path, err := s.remove(tp, format.StrayDir)
	if err != nil {
		return err
	}
	return errors.Join(l.announceSetAside(path, why), s.disk.SyncDir(l.dir.path))
}

// announceSetAside leaves a note with the records, and makes their directory durable.
func (l *Log) announceSetAside(path, why string) error {
	note := format.SetAsideNote{Version: 1, Topic: l.tp.Topic, Partition: l.tp.Partition, Time: l.store.now().UTC().Truncate(time.Second), Reason: why}
	l.logger().Errorf("Set records aside in %s, because %s. `gregor set-aside` salvages or discards them", path, why)
	l.store.noteSetAside(SetAsideEvent{note, path})
	data, err := json.Marshal(note)
	if err == nil {
		err = disk.Replace(l.store.disk, filepath.Join(path, format.SetAsideFile), data)
	}
	return errors.Join(err, l.store.disk.SyncDir(filepath.Dir(path)))
}

// NestDeletedDirs says whether deleted logs go into format.NestDir too, as those that are set aside always do.
func (s *Store) NestDeletedDirs(nests bool) { s.nestsDeleted.Store(nests) }

// retiredPath gives a new name with the ending, whose parent exists.
func (d *logDir) retiredPath(tp kafka.TopicPartition, ending string) (string, error) {
	name := format.RetiredDirName(tp, kafka.NewID(), ending)
	if ending == format.DeletedDir && !d.store.nestsDeleted.Load() {
		return filepath.Join(d.path, name), nil
	}
	return d.nestedPath(name)
}

// nestedPath gives a name's place in format.NestDir, which it makes.
func (d *logDir) nestedPath(name string) (string, error) {
	nest := filepath.Join(d.path, format.NestDir)
	return filepath.Join(nest, name), errors.Join(d.store.disk.MkdirAll(nest), d.store.disk.SyncDir(d.path))
}

// nestStrays moves what an earlier release, or Kafka, set aside beside the logs. A failure, as on a
// full disk, does not stop the start: only an old Kafka minds where they are.
func (d *logDir) nestStrays() error {
	entries, err := d.store.disk.List(d.path)
	for _, entry := range entries {
		if _, isStray := format.ParseStrayDirName(entry.Name); !isStray || !entry.IsDir {
			continue
		}
		from := filepath.Join(d.path, entry.Name)
		to, err := d.nestedPath(entry.Name)
		if err == nil {
			err = d.store.disk.Rename(from, to)
		}
		if err == nil {
			err = errors.Join(d.store.disk.SyncDir(filepath.Dir(to)), d.store.disk.SyncDir(d.path))
		}
		if err != nil {
			d.store.logger.WithError(err).Warnf("Cannot move %s to %s; most releases of Kafka do not start beside it", from, to)
		}
	}
	return err
}

func (s *Store) noteSetAside(event SetAsideEvent) {
	const remembered = 16
	s.setAsideMu.Lock()
	defer s.setAsideMu.Unlock()
	s.setAsideCount++
	s.setAsides = append(s.setAsides[max(0, len(s.setAsides)-remembered+1):], event)
	wait.Wake(s.damageWatcher)
}

// Health counts what has befallen the logs since the store was opened.
type Health struct {
	BytesChecked, DamageFound, DamageMended, SetAsides uint64
	// LatestSetAsides are the last few.
	LatestSetAsides []SetAsideEvent
}

// Health returns the counts.
func (s *Store) Health() Health {
	s.setAsideMu.Lock()
	defer s.setAsideMu.Unlock()
	return Health{s.bytesChecked.Load(), s.damageFound.Load(), s.damageMended.Load(), s.setAsideCount, slices.Clone(s.setAsides)}
}

func (l *Log) makeSetAsideDir(why string) (string, error) {
	path, err := l.dir.retiredPath(l.tp, format.StrayDir)
	if err != nil {
		return "", err
	}
	if err := l.store.disk.MkdirAll(path); err != nil {
		return "", err
	}
	return path, l.announceSetAside(path, why)
}

// setAsideFrom saves what a cut is about to take: the i-th segment's bytes between two positions,
// and the later segments, whose files it moves. The log must be excluded.
func (l *Log) setAsideFrom(i int, from, to int64, why string) error {
	path, err := l.makeSetAsideDir(why)
	if err != nil {
		return err
	}
	if from < to {
		if err := l.copyBytes(l.segments[i], from, to, path); err != nil {
			return err
		}
	}
	for _, s := range l.segments[i+1:] {
		s.file.Withdraw()
		if err := s.file.Sync(); err != nil {
			return err
		}
		s.retire()
	}
	return l.moveSegments(slices.Backward(l.segments[i+1:]), path)
}

// moveSegments takes retired segments out of the log. Their order must be one in which a crash leaves no hole.
func (l *Log) moveSegments(segments iter.Seq2[int, *segment], dir string) error {
	for _, s := range segments {
		if err := l.store.disk.Rename(s.file.Path(), filepath.Join(dir, format.FileName(s.base, format.Log))); err != nil {
			return err
		}
	}
	return l.store.disk.SyncDir(dir)
}

func (l *Log) setAsideExpired(expired []*segment) error {
	path, err := l.makeSetAsideDir("they expired just after ZooKeeper was restored, perhaps with an older retention")
	if err != nil {
		return err
	}
	return l.moveSegments(slices.All(expired), path)
}

func (l *Log) setAsideCopy(s *segment, d damagedRange, why string) error {
	path, err := l.makeSetAsideDir(why)
	if err != nil {
		return err
	}
	return l.copyBytes(s, d.from, d.to, path)
}

// copyBytes makes a durable file of the segment's name in another directory.
func (l *Log) copyBytes(s *segment, from, to int64, dir string) error {
	file, err := l.store.disk.Open(filepath.Join(dir, format.FileName(s.base, format.Log)), true)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(file, 0), io.NewSectionReader(s.file, from, to-from))
	return errors.Join(err, file.Sync(), file.Close(), l.store.disk.SyncDir(dir))
}

// SoundBatches yields the batches of a segment's file that no broker is using. Before them
// comes a DamageError for each stretch of damage.
func SoundBatches(path string) iter.Seq2[record.Batch, error] {
	return func(yield func(record.Batch, error) bool) {
		info, err := os.Stat(path)
		if err != nil {
			yield(nil, err)
			return
		}
		// The file was only read, so its closing loses nothing.
		s := segment{file: disk.NewCache(disk.OS{}, 1, func(error) {}).Handle(path), size: info.Size()}
		s.base, _, _ = format.ParseFileName(filepath.Base(path))
		defer s.file.Retire()
		if s.damage, err = s.survey(); err != nil {
			yield(nil, err)
			return
		}
		for _, d := range s.damage {
			if !yield(nil, d.err) {
				return
			}
		}
		scanner := s.scan(0, wholeBatches)
		defer scanner.close()
		for scanner.next() {
			if !yield(scanner.batch, nil) {
				return
			}
		}
		if scanner.err != nil {
			yield(nil, scanner.err)
		}
	}
}
