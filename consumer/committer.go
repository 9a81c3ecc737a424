package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gregor/gregor/internal/base/wait"
)

const maxWaitingCommits = 64

// committer sends commits one at a time, so that an old one never lands on a newer.
type committer struct {
	assignment *assignment
	store      *offsetStore
	origin     *origin
	timeout    time.Duration
	hook       func(CommitEvent) // may be nil

	lifetime context.Context
	queue    chan commit
	adding   sync.RWMutex // taken for writing to wait out those who are still adding

	mu        sync.Mutex
	callbacks []func()
}

type commit struct {
	offsets Offsets
	leases  []*lease // a member's; the commit is refused if one has been released
	retry   bool
	caller  context.Context // nil if nobody waits
	done    func(error)
}

// run calls every commit's done exactly once, even if the consumer closes first.
func (c *committer) run() {
	for !c.stopped() {
		select {
		case request := <-c.queue:
			request.done(c.sendAndReport(request))
		case <-c.lifetime.Done():
		}
	}
	c.adding.Lock()
	defer c.adding.Unlock()
	for len(c.queue) > 0 {
		(<-c.queue).done(ErrClosed)
	}
}

func (c *committer) stopped() bool { return c.lifetime.Err() != nil }

func (c *committer) add(request commit) {
	c.adding.RLock()
	defer c.adding.RUnlock()
	if c.stopped() {
		request.done(ErrClosed)
		return
	}
	var abandoned <-chan struct{}
	if request.caller != nil {
		abandoned = request.caller.Done()
	}
	select {
	case c.queue <- request:
	case <-abandoned:
		request.done(request.caller.Err())
	case <-c.lifetime.Done():
		request.done(ErrClosed)
	}
}

func (c *committer) await(ctx context.Context, request commit) error {
	result := make(chan error, 1)
	request.caller, request.done = ctx, func(err error) { result <- err }
	c.add(request)
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("commit: %w", ctx.Err())
	}
}

func (c *committer) sendAndReport(request commit) error {
	if len(request.offsets) == 0 {
		return nil
	}
	started := time.Now()
	err := c.send(request)
	if c.hook != nil {
		c.hook(CommitEvent{Offsets: maps.Clone(request.offsets), Duration: time.Since(started), Err: err})
	}
	return err
}

func (c *committer) send(request commit) error {
	ctx, cancel := c.contextFor(request)
	defer cancel()
	for failures := 1; ; failures++ {
		id, err := c.assignment.authorize(request.leases)
		if err == nil {
			err = c.store.write(ctx, id, request.offsets)
		}
		if err == nil {
			c.origin.forget(slices.Collect(maps.Keys(request.offsets)))
			return nil
		}
		if !request.retry || !transient(err) || !wait.Sleep(ctx, backoff.After(failures)) {
			return fmt.Errorf("commit: %w", err)
		}
	}
}

func (c *committer) contextFor(request commit) (context.Context, context.CancelFunc) {
	if request.caller == nil {
		return context.WithTimeout(c.lifetime, c.timeout)
	}
	deadline, given := request.caller.Deadline()
	if !given {
		deadline = time.Now().Add(c.timeout)
	}
	ctx, cancel := context.WithDeadline(request.caller, deadline)
	stop := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// later keeps a callback for the application's own goroutine.
func (c *committer) later(callback func()) {
	c.mu.Lock()
	c.callbacks = append(c.callbacks, callback)
	c.mu.Unlock()
	c.assignment.changed.Wake()
}

func (c *committer) runCallbacks() {
	c.mu.Lock()
	callbacks := c.callbacks
	c.callbacks = nil
	c.mu.Unlock()
	for _, callback := range callbacks {
		callback()
	}
}
