// Package producer sends records to Gregor, or to Kafka from 0.8.2 to 4.x.
//
// It finds leaders in ZooKeeper or through Metadata requests, batches records by partition, and
// retries until a record is acknowledged or its time is up. Records sent to one partition are
// written in the order of the calls to Send, whatever fails. By default each is written once,
// wherever the broker and the topic have idempotence. With a transactional.id, records and a
// consumer's offsets are committed together, or not at all.
package producer

// The path of a record: Send copies it into a batch in its partition's queue, inside the outbox.
// The sender to the partition's leader takes due batches from the outbox, sends them, and hands the
// answers back. One goroutine runs the callbacks of finished batches, and another follows the
// routes and the clock. One mutex guards all that they share, and is never held across I/O or a
// call to the user's code.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

// Producer is safe for concurrent use. One is enough for a whole program.
type Producer struct {
	config  Config
	log     logrus.FieldLogger
	cluster *route.Cluster
	memory  *semaphore.Weighted
	topics  sync.Map // Of *topic, by name.
	// transaction is nil without a transactional.id.
	transaction *transaction

	mu      sync.Mutex
	outbox  outbox
	senders map[int32]*sender
	// starving counts the calls to Send that wait for memory. Nothing lingers meanwhile.
	starving int
	closed   bool
	reports  reports

	// accepting ends at the start of Close, and running once it has flushed.
	accepting, running         context.Context
	stopAccepting, stopRunning context.CancelFunc
	workers                    sync.WaitGroup
	closeOnce, repeatsWarning  sync.Once
}

