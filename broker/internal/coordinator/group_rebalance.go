package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// rebalance begins to gather the next generation, unless that is under way.
func (g *group) rebalance(now time.Time, reason string) {
	if g.state == PreparingRebalance {
		return
	}
	g.note("rebalancing after generation %d: %s", g.generation, reason)
	g.enter(PreparingRebalance, now)
	g.phaseEnd, g.storingAssignment = now.Add(g.rebalanceTimeout()), false
	for _, m := range g.members {
		m.owesSync = false
		m.answerSync(now, SyncResult{Err: kerr.RebalanceInProgress})
	}
}

func (g *group) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func hasJoined(m *member) bool    { return m.parkedJoin != nil }
func hasNotJoined(m *member) bool { return m.parkedJoin == nil }

// finishJoinIfReady forms the next generation once everyone is in or the time is up.
func (g *group) finishJoinIfReady(now time.Time) {
	if g.state != PreparingRebalance || now.Before(g.gatherUntil) && len(g.members) > 0 {
		return
	}
	g.gatherUntil = time.Time{}
	if now.Before(g.phaseEnd) && (len(g.invited) > 0 || slices.ContainsFunc(g.members, hasNotJoined)) {
		return
	}
	// A static member keeps its place until its session ends: it may be restarting.
	g.evict(now, "did not join the rebalance in time", func(m *member) bool { return hasNotJoined(m) && !m.isStatic() })
	switch firstJoined := slices.IndexFunc(g.members, hasJoined); {
	case len(g.members) == 0:
		g.becomeEmpty(now)
	case firstJoined < 0:
		g.phaseEnd = now.Add(max(g.rebalanceTimeout(), time.Second))
	default:
		if leader := g.byID[g.leader]; leader == nil || hasNotJoined(leader) {
			g.leader = g.members[firstJoined].MemberID
		}
		g.formGeneration(now)
	}
}

func (g *group) becomeEmpty(now time.Time) {
	g.generation++
	g.protocol, g.phaseEnd = "", time.Time{}
	g.enter(Empty, now)
	g.note("generation %d is empty", g.generation)
	g.store(func(_ time.Time, err error) {
		if err != nil {
			g.note("could not store that it is empty, so the next coordinator will wait for its old members: %v", err)
		}
	})
}

func (g *group) formGeneration(now time.Time) {
	g.generation++
	g.protocol, g.phaseEnd = g.vote(), now.Add(g.rebalanceTimeout())
	g.enter(CompletingRebalance, now)
	for _, m := range g.members {
		m.assignment, m.owesSync = nil, hasJoined(m)
		m.answerJoin(now, g.joinResult(m))
	}
}

// vote picks, among the protocols that every member supports, the one that most of them
// prefer. A tie goes by the oldest member's preference.
func (g *group) vote() string {
	var candidates []string
	for _, p := range g.members[0].protocols {
		if g.allSupport(p.Name, nil) {
			candidates = append(candidates, p.Name)
		}
	}
	votes := map[string]int{}
	for _, m := range g.members {
		favourite := slices.IndexFunc(m.protocols, func(p Protocol) bool { return slices.Contains(candidates, p.Name) })
		votes[m.protocols[favourite].Name]++
	}
	return slices.MaxFunc(candidates, func(a, b string) int { return votes[a] - votes[b] })
}

// sync hands a member its assignment. reply is called once: now, or when the leader's
// assignment has been stored.
func (g *group) sync(now time.Time, req SyncRequest, reply func(SyncResult)) {
	m, err := g.current(req.Caller)
	switch {
	case err != nil:
	case req.ProtocolType != "" && req.ProtocolType != g.protocolType, req.Protocol != "" && req.Protocol != g.protocol:
		err = kerr.InconsistentGroupProtocol
	case g.state == PreparingRebalance:
		err = kerr.RebalanceInProgress
	}
	if err != nil {
		reply(SyncResult{Err: err})
		return
	}
	m.answerSync(now, SyncResult{Err: kerr.RebalanceInProgress}) // The client has given up on that request.
	m.parkedSync, m.owesSync = reply, false
	switch {
	case g.state == Stable:
		m.answerSync(now, g.syncResult(m))
	case m.MemberID == g.leader && !g.storingAssignment:
		g.storeAssignment(req.Assignments)
	}
}

func (g *group) syncResult(m *member) SyncResult {
	return SyncResult{ProtocolType: g.protocolType, Protocol: g.protocol, Assignment: m.assignment}
}

// storeAssignment tells nobody their assignment before the next coordinator would know it too.
func (g *group) storeAssignment(assignments map[string][]byte) {
	for _, m := range g.members {
		m.assignment = assignments[m.MemberID]
	}
	g.storingAssignment = true
	generation := g.generation
	g.store(func(now time.Time, err error) {
		if g.state != CompletingRebalance || g.generation != generation {
			return
		}
		if err != nil {
			for _, m := range g.members {
				m.answerSync(now, SyncResult{Err: err})
			}
			g.rebalance(now, "the assignment could not be stored: "+err.Error())
			return
		}
		g.storingAssignment = false
		g.enter(Stable, now)
		g.note("generation %d is stable with %d members, assigned by %q", g.generation, len(g.members), g.protocol)
		for _, m := range g.members {
			m.answerSync(now, g.syncResult(m))
		}
	})
}

// tick acts on every deadline that has passed.
func (g *group) tick(now time.Time) {
	maps.DeleteFunc(g.invited, func(_ string, lapses time.Time) bool { return !now.Before(lapses) })
	if g.evict(now, "missed its heartbeats", func(m *member) bool { return !m.isParked() && !now.Before(m.sessionEnd) }) {
		g.rebalance(now, "a member's session ended")
	}
	if g.evict(now, "never asked for its assignment", func(m *member) bool { return m.owesSync && !now.Before(g.phaseEnd) }) {
		g.rebalance(now, "a member did not sync in time")
	}
	g.finishJoinIfReady(now)
}

// nextDeadline is when tick next has something to do, or zero for never.
func (g *group) nextDeadline() time.Time {
	var next time.Time
	if g.state == PreparingRebalance {
		next = earliest(g.gatherUntil, g.phaseEnd)
	}
	for _, lapses := range g.invited {
		next = earliest(next, lapses)
	}
	for _, m := range g.members {
		if !m.isParked() {
			next = earliest(next, m.sessionEnd)
		}
		if m.owesSync {
			next = earliest(next, g.phaseEnd)
		}
	}
	return next
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
