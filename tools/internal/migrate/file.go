package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gregor/gregor/internal/base/textfile"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/znode"
	"github.com/gregor/gregor/tools/internal/groups"
)

// fileSource is the offsets in an exported file, by group.
type fileSource struct {
	path    string
	offsets map[string]positions
	// zooKeeper, if known, is asked for members: old consumers that run make the file stale.
	zooKeeper groups.Store
}

// readFileSource reads a whole file or fails. Rows that name no group go to the one group selected.
func readFileSource(path string, selected []string) (*fileSource, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rows, err := parseOffsets(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file := &fileSource{path: path, offsets: map[string]positions{}}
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
	return file, nil
}

func (*fileSource) name() string { return "file" }

func (f *fileSource) groups(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(f.offsets)), nil
}

func (f *fileSource) read(ctx context.Context, group string) (r reading, err error) {
	if r.offsets = f.offsets[group]; r.offsets == nil {
		r.absent = fmt.Errorf("%w in %s: %q", groups.ErrNotFound, f.path, group)
	} else if f.zooKeeper != nil && znode.ValidateName("group", group) == nil {
		r.members, err = membersOf(ctx, f.zooKeeper, group)
	}
	return r, err
}

func (f *fileSource) reread(ctx context.Context, group string, _ reading) (reading, error) {
	return f.read(ctx, group)
}
