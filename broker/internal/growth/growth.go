// Package growth gives more replicas to topics that were created while fewer than three brokers
// were up, if nobody chose their replication factor. Each step is an ordinary reassignment, and all
// that decides it is in the topic's znode, so any broker can take up the work.
package growth

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/broker/internal/metadata"
	"github.com/gregor/gregor/internal/base/wait"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/placement"
	"github.com/gregor/gregor/zkmeta"
)

// pause merges a burst of metadata updates into one look at the topics.
const pause = 200 * time.Millisecond

// Grower is one broker's part in the work. Only the broker that clients know as the controller acts.
type Grower struct {
	BrokerID int32
	// Internal has the internal topics that may grow, whatever their age.
	Internal map[string]bool
	Metadata *metadata.Cache
	// Reassign starts moves, and gives each partition's outcome.
	Reassign func(context.Context, map[kafka.TopicPartition][]int32) (map[kafka.TopicPartition]error, error)
	Log      logrus.FieldLogger

	// fixed are topics with few replicas that are known not to grow, so that each is read only once.
	fixed map[kafka.ID]bool
}

// Run returns on an error, or when ctx ends.
func (g *Grower) Run(ctx context.Context, conn *zkmeta.Conn) error {
	for wait.Sleep(ctx, pause) {
		view := g.Metadata.View()
		if view.ControllerForClients() == g.BrokerID {
			if err := g.grow(ctx, conn, g.shortTopics(view)); err != nil {
				return err
			}
		}
		if err := g.Metadata.Await(ctx, func(next *metadata.View) bool { return next != view }); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// shortTopics names the topics that have fewer replicas than a new one would get, and may grow.
func (g *Grower) shortTopics(view *metadata.View) (names []string) {
	factor := placement.DefaultFactor(len(view.Brokers()))
	isShort := func(p metadata.Partition) bool { return len(p.Replicas) < factor && len(p.Offline) == 0 }
	stillFixed := map[kafka.ID]bool{}
	for _, name := range view.TopicNames() {
		topic, _ := view.Topic(name)
		if g.fixed[topic.ID] {
			stillFixed[topic.ID] = true
		} else if slices.ContainsFunc(topic.Partitions, isShort) {
			names = append(names, name)
		}
	}
	g.fixed = stillFixed
	return names
}

// grow plans from ZooKeeper, not from the view, which may lag and does not show running moves.
func (g *Grower) grow(ctx context.Context, conn *zkmeta.Conn, names []string) error {
	if len(names) == 0 {
		return nil
	}
	short, err := conn.Topics(ctx, names)
	if err != nil && !errors.Is(err, zkmeta.ErrMalformed) { // The controller reports those.
		return err
	}
	brokers, err := topics.LiveBrokers(ctx, conn)
	if err != nil {
		return err
	}
	targets := map[kafka.TopicPartition][]int32{}
	for _, topic := range short {
		if g.mayGrow(topic) {
			plan(topic, brokers, targets)
		} else {
			g.fixed[topic.ID] = true
		}
	}
	if len(targets) == 0 {
		return nil
	}
	g.Log.Infof("adding replicas to %d partitions that were created while fewer brokers were up", len(targets))
	outcomes, err := g.Reassign(ctx, targets)
	for tp, refusal := range outcomes {
		if refusal != nil { // A broker or the topic has just gone, which brings a new view.
			g.Log.WithError(refusal).Warnf("cannot add replicas to %s", tp)
		}
	}
	return err
}

func (g *Grower) mayGrow(topic zkmeta.Topic) bool {
	if kafka.IsInternal(topic.Name) {
		return g.Internal[topic.Name]
	}
	return time.Now().UnixMilli() < topic.GrowsUntil
}

// plan adds to targets each partition that can have more replicas and is not being moved.
func plan(topic zkmeta.Topic, brokers []placement.Broker, targets map[kafka.TopicPartition][]int32) {
	start := rand.IntN(1 << 20)
	for i, tp := range topic.Partitions() {
		moving := len(topic.Adding[tp.Partition])+len(topic.Removing[tp.Partition]) > 0
		if target := placement.Extend(topic.Replicas[i], brokers, start+i); !moving && len(target) > len(topic.Replicas[i]) {
			targets[tp] = target
		}
	}
}
