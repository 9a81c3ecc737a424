package coordinator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
)

const (
	// lanes is how many connections a courier keeps to one broker, so that a slow partition does not hold up all others.
	lanes = 4
	// requestPartitions is where a courier stops adding to a request.
	requestPartitions = 1000
)

// Outcomes has an entry for each partition that was asked about: nil, or why it failed.
type Outcomes map[kafka.TopicPartition]error

// sameOutcome gives all the partitions one outcome.
func sameOutcome(partitions []kafka.TopicPartition, err error) Outcomes {
	outcomes := make(Outcomes, len(partitions))
	for _, tp := range partitions {
		outcomes[tp] = err
	}
	return outcomes
}

var errUnanswered = errors.New("the response leaves the partition out")

// question is what a courier carries.
type question interface{ partitions() []kafka.TopicPartition }

// exchangeFunc asks all the questions in one request, and fills in the outcomes of each.
type exchangeFunc[Q question] func(ctx context.Context, conn *wire.Conn, questions []Q, outcomes []Outcomes) error

// courier carries one kind of question to other brokers over connections that it keeps. Questions that
// are waiting for the same broker share a request.
type courier[Q question] struct {
	deps     TransactionDeps
	exchange exchangeFunc[Q]
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu sync.Mutex
	// queues has no buffers: those who wait to send are the queue.
	queues map[int32]chan errand[Q]
}

type errand[Q question] struct {
	question Q
	answer   chan<- Outcomes
}

func newCourier[Q question](deps TransactionDeps, exchange exchangeFunc[Q]) *courier[Q] {
	c := &courier[Q]{deps: deps, exchange: exchange, queues: map[int32]chan errand[Q]{}}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *courier[Q]) close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}

// ask returns a broker's answer. Without one, each partition has the reason. A broker that has
// lost its registration may be frozen, and is not waited for.
func (c *courier[Q]) ask(ctx context.Context, broker int32, question Q) Outcomes {
	queue, answer := c.queueTo(broker), make(chan Outcomes, 1)
	for {
		view := c.deps.Metadata.View()
		if _, live := view.Broker(broker); !live {
			return sameOutcome(question.partitions(), kerr.BrokerNotAvailable)
		}
		select {
		case queue <- errand[Q]{question, answer}:
			queue = nil
		case outcomes := <-answer:
			return outcomes
		case <-view.Superseded():
		case <-ctx.Done():
			return sameOutcome(question.partitions(), ctx.Err())
		case <-c.ctx.Done():
			return sameOutcome(question.partitions(), kerr.BrokerNotAvailable)
		}
	}
}

func (c *courier[Q]) queueTo(broker int32) chan<- errand[Q] {
	c.mu.Lock()
	defer c.mu.Unlock()
	queue, exists := c.queues[broker]
	if !exists && c.ctx.Err() == nil {
		queue = make(chan errand[Q])
		c.queues[broker] = queue
		for range lanes {
			l := &lane[Q]{courier: c, broker: broker}
			c.running.Go(func() { l.run(queue) })
		}
	}
	return queue
}

// lane is one connection, made when it is needed.
type lane[Q question] struct {
	*courier[Q]
	broker int32
	conn   *wire.Conn
}

func (l *lane[Q]) run(queue <-chan errand[Q]) {
	defer l.hangUp()
	for {
		select {
		case first := <-queue:
			l.carry(gather(first, queue))
		case <-l.ctx.Done():
			return
		}
	}
}

func gather[Q question](first errand[Q], queue <-chan errand[Q]) []errand[Q] {
	errands := []errand[Q]{first}
	for size := len(first.question.partitions()); size < requestPartitions; {
		select {
		case next := <-queue:
			errands = append(errands, next)
			size += len(next.question.partitions())
		default:
			return errands
		}
	}
	return errands
}

func (l *lane[Q]) carry(errands []errand[Q]) {
	questions, outcomes := make([]Q, len(errands)), make([]Outcomes, len(errands))
	for i, e := range errands {
		questions[i], outcomes[i] = e.question, sameOutcome(e.question.partitions(), errUnanswered)
	}
	// The other broker answers within replicationPatience, if it is there.
	ctx, cancel := context.WithTimeout(l.ctx, 2*replicationPatience)
	defer cancel()
	wasConnected := l.conn != nil
	err := l.request(ctx, questions, outcomes)
	if wasConnected && errors.Is(err, wire.ErrConnection) { // It may have been closed while idle.
		err = l.request(ctx, questions, outcomes)
	}
	for i, e := range errands {
		if err != nil {
			outcomes[i] = sameOutcome(e.question.partitions(), fmt.Errorf("broker %d: %w", l.broker, err))
		}
		e.answer <- outcomes[i]
	}
}

func (l *lane[Q]) request(ctx context.Context, questions []Q, outcomes []Outcomes) error {
	if l.conn == nil {
		at, err := l.deps.Metadata.View().Endpoint(l.broker, l.deps.Listener)
		if err != nil {
			return err
		}
		if l.conn, err = l.deps.Dialer.Dial(ctx, net.JoinHostPort(at.Host, strconv.Itoa(int(at.Port)))); err != nil {
			return err
		}
	}
	err := l.exchange(ctx, l.conn, questions, outcomes)
	if err != nil {
		l.hangUp()
	}
	return err
}

func (l *lane[Q]) hangUp() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}
