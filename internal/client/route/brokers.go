package route

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/internal/kafka"
)

// hedgeDelay is how long AskAny waits for one broker before it asks another as well.
const hedgeDelay = 250 * time.Millisecond

// Dial opens a connection that the caller owns and closes.
func (c *Cluster) Dial(ctx context.Context, broker Broker) (*Conn, error) {
	at, err := c.pool.endpoint(broker.Addr)
	if err != nil {
		return nil, err
	}
	return c.pool.dial(ctx, at, broker)
}

// OnBroker lends use a connection of its own. Like the other On methods, it tries once.
func (c *Cluster) OnBroker(ctx context.Context, broker Broker, use func(*Conn) error) error {
	err := c.pool.lend(ctx, broker, use)
	if errors.Is(err, wire.ErrConnection) && ctx.Err() == nil {
		c.Invalidate()
	}
	return err
}

// OnAnyBroker lends use a connection to some broker that can be reached.
func (c *Cluster) OnAnyBroker(ctx context.Context, use func(*Conn) error) error {
	broker, err := AskAny(ctx, c, func(_ context.Context, conn *Conn) (Broker, error) { return conn.Broker, nil })
	if err != nil {
		return err
	}
	return c.OnBroker(ctx, broker, use)
}

// OnLeader lends use a connection to a partition's leader.
func (c *Cluster) OnLeader(ctx context.Context, tp kafka.TopicPartition, use func(*Conn) error) error {
	leader, err := c.Leader(ctx, tp)
	if err != nil {
		return err
	}
	return c.OnBroker(ctx, leader, use)
}

// OnController lends use a connection to the controller.
func (c *Cluster) OnController(ctx context.Context, use func(*Conn) error) error {
	controller, err := c.Controller()
	if err != nil {
		return err
	}
	return c.OnBroker(ctx, controller, use)
}

// AskAny returns the first answer that any broker gives. A slow broker does not hold it up: the
// next is asked too, so ask must be safe to repeat and to run concurrently.
func AskAny[Answer any](ctx context.Context, c *Cluster, ask func(context.Context, *Conn) (Answer, error)) (Answer, error) {
	type outcome struct {
		answer Answer
		err    error
	}
	candidates := c.candidates()
	outcomes := make(chan outcome, len(candidates))
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	last := outcome{err: fmt.Errorf("no broker is alive: %w", kerr.LeaderNotAvailable)}
	for started, finished := 0, 0; finished < len(candidates); {
		var hedge <-chan time.Time
		if started < len(candidates) {
			broker := candidates[started]
			started++
			hedge = time.After(hedgeDelay)
			asking.Go(func() {
				var o outcome
				o.err = c.pool.lend(ctx, broker, func(conn *Conn) (err error) {
					o.answer, err = ask(ctx, conn)
					return err
				})
				outcomes <- o
			})
		}
		select {
		case <-hedge:
		case o := <-outcomes:
			if o.err == nil {
				return o.answer, nil
			}
			// A broker's own answer says more than another's silence.
			if finished++; finished == 1 || errors.Is(last.err, wire.ErrConnection) {
				last = o
			}
		}
	}
	return last.answer, last.err
}

// candidates lists the live brokers in random order, to spread the load, and then the bootstrap servers.
func (c *Cluster) candidates() []Broker {
	brokers := slices.Clone(c.table.snapshot().brokers)
	rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	for _, server := range c.table.bootstrap {
		if !slices.ContainsFunc(brokers, func(b Broker) bool { return b.Addr == server.Addr }) {
			brokers = append(brokers, server)
		}
	}
	return brokers
}
