package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/commitlog/format"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/tools/internal/study/narrate"
)

// segment is a .log file, as read straight from a broker's directory.
type segment struct {
	path    string
	base    int64
	data    []byte
	batches []record.Batch
}

func (s segment) name() string { return filepath.Base(s.path) }

func (x *experiment) partitionDir(id int32, tp kafka.TopicPartition) string {
	return filepath.Join(x.cluster.Broker(id).LogDir, tp.String())
}

// typed gives a path as a learner types it.
func (x *experiment) typed(path string) string {
	return "$DATA" + strings.TrimPrefix(path, x.cluster.Dir)
}

// segments reads a replica's files. The broker may be running, so a file may go or be half written.
func (x *experiment) segments(id int32, tp kafka.TopicPartition) (found []segment) {
	dir := x.partitionDir(id, tp)
	files, err := os.ReadDir(dir)
	x.must(errs.Unless(err, fs.ErrNotExist))
	for _, file := range files {
		base, suffix, ok := format.ParseFileName(file.Name())
		if !ok || suffix != format.Log {
			continue
		}
		s := segment{path: filepath.Join(dir, file.Name()), base: base}
		if s.data, err = os.ReadFile(s.path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		x.must(err)
		for batch, err := range record.Batches(s.data) {
			if errors.Is(err, record.ErrPartial) {
				break
			}
			x.must(err)
			s.batches = append(s.batches, batch)
		}
		found = append(found, s)
	}
	return found
}

func (x *experiment) valuesIn(batch record.Batch) (texts []string) {
	for stored, err := range batch.Records(record.DefaultMaxDecompressed) {
		x.must(err)
		texts = append(texts, string(stored.Value))
	}
	return texts
}

// stored lists the values in a broker's files of the first partition, committed or not.
func (x *experiment) stored(id int32) (texts []string) {
	for _, s := range x.segments(id, first) {
		for _, batch := range s.batches {
			texts = append(texts, x.valuesIn(batch)...)
		}
	}
	return texts
}

func (x *experiment) awaitStored(id int32, count int) {
	x.until("the replica holds "+narrate.Count(count, "record"), func() bool { return len(x.stored(id)) == count })
}

// showReplicas prints what each broker has in its files.
func (x *experiment) showReplicas(ids ...int32) {
	rows := []string{"BROKER\tRECORDS IN ITS FILES"}
	for _, id := range ids {
		rows = append(rows, row(id, list(x.stored(id))))
	}
	x.table(rows...)
}

// showSegments prints broker 1's segments of the first partition.
func (x *experiment) showSegments() []segment {
	found := x.segments(1, first)
	rows := []string{"FILE\tBYTES\tFIRST OFFSET\tLAST OFFSET"}
	for _, s := range found {
		x.require(len(s.batches) > 0, "%s holds records", s.name())
		rows = append(rows, row(s.name(), len(s.data), s.batches[0].BaseOffset(), s.batches[len(s.batches)-1].LastOffset()))
	}
	x.table(rows...)
	return found
}

// index waits for an index file's entries, which a broker writes a little after the records.
func (x *experiment) index(s segment, suffix string) (entries []format.IndexEntry, path string) {
	path = strings.TrimSuffix(s.path, format.Log) + suffix
	x.until(path+" is written", func() bool {
		data, err := os.ReadFile(path)
		x.must(errs.Unless(err, fs.ErrNotExist))
		entries = format.IndexLayout{BaseOffset: s.base, ByTime: suffix == format.TimeIndex}.Rising(data)
		return len(entries) > 0
	})
	return entries, path
}

// showDirectory prints broker 1's files of the first partition, and returns their sizes by name.
func (x *experiment) showDirectory() map[string]int64 {
	dir := x.partitionDir(1, first)
	files, err := os.ReadDir(dir)
	x.must(err)
	rows, sizes := []string{x.typed(dir) + "\tBYTES"}, map[string]int64{}
	for _, file := range files {
		info, err := file.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		x.must(err)
		rows, sizes[file.Name()] = append(rows, row(file.Name(), info.Size())), info.Size()
	}
	x.table(rows...)
	return sizes
}

// logBytes is what so many numbered records take in an era's log, if each is sent alone.
func logBytes(era string, records int) string {
	value := numbered(0, 1)[0].Value
	if era == oldEra {
		return strconv.Itoa(records * (record.SmallestSize + len(value)))
	}
	var batch record.Builder
	batch.Add(0, nil, value, nil)
	return strconv.Itoa(records * batch.Size())
}
