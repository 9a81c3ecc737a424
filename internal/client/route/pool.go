package route

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gregor/gregor/internal/client/wire"
)

const (
	// maxConnsPerBroker bounds concurrent calls; further ones wait.
	maxConnsPerBroker = 32
	// MaxIdle is below the ten minutes after which brokers close an idle connection.
	MaxIdle = 5 * time.Minute
)

var errBrokerLeft = errors.New("it has left the cluster")

// pool lends each call a connection of its own. A sarama.Broker is locked for a whole round trip,
// so on a shared one a waiting fetch would hold up heartbeats and commits.
type pool struct {
	dialer         wire.Dialer
	requestTimeout time.Duration

	mu     sync.Mutex // Also guards each endpoint's idle.
	byAddr map[string]*endpoint
	closed bool
}

// endpoint is the connections to one address.
type endpoint struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	slots  chan struct{}
	idle   []*Conn
	// kafka09 remembers what the last dial found. A failed one clears it: the broker may be upgraded.
	kafka09 atomic.Bool
}

func newPool(dialer wire.Dialer, requestTimeout time.Duration) *pool {
	return &pool{dialer: dialer, requestTimeout: requestTimeout, byAddr: map[string]*endpoint{}}
}

func (p *pool) lend(ctx context.Context, broker Broker, use func(*Conn) error) error {
	at, err := p.endpoint(broker.Addr)
	if err != nil {
		return err
	}
	select {
	case at.slots <- struct{}{}:
		defer func() { <-at.slots }()
	case <-ctx.Done():
		return fmt.Errorf("wait for a connection to broker %s: %w", broker.Addr, ctx.Err())
	}
	conn := p.takeIdle(at)
	if conn == nil {
		if conn, err = p.dial(ctx, at, broker); err != nil {
			return err
		}
	}
	conn.Broker = broker
	stop := context.AfterFunc(at.ctx, conn.Abort)
	err = use(conn)
	stop()
	if errors.Is(err, wire.ErrConnection) && ctx.Err() == nil {
		p.closeIdle(at) // They are most likely dead too.
	}
	p.giveBack(at, conn)
	return err
}

func (p *pool) dial(ctx context.Context, at *endpoint, broker Broker) (*Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(at.ctx, func() { cancel(context.Cause(at.ctx)) })()
	dialer := p.dialer
	dialer.Kafka09 = at.kafka09.Load()
	conn, err := Dial(ctx, dialer, broker, p.requestTimeout)
	if ctx.Err() == nil {
		at.kafka09.Store(err == nil && conn.wire.Versions().IsKafka09())
	}
	return conn, err
}

func (p *pool) endpoint(addr string) (*endpoint, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrClosed
	}
	at := p.byAddr[addr]
	if at == nil {
		at = &endpoint{slots: make(chan struct{}, maxConnsPerBroker)}
		at.ctx, at.cancel = context.WithCancelCause(context.Background())
		p.byAddr[addr] = at
	}
	return at, nil
}

func (p *pool) takeIdle(at *endpoint) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for last := len(at.idle) - 1; last >= 0; last-- {
		conn := at.idle[last]
		at.idle = at.idle[:last]
		if time.Since(conn.idleSince) < MaxIdle {
			return conn
		}
		conn.Close()
	}
	return nil
}

func (p *pool) giveBack(at *endpoint, conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn.Broken() || at.ctx.Err() != nil {
		conn.Close()
		return
	}
	conn.idleSince = time.Now()
	at.idle = append(at.idle, conn)
}

func (p *pool) closeIdle(at *endpoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at.closeIdle()
}

func (e *endpoint) closeIdle() {
	for _, conn := range e.idle {
		conn.Close()
	}
	e.idle = nil
}

// abort fails every call to an address. Later calls dial it afresh.
func (p *pool) abort(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := p.byAddr[addr]; at != nil {
		at.cancel(errBrokerLeft)
		at.closeIdle()
		delete(p.byAddr, addr)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, at := range p.byAddr {
		at.cancel(ErrClosed)
		at.closeIdle()
	}
	p.byAddr, p.closed = nil, true
}
