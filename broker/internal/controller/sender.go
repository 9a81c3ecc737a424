package controller

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/control"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/wire"
	"github.com/gregor/gregor/zkmeta"
)

const (
	// complainAfter spares the log the moments in which a broker has registered but does not yet know it.
	complainAfter = 2 * time.Second
)

// sender delivers messages to one run of one broker, so that a slow broker holds up no other.
type sender struct {
	brokerConn
	outbox chan control.Message // has room, since the machine gives one message at a time
	stop   context.CancelFunc
}

type answer struct {
	broker  int32
	message control.Message
	results []control.Result
}

// dispatch keeps one sender for each live broker, and hands each its next message.
func (t *term) dispatch(ctx context.Context) {
	for id, s := range t.senders {
		if b := t.machine.brokers[id]; b == nil || b.Epoch != s.broker.Epoch {
			s.stop()
			delete(t.senders, id)
		}
	}
	for id, b := range t.machine.brokers {
		if t.senders[id] == nil {
			ctx, stop := context.WithCancel(ctx)
			s := &sender{brokerConn: brokerConn{Options: t.Options, broker: b.Broker}, outbox: make(chan control.Message, 1), stop: stop}
			t.senders[id] = s
			t.sending.Go(func() { s.run(ctx, t.answers) })
		}
		if message := t.machine.Next(id); message != nil {
			t.senders[id].outbox <- message
		}
	}
}

func (s *sender) run(ctx context.Context, answers chan<- answer) {
	defer s.close()
	for {
		select {
		case message := <-s.outbox:
			results, err := s.deliver(ctx, message)
			if err != nil {
				return
			}
			select {
			case answers <- answer{s.broker.ID, message, results}:
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return
		}
	}
}

// deliver tries until the broker accepts the message. It fails only when ctx ends.
func (s *sender) deliver(ctx context.Context, message control.Message) ([]control.Result, error) {
	request := message.Request()
	complainAt := time.Now().Add(complainAfter)
	backoff := wait.Backoff{First: 2 * time.Millisecond, Longest: 250 * time.Millisecond}
	for try := 1; ; try++ {
		response, err := s.request(ctx, request)
		if err == nil {
			var results []control.Result
			if results, err = message.Results(response); err == nil {
				return results, nil
			}
		}
		if now := time.Now(); now.After(complainAt) && ctx.Err() == nil {
			s.Log.Warnf("Broker %d has not taken the controller's %s, which is being retried: %v", s.broker.ID, kmsg.NameForKey(request.Key()), err)
			complainAt = now.Add(s.RequestTimeout)
		}
		if !wait.Sleep(ctx, backoff.After(try)) {
			return nil, ctx.Err()
		}
	}
}

// brokerConn is a connection to a broker that is made when needed, and dropped after an error.
type brokerConn struct {
	Options
	broker zkmeta.Broker
	conn   *wire.Conn
}

func (c *brokerConn) request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.RequestTimeout)
	defer cancel()
	if c.conn == nil {
		listener, err := c.broker.Listener(c.Listener)
		if err != nil {
			return nil, err
		}
		if c.conn, err = c.Dialer.Dial(ctx, listener.Addr()); err != nil {
			return nil, err
		}
	}
	response, err := c.conn.Request(ctx, request)
	if err != nil {
		c.close()
	}
	return response, err
}

func (c *brokerConn) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
