package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/roles"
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
	zk      *roles.Term
	machine *Machine
	// clusterID is read only under a hold.
	clusterID string
	watch     watchers

	senders map[int32]*sender
	sending sync.WaitGroup
	answers chan answer
	// unfinished asks for another pass.
	unfinished chan struct{}

	requests chan *pendingRequest
	waiting  []*pendingRequest
	ended    chan struct{}
	stats    atomic.Pointer[Stats]
}

// pendingRequest is a request on its way through the loop.
type pendingRequest struct {
	request  request
	response response
	deadline time.Time
	finished chan struct{}
}

func newTerm(options Options, conn *zkmeta.Conn, zk *roles.Term) *term {
	t := &term{
		Options: options, conn: conn, zk: zk,
		watch:   newWatchers(conn),
		senders: map[int32]*sender{}, answers: make(chan answer), unfinished: make(chan struct{}, 1),
		requests: make(chan *pendingRequest), ended: make(chan struct{}),
	}
	t.machine = NewMachine(MachineOptions{
		Config: options.Config, BrokerID: options.BrokerID, Epoch: zk.Epoch(),
		Listener: options.Listener, NewID: t.newID, Log: options.Log,
	})
	t.publishStats()
	return t
}

// serve returns why the term ended.
func (t *term) serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.loop(ctx) })
	group.Go(func() error {
		if err := t.serveForwarded(ctx); !errors.Is(err, errNotController) {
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
		case <-t.watch.election.Changed():
		case <-t.watch.hold.Changed():
		case <-t.watch.requests.Changed():
		case <-t.watch.notices.Changed():
		case <-t.watch.topics.Changed():
		case <-t.watch.configs.Changed():
		case <-t.watch.brokers.Changed():
		case <-t.unfinished:
		case a := <-t.answers:
			t.machine.Answered(a.broker, a.message, a.results)
		case pending := <-t.requests:
			err = t.begin(ctx, pending)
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
		if len(writes.DeletedTopics)+len(writes.DeleteTopics) > 0 { // There may be thousands more, and news comes first.
			wait.Wake(t.unfinished)
			break
		}
	}
	t.dispatch(ctx)
	t.waiting = slices.DeleteFunc(t.waiting, func(pending *pendingRequest) bool {
		done := pending.request.Kind == kindListReassignments || t.machine.AllTold() || time.Now().After(pending.deadline)
		if done {
			pending.response = t.machine.finish(pending.request, pending.response)
			close(pending.finished)
		}
		return done
	})
	return nil
}

// handle hands a request to the loop. It returns once the effects are written and the brokers told.
func (t *term) handle(ctx context.Context, req request) (response, error) {
	pending := &pendingRequest{request: req, finished: make(chan struct{})}
	for requests := t.requests; ; requests = nil {
		select {
		case requests <- pending:
		case <-pending.finished:
			return pending.response, nil
		case <-t.ended:
			return response{}, errNotController
		case <-ctx.Done():
			return response{}, ctx.Err()
		}
	}
}

// begin catches up first, so that a request sees whatever its caller has written or read.
func (t *term) begin(ctx context.Context, pending *pendingRequest) error {
	if err := t.zk.Check(ctx, t.conn.Reader); err != nil {
		return err
	}
	if err := t.refresh(ctx); err != nil {
		return err
	}
	pending.response, pending.deadline = t.machine.start(pending.request), time.Now().Add(propagationTimeout)
	t.waiting = append(t.waiting, pending)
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
	if err := t.tolerate(t.zk.PurgeConfigChanges(ctx, now)); err != nil {
		return err
	}
	topics, partitions := t.machine.Unreadable()
	if err := t.readTopics(ctx, topics); err != nil {
		return err
	}
	return t.readStates(ctx, partitions)
}
