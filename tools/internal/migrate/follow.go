package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// Pass is the state of things at one round of Follow.
type Pass struct {
	// LiveGroups still have old consumers.
	LiveGroups int
	// Partitions and Records say how far behind the target was, before this round's writes.
	Partitions int
	Records    int64
	// Skipped partitions cannot be copied, and will fail the last pass unless that changes.
	Skipped int
	// QuietFor is how long the old consumers have been gone and their offsets still.
	QuietFor time.Duration
}

// Follow mirrors offsets while the old consumers run. Once they have stayed away for the quiet
// period, it verifies that both sides are equal and returns. It stops if new consumers appear.
func (m *Migration) Follow(ctx context.Context, interval time.Duration, onPass func(Pass)) (report Report, err error) {
	f := follower{Migration: m, previous: map[string]*Group{}, lastActive: time.Now()}
	if f.written, err = m.openJournal(); err != nil {
		return Report{}, err
	}
	defer func() { err = errors.Join(err, f.written.close()) }()
	for {
		pass, err := f.mirror(ctx)
		if err != nil {
			return Report{}, err
		}
		onPass(pass)
		if pass.QuietFor > 0 && pass.QuietFor >= m.options.QuietPeriod {
			if report, settled, err := f.conclude(ctx); settled || err != nil {
				return report, err
			}
		}
		if !wait.Sleep(ctx, interval) {
			return Report{}, fmt.Errorf("stopped before the old consumers had left; run it again to go on: %w", ctx.Err())
		}
	}
}

type follower struct {
	*Migration
	written *journal
	// previous has each group's source as last read, and its target as it should now be.
	previous   map[string]*Group
	lastActive time.Time
}

// mirror copies whatever has moved.
func (f *follower) mirror(ctx context.Context) (Pass, error) {
	all, active, err := f.look(ctx, decide)
	if err != nil {
		return Pass{}, err
	}
	pass := measure(all)
	if !active {
		pass.QuietFor = time.Since(f.lastActive)
	}
	err = f.forEach(ctx, "writing", all, func(group *Group) error { return f.copyGroup(ctx, group, f.written) })
	for _, group := range all {
		if err == nil && group.Error != "" {
			err = errors.New(group.Error)
		}
		group.target.offsets = afterWrites(group)
	}
	return pass, err
}

// conclude compares the two sides, unless the old consumers have come back at the last moment.
func (f *follower) conclude(ctx context.Context) (report Report, settled bool, err error) {
	all, active, err := f.look(ctx, compareExactly)
	if err != nil || active {
		return Report{}, false, err
	}
	report = f.report(all)
	report.Journal = f.written.path
	if f.target == store(f.kafka) {
		report.Notices = append(report.Notices, f.kafka.expiryNotice(ctx, time.Now()))
	}
	return report, true, nil
}

// look surveys, and reports whether the old consumers show life. New consumers are an error.
func (f *follower) look(ctx context.Context, judge rule) (all []*Group, active bool, err error) {
	if all, err = f.survey(ctx, judge, f.written); err != nil {
		return nil, false, err
	}
	for _, group := range all {
		before, seen := f.previous[group.Name]
		var intruder error
		if group.target.members != "" {
			intruder = errors.New(group.target.members)
		} else if seen {
			intruder = group.target.movedSince(before.target)
		}
		switch {
		case group.Error != "":
			return nil, false, errors.New(group.Error)
		case intruder != nil:
			return nil, false, fmt.Errorf("stopped, because a new consumer of group %q has appeared in %s: %w", group.TargetName, f.target.name(), intruder)
		case !seen || group.source.members != "" || group.source.movedSince(before.source) != nil:
			active, f.lastActive = true, time.Now()
		}
		f.previous[group.Name] = group
	}
	return all, active, nil
}

func measure(all []*Group) (pass Pass) {
	for _, group := range all {
		if group.source.members != "" {
			pass.LiveGroups++
		}
		for _, row := range group.Rows {
			switch {
			case row.Action.writes():
				pass.Partitions++
				pass.Records += int64(max(0, row.New-max(row.Target, row.LogStart, 0)))
			case row.Action.undone():
				pass.Skipped++
			}
		}
	}
	return pass
}

func afterWrites(group *Group) positions {
	offsets := positions{}
	maps.Copy(offsets, group.target.offsets)
	for _, row := range group.Rows {
		if row.Action.writes() {
			offsets[row.TopicPartition] = route.Committed{Offset: int64(row.New)}
		}
	}
	return offsets
}
