package api

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/auth"
	"github.com/gregor/gregor/broker/internal/authorizer"
	"github.com/gregor/gregor/broker/internal/network"
)

// call is a request and the connection that it came on. It is reused for the next request.
type call struct {
	// ctx ends when the connection is closed.
	ctx        context.Context
	conn       *network.Conn
	listener   string
	policy     *auth.Policy
	acls       *authorizer.Authorizer // nil without one
	clientHost string                 // as Kafka prints it: "/127.0.0.1"

	key           kmsg.Key
	version       int16
	needs         needs
	flexible      bool
	correlationID int32
	clientID      string
	body          []byte
	began         time.Time // set only if requests are observed
	unreserved    bool      // decoding it need not wait for memory

	login      auth.Login // not nil between SaslHandshake and success
	bareTokens bool       // frames are SASL messages, with no header
	loggedIn   bool
	principal  string
	client     authorizer.Client // set only with an authorizer
	// hangUp, if a handler sets it, closes the connection after the response.
	hangUp error
}

// newReply starts the response with its header.
func (c *call) newReply() *network.Reply {
	reply := c.conn.NewReply()
	reply.Bytes = kbin.AppendInt32(reply.Bytes, c.correlationID)
	// ApiVersions' header never has tags, so that a client can read it before it knows any versions.
	if c.flexible && c.key != kmsg.ApiVersions {
		reply.Bytes = append(reply.Bytes, noTags)
	}
	return reply
}

func (c *call) respond(response kmsg.Response) {
	reply := c.newReply()
	if reply.Bytes = response.AppendTo(reply.Bytes); reply.Bytes == nil {
		reply.Abort(fmt.Errorf("a field of the %s response is too long to encode", c.key.Name()))
		return
	}
	reply.Send()
}

func (c *call) malformed() error {
	return fmt.Errorf("its %s v%d is malformed", c.key.Name(), c.version)
}

// request is a pointer to one of kmsg's request structs.
type request[T any] interface {
	*T
	kmsg.Request
	Default()
}

// typed makes a route from a handler that takes and returns kmsg's types. The handler runs on the
// connection's goroutine and may wait. The request's byte fields are valid only until it returns.
func typed[T any, Request request[T], Response kmsg.Response](handle func(*Handler, *call, Request) Response) func(*Handler, *call) error {
	return func(h *Handler, c *call) error {
		const decodedPerByte = 24
		if !c.unreserved && c.loggedIn {
			if err := c.conn.Reserve(len(c.body) * decodedPerByte); err != nil {
				return err
			}
		}
		req := Request(new(T))
		req.Default()
		req.SetVersion(c.version)
		if req.ReadFrom(c.body) != nil {
			return c.malformed()
		}
		response := handle(h, c, req)
		response.SetVersion(c.version)
		c.respond(response)
		return nil
	}
}

// How long requests may take that bring no timeout of their own. Clients give up after 30 s.
const (
	// zooKeeperPatience is for a request that the client will simply send again.
	zooKeeperPatience = 5 * time.Second
	// patience is for one whose answer matters: it changes something, or names many groups.
	patience = 25 * time.Second
)

// within bounds the call by a timeout.
func (c *call) within(timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(c.ctx, timeout)
}

func millis(count int32) time.Duration { return time.Duration(count) * time.Millisecond }
