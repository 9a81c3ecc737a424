// Package fakebroker is a server that speaks Kafka's framing and answers as a test tells it to:
// by a script, or by passing requests on to a real broker.
package fakebroker

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/test/testenv"
)

// Call is one request.
type Call struct {
	Request  kmsg.Request
	ClientID string
	// Conn is the client's connection, for a handler that is to misbehave on it.
	Conn net.Conn
	// Done is closed when the test ends. A handler that blocks must watch it.
	Done <-chan struct{}

	frame    []byte
	upstream *net.Conn
}

// Handler answers a call. Nil hangs up. Each connection calls it on its own goroutine.
type Handler func(Call) kmsg.Response

// Ignore, as a Handler's answer, drops the request and leaves the connection open.
var Ignore kmsg.Response = new(kmsg.ApiVersionsResponse)

// Broker lasts as long as its test.
type Broker struct {
	Addr string
	Host string
	Port int32

	mu      sync.Mutex
	handler Handler
	seen    []kmsg.Request
}

// Start listens on a free loopback port.
func Start(t testing.TB, handler Handler) *Broker { return StartTLS(t, nil, handler) }

// StartTLS is Start behind TLS, unless config is nil.
func StartTLS(t testing.TB, config *tls.Config, handler Handler) *Broker {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	at := listener.Addr().(*net.TCPAddr)
	b := &Broker{Host: at.IP.String(), Port: int32(at.Port), handler: handler}
	b.Addr = net.JoinHostPort(b.Host, strconv.Itoa(at.Port))

	// Not t.Context, which ends before the clean-ups of clients and brokers that still need this.
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			client := conn
			if config != nil {
				client = tls.Server(conn, config)
			}
			serving.Go(func() { b.serve(ctx, client) })
		}
	})
	return b
}

// Handle replaces the handler.
func (b *Broker) Handle(handler Handler) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handler = handler
}

// Seen returns the requests of one type that have arrived so far.
func Seen[Request kmsg.Request](b *Broker) (requests []Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, seen := range b.seen {
		if request, is := seen.(Request); is {
			requests = append(requests, request)
		}
	}
	return requests
}

func (b *Broker) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var upstream net.Conn
	defer func() {
		if upstream != nil {
			upstream.Close()
		}
	}()
	for {
		call := Call{Conn: conn, Done: ctx.Done(), upstream: &upstream}
		correlationID, ok := call.read()
		if !ok {
			return
		}
		b.mu.Lock()
		b.seen = append(b.seen, call.Request)
		handler := b.handler
		b.mu.Unlock()
		response := handler(call)
		if response == nil {
			return
		}
		if call.unanswered() || response == Ignore {
			continue
		}
		if versions, is := response.(*kmsg.ApiVersionsResponse); !is || versions.ErrorCode == 0 {
			response.SetVersion(call.Request.GetVersion())
		}
		body := kbin.AppendInt32(nil, correlationID)
		if hasHeaderTags(response) {
			body = append(body, 0)
		}
		if WriteFrame(conn, response.AppendTo(body)) != nil {
			return
		}
	}
}

func (c *Call) read() (correlationID int32, ok bool) {
	var err error
	if c.frame, err = ReadFrame(c.Conn); err != nil {
		return 0, false
	}
	header := kbin.Reader{Src: c.frame}
	if c.Request = kmsg.RequestForKey(header.Int16()); c.Request == nil {
		return 0, false
	}
	c.Request.SetVersion(header.Int16())
	correlationID = header.Int32()
	if id := header.NullableString(); id != nil {
		c.ClientID = *id
	}
	if c.Request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	return correlationID, c.Request.ReadFrom(header.Src) == nil
}

func (c Call) unanswered() bool {
	produce, is := c.Request.(*kmsg.ProduceRequest)
	return is && produce.Acks == 0
}

// Forward passes the request to a real broker and returns its response, or nil if there is none.
func (c Call) Forward(addr string) kmsg.Response {
	if *c.upstream == nil {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return nil
		}
		*c.upstream = conn
	}
	response := c.Request.ResponseKind()
	if WriteFrame(*c.upstream, c.frame) != nil {
		return nil
	}
	if c.unanswered() {
		return response
	}
	frame, err := ReadFrame(*c.upstream)
	if err != nil {
		return nil
	}
	header := kbin.Reader{Src: frame}
	if header.Int32(); hasHeaderTags(response) {
		kmsg.SkipTags(&header)
	}
	if peek := header; response.Key() == kmsg.ApiVersions.Int16() && peek.Int16() != 0 {
		response.SetVersion(0) // A broker refuses too new an ApiVersions in the oldest format.
	}
	if response.ReadFrom(header.Src) != nil {
		return nil
	}
	return response
}

func hasHeaderTags(response kmsg.Response) bool {
	return response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()
}

// Versions is the ApiVersions response of a broker that serves each request from version 0 to the one given.
func Versions(most map[kmsg.Key]int16) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	for key, version := range most {
		response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: version})
	}
	return response
}

// ReadFrame reads a length and that many bytes.
func ReadFrame(from io.Reader) ([]byte, error) {
	const largest = 64 << 20 // A TLS greeting, read as a length, is more.
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > largest {
		return nil, io.ErrShortBuffer
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(from, frame)
	return frame, err
}

// WriteFrame writes a length and the bytes.
func WriteFrame(to io.Writer, frame []byte) error {
	_, err := to.Write(slices.Concat(kbin.AppendInt32(nil, int32(len(frame))), frame))
	return err
}
