package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/tools/internal/groups"
)

// fileSource is the offsets in an exported file, by group.
type fileSource struct {
	path    string
	offsets map[string]positions
	// cluster and records are known of a JSON export.
	cluster  string
	records  exportedOrigin
	warnings []string
	// zooKeeper, if known, is asked for members: old consumers that run make the file stale.
	zooKeeper *zooKeeperSource
}

// readFileSource reads a whole file or fails. Rows that name no group go to the one group selected.
func readFileSource(path string, selected []string) (*fileSource, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rows, header, err := parseOffsets(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file := &fileSource{path: path, offsets: map[string]positions{}, cluster: header.Cluster}
	if header.Cluster != "" || header.Records != nil {
		file.records = exportedOrigin{}
		for _, f := range header.Records {
			file.records[f.TopicPartition] = f
		}
	}
	for _, row := range rows {
		if row.Group == "" {
			if len(selected) != 1 {
				return nil, fmt.Errorf("%s: line %d names no group; give exactly one --group", path, row.Line)
			}
			row.Group = selected[0]
		}
		if file.offsets[row.Group] == nil {
			file.offsets[row.Group] = positions{}
		}
		if earlier, repeated := file.offsets[row.Group][row.TopicPartition]; repeated && earlier.Offset != row.Offset {
			return nil, fmt.Errorf("%s: line %d gives %s offset %d, and an earlier line gave it %d",
				path, row.Line, row.TopicPartition, row.Offset, earlier.Offset)
		}
		file.offsets[row.Group][row.TopicPartition] = route.Committed{Offset: row.Offset}
	}
	return file, file.checkNames()
}

func (*fileSource) name() string { return "file" }

func (f *fileSource) groups(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(f.offsets)), nil
}

func (f *fileSource) read(ctx context.Context, group string) (r reading, err error) {
	if r.Offsets = f.offsets[group]; r.Offsets == nil {
		r.Absent = fmt.Sprintf("%v in %s: %q", groups.ErrNotFound, f.path, group)
	} else if f.zooKeeper != nil && mayBeZnode(group) {
		var inZooKeeper reading
		inZooKeeper, err = f.zooKeeper.read(ctx, group)
		// No format has a line for a topic that the group reads, and has no offset in.
		committed := reading{Offsets: inZooKeeper.Offsets, Faults: inZooKeeper.Faults}.topics()
		r.Members, r.Topics = inZooKeeper.Members, slices.DeleteFunc(inZooKeeper.topics(), func(topic string) bool { return slices.Contains(committed, topic) })
	}
	return r, err
}

// useFile makes the file the source.
func (m *Migration) useFile() {
	if m.source = m.file; m.conn != nil {
		m.file.zooKeeper = &m.zooKeeper
	}
	for _, warning := range m.file.warnings {
		m.announce("warning: %s", warning)
	}
	if m.file.records == nil && m.oldKafka == m.kafka {
		m.notices = append(m.notices, "The file does not say which cluster its offsets are from, so their records were not compared. A JSON export does.")
	}
}

func (f *fileSource) reread(ctx context.Context, group string, _ reading) (reading, error) {
	return f.read(ctx, group)
}

// checkNames looks for names that an editor may have changed. Kafka takes each spelling for a group of its own,
// and may really have both, but then they do not share out the partitions.
func (f *fileSource) checkNames() error {
	spelled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(f.offsets)) {
		plain := strings.ToLower(strings.Trim(norm.NFKC.String(name), " ."))
		other, found := spelled[plain]
		both := fmt.Sprintf("%s has both %+q and %+q, which Kafka takes for two groups", f.path, other, name)
		switch spelled[plain] = name; {
		case found && norm.NFC.String(other) == name && shareOut(f.offsets[name], f.offsets[other]): // The same text, as macOS and others encode it.
			maps.Copy(f.offsets[name], f.offsets[other])
			delete(f.offsets, other)
		case found && shareOut(f.offsets[name], f.offsets[other]):
			return errors.New(both + ", and each has part of a topic; spell them alike, or import them from two files")
		case found:
			f.warnings = append(f.warnings, both)
		case !norm.NFC.IsNormalString(name):
			f.warnings = append(f.warnings, fmt.Sprintf("%s writes the accents of %+q apart; check that its consumers do too", f.path, name))
		}
	}
	return nil
}

// shareOut reports whether two groups have a topic in common, and no partition.
func shareOut(one, other positions) (shared bool) {
	topics := reading{Offsets: other}.topics()
	for tp := range one {
		if _, common := other[tp]; common {
			return false
		}
		shared = shared || slices.Contains(topics, tp.Topic)
	}
	return shared
}
