package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/tools/internal/groups"
)

// renewEvery is how often follow commits offsets that have not moved, unless Kafka keeps them for less than four times that.
const renewEvery = 10 * time.Minute

// Pass is the state of things at one round of Follow.
type Pass struct {
	// LiveGroups still have old consumers, and Finished ones may start their new ones.
	LiveGroups, Finished int
	// Partitions and Records say how far behind the target was, before this round's writes.
	Partitions int
	Records    int64
	// Skipped partitions cannot be copied, and will fail the last pass unless that changes.
	Skipped int
	// Waiting partitions have records that a mirror has yet to copy.
	Waiting int
	// QuietFor is how long the old consumers of all groups have been gone and their offsets still.
	QuietFor time.Duration
}

// following is what Follow remembers of a group.
type following struct {
	LastActive, Renewed time.Time
	// Concluded is set while the old consumers have been away for the quiet period, and the rows are the last comparison.
	Concluded bool
	// HandedOver is set once new consumers have been seen after that. The target is then theirs.
	HandedOver bool
}

// Follow mirrors offsets while the old consumers run. Once those of a group have stayed away for the quiet period,
// it verifies that both sides are equal, and the group may start its new ones. A group fails if they appear
// sooner. Follow returns when every group has finished or failed.
func (m *Migration) Follow(ctx context.Context, interval time.Duration, onPass func(Pass)) (Report, error) {
	if err := m.prepareToWrite(ctx); err != nil {
		return m.report(nil, err)
	}
	written, err := m.openJournal()
	if err != nil {
		return m.report(nil, err)
	}
	f := &follower{Migration: m, written: written, jobs: newShelf[job]()}
	// Where the brokers do not tell, they may keep offsets for as little as a minute.
	f.renewEvery = min(renewEvery, cmp.Or(m.kafka.retention(ctx), time.Minute)/4)
	err = f.run(ctx, interval, onPass)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("stopped before the old consumers had left; run it again to go on: %w", ctx.Err())
	}
	report, err := m.copyReport(ctx, f.jobs, f.lastBegan, errors.Join(err, written.close()))
	report.Journal = written.pathIfUsed()
	return report, err
}

type follower struct {
	*Migration
	written    *journal
	jobs       *shelf[job]
	renewEvery time.Duration
	lastBegan  time.Time

	// The rest is of the pass under way.
	mu         sync.Mutex
	pass       Pass
	unfinished int
	lastActive time.Time
}

func (f *follower) run(ctx context.Context, interval time.Duration, onPass func(Pass)) error {
	for closing := false; ; {
		if err := f.runPass(ctx, closing); err != nil {
			return err
		}
		onPass(f.pass)
		switch {
		case f.unfinished == 0 && closing:
			return f.checkTopicsMatch(f.jobs)
		case f.unfinished > 0 && !wait.Sleep(ctx, interval):
			return ctx.Err()
		}
		// One more pass stamps every offset anew, and looks for old consumers that came back at the last moment.
		closing = f.unfinished == 0
	}
}

func (f *follower) runPass(ctx context.Context, closing bool) error {
	f.lastBegan, f.pass, f.unfinished, f.lastActive = time.Now(), Pass{}, 0, time.Time{}
	names, err := f.selectGroups(ctx, f.source.groups)
	if err != nil {
		return err
	}
	names = append(names, f.jobs.names()...) // A group stays selected, even if it is no longer idle.
	slices.Sort(names)
	s, err := f.newSurveyor(ctx, f.written, len(names))
	if err != nil {
		return err
	}
	err = f.forEach(ctx, "following", f.jobs, slices.Compact(names), func(j *job) error {
		err := f.step(ctx, s, j, closing)
		if err != nil && ctx.Err() == nil {
			f.announce("Group %q has failed: %v", j.Name, err)
		}
		return err
	})
	if f.pass.LiveGroups == 0 && f.lastActive.Before(f.lastBegan) && !f.lastActive.IsZero() {
		f.pass.QuietFor = time.Since(f.lastActive)
	}
	return err
}

