package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
)

// Apply copies the offsets of groups that are not live. It never changes the source. If it
// is cut short at any point, running it again with the same journal finishes the job.
func (m *Migration) Apply(ctx context.Context) (Report, error) {
	if err := m.prepareToWrite(ctx); err != nil {
		return m.report(nil, err)
	}
	written, err := m.openJournal()
	if err != nil {
		return m.report(nil, err)
	}
	var mu sync.Mutex
	var pending []string
	jobs, err := m.survey(ctx, decide, written, func(j *job) error {
		if err := refuseLive(j); err != nil || len(m.commitsOf(j, true)) == 0 {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		pending = append(pending, j.Name)
		return nil
	})
	if err == nil && len(pending) > 0 {
		// A client that registers no member shows itself only by committing, so it is given time to.
		err = m.awaitQuietPeriod(ctx)
	}
	began := time.Now()
	if err == nil {
		err = m.forEach(ctx, "writing", jobs, pending, func(j *job) error { return m.applyGroup(ctx, j, written) })
		if err != nil {
			err = fmt.Errorf("stopped part-way; run it again to finish, or roll back with %s: %w", written.path, err)
		}
	}
	report, err := m.copyReport(ctx, jobs, began, errors.Join(err, written.close()))
	report.Journal = written.pathIfUsed()
	return report, err
}

func (m *Migration) awaitQuietPeriod(ctx context.Context) error {
	if m.options.QuietPeriod > 0 {
		m.announce("Watching for %s (--quiet-period) that no offset moves.", m.options.QuietPeriod)
	}
	if !wait.Sleep(ctx, m.options.QuietPeriod) {
		return ctx.Err()
	}
	return m.cluster.Refresh(ctx)
}

func (m *Migration) checkSourceStill(ctx context.Context, j *job) error {
	now, err := m.source.reread(ctx, j.Name, j.Source)
	if err != nil {
		return err
	}
	return now.checkStill(m.source.name(), j.Name, j.Source)
}

func (m *Migration) applyGroup(ctx context.Context, j *job, written *journal) error {
	if err := m.checkSourceStill(ctx, j); err != nil {
		return err
	}
	now, err := m.target.readSome(ctx, j.TargetName, j.Asked)
	if err != nil {
		return err
	}
	if err := now.checkStill(m.target.name(), j.TargetName, j.Target); err != nil {
		return err
	}
	if err := m.copyGroup(ctx, j, written, true); err != nil {
		return err
	}
	if err := m.checkSourceStill(ctx, j); err != nil {
		return CodeStale.Errorf("the offsets were copied, but may be stale: %w", err)
	}
	j.Source, j.Target, j.Asked = reading{}, reading{}, nil // The report needs only the rows.
	return nil
}

// commitsOf gives a group's planned writes. With renew, they include the offsets that Kafka holds
// already: one that has lain there for long would expire before the new consumers start.
func (m *Migration) commitsOf(j *job, renew bool) positions {
	commits := positions{}
	for _, row := range j.Rows {
		held, holds := j.Target.Offsets[row.TopicPartition]
		switch {
		case row.Action.writes():
			commits[row.TopicPartition] = route.Committed{Offset: int64(row.New), Metadata: m.mark()}
		case renew && holds && !row.Action.undone() && row.Action != Ignore && m.target.name() == m.kafka.name():
			commits[row.TopicPartition] = held
		}
	}
	return commits
}

// mark is the metadata of a copy. A znode has no room for any.
func (m *Migration) mark() string {
	if m.target.name() == m.kafka.name() {
		return copyMark
	}
	return ""
}

// copyGroup journals the group's planned writes, and then makes them.
func (m *Migration) copyGroup(ctx context.Context, j *job, written *journal, renew bool) error {
	var changes []change
	for _, row := range j.Rows {
		if row.Action.writes() {
			changes = append(changes, change{row.TopicPartition, int64(row.Target), j.Target.Offsets[row.TopicPartition].Metadata, int64(row.New), m.mark()})
		}
	}
	if len(changes) > 0 {
		if err := written.record(j.TargetName, changes); err != nil {
			return err
		}
	}
	return m.writeAndReadBack(ctx, j, m.commitsOf(j, renew), nil)
}

// writeAndReadBack changes the target, and checks that it then holds exactly that.
func (m *Migration) writeAndReadBack(ctx context.Context, j *job, commits positions, removed []kafka.TopicPartition) error {
	if len(commits)+len(removed) == 0 {
		return nil
	}
	if len(commits) > 0 {
		if err := m.target.write(ctx, j.TargetName, j.Target, commits); err != nil {
			return err
		}
	}
	if len(removed) > 0 {
		if err := m.target.remove(ctx, j.TargetName, removed); err != nil {
			return err
		}
	}
	now, err := m.target.readSome(ctx, j.TargetName, j.Asked)
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	for _, tp := range append(kafka.Sorted(commits), removed...) {
		if wrote, found := (reading{Offsets: commits}).offset(tp), now.offset(tp); found != wrote {
			return fmt.Errorf("group %q, %s: wrote %s to %s and read back %s", j.TargetName, tp, wrote, m.target.name(), found)
		}
	}
	j.Target = now
	return nil
}