// New connects to the cluster. By default it gives a silent one up within ten seconds. The context
// bounds only the connecting: the producer runs until Close. With a TransactionalID it also does what
// Kafka calls initTransactions, for up to MaxBlock.
func New(ctx context.Context, config Config) (*Producer, error) {
	log := config.route().Log()
	for _, unknown := range config.unknown { // First, since a misspelt name may be why the rest fails.
		log.Warn(advice.Explain(unknown))
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	if config.Partitioner == nil {
		config.Partitioner = Murmur2
	}
	cluster, err := route.Open(ctx, config.route())
	if err != nil {
		return nil, err
	}
	p := &Producer{
		config: config, log: log, cluster: cluster, memory: semaphore.NewWeighted(config.BufferMemory),
		senders: map[int32]*sender{}, reports: newReports(),
		outbox: outbox{limits: config.limits(), producerID: noProducerID},
	}
	switch {
	case config.TransactionalID != "":
		p.transaction = newTransaction(cluster, config)
		err = p.transaction.coordinator.renewEpoch(ctx)
	case config.Idempotent:
		p.outbox.producerID, err = p.requireProducerID(ctx)
	}
	if err != nil {
		cluster.Close()
		return nil, err
	}
	p.running, p.stopRunning = context.WithCancel(context.WithoutCancel(ctx))
	p.accepting, p.stopAccepting = context.WithCancel(p.running)
	p.workers.Go(p.supervise)
	if p.transaction != nil {
		p.workers.Go(p.addPartitions)
	}
	go p.runCallbacks()
	return p, nil
}

// Send buffers a copy of the record and returns. It waits, until ctx ends or for Config.MaxBlock,
// only when the buffer is full or the topic is new to it; a missing topic is created if the brokers
// allow that. Once Send has returned, ctx has no effect on the record.
//
// If Send returns nil, done is called exactly once; otherwise never. Callbacks run one at a time on
// a goroutine of the producer, each partition's in order. They should be quick, and must not call
// SendSync, Flush, Close or a transaction's methods. They may call Send, but no room is freed while that waits for some.
// If done is nil, a failure is returned by the next Flush or Close.
//
// With a TransactionalID it needs an open transaction, and any failure keeps that from being committed.
func (p *Producer) Send(ctx context.Context, record Record, done Callback) error {
	if err := p.buffer(ctx, &record, done); err != nil {
		return p.failTransaction(err)
	}
	return nil
}

func (p *Producer) buffer(ctx context.Context, record *Record, done Callback) error {
	size := wireSize(record)
	if err := p.check(record, size); err != nil {
		return err
	}
	to, partition, err := p.place(ctx, record)
	if err != nil {
		return err
	}
	memory := int64(size + recordMemory)
	if !p.memory.TryAcquire(memory) {
		if err := p.awaitMemory(ctx, memory); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.admit(); err != nil {
		p.memory.Release(memory)
		return err
	}
	now := time.Now()
	if record.Timestamp.IsZero() {
		record.Timestamp = now
	}
	if partition == AnyPartition {
		partition = to.spreader.pick(to.candidates, size)
	}
	p.reports.records++
	if q := to.queues[partition]; p.outbox.add(q, record, size, done, now) {
		p.reports.pending++
		if p.starving > 0 {
			p.outbox.hurry()
		}
		if p.outbox.awaitsCoordinator(q) {
			wait.Wake(p.transaction.newPartition)
		}
		p.wakeSender(q.leader)
	}
	return nil
}

// admit is called under the lock.
func (p *Producer) admit() error {
	switch {
	case p.closed:
		return ErrClosed
	case p.transaction != nil:
		return p.transaction.admit()
	}
	return nil
}

// SendSync is Send, and then a wait for the outcome, which includes Config.Linger. If ctx ends during
// that wait it returns ctx.Err(), and the record stays on its way.
func (p *Producer) SendSync(ctx context.Context, record Record) (Result, error) {
	var result Result
	outcome := make(chan error, 1)
	err := p.Send(ctx, record, func(r Result, err error) {
		result = r
		outcome <- err
	})
	if err != nil {
		return unsent(record.Topic), err
	}
	select {
	case err := <-outcome:
		return result, err
	case <-ctx.Done():
		return unsent(record.Topic), ctx.Err()
	}
}

func unsent(topic string) Result {
	return Result{Topic: topic, Partition: AnyPartition, Offset: NoOffset}
}

// Flush sends what is buffered without lingering, and waits until the callbacks of all records sent
// before the call have run. It reports the failures of records that were sent without a callback,
// each only once, or the failure of the open transaction. If ctx ends first it says so, and the records
// stay on their way.
func (p *Producer) Flush(ctx context.Context) error {
	return errors.Join(p.drain(ctx), p.takeUnreported())
}

// Close refuses new records, flushes until ctx ends, and fails what is left with ErrClosed. When it
// returns, every callback has run. Its error is as Flush's. Closing again does nothing.
// A transaction that is still open is aborted, and reported as ErrAborted unless it was empty.
func (p *Producer) Close(ctx context.Context) (err error) {
	p.closeOnce.Do(func() {
		p.mu.Lock()
		p.closed = true
		p.mu.Unlock()
		p.stopAccepting()
		if p.transaction != nil {
			err = p.endLastTransaction(ctx)
		} else {
			err = p.drain(ctx)
		}

		p.mu.Lock()
		p.outbox.failAll(errUndelivered)
		p.stopRunning() // Under the lock, so that no sender starts after the wait has begun.
		p.mu.Unlock()
		p.workers.Wait()
		p.cluster.Close()
		p.stopCallbacks()
		err = errors.Join(err, p.takeUnreported())
	})
	return err
}

var errUndelivered = fmt.Errorf("still undelivered, and %w", ErrClosed)

// The timestamps that a time.Time can give in nanoseconds.
var earliestTimestamp, latestTimestamp = time.Unix(0, 0), time.Unix(0, math.MaxInt64)

func (p *Producer) check(record *Record, size int) error {
	switch at := record.Timestamp; {
	case batchOverhead+size > p.config.MaxRequestSize:
		return fmt.Errorf("%w: it takes %d bytes, and max.request.size is %d", ErrTooLarge, batchOverhead+size, p.config.MaxRequestSize)
	case int64(size+recordMemory) > p.config.BufferMemory:
		return fmt.Errorf("%w: it takes %d bytes, and buffer.memory is %d", ErrTooLarge, size+recordMemory, p.config.BufferMemory)
	case !at.IsZero() && (at.Before(earliestTimestamp) || at.After(latestTimestamp)):
		return fmt.Errorf("timestamp %v is not between 1970 and 2262", at)
	}
	return nil
}

func (p *Producer) awaitMemory(ctx context.Context, bytes int64) error {
	p.mu.Lock()
	p.starving++
	if p.config.Linger > 0 {
		p.outbox.hurry()
		p.wakeAll()
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.starving--
	}()
	err := p.block(ctx, p.config.MaxBlock, func(ctx context.Context) error { return p.memory.Acquire(ctx, bytes) })
	if err != nil && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("%w: %w", ErrBufferFull, err)
	}
	return err
}

// block runs a wait of Send's, which ends with ctx, after the limit, or at Close.
func (p *Producer) block(ctx context.Context, limit time.Duration, await func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(p.accepting, cancel)()
	err := await(ctx)
	if err != nil && p.accepting.Err() != nil {
		return ErrClosed
	}
	return err
}
