package coordinator

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/kafka/offsetlog"
)

// join admits or readmits a member. reply is called once: now, or when the generation is formed.
func (g *group) join(now time.Time, req JoinRequest, reply func(JoinResult)) {
	known, err := g.admit(req)
	switch {
	case err != nil:
		reply(JoinResult{Err: err})
	case known != nil && req.MemberID == "":
		g.replaceStatic(now, known, req, reply)
	case known != nil:
		g.rejoin(now, known, req, reply)
	case req.MemberID == "" && req.InstanceID == "" && req.ConfirmsID:
		id := g.newMemberID(req)
		g.invited[id] = now.Add(req.SessionTimeout)
		reply(JoinResult{Err: kerr.MemberIDRequired, MemberID: id})
	default:
		g.addNewcomer(now, req, reply)
	}
	g.finishJoinIfReady(now)
}

// admit checks a request. It returns the member that the request is from or replaces, and nil
// for a newcomer.
func (g *group) admit(req JoinRequest) (known *member, err error) {
	if err := g.config.checkJoin(req); err != nil {
		return nil, err
	}
	_, isInvited := g.invited[req.MemberID]
	switch {
	case req.MemberID == "":
		known = g.instance(req.InstanceID)
	case isInvited && req.InstanceID == "":
	default:
		if known, err = g.identify(req.Identity); err != nil {
			return nil, err
		}
	}
	if known == nil && !isInvited && len(g.members)+len(g.invited) >= g.config.MaxGroupSize {
		g.note("refused a member from %s: the group has reached group.max.size, %d", req.ClientHost, g.config.MaxGroupSize)
		return nil, kerr.GroupMaxSizeReached
	}
	if !g.isCompatible(req, known) {
		return nil, kerr.InconsistentGroupProtocol
	}
	return known, nil
}

const (
	// maxProtocols is far above what any client offers, and keeps the vote cheap.
	maxProtocols = 100
	// maxMemberBytes limits a member's metadata under all its protocols together.
	maxMemberBytes = 1 << 20
)

func (c *Config) checkJoin(req JoinRequest) error {
	tooLong := func(name string) bool { return len(name) > math.MaxInt16 }
	size := 0
	for _, protocol := range req.Protocols {
		size += len(protocol.Name) + len(protocol.Metadata)
	}
	switch {
	case req.SessionTimeout < c.MinSessionTimeout || req.SessionTimeout > c.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case req.ProtocolType == "" || len(req.Protocols) == 0:
		return kerr.InconsistentGroupProtocol
	case len(req.Protocols) > maxProtocols || size > maxMemberBytes:
		return fmt.Errorf("%w: more than %d protocols, or %d bytes of them", kerr.InvalidRequest, maxProtocols, maxMemberBytes)
	case tooLong(req.InstanceID) || tooLong(req.ProtocolType) ||
		slices.ContainsFunc(req.Protocols, func(p Protocol) bool { return tooLong(p.Name) }):
		return fmt.Errorf("%w: %w", kerr.InvalidRequest, offsetlog.ErrTooLong)
	}
	return nil
}

// isCompatible reports whether some protocol would suit the whole group, with the request
// in the place of the given member. So a vote always has a candidate.
func (g *group) isCompatible(req JoinRequest, replaced *member) bool {
	if len(g.members) > 0 && req.ProtocolType != g.protocolType {
		return false
	}
	return slices.ContainsFunc(req.Protocols, func(p Protocol) bool { return g.allSupport(p.Name, replaced) })
}

func (g *group) allSupport(protocol string, except *member) bool {
	return !slices.ContainsFunc(g.members, func(m *member) bool {
		return m != except && !slices.ContainsFunc(m.protocols, func(p Protocol) bool { return p.Name == protocol })
	})
}

func (g *group) newMemberID(req JoinRequest) string {
	const longestPrefix = 255
	prefix := cmp.Or(req.InstanceID, req.ClientID)
	prefix = prefix[:min(len(prefix), longestPrefix)]
	// A Java client would send other bytes back in place of broken UTF-8.
	return strings.ToValidUTF8(prefix, "") + "-" + g.newSuffix()
}

