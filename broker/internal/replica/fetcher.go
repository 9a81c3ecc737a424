package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
)

const (
	// interruptGrace lets an answer that is on its way arrive before its connection is given up.
	interruptGrace = 2 * time.Millisecond
	firstRedial    = 5 * time.Millisecond
)

var (
	errInterrupted = errors.New("there are new partitions to fetch")
	errUnanswered  = errors.New("the leader did not answer within replica.socket.timeout.ms")
)

// fetcher copies some partitions from one leader, over one connection.
type fetcher struct {
	manager *Manager
	leader  int32
	addr    string
	stop    context.CancelFunc

	session followerSession // owned by run

	mu      sync.Mutex
	touched map[kafka.TopicPartition]struct{}
	// watchdog ends the connection. It runs only while a fetch is out.
	watchdog    *time.Timer
	interrupted bool
	nudged      chan struct{}
}

func (m *Manager) startFetcher(leader int32, addr string, partitions map[kafka.TopicPartition]struct{}) *fetcher {
	ctx, stop := context.WithCancel(m.ctx)
	f := &fetcher{
		manager: m, leader: leader, addr: addr, stop: stop,
		session: newFollowerSession(m, leader), touched: maps.Clone(partitions), nudged: make(chan struct{}, 1),
	}
	m.running.Go(func() { f.run(ctx) })
	return f
}

// touch makes the fetcher look again at partitions. If one has something to fetch, hurry keeps
// it from waiting behind a fetch that the leader is holding.
func (f *fetcher) touch(partitions []kafka.TopicPartition, hurry bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tp := range partitions {
		f.touched[tp] = struct{}{}
	}
	if !hurry {
		return
	}
	if f.watchdog != nil && !f.interrupted {
		f.interrupted = true
		f.watchdog.Reset(interruptGrace)
	}
	wait.Wake(f.nudged)
}

func (f *fetcher) run(ctx context.Context) {
	log := f.manager.parts.Log.WithField("leader", f.leader)
	backoff, failures := wait.Backoff{First: firstRedial, Longest: f.manager.config.FetchBackoff}, 0
	for {
		answered, err := f.converse(ctx)
		if ctx.Err() != nil {
			return
		}
		if answered {
			failures = 0
		}
		if errors.Is(err, errInterrupted) {
			continue
		}
		if failures == 0 {
			log.WithError(err).Warn("Cannot fetch from the leader; will keep trying")
		}
		failures++
		select {
		case <-ctx.Done():
			return
		case <-f.nudged:
		case <-time.After(backoff.After(failures)):
		}
	}
}

// converse fetches over one connection until it fails.
func (f *fetcher) converse(ctx context.Context) (answered bool, err error) {
	conn, err := f.manager.parts.Dialer.Dial(ctx, f.addr)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	watchdog := time.AfterFunc(f.manager.config.SocketTimeout, conn.Close)
	defer watchdog.Stop()

	f.session.restart()
	for ctx.Err() == nil {
		f.beginRound(watchdog)
		request := f.session.nextRequest(time.Now())
		var response kmsg.FetchResponse
		// Closing the connection is what ends the wait, and costs nothing on rounds that succeed.
		err := conn.RoundTrip(context.Background(), request, &response)
		interrupted, closed := f.endRound()
		if err == nil {
			if err = f.session.absorb(&response, time.Now()); err != nil {
				return answered, fmt.Errorf("broker %s: %w", f.addr, err)
			}
			answered = true
		}
		switch {
		case closed && interrupted:
			return answered, errInterrupted
		case closed:
			return answered, errUnanswered
		case err != nil:
			return answered, err
		}
	}
	return answered, ctx.Err()
}

func (f *fetcher) beginRound(watchdog *time.Timer) {
	config := &f.manager.config
	f.mu.Lock()
	defer f.mu.Unlock()
	for tp := range f.touched {
		f.session.replan(tp)
	}
	clear(f.touched)
	f.watchdog, f.interrupted = watchdog, false
	watchdog.Reset(max(config.FetchWaitMax+config.SocketTimeout, config.SocketTimeout)) // The sum can overflow.
}

func (f *fetcher) endRound() (interrupted, closed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	closed = !f.watchdog.Stop()
	f.watchdog = nil
	return f.interrupted, closed
}