// step looks at one group, copies what has moved, and concludes if the time has come.
func (f *follower) step(ctx context.Context, s surveyor, j *job, closing bool) error {
	before, state := *j, &j.Following
	if err := f.readSource(ctx, j); err != nil {
		return err
	}
	active := state.LastActive.IsZero() || j.Source.checkStill("", "", before.Source) != nil
	if state.HandedOver && active {
		return CodeStale.Errorf("old consumers of group %q came back after its new ones had started, so both read the same records", j.Name)
	}
	if !state.HandedOver {
		if err := s.judgeAgainstTarget(ctx, j, decide); err != nil {
			return err
		}
		switch intruder := newConsumerOf(j, &before); {
		case intruder == nil:
		case state.Concluded && !active:
			state.HandedOver, j.Rows, j.Live = true, before.Rows, ""
		default:
			return CodeNewConsumer.Errorf("stopped, because a new consumer of group %q has appeared in %s: %w", j.TargetName, f.target.name(), intruder)
		}
	}
	if active {
		state.LastActive, state.Concluded = time.Now(), false
	}
	behind := measure(j)
	if !state.HandedOver {
		if err := f.mirror(ctx, s, j, !active && time.Since(state.LastActive) >= f.options.QuietPeriod && !j.awaitsCopy(), closing); err != nil {
			return err
		}
	}
	f.count(j, behind)
	return nil
}

// newConsumerOf looks for a member, or a commit, that is not ours. An offset that has gone has only expired.
func newConsumerOf(j, before *job) error {
	if j.Target.Members != "" {
		return errors.New(j.Target.Members)
	}
	for _, tp := range before.Asked {
		if was, is := before.Target.offset(tp), j.Target.offset(tp); is >= 0 && was != Unknown && was != is {
			return fmt.Errorf("%s moved from %s to %s", tp, was, is)
		}
	}
	return nil
}

func (f *follower) mirror(ctx context.Context, s surveyor, j *job, quiet, closing bool) error {
	state := &j.Following
	renew := closing || quiet && !state.Concluded || time.Since(state.Renewed) >= f.renewEvery
	if renew {
		state.Renewed = time.Now()
	}
	err := f.copyGroup(ctx, j, f.written, renew)
	switch {
	case errors.Is(err, groups.ErrActive) && state.Concluded: // They have joined just now.
		state.HandedOver = true
		return nil
	case errors.Is(err, groups.ErrActive):
		return CodeNewConsumer.Errorf("stopped, because a new consumer has appeared: %w", err)
	case err != nil || !quiet:
		return err
	}
	// The source is read once more, through the leader, so that a commit during the write is not missed.
	if err := f.checkSourceStill(ctx, j); err != nil {
		state.LastActive, state.Concluded = time.Now(), false
		return errs.Unless(err, groups.ErrActive)
	}
	rows, held := j.Rows, j.Target // as they are before new consumers move on
	if err := s.judgeAgainstTarget(ctx, j, compareExactly); err != nil {
		return err
	}
	if state.Concluded && j.Target.checkStill("", "", held) != nil {
		state.HandedOver, j.Rows, j.Live = true, rows, ""
	} else if _, undone := j.problem(); !undone && !state.Concluded {
		f.announce("Group %q has finished: start its new consumers.", j.TargetName)
	}
	state.Concluded = true
	return nil
}

func measure(j *job) (pass Pass) {
	for _, row := range j.Rows {
		switch {
		case row.Action.writes():
			pass.Partitions++
			pass.Records += int64(max(0, row.New-max(row.Target, row.LogStart, 0)))
		case row.Code == CodeNotCopied:
			pass.Waiting++
		case row.Action.undone():
			pass.Skipped++
		}
	}
	return pass
}

func (f *follower) count(j *job, behind Pass) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pass.Partitions, f.pass.Records, f.pass.Skipped = f.pass.Partitions+behind.Partitions, f.pass.Records+behind.Records, f.pass.Skipped+behind.Skipped
	f.pass.Waiting += behind.Waiting
	if j.Source.Members != "" {
		f.pass.LiveGroups++
	}
	if _, undone := j.problem(); !j.Following.Concluded {
		f.unfinished++
	} else if !undone {
		f.pass.Finished++
	}
	if j.Following.LastActive.After(f.lastActive) {
		f.lastActive = j.Following.LastActive
	}
}
