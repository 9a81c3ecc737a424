package controller

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

const (
	tickInterval  = time.Second
	choreInterval = 30 * time.Second
)

// term is the loop around a Machine. Only the goroutine in serve touches the machine.
type term struct {
	Options
	conn    *zkmeta.Conn
	mandate *zkmeta.Term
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

// command is another goroutine's turn at the machine.
type command struct {
	// start runs once. Then done runs after each pass of the loop until it reports true.
	start    func(*Machine)
	done     func(*Machine) bool
	finished chan struct{}
}

func newTerm(options Options, conn *zkmeta.Conn, mandate *zkmeta.Term) *term {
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
		done := cmd.done(t.machine)
		if done {
			close(cmd.finished)
		}
		return done
	})
	return nil
}

// begin catches up first, so that a command sees whatever its caller has written or read.
func (t *term) begin(ctx context.Context, cmd *command) error {
	if err := t.mandate.Check(ctx, t.conn.Reader); err != nil {
		return err
	}
	if err := t.refresh(ctx); err != nil {
		return err
	}
	cmd.start(t.machine)
	t.waiting = append(t.waiting, cmd)
	return nil
}

func (t *term) publishStats() {
	stats := t.machine.Stats()
	t.stats.Store(&stats)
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
