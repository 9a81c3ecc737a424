package trace

import (
	"net"
	"slices"
	"time"
)

// maxPending bounds the requests of one connection that await an answer.
const maxPending = 4096

// conversation is what both decoders know of a connection: who is at its ends, and what is unanswered.
type conversation struct {
	recorder *Recorder
	protocol Protocol
	opened   time.Time
	server   Party
	caller
	pending []call
}

// call is a request that awaits its answer.
type call struct {
	Exchange
	// id is the correlation id or xid. kind is the API key or the op, which with version decides how to read the answer.
	id, kind int32
	version  int16
}

func (r *Recorder) converse(protocol Protocol, peer net.Conn, server Party) *conversation {
	c := &conversation{recorder: r, protocol: protocol, opened: time.Now(), server: server}
	c.caller = caller{recorder: r, peer: peer}
	return c
}

func (c *conversation) begin(name string) Exchange {
	return Exchange{Time: time.Now(), Protocol: c.protocol, Name: name}
}

func (c *conversation) record(e Exchange) {
	e.Client = c.clientID
	if e.Name == WatchEvent {
		c.recorder.record(e, c.server, c.party())
	} else {
		c.recorder.record(e, c.party(), c.server)
	}
}

func (c *conversation) await(request call) {
	if len(c.pending) == maxPending {
		oldest := c.pending[0].Exchange
		oldest.Outcome = "not followed: too many requests are in flight"
		c.record(oldest)
		c.pending = c.pending[1:]
	}
	c.pending = append(c.pending, request)
}

// answer finds the request that an answer is for.
func (c *conversation) answer(id int32) (request call, found bool) {
	i := slices.IndexFunc(c.pending, func(request call) bool { return request.id == id })
	if i < 0 {
		return call{}, false
	}
	request = c.pending[i]
	c.pending = slices.Delete(c.pending, i, i+1)
	request.Answered = time.Now()
	return request, true
}

// giveUp records that the rest of the connection will pass undecoded. It returns false, for a decoder to return.
func (c *conversation) giveUp(reason string) bool {
	for _, request := range c.pending {
		request.Outcome = "not followed"
		c.record(request.Exchange)
	}
	c.pending = nil
	e := c.begin(Undecoded)
	e.Summary = reason
	c.record(e)
	return false
}

func (c *conversation) refused(again bool) {
	e := c.begin(Dial)
	e.Time, e.Error, e.Outcome, e.Routine = c.opened, Refused, Refused, again
	c.sought = c.sought || again // Retries come fast, and a search of /proc for each would cost too much.
	c.record(e)
}

func (c *conversation) end() {
	for _, request := range c.pending {
		request.Error, request.Outcome = NoAnswer, NoAnswer+": the connection closed"
		c.record(request.Exchange)
	}
}
