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
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/route"
)

// Test for these with errors.Is.
var (
	ErrClosed      = errors.New("the consumer is closed")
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

// New connects to the cluster. The context bounds only that.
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
	if err := config.validate(); err != nil {
		return config, nil, err
	}
	if config.Logger == nil {
		config.Logger = &logrus.Logger{Out: io.Discard, Level: logrus.PanicLevel}
	}
	for _, note := range config.ignored {
		config.Logger.Warn(note)
	}
	if config.Group != "" {
		config.Logger = config.Logger.WithField("group", config.Group)
	}
	cluster, err := route.Open(ctx, config.routing())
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
		held: c.held, store: link.store, timeout: config.route.RequestTimeout,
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

// Subscribe joins the group, in the background. Partitions arrive and leave only inside Poll, so
// keep polling: the other members wait for one that does not. Without a Group, the consumer
// takes every partition for itself. A consumer subscribes once.
func (c *Consumer) Subscribe(subscription Subscription) error {
	filter, err := subscription.filter()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.mode == closed:
		return ErrClosed
	case c.mode != idle:
		return errors.New("the consumer has subscribed or assigned already; make a new one")
	}
	join([]*Consumer{c}, filter, subscription.Listener)
	return nil
}

// join starts the one membership of the given streams.
func join(streams []*Consumer, filter topicFilter, listener Listener) {
	var held []*holdings
	for _, c := range streams {
		c.mode, c.listener = subscribed, listener
		c.isMember.Store(true)
		held = append(held, c.held)
	}
	config, link := streams[0].config, streams[0].link
	view := topicView{config: config, filter: filter, cluster: link.cluster}
	var run func(context.Context)
	farewell := func(context.Context) error { return nil }
	switch {
	case config.Group == "":
		run = soloReader{topicView: view, held: held[0]}.run
	case config.Membership == ZooKeeperMembership:
		run = (&zkMember{config: config, filter: filter, streams: held, log: config.Logger}).run
	default:
		member := newGroupMember(view, held[0])
		run, farewell = member.run, member.leave
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	link.leave = func(ctx context.Context) error {
		stop()
		running.Wait()
		return farewell(ctx)
	}
}

// Assign reads exactly these partitions, without joining a group. A later call replaces them;
// those that stay keep their positions. With a Group, offsets are still read and committed.
func (c *Consumer) Assign(partitions ...TopicPartition) error {
	for _, tp := range partitions {
		if err := validatePartition(tp); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.mode {
	case closed:
		return ErrClosed
	case subscribed:
		return errors.New("the consumer has subscribed, so the group assigns its partitions")
	}
	c.mode = manual
	if dropped := c.held.replace(partitions); c.config.commitsAutomatically() {
		c.commits.add(commit{offsets: dropped, retry: true, done: c.noteAutoCommit})
	}
	return nil
}

func validatePartition(tp TopicPartition) error {
	if tp.Partition < 0 {
		return fmt.Errorf("partition %d of topic %s: partitions count from 0", tp.Partition, tp.Topic)
	}
	return kafka.ValidateTopic(tp.Topic)
}

// Assignment returns the partitions that the consumer holds, sorted.
func (c *Consumer) Assignment() []TopicPartition { return c.held.partitions() }

// MemberID is the consumer's name in its group: the thread id in its owner znodes, or the id
// that the coordinator gave it. It is empty while the consumer is not a member.
func (c *Consumer) MemberID() string { return c.held.whoAmI().name }

// Partitions lists a topic's partitions, as for Assign. It fails if the topic does not exist.
func (c *Consumer) Partitions(ctx context.Context, topic string) ([]TopicPartition, error) {
	states, err := c.link.cluster.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	partitions := make([]TopicPartition, len(states))
	for i := range partitions {
		partitions[i] = TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return partitions, nil
}

func (c *Consumer) currentMode() mode {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mode
}

// Close ends a waiting Poll, calls the Revoked listener, makes the last automatic commit, and
// leaves the group. The context bounds those steps; everything is released even if they fail.
// To keep records that were handed out from being committed, Seek back to them first.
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
	if err == nil && c.config.commitsAutomatically() {
		return c.CommitSync(ctx, nil)
	}
	return errors.Join(err, c.commits.await(ctx, commit{}))
}
