package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gregor/gregor/consumer/internal/assign"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/zkmeta"
)

// claims brings one session's owner znodes into line with the plan. Unlike Kafka 0.8 it moves
// only the partitions that change hands, never gives up on a claim, and lets a stream read the
// offset only once it holds the claim, so that the last owner's commit is always seen.
type claims struct {
	*zkMember
	session *zkmeta.Conn
	owners  *zkmeta.Watcher
	id      string

	plan     assign.Plan
	held     map[TopicPartition]int // by which stream
	revoking []bool                 // by stream
	returned chan returned          // has room for every stream
	awaited  map[TopicPartition]awaitedClaim
}

// claimPatience is the time between warnings of a wait for another member's claim.
const claimPatience = 5 * time.Second

type awaitedClaim struct {
	owner string
	since time.Time
}

type returned struct {
	stream     int
	partitions []TopicPartition
}

func newClaims(m *zkMember, session *zkmeta.Conn, owners *zkmeta.Watcher, id string) *claims {
	return &claims{
		zkMember: m, session: session, owners: owners, id: id,
		held:     map[TopicPartition]int{},
		revoking: make([]bool, len(m.streams)),
		returned: make(chan returned, len(m.streams)),
	}
}

// followPlan never waits for another member, so two members cannot wait for each other.
func (c *claims) followPlan(ctx context.Context) error {
	for stream := range c.streams {
		c.revokeSurplus(stream)
	}
	awaited := map[TopicPartition]awaitedClaim{}
	for stream, assignment := range c.streams {
		thread := assign.ThreadID(c.id, stream)
		var won []TopicPartition
		for _, tp := range c.plan[thread] {
			if _, ours := c.held[tp]; ours {
				continue
			}
			owner, claimed, err := c.claim(ctx, tp, thread)
			if err != nil {
				return err
			}
			switch {
			case claimed:
				c.held[tp], won = stream, append(won, tp)
			case c.awaited[tp].owner == owner:
				awaited[tp] = c.awaited[tp]
			default:
				awaited[tp] = awaitedClaim{owner: owner, since: time.Now()}
				c.log.Infof("Waiting for %s to release %s", owner, tp)
			}
		}
		assignment.grant(won)
	}
	c.awaited = awaited
	return nil
}

// warnOfLongWaits names one partition for each owner that is slow to release.
func (c *claims) warnOfLongWaits(now time.Time) {
	named := map[string]bool{}
	for _, tp := range kafka.Sorted(c.awaited) {
		claim := c.awaited[tp]
		if waited := now.Sub(claim.since); waited >= claimPatience/2 && !named[claim.owner] {
			named[claim.owner] = true
			c.log.Warnf("Still waiting for %s to release %s, after %v", claim.owner, tp, waited.Round(time.Second))
		}
	}
}

func (c *claims) revokeSurplus(stream int) {
	if c.revoking[stream] {
		return
	}
	share := c.plan[assign.ThreadID(c.id, stream)]
	var surplus []TopicPartition
	for tp, holder := range c.held {
		if _, planned := slices.BinarySearchFunc(share, tp, TopicPartition.Compare); holder == stream && !planned {
			surplus = append(surplus, tp)
		}
	}
	if len(surplus) > 0 {
		c.revoking[stream] = true
		c.streams[stream].revoke(surplus, func() { c.returned <- returned{stream: stream, partitions: surplus} })
	}
}

// claim takes the partition, or else names its owner and watches for it to go.
func (c *claims) claim(ctx context.Context, tp TopicPartition, thread string) (owner string, claimed bool, err error) {
	for {
		if err := roles.Claim(ctx, c.session, c.config.Group, tp, thread); !errors.Is(err, zkmeta.ErrNodeExists) {
			return "", err == nil, err
		}
		if owner, err := c.owners.Owner(ctx, c.config.Group, tp); !errors.Is(err, zkmeta.ErrNoNode) {
			return owner, false, err
		}
	}
}

func (c *claims) release(ctx context.Context, back returned) error {
	for _, tp := range back.partitions {
		if err := roles.Release(ctx, c.session, c.config.Group, tp); err != nil {
			return err
		}
		delete(c.held, tp)
	}
	c.revoking[back.stream] = false
	return nil
}
