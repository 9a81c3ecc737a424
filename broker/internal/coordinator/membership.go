package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Join puts a member in the group's next generation, and blocks until that is formed.
func (c *Coordinator) Join(ctx context.Context, groupID string, req JoinRequest) JoinResult {
	result, err := park(ctx, c, groupID, func(s *groupShard, g *group, now time.Time, reply func(JoinResult)) {
		if err := s.admit(c.limit, groupID); err != nil {
			reply(JoinResult{Err: err})
			return
		}
		g.join(now, req, reply)
	})
	result.Err = cmp.Or(err, result.Err)
	return result
}

// Sync returns a member's assignment, and blocks until the leader's has been stored.
func (c *Coordinator) Sync(ctx context.Context, groupID string, req SyncRequest) SyncResult {
	result, err := park(ctx, c, groupID, func(_ *groupShard, g *group, now time.Time, reply func(SyncResult)) { g.sync(now, req, reply) })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		err = kerr.RebalanceInProgress // Clients do not expect the other here.
	}
	result.Err = cmp.Or(err, result.Err)
	return result
}

// park runs a request that the group may answer later, and waits for the answer.
func park[Result JoinResult | SyncResult](ctx context.Context, c *Coordinator, groupID string,
	request func(s *groupShard, g *group, now time.Time, reply func(Result)),
) (none Result, err error) {
	answer := make(chan Result, 1)
	if groupID == "" {
		return none, kerr.InvalidGroupID
	}
	s, err := c.shardOf(ctx, groupID)
	if err != nil {
		return none, err
	}
	err = s.update(groupID, func(g *hostedGroup, now time.Time) error {
		request(s, g.group, now, func(result Result) { answer <- result })
		return nil
	})
	if err != nil {
		return none, err
	}
	select {
	case result := <-answer:
		return result, nil
	case <-s.ctx.Done():
		return none, kerr.NotCoordinator
	case <-ctx.Done():
		return none, kerr.NotCoordinator // The broker is stopping, or nobody is listening.
	}
}

// Heartbeat keeps a member's session alive. kerr.RebalanceInProgress tells it to join again.
func (c *Coordinator) Heartbeat(ctx context.Context, groupID string, caller Caller) error {
	_, err := c.updateNamed(ctx, groupID, func(g *hostedGroup, now time.Time) error { return g.heartbeat(now, caller) })
	if errors.Is(err, kerr.CoordinatorLoadInProgress) {
		return nil // Clients would treat it as fatal, and sessions start afresh after the load.
	}
	return err
}

// Leave removes members at once. Unless the whole request fails, each gets an outcome.
func (c *Coordinator) Leave(ctx context.Context, groupID string, leavers []Identity) (outcomes []error, err error) {
	_, err = c.updateNamed(ctx, groupID, func(g *hostedGroup, now time.Time) error {
		outcomes = g.leave(now, leavers)
		return nil
	})
	return outcomes, err
}

// Describe shows a group. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, groupID string) (Description, error) {
	description := Description{ID: groupID}
	_, err := c.update(ctx, groupID, func(g *hostedGroup, _ time.Time) error {
		if description = g.describe(); g.isBlank() {
			description.State = Dead
		}
		return nil
	})
	return description, err
}

// List shows the groups of this broker, without their members. If some are still loading, it
// returns the others beside kerr.CoordinatorLoadInProgress.
func (c *Coordinator) List(ctx context.Context) (groups []Description, err error) {
	err = c.eachLoaded(ctx, func(s *groupShard) {
		s.each(func(g *hostedGroup) {
			groups = append(groups, Description{ID: g.id, State: g.state, ProtocolType: g.protocolType})
		})
	})
	slices.SortFunc(groups, func(a, b Description) int { return cmp.Compare(a.ID, b.ID) })
	return groups, err
}