func (g *group) addNewcomer(now time.Time, req JoinRequest, reply func(JoinResult)) {
	m := &member{Identity: req.Identity, parkedJoin: reply}
	if m.MemberID == "" {
		m.MemberID = g.newMemberID(req)
	}
	m.adopt(req)
	delete(g.invited, m.MemberID)
	g.add(m)
	g.protocolType = req.ProtocolType

	gathering := g.state == Empty || !g.gatherUntil.IsZero()
	g.rebalance(now, fmt.Sprintf("member %q joined from %s", m.MemberID, m.clientHost))
	if gathering {
		g.gatherUntil = earliest(now.Add(g.config.InitialRebalanceDelay), g.phaseEnd)
	}
}

func (g *group) rejoin(now time.Time, m *member, req JoinRequest, reply func(JoinResult)) {
	m.refuseParked(now, kerr.RebalanceInProgress) // The client has given up on that request.
	m.parkedJoin = reply
	// The leader joins again to say that the topics have changed. Anyone else who brings
	// nothing new has only missed the answer.
	isRepeat := m.offersExactly(req.Protocols) &&
		(g.state == CompletingRebalance || g.state == Stable && m.MemberID != g.leader)
	m.adopt(req)
	if isRepeat {
		m.answerJoin(now, g.joinResult(m))
		return
	}
	g.rebalance(now, fmt.Sprintf("member %q asked for it", m.MemberID))
}

// replaceStatic gives a restarted static member its old place under a new id, which fences the
// old process. A stable group goes on without a rebalance if the assignment still fits.
func (g *group) replaceStatic(now time.Time, m *member, req JoinRequest, reply func(JoinResult)) {
	oldID, oldMetadata := m.MemberID, m.metadata(g.protocol)
	m.refuseParked(now, kerr.FencedInstanceID)
	delete(g.byID, oldID)
	m.MemberID, m.parkedJoin = g.newMemberID(req), reply
	m.adopt(req)
	g.byID[m.MemberID] = m
	if g.leader == oldID {
		g.leader = m.MemberID
	}
	g.note("static member %q is now %q", m.InstanceID, m.MemberID)

	if g.state != Stable || g.vote() != g.protocol || !g.sameTopics(oldMetadata, m.metadata(g.protocol)) {
		g.rebalance(now, fmt.Sprintf("static member %q came back", m.InstanceID))
		return
	}
	newID, generation := m.MemberID, g.generation
	g.store(func(now time.Time, err error) {
		if g.state != Stable || g.generation != generation || m.MemberID != newID {
			return // Whatever happened since answers the join.
		}
		result := g.joinResult(m)
		switch {
		case err != nil:
			result = JoinResult{Err: err}
		case g.leader == newID && req.CanSkipAssignment:
			result.SkipAssignment = true
		case g.leader == newID:
			// An older client that saw itself as leader would assign anew, and nobody would hear of it.
			result.Leader, result.Members = oldID, nil
		}
		m.answerJoin(now, result)
	})
}

// sameTopics compares two subscriptions. What cannot be read counts as unchanged, since the
// bytes themselves differ after every restart.
func (g *group) sameTopics(before, after []byte) bool {
	topicsBefore, errBefore := offsetlog.Subscription(before)
	topicsAfter, errAfter := offsetlog.Subscription(after)
	readable := g.protocolType == offsetlog.ConsumerProtocol && errBefore == nil && errAfter == nil
	slices.Sort(topicsBefore)
	slices.Sort(topicsAfter)
	return !readable || slices.Equal(topicsBefore, topicsAfter)
}

func (g *group) joinResult(m *member) JoinResult {
	result := JoinResult{
		MemberID: m.MemberID, Generation: g.generation,
		ProtocolType: g.protocolType, Protocol: g.protocol, Leader: g.leader,
	}
	if m.MemberID == g.leader {
		for _, peer := range g.members {
			result.Members = append(result.Members, MemberDescription{Identity: peer.Identity, Metadata: peer.metadata(g.protocol)})
		}
	}
	return result
}
