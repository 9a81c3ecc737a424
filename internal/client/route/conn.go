package route

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/Shopify/sarama"
	"github.com/rcrowley/go-metrics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/client/wire"
)

// Conn is a sarama connection to one broker, for one user at a time. The socket is wire's, which
// adds what sarama lacks: negotiated versions and cancellation.
type Conn struct {
	Broker Broker

	wire           *wire.Conn
	sarama         *sarama.Broker
	requestTimeout time.Duration
	idleSince      time.Time
	throttle       throttle
	pipeline       *pipeline // Nil until the first Produce.
}

// Dial opens a connection that the caller owns and closes. It is for those who have no Cluster.
func Dial(ctx context.Context, dialer wire.Dialer, broker Broker, requestTimeout time.Duration) (*Conn, error) {
	socket, err := dialer.Dial(ctx, broker.Addr)
	if err != nil {
		return nil, err
	}
	config := sarama.NewConfig()
	config.ClientID = dialer.ClientID
	config.Version = sarama.MaxVersion // Each request is given its own, negotiated version.
	config.ApiVersionsRequest = false
	config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, dialled{socket.Socket()}
	config.MetricRegistry = noMetrics{config.MetricRegistry}

	conn := &Conn{Broker: broker, wire: socket, sarama: sarama.NewBroker(broker.Addr), requestTimeout: requestTimeout}
	if err = conn.sarama.Open(config); err == nil {
		_, err = conn.sarama.Connected() // Waits for Open to finish.
	}
	if err != nil {
		socket.Close()
		return nil, fmt.Errorf("broker %s: %w", broker.Addr, err)
	}
	return conn, nil
}

// Abort makes the calls under way fail. It may be called from any goroutine, and does not block.
func (c *Conn) Abort() { c.wire.Close() }

// Broken reports whether the connection has failed or was aborted.
func (c *Conn) Broken() bool { return c.wire.Closed() }

// Close ends a connection that came from Dial, and waits for the callbacks of Produce.
func (c *Conn) Close() {
	c.Abort()
	if c.pipeline != nil {
		c.pipeline.close()
	}
	_ = c.sarama.Close() // It only stops sarama's goroutine; the socket is closed already.
}

// Version returns the highest version from least to most that the broker serves.
func (c *Conn) Version(key kmsg.Key, least, most int16) (int16, error) {
	return c.wire.Versions().Pick(key, least, most)
}

// Request sends what sarama cannot encode, at the version that is set on it. It ends with ctx, or
// when the request timeout has passed on top of any wait that the request asks for.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	var wait time.Duration
	switch request := request.(type) {
	case *kmsg.FetchRequest:
		wait = millis(request.MaxWaitMillis)
	case *kmsg.JoinGroupRequest:
		wait = millis(max(request.SessionTimeoutMillis, request.RebalanceTimeoutMillis))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, extend(c.timeout(), wait), errNoAnswer)
	defer cancel()
	response, err := c.wire.Request(ctx, request)
	if err == nil {
		c.throttle.note(response)
	}
	return response, err
}

// timeout is how long a request that is sent now may take.
func (c *Conn) timeout() time.Duration { return extend(c.requestTimeout, c.Throttled()) }

// LoginDue reports whether RenewLogin has work to do. Only Produce leaves that call to its user.
func (c *Conn) LoginDue() bool { return c.wire.LoginDue() }

// RenewLogin logs in again if the session is near its end. No answer may be outstanding.
func (c *Conn) RenewLogin(ctx context.Context) error {
	if !c.LoginDue() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout(), errNoAnswer)
	defer cancel()
	return c.wire.RenewLogin(ctx)
}

// Ask is Request at the highest version, up to newest, that the broker serves.
func Ask[Response kmsg.Response](ctx context.Context, conn *Conn, request kmsg.Request, newest int16) (response Response, err error) {
	version, err := conn.Version(kmsg.Key(request.Key()), 0, newest)
	if err != nil {
		return response, err
	}
	request.SetVersion(version)
	answer, err := conn.Request(ctx, request)
	if err != nil {
		return response, err
	}
	return answer.(Response), nil
}

// call makes one of sarama.Broker's calls, as in call(ctx, conn, (*sarama.Broker).GetMetadata, request).
// It ends with ctx, or after the request timeout.
func call[Request, Response any](ctx context.Context, conn *Conn, method func(*sarama.Broker, *Request) (*Response, error), request *Request) (*Response, error) {
	if err := conn.RenewLogin(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, conn.timeout(), errNoAnswer)
	defer cancel()
	var response *Response
	var callErr error
	err := conn.wire.Guard(ctx, func() error {
		response, callErr = recovering(func() (*Response, error) { return method(conn.sarama, request) })
		return callErr
	})
	return response, conn.classify(callErr, err)
}

// classify keeps a failure of the codec, which would only repeat, from passing for a lost connection.
func (c *Conn) classify(cause, guarded error) error {
	if errors.As(cause, new(sarama.PacketEncodingError)) || errors.As(cause, new(sarama.PacketDecodingError)) || errors.Is(cause, sarama.ErrInsufficientData) {
		return fmt.Errorf("broker %s: %w", c.Broker.Addr, cause)
	}
	return guarded
}

// recovering contains sarama's decoders, some of which panic on a negative length.
func recovering[Response any](decode func() (*Response, error)) (response *Response, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			response, err = nil, sarama.PacketDecodingError{Info: fmt.Sprint(cause)}
		}
	}()
	return decode()
}

// extend adds to a timeout that may be too long to add to.
func extend(timeout, by time.Duration) time.Duration { return max(timeout, timeout+by) }

var errNoAnswer = errors.New("no answer within request.timeout.ms")

func millis(count int32) time.Duration { return time.Duration(count) * time.Millisecond }

// dialled hands sarama a socket that is already open, and keeps sarama's fixed timeouts off it.
type dialled struct{ net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d, nil }
func (dialled) SetReadDeadline(time.Time) error         { return nil }
func (dialled) SetWriteDeadline(time.Time) error        { return nil }
func (dialled) Close() error                            { return nil }

// noMetrics turns off sarama's metrics, which cost time on every request and start a goroutine
// that never ends, without touching the global switch that the application may be using.
type noMetrics struct{ metrics.Registry }

func (r noMetrics) GetOrRegister(name string, constructor any) any {
	switch constructor.(type) {
	case func() metrics.Meter:
		return metrics.NilMeter{}
	case func() metrics.Histogram:
		return metrics.NilHistogram{}
	}
	return r.Registry.GetOrRegister(name, constructor)
}
