package consumer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/zkmeta"
)

// settleTime merges a burst of changes, such as a fleet starting, into one rebalance.
const settleTime = 50 * time.Millisecond

// zkMember is a consumer in a group of the kind that Kafka had before 0.9. There is no leader:
// each member reads the registrations under ids, works out the same plan, and claims its share
// under owners. All of it lasts for one ZooKeeper session, and starts afresh with the next.
type zkMember struct {
	config  Config
	filter  topicFilter
	streams []*assignment
	store   *offsetStore
	log     logrus.FieldLogger
}

// run returns when ctx ends. Closing the session is what leaves the group.
func (m *zkMember) run(ctx context.Context) {
	for failures := 1; ; failures++ {
		started := time.Now()
		err := m.liveOneSession(ctx)
		if ctx.Err() != nil {
			return
		}
		m.log.WithError(err).Warn("Out of the group; joining again")
		if errs.IsAny(err, zkmeta.ErrNoAuth, zkmeta.ErrTooLarge) {
			for _, stream := range m.streams {
				stream.report(fmt.Errorf("join group %s: %w", m.config.Group, err))
			}
		}
		if time.Since(started) > m.config.ZooKeeperSessionTimeout {
			failures = 1
		}
		wait.Sleep(ctx, backoff.After(failures))
	}
}

func (m *zkMember) liveOneSession(ctx context.Context) error {
	session, err := zkmeta.Dial(ctx, m.config.route().ZooKeeperConfig())
	if err != nil {
		return err
	}
	defer session.Close()
	defer func() { // before Close, which lets others claim
		for _, stream := range m.streams {
			stream.lose()
		}
	}()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	id := m.newID()
	if err := m.register(ctx, session, id); err != nil {
		return err
	}
	for i, stream := range m.streams {
		stream.identify(identity{name: assign.ThreadID(id, i), member: route.NoMember, session: session, consumerID: id})
	}
	helpers.Go(func() { m.resumeWhenSure(ctx, session) })
	if m.config.Rebalance == Kafka08Rebalance {
		return m.rebalanceEagerly(ctx, session, id)
	}
	return m.rebalance(ctx, session, id)
}

// newID differs for each session unless the user fixed it, so that the registration that
// fences commits cannot be mistaken for a successor's.
func (m *zkMember) newID() string {
	if m.config.ConsumerID != "" {
		return m.config.Group + "_" + m.config.ConsumerID
	}
	host, err := os.Hostname()
	if err != nil {
		host = "localhost"
	}
	return fmt.Sprintf("%s_%s-%d-%s", m.config.Group, host, time.Now().UnixMilli(), rand.Text()[:8])
}

// register waits out a registration of the same name that belongs to another session.
func (m *zkMember) register(ctx context.Context, session *zkmeta.Conn, id string) error {
	watcher := session.Watch()
	defer watcher.Close()
	for logged := false; ; logged = true {
		err := roles.RegisterMember(ctx, session, m.config.Group, m.filter.registration(id, len(m.streams)))
		if !errors.Is(err, zkmeta.ErrNodeExists) {
			return err
		}
		if !logged {
			m.log.Warnf("Waiting for another session's registration as %s to go; is consumer.id used twice?", id)
		}
		ids, err := watcher.MemberIDs(ctx, m.config.Group)
		if err != nil {
			return err
		}
		if slices.Contains(ids, id) {
			select {
			case <-watcher.Changed():
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// resumeWhenSure wakes the streams, which hand out nothing while the session is in doubt.
func (m *zkMember) resumeWhenSure(ctx context.Context, session *zkmeta.Conn) {
	for {
		select {
		case <-session.Unsure():
		case <-ctx.Done():
			return
		}
		m.log.Warn("ZooKeeper is not answering; delivery stops until it does")
		if session.AwaitSure(ctx) != nil {
			return
		}
		for _, stream := range m.streams {
			stream.changed.Wake()
		}
	}
}

func (m *zkMember) rebalance(ctx context.Context, session *zkmeta.Conn, id string) error {
	group, owners := session.Watch(), session.Watch()
	defer group.Close()
	defer owners.Close()
	claims := newClaims(m, session, owners, id)
	settled := time.After(settleTime)
	reminders := time.NewTicker(claimPatience)
	defer reminders.Stop()
	for {
		var err error
		select {
		case <-group.Changed():
			if settled == nil {
				settled = time.After(settleTime)
			}
		case <-settled:
			settled = nil
			claims.plan, err = m.readPlan(ctx, group, id)
		case back := <-claims.returned:
			err = claims.release(ctx, back)
		case <-owners.Changed():
		case now := <-reminders.C:
			claims.warnOfLongWaits(now)
			continue
		case <-session.Lost():
			return zkmeta.ErrSessionLost
		case <-ctx.Done():
			return ctx.Err()
		}
		// A plan that is known to be out of date would only claim what it must give back.
		if err == nil && settled == nil {
			err = claims.followPlan(ctx)
		}
		if err != nil {
			return err
		}
	}
}
