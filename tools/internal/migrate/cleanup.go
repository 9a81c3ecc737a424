package migrate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// Removal says which of the selected groups cleanup deletes.
type Removal int8

const (
	// Verified are those that pass Verify.
	Verified Removal = iota
	// OnlyLitter are those that the inventory calls litter. The others are passed over.
	OnlyLitter
	// Unmigrated are all of them.
	Unmigrated
)

// Cleanup deletes the znodes of groups that have no old consumers. First it saves their offsets in a file, and
// their whole trees in another beside it. Both must be new: an old one may be the only copy of others.
func (m *Migration) Cleanup(ctx context.Context, path string, format Format, which Removal) (Report, error) {
	for _, name := range []string{path, path + archiveSuffix} {
		if _, err := os.Lstat(name); err == nil {
			return m.report(nil, CodeBadFile.Errorf("%s exists, and may be the only copy of what an earlier cleanup deleted; name a new file", name))
		}
	}
	m.source = m.zooKeeper // Only znodes are deleted, whatever the old cluster keeps in Kafka.
	c := cleaner{Migration: m, which: which, jobs: newShelf[job](), trees: newShelf[savedTree]()}
	return m.report(c.jobs, c.run(ctx, path, format))
}

type cleaner struct {
	*Migration
	which Removal
	jobs  *shelf[job]
	// trees are those of the groups that are to go.
	trees *shelf[savedTree]
	// own are the logs of the cluster that the groups read.
	own *logs
}

func (c cleaner) run(ctx context.Context, path string, format Format) error {
	if err := c.prepareToWrite(ctx); err != nil {
		return err
	}
	if err := c.survey(ctx); err != nil {
		return err
	}
	doomed := c.trees.names()
	if len(doomed) == 0 {
		return nil
	}
	if err := c.awaitQuietPeriod(ctx); err != nil {
		return err
	}
	asStored := rowsOf(c.jobs, doomed, func(row *groups.Row) { row.Offset -= c.options.next(0) })
	if err := save(path+archiveSuffix, func(w io.Writer) error { return writeArchive(w, c.oldKafka.Cluster.ClusterID(), c.trees) }); err != nil {
		return err
	}
	if err := save(path, func(w io.Writer) error { return c.writeOffsets(ctx, w, format, asStored) }); err != nil {
		return err
	}
	return c.forEach(ctx, "deleting", c.jobs, doomed, func(j *job) error {
		if err := c.delete(ctx, j); err != nil {
			return err
		}
		j.Note = fmt.Sprintf("Its znodes were deleted. `gregor migrate restore --file %s` brings them back.", path)
		return nil
	})
}

func (c cleaner) survey(ctx context.Context) error {
	written, err := c.readJournal()
	if err != nil {
		return err
	}
	names, err := c.selectGroups(ctx, c.source.groups)
	if err != nil {
		return err
	}
	s, err := c.newSurveyor(ctx, written, len(names))
	if err != nil {
		return err
	}
	if c.own, err = openLogs(ctx, c.oldKafka.Cluster, len(names)); err != nil {
		return err
	}
	return c.forEach(ctx, "reading", c.jobs, names, func(j *job) error { return c.look(ctx, s, j) })
}

// look judges the very znodes that it saves.
func (c cleaner) look(ctx context.Context, s surveyor, j *job) error {
	t, err := c.zooKeeper.tree(ctx, j.Name)
	if err != nil || t == nil {
		return cmp.Or(err, c.readSource(ctx, j))
	}
	j.Source = c.zooKeeper.readingOf(j.Name, t)
	if c.options.StormRoot != "" && len(j.Source.Layouts) == 0 { // Any application's znodes may lie under that root.
		j.Note = "It is no spout's, and stays."
		return nil
	}
	if c.which == OnlyLitter && (time.Since(j.Source.Changed) < c.liveWithin || !isLitter(j.Name, j.Source, c.own.problemOf(ctx))) {
		j.Note = "It is not litter, and stays."
		return nil
	}
	if c.which == Verified {
		err = s.judgeAgainstTarget(ctx, j, compare)
	} else {
		for _, tp := range kafka.Sorted(j.Source.Offsets) {
			j.Rows = append(j.Rows, Row{tp, j.Source.offset(tp), None, None, None, Exported, None, "saved, and not migrated", ""})
		}
	}
	if err == nil && j.Source.Members != "" {
		err = groups.ActiveError(j.Source.Members)
	}
	if _, undone := j.problem(); undone || err != nil {
		return err
	}
	saved, err := saveTree(ctx, c.conn, j.Name, t)
	if err != nil {
		return err
	}
	return c.trees.put(j.Name, &saved)
}

// delete removes each znode only at the version that was saved. ZooKeeper refuses one that has gained a child.
func (c cleaner) delete(ctx context.Context, j *job) error {
	errChanged := groups.ActiveError(fmt.Sprintf("the znodes of group %q have changed since they were saved", j.Name))
	if !surelyUnchanged(ctx, c.conn, j.Source.Versions) {
		return cmp.Or(c.checkSourceStill(ctx, j), error(errChanged))
	}
	// Children go before their parents, and the list of members before any offset.
	ordered := slices.Clone(j.Source.Versions)
	members := ordered[0].Path + "/ids"
	isOfMembers := func(node znodeVersion) bool { return node.Path == members || strings.HasPrefix(node.Path, members+"/") }
	slices.Reverse(ordered)
	first := slices.DeleteFunc(slices.Clone(ordered), func(node znodeVersion) bool { return !isOfMembers(node) })
	for batch := range slices.Chunk(append(first, slices.DeleteFunc(ordered, isOfMembers)...), checksPerMulti) {
		var ops []zkmeta.Op
		if !isOfMembers(batch[0]) { // This fails if a member has joined.
			ops = append(ops, zkmeta.CreateOp(members, nil), zkmeta.DeleteOp(members, zkmeta.AnyVersion))
		}
		for _, node := range batch {
			ops = append(ops, zkmeta.DeleteOp(node.Path, node.Version))
		}
		if err := c.conn.Multi(ctx, ops...); errs.IsAny(err, zkmeta.ErrBadVersion, zkmeta.ErrNotEmpty, zkmeta.ErrNodeExists, zkmeta.ErrNoNode) {
			return fmt.Errorf("%w; `gregor migrate restore` brings back any that are gone", errChanged)
		} else if err != nil {
			return err
		}
	}
	return nil
}
