package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
)

var errStalled = errors.New("the application did not poll within max.poll.interval.ms")

// groupMember is a consumer in a group that a coordinator runs. Its fields belong to the
// goroutine of run, and to leave once that has returned.
type groupMember struct {
	topicView
	assignment *assignment
	pollTimer  *pollTimer
	log        logrus.FieldLogger

	self  route.Member
	owned []TopicPartition // granted and not yet given back
	// previous is the last share, which Sticky asks for again after giving it back.
	previous           []TopicPartition
	previousGeneration int32
}

func newGroupMember(view topicView, assignment *assignment, timer *pollTimer) *groupMember {
	return &groupMember{topicView: view, assignment: assignment, pollTimer: timer, log: view.config.Logger, self: route.Member{Generation: -1, InstanceID: view.config.InstanceID}}
}

// run returns when ctx ends, or when the coordinator refuses the member for good.
func (m *groupMember) run(ctx context.Context) {
	for failures := 0; ; {
		err := m.liveOneGeneration(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err == nil, errs.IsAny(err, kerr.RebalanceInProgress, kerr.MemberIDRequired):
			failures = 0
			continue
		case errors.Is(err, errStalled):
			m.dropOut(err)
			m.stayOutUntilPolled(ctx)
		case errors.Is(err, kerr.UnknownMemberID):
			m.dropOut(err)
			m.self.ID = ""
		case errors.Is(err, kerr.IllegalGeneration):
			m.dropOut(err)
		case !transient(err):
			m.dropOut(err)
			m.assignment.end(fmt.Errorf("group %s: %w", m.config.Group, m.explain(err)))
			return
		}
		failures++
		if failures == failuresWorthAWarning {
			m.log.WithError(err).Warn("Cannot join the group; still trying")
		}
		wait.Sleep(ctx, backoff.After(failures))
	}
}

func (m *groupMember) explain(err error) error {
	switch {
	case errors.Is(err, kerr.FencedInstanceID):
		return fmt.Errorf("%w: another consumer has joined with group.instance.id=%s", ErrFenced, m.config.InstanceID)
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return fmt.Errorf("its members do not use partition.assignment.strategy=%s: %w", m.config.Strategy, err)
	case errors.Is(err, kerr.UnsupportedVersion):
		return fmt.Errorf("a coordinator's group needs Kafka 0.9, and group.instance.id 2.3; before that, use group.membership=zookeeper: %w", err)
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return fmt.Errorf("the broker does not allow session.timeout.ms=%d: %w", m.config.SessionTimeout.Milliseconds(), err)
	}
	return err
}

func (m *groupMember) dropOut(why error) {
	m.log.WithError(why).Warn("Out of the group")
	m.assignment.lose()
	m.self.Generation, m.owned, m.previous = -1, nil, nil
}

func (m *groupMember) stayOutUntilPolled(ctx context.Context) {
	if err := m.leave(ctx); err != nil {
		m.log.WithError(err).Warn("The coordinator will notice only when the session ends")
	}
	for ctx.Err() == nil {
		changed := m.assignment.changed.Next()
		if !m.pollTimer.expired(time.Now()) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// liveOneGeneration joins, holds its share, and returns nil when it is ready to join again.
func (m *groupMember) liveOneGeneration(ctx context.Context) error {
	topics, err := m.topics(ctx)
	if err != nil {
		return err
	}
	share, counts, err := m.joinAndSync(ctx, topics)
	if err != nil {
		return err
	}

	// Heartbeats go on while the application finishes with what it must give back.
	var heart sync.WaitGroup
	defer heart.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	rebalancing := make(chan struct{})
	heart.Go(func() { end(m.keepBeating(ctx, sync.OnceFunc(func() { close(rebalancing) }))) })

	surplus := without(m.owned, share)
	m.assignment.grant(without(share, m.owned))
	m.owned, m.previous, m.previousGeneration = share, share, m.self.Generation
	if len(surplus) > 0 {
		m.assignment.awaitRevocation(ctx, surplus)
		return context.Cause(ctx) // Joining again lets the leader hand them on.
	}
	m.awaitChange(ctx, rebalancing, topics, counts)
	if m.config.Strategy != CooperativeSticky && ctx.Err() == nil {
		m.owned = nil
		m.assignment.awaitRevocation(ctx, share)
	}
	return context.Cause(ctx)
}

// keepBeating ends only with ctx or with the membership. It outlasts a lost coordinator, whose
// successor knows the member too.
func (m *groupMember) keepBeating(ctx context.Context, rebalancing func()) error {
	failures := 0
	for pause := m.config.HeartbeatInterval; wait.Sleep(ctx, pause); {
		if m.pollTimer.expired(time.Now()) {
			return errStalled
		}
		pause = m.config.HeartbeatInterval
		switch err := m.heartbeat(ctx); {
		case err == nil:
			failures = 0
		case errors.Is(err, kerr.RebalanceInProgress):
			rebalancing()
		case errors.Is(err, kerr.IllegalGeneration) || !transient(err):
			return err
		default:
			failures++
			if failures == failuresWorthAWarning {
				m.log.WithError(err).Warn("Cannot reach the coordinator; still trying")
			}
			m.cluster.Invalidate()
			pause = min(pause, backoff.After(failures))
		}
	}
	return ctx.Err()
}
