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
// keeps up the membership. None of them calls the application, which hears of everything in Poll.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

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
	// ErrNoOffset and ErrOffsetOutOfRange come only with NoReset. Seek to go on.
	ErrNoOffset         = errors.New("there is no commit, and auto.offset.reset is none")
	ErrOffsetOutOfRange = errors.New("the offset is outside the log, and auto.offset.reset is none")
)

// Consumer reads records. Its methods are safe for concurrent use, but only one goroutine should
// poll it, since each Poll says that the records of the last are dealt with.
type Consumer struct {
	config Config
	log    logrus.FieldLogger
	link   *link
	held   *holdings

	commits         *committer
	autoCommitTimer *time.Timer // nil if there are no automatic commits
	stopWorkers     context.CancelFunc
	workers         sync.WaitGroup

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

// link is the way to the cluster and the place in the group, which the streams of a member share.
type link struct {
	cluster *route.Cluster
	store   *offsetStore
	users   atomic.Int32
	leave   func(context.Context) error // nil until the group is joined
}

// New connects to the cluster. By default it gives a silent one up within ten seconds. The context
// bounds only the connecting: the consumer runs until Close. Follow it with Subscribe or Assign.
func New(ctx context.Context, config Config) (*Consumer, error) {
	config, link, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	return newConsumer(config, link), nil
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
	config, link, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	consumers := make([]*Consumer, streams)
	for i := range consumers {
		consumers[i] = newConsumer(config, link)
	}
	join(consumers, filter, subscription.Listener)
	return consumers, nil
}

func connect(ctx context.Context, config Config) (Config, *link, error) {
	config = config.withEra()
	config.Logger = config.route().Log()
	for _, unknown := range config.unknown { // First, since a misspelt name may be why the rest fails.
		config.Logger.Warn(unknown)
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
	return config, &link{cluster: cluster, store: newOffsetStore(config, cluster)}, nil
}

func newConsumer(config Config, link *link) *Consumer {
	link.users.Add(1)
	lifetime, stop := context.WithCancel(context.Background())
	c := &Consumer{config: config, log: config.Logger, link: link, held: newHoldings(config, time.Now()), stopWorkers: stop}
	c.commits = &committer{
		held: c.held, store: link.store, timeout: config.connection.RequestTimeout,
		lifetime: lifetime, queue: make(chan commit, maxWaitingCommits),
	}
	if config.commitsAutomatically() {
		c.autoCommitTimer = time.NewTimer(config.AutoCommitInterval)
	}
	fetcher := &fetcher{config: config, cluster: link.cluster, held: c.held, store: link.store, log: c.log}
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
// To keep records that were handed out from being committed, Seek back to them first.
// Closing again does nothing.
func (c *Consumer) Close(ctx context.Context) error {
	c.mu.Lock()
	was := c.mode
	c.mode = closed
	c.mu.Unlock()
	c.held.wake()
	c.polling.Lock()
	defer c.polling.Unlock()
	if was == closed {
		return nil
	}
	err := c.finish(ctx)
	last := c.link.users.Add(-1) == 0
	if last && c.link.leave != nil {
		err = errors.Join(err, c.link.leave(ctx))
	}
	c.held.lose()
	c.stopWorkers()
	c.workers.Wait()
	c.commits.runCallbacks()
	if last {
		c.link.store.close()
		c.link.cluster.Close()
	}
	return err
}

// finish also waits for the commits that are still queued.
func (c *Consumer) finish(ctx context.Context) error {
	lost, revoked := c.held.leaving()
	err := errors.Join(c.tell(ctx, "Lost", c.listener.Lost, lost), c.tell(ctx, "Revoked", c.listener.Revoked, revoked))
	switch {
	case c.config.Group == "":
		return err
	case err == nil && c.config.AutoCommit:
		return c.CommitSync(ctx, nil)
	}
	return errors.Join(err, c.commits.await(ctx, commit{}))
}
