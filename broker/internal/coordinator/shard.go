package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/broker/internal/replica"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// shard runs the state machines of one partition of an internal topic, for one unbroken period as its
// leader. What they hold in memory is what the end of that log says.
type shard[M machine] struct {
	partition int32
	journal   journal
	driver    driver[M]
	log       logrus.FieldLogger
	// patience is how long a record may take to be replicated.
	patience time.Duration
	// began is when the leadership did.
	began time.Time

	// leaderEpoch rises without a reload while this broker stays the leader.
	leaderEpoch atomic.Int32
	// ctx ends with the leadership.
	ctx    context.Context
	cancel context.CancelFunc
	// loaded is closed once machines has been filled.
	loaded chan struct{}
	// tasks counts the goroutines that wait for something on a machine's behalf.
	tasks sync.WaitGroup

	// mu is held across appends, which keeps memory in the log's order, but never across a wait.
	mu       sync.Mutex
	machines map[string]M
}

// machine is a group or a transactional id, with what a shard needs to drive it.
type machine interface {
	comparable
	name() string
	// isBlank reports whether forgetting it would lose nothing.
	isBlank() bool
	nextDeadline() time.Time
	setTimer(deadline time.Time, fire func())
}

// driver is what differs between the kinds of shard. All but load are called under the shard's lock.
type driver[M machine] interface {
	// load fills the shard from its log.
	load() error
	blank(name string) M
	// serve does what a machine asks for after an event.
	serve(M)
	tick(m M, now time.Time)
}

func newShard[M machine](home kafka.TopicPartition, journal journal, driver driver[M], patience time.Duration, log logrus.FieldLogger) *shard[M] {
	s := &shard[M]{
		partition: home.Partition, journal: journal, driver: driver, log: log.WithField("partition", home.String()),
		patience: patience, began: time.Now(), loaded: make(chan struct{}), machines: map[string]M{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *shard[M]) setLeaderEpoch(epoch int32) { s.leaderEpoch.Store(epoch) }

func (s *shard[M]) resign() { s.cancel() }

// loadUntilDone reads the partition's log, again and again if it must. It returns false if the
// leadership ended first.
func (s *shard[M]) loadUntilDone() bool {
	backoff := wait.Backoff{First: 50 * time.Millisecond, Longest: 5 * time.Second}
	for try := 1; ; try++ {
		err := s.driver.load()
		if err == nil {
			close(s.loaded)
			return true
		}
		if s.ctx.Err() == nil {
			s.log.WithError(err).Error("cannot load the partition; what it coordinates stays unavailable until that works")
		}
		if !wait.Sleep(s.ctx, backoff.After(try)) {
			return false
		}
	}
}

// loadPatience is how long a request waits for its shard to be loaded. Most loads take far
// less, and then clients are spared a retry.
const loadPatience = time.Second

func (s *shard[M]) isLoaded() bool {
	select {
	case <-s.loaded:
		return true
	default:
		return false
	}
}

func (s *shard[M]) awaitLoaded(ctx context.Context) error {
	if s.isLoaded() {
		return nil
	}
	select {
	case <-s.loaded:
		return nil
	case <-s.ctx.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadPatience):
	}
	return kerr.CoordinatorLoadInProgress
}

func (s *shard[M]) stop() {
	s.mu.Lock()
	for _, m := range s.machines {
		m.setTimer(time.Time{}, nil)
	}
	s.machines = nil
	s.mu.Unlock()
	s.tasks.Wait()
}

// update runs one event on a machine, and then does what that asks for. One that does not
// exist is presented as a blank one, and kept only if the event gives it something to keep.
func (s *shard[M]) update(name string, event func(m M, now time.Time) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return kerr.NotCoordinator
	}
	m, exists := s.machines[name]
	if !exists {
		m = s.driver.blank(name)
	}
	err := event(m, time.Now())
	s.settle(m)
	return err
}

func (s *shard[M]) settle(m M) {
	s.driver.serve(m)
	if m.isBlank() {
		delete(s.machines, m.name())
	} else {
		s.machines[m.name()] = m
	}
	m.setTimer(m.nextDeadline(), func() { s.deliver(m, func(now time.Time) { s.driver.tick(m, now) }) })
}

// each visits the machines under the lock, and does not settle them.
func (s *shard[M]) each(visit func(M)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.machines {
		visit(m)
	}
}

// deliver runs a late event, unless the machine or the leadership is over.
func (s *shard[M]) deliver(m M, event func(now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil && s.machines[m.name()] == m {
		event(time.Now())
		s.settle(m)
	}
}

// alarm is a machine's timer.
type alarm struct{ timer *time.Timer }

func (a *alarm) setTimer(deadline time.Time, fire func()) {
	switch {
	case deadline.IsZero() && a.timer != nil:
		a.timer.Stop()
	case deadline.IsZero():
	case a.timer == nil:
		a.timer = time.AfterFunc(time.Until(deadline), fire)
	default:
		a.timer.Reset(time.Until(deadline))
	}
}

// fenced has an append refused unless this broker still leads, with enough replicas in sync.
func (s *shard[M]) fenced() replica.AppendOptions {
	return replica.AppendOptions{AcksAll: true, Fenced: true, LeaderEpoch: s.leaderEpoch.Load()}
}

// await gives a wait for replication the time that it may take. A nil wait is already over.
func (s *shard[M]) await(ctx context.Context, wait func(context.Context) error) error {
	if wait == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	return forClient(wait(ctx), kerr.CoordinatorNotAvailable)
}

// awaitCommitted returns once no failover can take back the records below end.
func (s *shard[M]) awaitCommitted(ctx context.Context, end int64) error {
	return s.await(ctx, func(ctx context.Context) error {
		return s.journal.awaitCommitted(ctx, s.partition, s.leaderEpoch.Load(), end)
	})
}

// forClient turns a failure of the log into an error that a coordinator's clients know how to handle.
// The cause stays as text only, since an error must carry a single code.
func forClient(err, tooLarge error) error {
	var code error
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.InvalidTxnState), errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.UnsupportedForMessageFormat):
		return err // The log has judged a transaction's offsets.
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge), errors.Is(err, offsetlog.ErrTooLong):
		code = tooLarge
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.KafkaStorageError),
		errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.UnknownTopicOrPartition):
		code = kerr.NotCoordinator
	default:
		code = kerr.CoordinatorNotAvailable
	}
	return fmt.Errorf("%w (%s)", code, err.Error())
}
