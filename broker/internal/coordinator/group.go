package coordinator

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// group is one group's state machine. It does no I/O and reads no clock: requests and the time
// come in through its methods, answers leave through the reply functions it is given, and
// what to store or log collects in out. It is not safe for concurrent use.
type group struct {
	id     string
	config *Config
	// newSuffix makes member ids unique.
	newSuffix func() string

	state State
	// stateTime is when the state was entered.
	stateTime    time.Time
	generation   int32
	protocolType string
	// protocol is that of the current generation, and empty in an empty group.
	protocol string
	// leader is empty, or the id of a member.
	leader string

	// members is in order of arrival, which makes every decision repeatable. byID indexes it.
	members []*member
	byID    map[string]*member
	// invited holds ids that were handed out and not yet used, with the time each lapses.
	invited map[string]time.Time

	// phaseEnd is when members that have not joined, or then not synced, are given up on.
	phaseEnd time.Time
	// gatherUntil holds back the first generation of an empty group while members keep arriving.
	gatherUntil time.Time
	// storingAssignment is set while the leader's assignment is on its way to the log.
	storingAssignment bool

	offsets map[kafka.TopicPartition]offsetlog.Offset
	// pending has the offsets of open transactions whose records come after that of the committed one, in the log's order.
	pending map[kafka.TopicPartition][]pendingOffset
	// committers is keyed by producer id.
	committers map[int64]committer
	// loadedAt is zero unless the group was taken over from another coordinator.
	loadedAt time.Time

	out output
}

// output is what a group needs done after an event.
type output struct {
	stores []store
	notes  []string
}

// store asks for the group's membership to be written. done is an event of its own, to be
// delivered once the record is on every in-sync replica or has failed.
type store struct {
	value *offsetlog.Group
	done  func(now time.Time, err error)
}

func newGroup(id string, config *Config, newSuffix func() string) *group {
	return &group{
		id: id, config: config, newSuffix: newSuffix, state: Empty,
		byID:    map[string]*member{},
		invited: map[string]time.Time{},
		offsets: map[kafka.TopicPartition]offsetlog.Offset{},
	}
}

func (g *group) takeOutput() output {
	out := g.out
	g.out = output{}
	return out
}

func (g *group) note(format string, args ...any) {
	g.out.notes = append(g.out.notes, fmt.Sprintf(format, args...))
}

func (g *group) enter(state State, now time.Time) { g.state, g.stateTime = state, now }

// isBlank reports whether forgetting the group would lose nothing.
func (g *group) isBlank() bool {
	return g.state == Empty && g.generation == 0 && len(g.offsets) == 0 && len(g.pending) == 0 && len(g.invited) == 0
}

func (g *group) add(m *member) {
	g.members = append(g.members, m)
	g.byID[m.MemberID] = m
}

// evict removes the members that match, and reports whether there were any.
func (g *group) evict(now time.Time, why string, matches func(*member) bool) bool {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !matches(m) {
			return false
		}
		g.note("member %q %s", m.MemberID, why)
		m.refuseParked(now, kerr.UnknownMemberID)
		delete(g.byID, m.MemberID)
		if g.leader == m.MemberID {
			g.leader = ""
		}
		return true
	})
	return len(g.members) < before
}

func (g *group) instance(id string) *member {
	if id == "" {
		return nil
	}
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m.InstanceID == id }); i >= 0 {
		return g.members[i]
	}
	return nil
}

// identify finds a member, and fences a static one whose place a later process has taken.
func (g *group) identify(who Identity) (*member, error) {
	m := g.byID[who.MemberID]
	switch {
	case m != nil && (who.InstanceID == "" || who.InstanceID == m.InstanceID):
		return m, nil
	case g.instance(who.InstanceID) != nil:
		return nil, kerr.FencedInstanceID
	}
	return nil, kerr.UnknownMemberID
}

// current finds the caller among the members of the current generation.
func (g *group) current(caller Caller) (*member, error) {
	m, err := g.identify(caller.Identity)
	if err == nil && caller.Generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *group) heartbeat(now time.Time, caller Caller) error {
	m, err := g.current(caller)
	if err != nil {
		return err
	}
	m.renewSession(now)
	if g.state == PreparingRebalance {
		return kerr.RebalanceInProgress
	}
	return nil
}

// leave removes members, and returns an outcome for each.
func (g *group) leave(now time.Time, leavers []Identity) []error {
	outcomes := make([]error, len(leavers))
	leaving := map[*member]bool{}
	for i, who := range leavers {
		if _, isInvited := g.invited[who.MemberID]; isInvited {
			delete(g.invited, who.MemberID)
			continue
		}
		// An operator removes a static member by its instance id alone.
		if m := g.instance(who.InstanceID); m != nil && who.MemberID == "" {
			who.MemberID = m.MemberID
		}
		var m *member
		m, outcomes[i] = g.identify(who)
		leaving[m] = true
	}
	if g.evict(now, "left", func(m *member) bool { return leaving[m] }) {
		g.rebalance(now, "a member left")
	}
	g.finishJoinIfReady(now)
	return outcomes
}

func (g *group) describe() Description {
	description := Description{ID: g.id, State: g.state, ProtocolType: g.protocolType}
	if g.state == Stable {
		description.Protocol = g.protocol
	}
	for _, m := range g.members {
		described := MemberDescription{Identity: m.Identity, ClientID: m.clientID, ClientHost: m.clientHost}
		if g.state == Stable {
			described.Metadata, described.Assignment = m.metadata(g.protocol), m.assignment
		}
		description.Members = append(description.Members, described)
	}
	return description
}

// store asks for the current generation to be written.
func (g *group) store(done func(now time.Time, err error)) {
	value := &offsetlog.Group{
		ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader,
		Generation: g.generation, StateTime: g.stateTime,
	}
	for _, m := range g.members {
		value.Members = append(value.Members, offsetlog.Member{
			ID: m.MemberID, InstanceID: m.InstanceID, ClientID: m.clientID, ClientHost: m.clientHost,
			RebalanceTimeout: m.rebalanceTimeout, SessionTimeout: m.sessionTimeout,
			Subscription: m.metadata(g.protocol), Assignment: m.assignment,
		})
	}
	g.out.stores = append(g.out.stores, store{value, done})
}

// restore takes up a stored generation. Its members get a whole session to find this coordinator.
func (g *group) restore(now time.Time, stored *offsetlog.Group) {
	g.state, g.stateTime, g.generation = Empty, stored.StateTime, stored.Generation
	g.protocolType = stored.ProtocolType
	for _, saved := range stored.Members {
		if g.byID[saved.ID] != nil {
			continue
		}
		m := &member{
			Identity: Identity{MemberID: saved.ID, InstanceID: saved.InstanceID},
			clientID: saved.ClientID, clientHost: saved.ClientHost,
			sessionTimeout: saved.SessionTimeout, rebalanceTimeout: saved.RebalanceTimeout,
			protocols:  []Protocol{{Name: stored.Protocol, Metadata: saved.Subscription}},
			assignment: saved.Assignment,
		}
		m.renewSession(now)
		g.add(m)
		g.state, g.protocol = Stable, stored.Protocol
	}
	if g.byID[stored.Leader] != nil {
		g.leader = stored.Leader
	}
}
