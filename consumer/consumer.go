// Package consumer reads from Gregor, and from Apache Kafka 0.8.2 and later, in the way of either era.
//
// Two choices are made apart. Membership decides who reads which partition: claims in ZooKeeper,
// a group coordinator, or the application itself through Assign. Storage decides where offsets
// are kept: in ZooKeeper, in Kafka, in both, or, through package sqloffsets, in the
// application's database. The rest is the same whatever is chosen.
//
//	config := consumer.DefaultConfig()
//	config.ZooKeeper, config.Group = "localhost:2181", "billing"
//	c, err := consumer.New(ctx, config)
//	...
//	err = c.Subscribe(consumer.Subscription{Topics: []string{"orders"}})
//	for {
//		records, err := c.Poll(ctx)
//		...
//	}
//
// Three goroutines work behind a consumer: one fetches ahead, one sends commits in order, and one
// keeps up the membership. They call nothing of the application's but its Hooks; it hears of all else in Poll.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// Test for these with errors.Is.
var (
	// ErrClosed ends a Poll that is waiting at Close, and refuses later polls and commits.
	ErrClosed = errors.New("the consumer is closed")
	// ErrNotAssigned refuses to seek in, pause or commit a partition that the consumer does not hold.
	ErrNotAssigned = errors.New("the partition is not assigned to this consumer")
	// ErrFenced means that the group no longer lets this consumer commit.
	ErrFenced = errors.New("the group has taken this consumer's partitions away")
	// ErrNoOffset comes with NoReset, and with NoSkip if only the other store has an offset. Seek to go on.
	ErrNoOffset = errors.New("there is no commit")
	// ErrOffsetOutOfRange comes only with NoReset. Seek to go on.
	ErrOffsetOutOfRange = errors.New("the offset is outside the log, and auto.offset.reset is none")
	// ErrRebalanceFailed comes only with Kafka08Rebalance. The member holds nothing until the group next changes.
	ErrRebalanceFailed = errors.New("can't rebalance")
)

// Consumer reads records. Its methods are safe for concurrent use, but only one goroutine should
// poll it, since each Poll says that the records of the last are dealt with.
type Consumer struct {
	config Config
	log    logrus.FieldLogger
	shared *shared

	changed    *wait.Signal
	buffer     *buffer
	assignment *assignment
	pollTimer  *pollTimer

	commits         *committer
	autoCommitTimer *time.Timer // nil if there are no automatic commits
	stallTimer      *time.Timer // nil until it is needed; guarded by polling
	// startUncommitted is set when a partition has started without a commit.
	startUncommitted atomic.Bool
	stopWorkers      context.CancelFunc
	workers          sync.WaitGroup

	polling sync.Mutex // held throughout Poll and Close; taken before mu

	mu       sync.Mutex
	mode     mode
	isMember atomic.Bool
	listener Listener // set once, on leaving idle
}

type mode int

const (
	idle mode = iota
	manual
	subscribed
	closed
)

// shared is the way to the cluster and the place in the group, which the streams of a member share.
type shared struct {
	cluster *route.Cluster
	store   *offsetStore
	origin  *origin
	users   atomic.Int32
	leave   func(context.Context) error // nil until the group is joined
}

// New connects to the cluster. By default it gives a silent one up within ten seconds. The context
// bounds only the connecting: the consumer runs until Close. Follow it with Subscribe or Assign.
func New(ctx context.Context, config Config) (*Consumer, error) {
	config, shared, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	return newConsumer(config, shared), nil
}

// NewStreams joins a ZooKeeper group as one member with several streams, which the group treats
// as so many threads. Poll each on a goroutine of its own. Close them together: the member
// leaves with the last, and until then nobody reads the share of one that is closed.
func NewStreams(ctx context.Context, config Config, streams int, subscription Subscription) ([]*Consumer, error) {
	const mostStreams = 1024
	filter, err := subscription.filter()
	switch {
	case err != nil:
		return nil, err
	case config.Group == "":
		return nil, errNoGroup
	case streams < 1 || streams > mostStreams:
		return nil, fmt.Errorf("%d streams: want 1 to %d", streams, mostStreams)
	case config.withEra().Membership != ZooKeeperMembership:
		return nil, errors.New("only a ZooKeeper group has streams; with a coordinator, make several consumers")
	}
	config, shared, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	consumers := make([]*Consumer, streams)
	for i := range consumers {
		consumers[i] = newConsumer(config, shared)
	}
	join(ctx, consumers, filter, subscription.Listener)
	return consumers, nil
}

