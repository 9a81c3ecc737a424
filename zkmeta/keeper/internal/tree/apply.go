package tree

import (
	"crypto/subtle"
	"slices"

	"github.com/gregor/gregor/zkmeta/keeper/internal/protocol"
)

// Outcome is what a command did.
type Outcome struct {
	// Refused is set if the session is gone, has moved to another connection, or has another password.
	Refused bool
	// Displaced is the connection that lost the session, or 0.
	Displaced int64
	Result    protocol.Result
	Events    []Event
}

// Event is a change to a node.
type Event struct {
	protocol.Event
	acl []protocol.ACL
}

// VisibleTo tells whether the caller may read the node, and so hear of its change.
func (e Event) VisibleTo(caller Caller) bool { return caller.may(protocol.PermRead, e.acl) }

// Apply runs the entry's commands, unless it has run them before. It calls observe after each,
// while the tree is as that command left it.
func (t *Tree) Apply(entry Entry, observe func(Command, Outcome)) {
	if !t.admit(entry.Origin) {
		return
	}
	for _, command := range entry.Commands {
		c := change{Tree: t, caller: command.Caller, timeMillis: entry.TimeMillis, mayExtend: command.Kind == SubmitExtended}
		outcome := c.run(command)
		outcome.Events = c.events
		observe(command, outcome)
	}
}

// HasApplied tells whether the entry from that origin has been applied.
func (t *Tree) HasApplied(origin Origin) bool {
	return slices.ContainsFunc(t.origins, func(last Origin) bool {
		return last.Proposer == origin.Proposer && last.Sequence >= origin.Sequence
	})
}

// admit records an origin and tells whether it is new. A proposer has one entry under way at a time.
func (t *Tree) admit(origin Origin) bool {
	const proposersRemembered = 256
	if origin == (Origin{}) {
		return true
	}
	if t.HasApplied(origin) {
		return false
	}
	t.origins = slices.DeleteFunc(t.origins, func(last Origin) bool { return last.Proposer == origin.Proposer })
	t.origins = append(t.origins, origin)
	t.origins = t.origins[max(0, len(t.origins)-proposersRemembered):]
	return true
}

func (c *change) run(command Command) Outcome {
	s := c.sessions[command.Session]
	switch {
	case command.Kind == Reap:
		c.reap(string(command.Payload))
		return Outcome{}
	case command.Kind == Open && s == nil && command.Session != 0:
		c.zxid++
		c.sessions[command.Session] = &session{
			password: command.Payload, timeout: command.Timeout,
			connection: command.Connection, ephemerals: map[string]struct{}{},
		}
		return Outcome{}
	case s == nil:
		return Outcome{Refused: true}
	case command.Kind == Resume && subtle.ConstantTimeCompare(s.password, command.Payload) == 1:
		displaced := s.connection
		s.connection, s.timeout = command.Connection, command.Timeout
		return Outcome{Displaced: displaced}
	case command.IsRequest() && s.connection == command.Connection:
		return Outcome{Result: c.submit(command.Payload)}
	case command.Kind == Expire:
		c.endSession()
		return Outcome{Displaced: s.connection}
	default:
		return Outcome{Refused: true}
	}
}

func (c *change) submit(packet []byte) protocol.Result {
	r, err := protocol.ParseRequest(packet)
	switch {
	case err != nil:
		return failure(protocol.BadArguments)
	case r.Op == protocol.OpSync:
		return protocol.Result{Op: r.Op, Path: r.Path}
	case r.Op == protocol.OpCloseSession:
		c.endSession()
		return protocol.Result{Op: r.Op}
	default:
		c.zxid++ // As in ZooKeeper, a write that fails uses up a zxid too.
		return c.write(r)
	}
}

func (c *change) endSession() {
	c.zxid++
	for _, path := range c.Ephemerals(c.caller.Session) {
		c.remove(path)
	}
	delete(c.sessions, c.caller.Session)
}
