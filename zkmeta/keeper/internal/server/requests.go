package server

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
	"github.com/gregor/gregor/zkmeta/keeper/internal/tree"
)

// Identities travel with every write, so they are kept few and small.
const (
	maxIdentities      = 16
	maxCredentialBytes = 1 << 10
)

var errOverLimit = errors.New("over a limit")

// pending is a request that waits for the log, or for a write ahead of it that does.
type pending struct {
	request protocol.Request
	caller  tree.Caller
	weight  int64
}

// readRequests returns nil after a request whose response ends the connection.
func (s *Server) readRequests(c *connection, reader io.Reader) error {
	for {
		packet, err := protocol.ReadPacket(reader, maxPacketBytes)
		if err != nil {
			return err
		}
		request, err := protocol.ParseRequest(packet)
		if err != nil {
			return err
		}
		kind := tree.Submit
		if request.IsExtended() {
			kind = tree.SubmitExtended
			request = s.unlessVotersAreOld(c, request)
		}
		p := pending{request: request, caller: c.caller, weight: int64(len(packet) + requestOverhead)}
		if err := errors.Join(s.hear(c), c.window.Acquire(c.ctx, p.weight)); err != nil {
			return err
		}
		isLast, err := s.accept(c, p)
		if err == nil && request.Op.IsLogged() {
			_, err = s.proposals.add(c.ctx, tree.Command{Kind: kind, Caller: c.caller, Connection: c.id, Payload: packet})
		}
		if err != nil || isLast {
			return err
		}
	}
}

// accept answers a request now or puts it in line.
func (s *Server) accept(c *connection, p pending) (isLast bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return false, err
	}
	switch op := p.request.Op; {
	case op == protocol.OpPing: // Clients match pings and auths by type, so these need not wait in line.
		s.respond(c, p, protocol.Result{Op: op})
	case op == protocol.OpAuth:
		code, err := c.authenticate(p.request)
		if err != nil {
			return false, err
		}
		s.respond(c, p, protocol.Result{Op: op, Code: code})
		return code != protocol.OK, nil
	case op.IsLogged():
		// The log has the body.
		c.pending = append(c.pending, pending{request: protocol.Request{Xid: p.request.Xid, Op: op}, weight: p.weight})
	case len(c.pending) > 0:
		c.pending = append(c.pending, p)
	default:
		s.answerRead(c, p)
	}
	return p.request.Op == protocol.OpCloseSession, nil
}

// authenticate cannot tell a wrong password: that is just an identity that no ACL names.
func (c *connection) authenticate(r protocol.Request) (protocol.Code, error) {
	if r.Scheme == tree.SchemeIP {
		return protocol.OK, nil
	}
	if r.Scheme != tree.SchemeDigest {
		return protocol.AuthFailed, nil
	}
	if identity := tree.Digest(r.Data); !slices.Contains(c.caller.Identities, identity) {
		if len(c.caller.Identities) >= maxIdentities || len(r.Data) > maxCredentialBytes {
			return 0, fmt.Errorf("%w: %d credentials of %d bytes each", errOverLimit, maxIdentities, maxCredentialBytes)
		}
		c.caller.Identities = append(slices.Clip(c.caller.Identities), identity)
	}
	return protocol.OK, nil
}

// answerWrite answers the oldest write, and then the reads that waited for it.
func (s *Server) answerWrite(c *connection, result protocol.Result) {
	s.respond(c, c.nextPending(), result)
	for len(c.pending) > 0 && !c.pending[0].request.Op.IsLogged() {
		s.answerRead(c, c.nextPending())
	}
}

func (c *connection) nextPending() pending {
	p := c.pending[0]
	c.pending[0], c.pending = pending{}, c.pending[1:]
	return p
}

func (s *Server) answerRead(c *connection, p pending) {
	r := p.request
	result := protocol.Result{Op: r.Op}
	switch r.Op {
	case protocol.OpSetWatches, protocol.OpSetWatches2:
		s.watches.restore(c, s.tree, *r.Watches)
	case protocol.OpAddWatch:
		result.Code = s.watches.addLasting(c, r)
	case protocol.OpCheckWatches, protocol.OpRemoveWatches:
		result.Code = s.watches.checkOrRemove(c, r)
	default:
		result = s.tree.Read(p.caller, r)
		s.watches.addAfterRead(c, r, result.Code)
	}
	if c.watchBytes > maxWatchBytes {
		s.config.Logger.Warnf("Hung up on %s: its watches take over %d bytes", c.socket.RemoteAddr(), maxWatchBytes)
		s.drop(c)
		c.pending = nil
		return
	}
	s.respond(c, p, result)
}

func (s *Server) respond(c *connection, p pending, result protocol.Result) {
	c.send(output{
		message: protocol.Response{Xid: p.request.Xid, Zxid: s.tree.Zxid(), Result: result},
		weight:  p.weight,
		isLast:  p.request.Op == protocol.OpCloseSession || result.Code == protocol.AuthFailed,
	})
}