func connect(ctx context.Context, config Config) (Config, *shared, error) {
	config = config.withEra()
	config.Logger = config.route().Log()
	for _, warning := range config.warnings() { // First, since a misspelt name may be why the rest fails.
		config.Logger.Warn(warning)
	}
	if err := config.validate(); err != nil {
		return config, nil, err
	}
	if config.Group != "" {
		config.Logger = config.Logger.WithField("group", config.Group)
	}
	cluster, err := route.Open(ctx, config.route())
	if err != nil {
		return config, nil, err
	}
	return config, &shared{cluster: cluster, store: newOffsetStore(config, cluster), origin: new(origin)}, nil
}

func newConsumer(config Config, shared *shared) *Consumer {
	shared.users.Add(1)
	lifetime, stop := context.WithCancel(context.Background())
	c := &Consumer{config: config, log: config.Logger, shared: shared, buffer: newBuffer(config), stopWorkers: stop}
	c.changed, c.assignment = c.buffer.changed, newAssignment(c.buffer)
	c.pollTimer = &pollTimer{limit: config.MaxPollInterval, changed: c.changed, lastPoll: time.Now()}
	c.commits = &committer{
		assignment: c.assignment, store: shared.store, origin: shared.origin, timeout: config.connection.RequestTimeout,
		hook: config.Hooks.Commit, lifetime: lifetime, queue: make(chan commit, maxWaitingCommits),
	}
	if config.commitsAutomatically() {
		c.autoCommitTimer = time.NewTimer(config.AutoCommitInterval)
	}
	fetcher := &fetcher{shared: shared, config: config, buffer: c.buffer, assignment: c.assignment, commitSoon: c.commitSoon, log: c.log}
	c.workers.Go(c.commits.run)
	c.workers.Go(func() { fetcher.run(lifetime) })
	return c
}

func (c *Consumer) currentMode() mode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mode
}

// Close ends a waiting Poll, calls the Revoked listener, makes the last automatic commit, and
// leaves the group. The context bounds those steps; everything is released even if they fail.
// Closing again does nothing.
//
// The records of the last Poll are not committed, since Close also runs when their handling has
// failed or panicked. After a clean stop, use CommitAndClose.
func (c *Consumer) Close(ctx context.Context) error { return c.close(ctx, false) }

// CommitAndClose is Close for an application that has dealt with every record that it was handed.
// With a Group it commits them all, even if commits are not automatic. With TrackDone it waits for
// up to PendingWait, and still passes no record that awaits Done.
func (c *Consumer) CommitAndClose(ctx context.Context) error { return c.close(ctx, true) }

func (c *Consumer) close(ctx context.Context, done bool) error {
	c.mu.Lock()
	was := c.mode
	c.mode = closed
	c.mu.Unlock()
	c.changed.Wake()
	c.polling.Lock()
	defer c.polling.Unlock()
	if was == closed {
		return nil
	}
	err := c.finish(ctx, done)
	last := c.shared.users.Add(-1) == 0
	if last && c.shared.leave != nil {
		err = errors.Join(err, c.shared.leave(ctx))
	}
	c.assignment.lose()
	c.stopWatchingForStall()
	c.stopWorkers()
	c.workers.Wait()
	c.commits.runCallbacks()
	if last {
		c.shared.store.close()
		c.shared.cluster.Close()
	}
	return err
}

// finish also waits for the commits that are still queued.
func (c *Consumer) finish(ctx context.Context, done bool) error {
	if done {
		c.awaitPending(ctx, c.buffer.partitions())
	} else {
		c.buffer.putBack()
	}
	lost, revoked := c.assignment.leaving()
	err := errors.Join(c.tell(ctx, partitionsLost, lost), c.tell(ctx, partitionsRevoked, revoked))
	switch {
	case c.config.Group == "":
		return err
	case err == nil && (c.config.AutoCommit || done):
		return c.CommitSync(ctx, nil)
	}
	return errors.Join(err, c.commits.await(ctx, commit{}))
}
