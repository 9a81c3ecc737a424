package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/tools/internal/groups"
)

// Apply copies the offsets of groups that are not live. It never changes the source. If it
// is cut short at any point, running it again with the same journal finishes the job.
func (m *Migration) Apply(ctx context.Context) (report Report, err error) {
	all, err := m.survey(ctx, decide, nil)
	if err != nil {
		return Report{}, err
	}
	for _, group := range all {
		if group.Live != "" && group.Error == "" {
			group.refuse(group.Live)
		}
	}
	pending := slices.DeleteFunc(slices.Clone(all), func(group *Group) bool { return !group.hasWrites() })
	if len(pending) == 0 {
		return m.report(all), nil
	}
	written, err := m.openJournal()
	if err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, written.close()) }()

	// A client that registers no member shows itself only by committing, so it is given time to.
	if err := m.awaitQuietPeriod(ctx); err != nil {
		return Report{}, err
	}
	if err := m.forEach(ctx, "writing", pending, func(group *Group) error { return m.applyGroup(ctx, group, written) }); err != nil {
		return Report{}, fmt.Errorf("stopped part-way; run it again to finish, or roll back with %s: %w", written.path, err)
	}
	report = m.copyReport(ctx, all)
	report.Journal = written.path
	return report, nil
}

func (m *Migration) awaitQuietPeriod(ctx context.Context) error {
	if m.options.QuietPeriod > 0 && m.options.Announce != nil {
		m.options.Announce(fmt.Sprintf("Watching for %s (--quiet-period) that no offset moves.", m.options.QuietPeriod))
	}
	if !wait.Sleep(ctx, m.options.QuietPeriod) {
		return ctx.Err()
	}
	return m.cluster.Refresh(ctx)
}

func (m *Migration) applyGroup(ctx context.Context, group *Group, written *journal) error {
	err := checkStill(ctx, m.source, group.Name, group.source)
	if err == nil {
		err = checkStill(ctx, m.target, group.TargetName, group.target)
	}
	if live, isLive := errors.AsType[groups.ActiveError](err); isLive {
		group.refuse(string(live))
		return nil
	}
	if err != nil {
		return err
	}
	if err := m.copyGroup(ctx, group, written); err != nil {
		return err
	}
	if err := checkStill(ctx, m.source, group.Name, group.source); err != nil {
		return fmt.Errorf("the offsets were copied, but may be stale: %w", err)
	}
	return nil
}

// copyGroup journals the group's planned writes, and then makes them.
func (m *Migration) copyGroup(ctx context.Context, group *Group, written *journal) error {
	offsets := positions{}
	var changes []change
	for _, row := range group.Rows {
		if row.Action.writes() {
			offsets[row.TopicPartition] = route.Committed{Offset: int64(row.New)}
			changes = append(changes, change{row.TopicPartition, int64(row.Target), group.target.offsets[row.TopicPartition].Metadata, int64(row.New)})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := written.record(group.TargetName, changes); err != nil {
		return err
	}
	return m.writeAndReadBack(ctx, group, offsets, nil)
}

// writeAndReadBack changes the target, and checks that it then holds exactly that.
func (m *Migration) writeAndReadBack(ctx context.Context, group *Group, offsets positions, removed []kafka.TopicPartition) error {
	if len(offsets) > 0 {
		if err := m.target.write(ctx, group.TargetName, offsets); err != nil {
			return err
		}
	}
	if len(removed) > 0 {
		if err := m.target.remove(ctx, group.TargetName, removed); err != nil {
			return err
		}
	}
	now, err := m.target.read(ctx, group.TargetName)
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	for _, row := range group.Rows {
		if found := now.offset(row.TopicPartition); row.Action.writes() && found != row.New {
			return fmt.Errorf("group %q, %s: wrote %s to %s and read back %s", group.TargetName, row.TopicPartition, row.New, m.target.name(), found)
		}
	}
	return nil
}
