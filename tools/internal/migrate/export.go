package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Export writes the source's offsets to a file, or with no path to w. The report names those that could not be read.
func (m *Migration) Export(ctx context.Context, path string, w io.Writer, format Format) (Report, error) {
	jobs := newShelf[job]()
	names, err := m.selectGroups(ctx, m.source.groups)
	if err == nil {
		err = m.forEach(ctx, "reading", jobs, names, func(j *job) error { return m.readForExport(ctx, j) })
	}
	report, err := m.report(jobs, cmp.Or(err, m.checkTopicsMatch(jobs)))
	report.Target = "file"
	if err != nil || report.Summary.Partitions[Exported] == 0 && report.Err() != nil { // An earlier export is worth more than an empty one.
		return report, err
	}
	// As in Kafka, the CSV of a group that was asked for by name does not repeat the name.
	nameless := format == FormatCSV && len(m.options.Groups) == 1 && m.options.GroupPattern == nil
	write := func(w io.Writer) error {
		return m.writeOffsets(ctx, w, format, rowsOf(jobs, names, func(row *groups.Row) {
			if nameless {
				row.Group = ""
			}
		}))
	}
	if path == "" {
		return report, write(w)
	}
	return report, save(path, write)
}

func (m *Migration) readForExport(ctx context.Context, j *job) error {
	if err := m.readSource(ctx, j); err != nil {
		return err
	}
	for tp := range j.Source.Offsets {
		if m.options.SelectsTopic(tp.Topic) {
			j.Rows = append(j.Rows, Row{tp, j.Source.offset(tp), None, None, None, Exported, None, "", ""})
		}
	}
	m.addFaults(j)
	return nil
}

// rowsOf gives the source's offsets in the rows of some groups, each after an edit.
func rowsOf(jobs *shelf[job], names []string, edit func(*groups.Row)) rowSource {
	return func(add func([]groups.Row) error) error {
		for _, name := range names {
			j, err := jobs.get(name)
			if err != nil {
				return err
			}
			var rows []groups.Row
			for _, row := range j.Rows {
				if row.Source >= 0 {
					rows = append(rows, groups.Row{Group: name, TopicPartition: row.TopicPartition, Offset: int64(row.Source)})
					edit(&rows[len(rows)-1])
				}
			}
			if err := add(rows); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m *Migration) writeOffsets(ctx context.Context, w io.Writer, format Format, rows rowSource) (err error) {
	own := m.oldKafka.Cluster
	if m.options.To == groups.InZooKeeper {
		own = m.cluster
	}
	header := exportHeader{Cluster: own.ClusterID()}
	if format == FormatJSON {
		if header.Records, err = fingerprintPartitions(ctx, own, rows); err != nil {
			return err
		}
	}
	return format.write(w, header, rows)
}

// fingerprintPartitions takes each partition's at its highest offset, which any repeat or gap in a copy
// has shifted. It leaves out those that it cannot read, which an import into another cluster then refuses.
func fingerprintPartitions(ctx context.Context, cluster *route.Cluster, each rowSource) ([]fingerprint, error) {
	highest := map[kafka.TopicPartition]int64{}
	err := each(func(rows []groups.Row) error {
		for _, row := range rows {
			highest[row.TopicPartition] = max(highest[row.TopicPartition], row.Offset)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	logs, err := openLogs(ctx, cluster, len(highest))
	if err != nil {
		return nil, err
	}
	partitions := kafka.Sorted(highest)
	found := make([]fingerprint, len(partitions))
	err = wait.Pipeline(ctx, len(partitions), groupsAtOnce, func(ctx context.Context, i int) error {
		tp := partitions[i]
		log := logs.ranges(ctx, tp.Topic).of(tp)
		if f, err := takeTellingFingerprint(ctx, cluster, tp, min(highest[tp], int64(log.end)), log); err == nil {
			found[i] = f
		}
		return ctx.Err()
	})
	return slices.DeleteFunc(found, func(f fingerprint) bool { return f.Topic == "" }), err
}

// save writes a file: all of it, durably, or none.
func save(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() { // The rename would replace a link or a device.
		return CodeBadFile.Errorf("%s is not a regular file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return CodeBadFile.wrap(err)
	}
	err = errors.Join(write(draft), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("save %s: %w", path, err), os.Remove(draft.Name()))
	}
	return syncDirectory(path)
}
