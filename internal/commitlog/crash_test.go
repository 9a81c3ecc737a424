package commitlog

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/gregor/gregor/internal/commitlog/disk/disktest"
)

// script takes a log through every kind of change to its files.
func (m *model) script() []func() error {
	fill := slices.Repeat([]func() error{m.appendSeveral}, 3)
	return slices.Concat(
		fill, []func() error{m.sync, m.flush, m.checkpoint, m.truncate},
		fill, []func() error{m.sync, m.compact, m.deleteRecords, m.reopen},
		fill, []func() error{m.retain, m.compact, m.compact, m.flush, m.truncate, m.compact, m.reset, m.appendSeveral, m.flush},
	)
}

// labelled says in each failure which run it was.
type labelled struct {
	*testing.T
	label *string
}

func (l labelled) Fatalf(format string, args ...any) {
	l.Helper()
	l.T.Fatalf("%s: %s", *l.label, fmt.Sprintf(format, args...))
}

// failEachOperation runs the script once for each file operation in it, with that one failing,
// and all later ones too if the process was killed. It calls failed after a step that meets the failure.
func failEachOperation(t *testing.T, fault error, failed func(m *model, stepErr error) (goOn bool)) {
	for seed, policy := range []string{"delete", "compact"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			stride := 1
			if testing.Short() {
				stride = 7
			}
			for target, reached := 1, true; reached; target += stride {
				label, count := "no failure", 0
				m := newModel(labelled{t, &label}, uint64(seed), policy)
				m.disk.SetFault(func(op disktest.Op, path string) error {
					if count++; count == target {
						label = fmt.Sprintf("failing operation %d, %s %s", target, op, path)
					} else if count < target || !errors.Is(fault, disktest.ErrKilled) {
						return nil
					}
					return fault
				})
				reached = runScript(m, func() bool { return count >= target }, failed)
				if !reached && target < 300 {
					t.Fatalf("the script has only %d operations", target)
				}
			}
		})
	}
}

func runScript(m *model, reached func() bool, failed func(*model, error) bool) (handled bool) {
	for _, step := range m.script() {
		err := step()
		if handled || !reached() {
			must(m.t, err)
			continue
		}
		m.disk.SetFault(nil)
		if handled = true; !failed(m, err) {
			break
		}
	}
	m.disk.SetFault(nil)
	m.check()
	must(m.t, m.flush())
	m.crash(nil)
	must(m.t, m.open())
	m.check()
	return handled
}

func TestPowerFailureAtEveryOperation(t *testing.T) {
	failEachOperation(t, disktest.ErrKilled, func(m *model, _ error) bool {
		must(m.t, m.powerFailure())
		m.check()
		must(m.t, m.appendSeveral())
		return false
	})
}

func TestKillAtEveryOperation(t *testing.T) {
	failEachOperation(t, disktest.ErrKilled, func(m *model, _ error) bool {
		must(m.t, m.kill())
		m.check()
		must(m.t, m.appendSeveral())
		return false
	})
}

func TestEveryOperationFailsOnce(t *testing.T) {
	failEachOperation(t, syscall.EIO, func(m *model, stepErr error) bool {
		if stepErr == nil {
			m.t.Fatalf("the error was swallowed")
		}
		if m.store.closed {
			must(m.t, m.open())
		} else if dir := m.store.dirs[0]; dir.failure() != nil {
			must(m.t, dir.heal())
			must(m.t, m.create())
		}
		// Only a truncation may have taken acknowledged records away.
		m.reconcile(m.entries(), m.acknowledged)
		return true
	})
}
