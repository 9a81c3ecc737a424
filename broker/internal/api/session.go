package api

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/broker/internal/network"
)

var errShortHeader = errors.New("its request is too short to have a header")

// session checks each frame of one connection and passes it to its route.
type session struct {
	handler *Handler
	call    call
	route   route // of the frame last admitted
}

// NewSession begins serving a connection.
func (h *Handler) NewSession(conn *network.Conn) network.Session {
	s := &session{handler: h}
	s.call = call{
		ctx: conn.Context(), conn: conn, policy: h.Policies[conn.Listener()], acls: h.Authorizer,
		listener: conn.Listener(), clientHost: "/" + conn.Host().String(),
	}
	if !s.call.policy.NeedsLogin() {
		s.call.identify(conn.CertificateSubject())
	}
	return s
}

// Admit refuses, before its body is read, a request that this peer may not send.
func (s *session) Admit(head []byte) (network.Admission, error) {
	c := &s.call
	if c.bareTokens {
		return network.Admission{MaxBytes: loginRequest}, nil
	}
	if len(head) < 4 {
		return network.Admission{}, errShortHeader
	}
	c.key, c.version = kmsg.Key(binary.BigEndian.Uint16(head)), int16(binary.BigEndian.Uint16(head[2:]))
	route, served := routes[c.key]
	switch {
	case !served || route.needs == needs{}:
		return network.Admission{}, fmt.Errorf("it sent request %d (%s), which is not served", c.key, c.key.Name())
	case c.version < route.min || c.version > route.max && c.key != kmsg.ApiVersions:
		return network.Admission{}, fmt.Errorf("it sent %s v%d; v%d to v%d are served", c.key.Name(), c.version, route.min, route.max)
	case !c.loggedIn && !route.beforeLogin:
		return network.Admission{}, fmt.Errorf("it sent %s before logging in; listener %s needs SASL", c.key.Name(), c.listener)
	case route.needs.broker:
		if err := c.actAsBroker(); err != nil {
			return network.Admission{}, err
		}
	}
	s.route, c.needs = route, route.needs
	return network.Admission{MaxBytes: cmp.Or(route.size, ordinaryRequest), Pipelined: route.pipelined}, nil
}

// Serve handles the frame that was just admitted.
func (s *session) Serve(frame []byte) error {
	h, c := s.handler, &s.call
	if c.bareTokens {
		return c.bareToken(frame)
	}
	if h.Observe != nil {
		c.began = time.Now()
	}
	if err := c.readHeader(frame, c.version >= h.firstFlexible[c.key]); err != nil {
		return err
	}
	defer c.shed()
	if err := h.Config.Era.permit(c); err != nil {
		return err
	}
	c.unreserved = s.route.awaitsOthers || c.needs.broker
	if err := s.route.serve(h, c); err != nil {
		return err
	}
	if !s.route.pipelined {
		h.observe(c.key, c.began)
	}
	return c.hangUp
}

func (c *call) readHeader(frame []byte, flexible bool) error {
	r := kbin.Reader{Src: frame[4:]}
	c.correlationID = r.Int32()
	// The client id seldom changes, and comparing it allocates nothing.
	if id := r.Span(max(0, int(r.Int16()))); string(id) != c.clientID {
		c.clientID = string(id)
	}
	if c.flexible = flexible; flexible {
		skipTags(&r)
	}
	if !r.Ok() {
		return errShortHeader
	}
	c.body = r.Src
	return nil
}

// shed drops what would make an idle connection large.
func (c *call) shed() {
	const longestKeptClientID = 256
	if c.body = nil; len(c.clientID) > longestKeptClientID {
		c.clientID = ""
	}
}

func (h *Handler) observe(key kmsg.Key, began time.Time) {
	if h.Observe != nil {
		h.Observe(key, time.Since(began))
	}
}
