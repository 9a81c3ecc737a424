// Package wire is a connection to one broker: TLS, SASL, version negotiation, and requests
// encoded by kmsg. Brokers use it among themselves, and clients' sarama connections run over it.
package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/security"
)

var (
	// ErrConnection marks a connection that could not be made or was lost. Another may succeed.
	// A request that was under way may or may not have been carried out.
	ErrConnection = errors.New("connection failed")
	// ErrRefused marks a peer that will not talk to us with these settings, however often we try.
	ErrRefused = errors.New("cannot connect")
)

// Conn carries one request at a time, except through Send. Only Close and Closed may be called
// concurrently. A failed or cancelled exchange closes it.
type Conn struct {
	addr             string
	tcp              net.Conn
	socket           net.Conn // tcp, or TLS over it.
	reader           *bufio.Reader
	formatter        *kmsg.RequestFormatter
	maxResponseBytes int32
	versions         Versions
	closed           atomic.Bool

	login *security.Login
	// renewAt is when to log in again, or zero if the broker lets a session last.
	renewAt time.Time

	correlationID int32
	out, in       []byte
}

// Versions returns what the broker serves.
func (c *Conn) Versions() Versions { return c.versions }

// Close ends the connection and any exchange on it.
func (c *Conn) Close() {
	c.closed.Store(true)
	c.tcp.Close() // Closing the TLS layer could wait for a stalled peer.
}

// Closed reports whether the connection can no longer be used.
func (c *Conn) Closed() bool { return c.closed.Load() }

// Socket returns the authenticated stream, for a codec other than kmsg. Use it inside Guard.
func (c *Conn) Socket() net.Conn { return c.socket }

// Guard runs an exchange on the socket, aborts it when ctx ends, and marks its failure as ErrConnection.
func (c *Conn) Guard(ctx context.Context, exchange func() error) error {
	if ctx.Err() != nil {
		c.Close()
		return failure(ctx, c.addr, nil)
	}
	stop := context.AfterFunc(ctx, c.Close)
	err := exchange()
	if !stop() || err != nil {
		c.Close()
	}
	if err != nil {
		return failure(ctx, c.addr, err)
	}
	return nil
}

// Request sends a request at the version that is set on it, and returns the response.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response := request.ResponseKind()
	err := c.RoundTrip(ctx, request, response)
	c.in = nil // The response owns the buffer now.
	if err != nil {
		return nil, err
	}
	return response, nil
}

// RoundTrip is Request for hot paths: the byte fields of the response are valid only until the next call.
func (c *Conn) RoundTrip(ctx context.Context, request kmsg.Request, response kmsg.Response) error {
	if err := c.RenewLogin(ctx); err != nil {
		return err
	}
	if err := c.encode(request); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return c.Guard(ctx, func() error {
		if _, err := c.socket.Write(c.out); err != nil || !isAnswered(request) {
			return err
		}
		return c.receive(c.correlationID, response)
	})
}

// Send writes a request, and returns a function that reads its response. Another goroutine may
// call those functions, in order, while more is sent. The byte fields of a response are valid only
// until the next is read. Close is what interrupts either half.
func (c *Conn) Send(request kmsg.Request) (receive func(kmsg.Response) error, err error) {
	if err := c.encode(request); err != nil {
		return nil, err
	}
	correlationID, version := c.correlationID, request.GetVersion()
	_, err = c.socket.Write(c.out)
	return func(response kmsg.Response) error {
		response.SetVersion(version)
		return c.failOn(c.receive(correlationID, response))
	}, c.failOn(err)
}

func (c *Conn) failOn(err error) error {
	if err == nil {
		return nil
	}
	c.Close()
	return failure(context.Background(), c.addr, err)
}

func isAnswered(request kmsg.Request) bool {
	produce, is := request.(*kmsg.ProduceRequest)
	return !is || produce.Acks != 0
}

// encode leaves the request's frame in c.out, under the next correlation id.
func (c *Conn) encode(request kmsg.Request) error {
	key, version := kmsg.Key(request.Key()), request.GetVersion()
	if span, listed := c.versions[key]; listed && (version < span.Least || version > span.Most) {
		return fmt.Errorf("broker %s does not serve %s v%d: %w", c.addr, key.Name(), version, kerr.UnsupportedVersion)
	}
	c.correlationID++
	c.out = c.formatter.AppendRequest(c.out[:0], request, c.correlationID)
	if c.out == nil {
		return fmt.Errorf("a field of the %s request is too long: %w", key.Name(), kerr.InvalidRequest)
	}
	return nil
}

func (c *Conn) send(request kmsg.Request) (correlationID int32, err error) {
	if err := c.encode(request); err != nil {
		return 0, err
	}
	_, err = c.socket.Write(c.out)
	return c.correlationID, err
}

func (c *Conn) receive(correlationID int32, response kmsg.Response) error {
	frame, err := c.readFrame()
	if err != nil {
		return err
	}
	return decode(frame, correlationID, response)
}

// readFrame returns the content of the next frame, which is valid until the next call.
func (c *Conn) readFrame() ([]byte, error) {
	prefix, err := c.reader.Peek(4)
	if err != nil {
		return nil, err
	}
	const tlsAlert, tlsMajorVersion = 0x15, 3
	size := int32(binary.BigEndian.Uint32(prefix))
	if size < 0 || size > c.maxResponseBytes {
		if prefix[0] == tlsAlert && prefix[1] == tlsMajorVersion {
			return nil, refusal(c.addr, errors.New("it expects TLS; set security.protocol"))
		}
		return nil, fmt.Errorf("it announced a response of %d bytes, and the limit is %d; is it a Kafka broker?", uint32(size), c.maxResponseBytes)
	}
	c.in = slices.Grow(c.in[:0], 4+int(size))[:4+size]
	if _, err := io.ReadFull(c.reader, c.in); err != nil {
		return nil, err
	}
	return c.in[4:], nil
}

func decode(frame []byte, correlationID int32, response kmsg.Response) error {
	header := kbin.Reader{Src: frame}
	answered := header.Int32()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&header)
	}
	if !header.Ok() || answered != correlationID {
		return fmt.Errorf("its response does not answer request %d", correlationID)
	}
	if err := response.ReadFrom(header.Src); err != nil {
		return fmt.Errorf("decode its %s response: %w", kmsg.NameForKey(response.Key()), err)
	}
	return nil
}

// errHungUp is how a broker answers a request that it does not know or that comes before a login.
var errHungUp = errors.New("it hung up")

func failure(ctx context.Context, addr string, err error) error {
	switch {
	case errors.Is(err, ErrRefused):
		return err
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case isTLSRefusal(err):
		return refusal(addr, err)
	case errs.IsAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE):
		err = errHungUp
	}
	return fmt.Errorf("broker %s: %w: %w", addr, ErrConnection, err)
}

func refusal(addr string, err error) error {
	return fmt.Errorf("%w to broker %s: %w", ErrRefused, addr, err)
}
