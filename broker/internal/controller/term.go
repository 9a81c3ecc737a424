package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

const (
	tickInterval  = time.Second
	choreInterval = 30 * time.Second
)

// term is the loop around a Machine. Only the goroutine in loop touches the machine.
type term struct {
	Options
	conn    *zkmeta.Conn
	mandate *roles.Term
	machine *Machine
	watch   watchers

	senders map[int32]*sender
	sending sync.WaitGroup
	answers chan answer

	commands chan *command
	waiting  []*command
	ended    chan struct{}
	stats    atomic.Pointer[Stats]
}

// command is an order on its way through the loop.
type command struct {
	order    order
	report   report
	deadline time.Time
	finished chan struct{}
}

func newTerm(options Options, conn *zkmeta.Conn, mandate *roles.Term) *term {
	t := &term{
		Options: options, conn: conn, mandate: mandate,
		machine: NewMachine(MachineOptions{
			Config: options.Config, BrokerID: options.BrokerID, Epoch: mandate.Epoch(),
			Listener: options.Listener, NewID: kafka.NewID, Log: options.Log,
		}),
		watch:   newWatchers(conn),
		senders: map[int32]*sender{}, answers: make(chan answer),
		commands: make(chan *command), ended: make(chan struct{}),
	}
	t.publishStats()
	return t
}

// serve returns why the term ended.
func (t *term) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.loop(ctx) })
	group.Go(func() error {
		if err := t.answerQuestions(ctx); !errors.Is(err, errNotController) {
			return err
		}
		return nil // The loop has ended, and says why.
	})
	return group.Wait()
}

func (t *term) loop(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer t.sending.Wait()
	defer cancel()
	defer close(t.ended)
	defer t.watch.close()
	ticks, chores := time.NewTicker(min(tickInterval, t.RebalanceInterval)), time.NewTicker(choreInterval)
	defer ticks.Stop()
	defer chores.Stop()

	err := t.load(ctx)
	for err == nil {
		if err = t.pass(ctx); err != nil {
			break
		}
		select {
		case <-t.watch.seat.Changed():
		case <-t.watch.requests.Changed():
		case <-t.watch.notices.Changed():
		case <-t.watch.topics.Changed():
		case <-t.watch.configs.Changed():
		case <-t.watch.brokers.Changed():
		case a := <-t.answers:
			t.machine.Answered(a.broker, a.message, a.results)
		case cmd := <-t.commands:
			err = t.begin(ctx, cmd)
		case now := <-ticks.C:
			t.machine.Tick(now)
			t.publishStats()
		case now := <-chores.C:
			err = t.doChores(ctx, now)
		case <-t.conn.Lost():
			err = t.conn.AwaitSure(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// pass reads, then writes, then tells.
func (t *term) pass(ctx context.Context) error {
	if err := t.refresh(ctx); err != nil {
		return err
	}
	for writes := t.machine.Writes(); !writes.Empty(); writes = t.machine.Writes() {
		if err := t.write(ctx, writes); err != nil {
			return err
		}
	}
	t.dispatch(ctx)
	t.waiting = slices.DeleteFunc(t.waiting, func(cmd *command) bool {
		done := cmd.order.Kind == orderListMoves || t.machine.AllTold() || time.Now().After(cmd.deadline)
		if done {
			cmd.report = t.machine.finish(cmd.order, cmd.report)
			close(cmd.finished)
		}
		return done
	})
	return nil
}

// obey hands an order to the loop. It returns once the effects are written and the brokers told.
func (t *term) obey(ctx context.Context, o order) (report, error) {
	cmd := &command{order: o, finished: make(chan struct{})}
	for commands := t.commands; ; commands = nil {
		select {
		case commands <- cmd:
		case <-cmd.finished:
			return cmd.report, nil
		case <-t.ended:
			return report{}, errNotController
		case <-ctx.Done():
			return report{}, ctx.Err()
		}
	}
}

// begin catches up first, so that a command sees whatever its caller has written or read.
func (t *term) begin(ctx context.Context, cmd *command) error {
	if err := t.mandate.Check(ctx, t.conn.Reader); err != nil {
		return err
	}
	if err := t.refresh(ctx); err != nil {
		return err
	}
	cmd.report, cmd.deadline = t.machine.start(cmd.order), time.Now().Add(tellingPatience)
	t.waiting = append(t.waiting, cmd)
	return nil
}

func (t *term) publishStats() {
	stats := t.machine.Stats()
	switch before := t.stats.Swap(&stats); {
	case before == nil || before.Offline == stats.Offline:
	case stats.Offline == 0:
		t.Log.Info("Every partition has a leader again")
	default:
		t.Log.Warnf("%d of %d partitions have no leader", stats.Offline, stats.Partitions)
	}
}

// doChores removes old notices, and looks whether what was malformed has been repaired.
func (t *term) doChores(ctx context.Context, now time.Time) error {
	if err := t.tolerate(t.mandate.PurgeConfigChanges(ctx, now)); err != nil {
		return err
	}
	topics, partitions := t.machine.Unreadable()
	if err := t.readTopics(ctx, topics); err != nil {
		return err
	}
	return t.readStates(ctx, partitions)
}
