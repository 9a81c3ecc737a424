package repair

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/commitlog"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
)

// salvagedFile marks a directory whose records have been sent, so that they are not sent twice.
const salvagedFile = "salvaged"

// SetAside is a directory of records that a broker took out of a log.
type SetAside struct {
	Path string `json:"path"`
	kafka.TopicPartition
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
	// FirstOffset and LastOffset are -1 if no batch is sound. Records counts a compressed message of before 0.11 as one.
	FirstOffset int64 `json:"firstOffset"`
	LastOffset  int64 `json:"lastOffset"`
	Records     int64 `json:"records"`
	// Damaged counts the stretches that cannot be read.
	Damaged  int  `json:"damaged"`
	Salvaged bool `json:"salvaged"`
}

// ListSetAside describes all that is set aside in a broker's log directories.
func ListSetAside(logDirs []string) ([]SetAside, error) {
	found := []SetAside{}
	for _, dir := range logDirs {
		if _, err := os.Stat(filepath.Join(dir, format.MetaFile)); err != nil {
			return nil, fmt.Errorf("%s is not one of a broker's log.dirs: %w", dir, err)
		}
		within, err := setAsideIn(dir)
		if err != nil {
			return nil, err
		}
		found = append(found, within...)
	}
	return found, nil
}

func setAsideIn(dir string) (found []SetAside, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if _, ok := format.ParseStrayDirName(entry.Name()); ok && entry.IsDir() {
			s, err := OpenSetAside(path)
			if err != nil {
				return nil, err
			}
			found = append(found, s)
		} else if entry.Name() == format.NestDir {
			nested, err := setAsideIn(path)
			if err != nil {
				return nil, err
			}
			found = append(found, nested...)
		}
	}
	return found, nil
}

// OpenSetAside reads through one directory. It refuses any that a broker did not set aside.
func OpenSetAside(path string) (SetAside, error) {
	s := SetAside{Path: filepath.Clean(path), FirstOffset: -1, LastOffset: -1}
	info, err := os.Stat(s.Path)
	if err != nil {
		return s, err
	}
	var ok bool
	if s.TopicPartition, ok = format.ParseStrayDirName(info.Name()); !ok || !info.IsDir() {
		return s, fmt.Errorf("%s is not a directory that a broker set aside; their names end in %s", path, format.StrayDir)
	}
	// Kafka leaves no note, and a crash may come before it.
	note := format.SetAsideNote{Topic: s.Topic, Time: info.ModTime().UTC().Truncate(time.Second)}
	if data, err := os.ReadFile(filepath.Join(s.Path, format.SetAsideFile)); errs.Unless(err, fs.ErrNotExist) != nil {
		return s, err
	} else if err == nil && json.Unmarshal(data, &note) != nil {
		note.Reason = format.SetAsideFile + " is damaged"
	}
	s.Topic, s.Time, s.Reason = note.Topic, note.Time, note.Reason
	_, err = os.Stat(filepath.Join(s.Path, salvagedFile))
	s.Salvaged = err == nil
	err = s.eachBatch(func() { s.Damaged++ }, func(batch record.Batch) error {
		if s.FirstOffset < 0 {
			s.FirstOffset = batch.BaseOffset()
		}
		s.LastOffset = batch.LastOffset()
		if !batch.Control() {
			s.Records += int64(batch.Count())
		}
		return nil
	})
	return s, err
}

// segmentBases are rising.
func (s *SetAside) segmentBases() (bases []int64, err error) {
	files, err := os.ReadDir(s.Path)
	for _, file := range files {
		if base, suffix, ok := format.ParseFileName(file.Name()); ok && suffix == format.Log {
			bases = append(bases, base)
		}
	}
	return bases, err
}

func (s *SetAside) eachBatch(damaged func(), visit func(record.Batch) error) error {
	bases, err := s.segmentBases()
	if err != nil {
		return err
	}
	for _, base := range bases {
		for batch, err := range commitlog.SoundBatches(filepath.Join(s.Path, format.FileName(base, format.Log))) {
			if _, isDamage := errors.AsType[*commitlog.DamageError](err); isDamage {
				damaged()
				continue
			}
			if err == nil {
				err = visit(batch)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Discard deletes the directory.
func (s *SetAside) Discard() error { return os.RemoveAll(s.Path) }
