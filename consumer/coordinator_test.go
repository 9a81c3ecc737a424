package consumer_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

var groupPromises = map[string]func(*testing.T, site){
	"cooperative rebalancing stops only what moves": cooperative,
	"sticky gives partitions back to their owners":  sticky,
	"a static member comes back unnoticed":          staticMember,
	"a member that does not poll is replaced":       stalledMember,
	"a member with another strategy is told so":     wrongStrategy,
	"franz-go leads us and follows us":              withFranz,
	"offsets can stay in ZooKeeper": func(t *testing.T, s site) {
		if s.zk != nil {
			offsetStores(t, s)
		}
	},
}

func keepsGroupPromises(t *testing.T, s site) {
	t.Run("groups", func(t *testing.T) {
		for name, promise := range groupPromises {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				promise(t, s.through(consumer.CoordinatorMembership))
			})
		}
	})
}

func TestCoordinator(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	keepsGroupPromises(t, s)
}

func cooperative(t *testing.T, s site) {
	topic, g, config := s.newTopic(t, 6), newCrowd(t), s.config(t, unique("g"))
	config.Strategy = consumer.CooperativeSticky
	partitions := partitionsOf(topic, 6)
	for i, shares := range [][]int{{6}, {3, 3}, {2, 2, 2}} {
		g.join(config, topic)
		s.fill(t, int64(i)*20, int64(i+1)*20, partitions...)
		g.awaitShares(shares...)
	}
	g.awaitEachOnce(60, partitions...)
	moves := 0
	for _, times := range g.timesTaken() {
		moves += times
	}
	wantEqual(t, "partitions revoked", moves, 3+2)
}

func sticky(t *testing.T, s site) {
	topic, g, config := s.newTopic(t, 7), newCrowd(t), s.config(t, unique("g"))
	config.Strategy = consumer.Sticky
	members := []*consumer.Consumer{g.join(config, topic), g.join(config, topic), g.join(config, topic)}
	g.awaitShares(3, 2, 2)
	before := [][]consumer.TopicPartition{members[1].Assignment(), members[2].Assignment()}
	g.leave(members[0])
	g.awaitShares(4, 3)
	for i, partitions := range before {
		// Resume refuses a partition that is not assigned.
		testenv.Must(t, members[i+1].Resume(partitions...))
	}
}

func staticMember(t *testing.T, s site) {
	topic, g := s.newTopic(t, 2), newCrowd(t)
	leader := s.config(t, unique("g"))
	follower := leader
	leader.InstanceID, follower.InstanceID = "a", "b"
	first := g.join(leader, topic)
	g.awaitShares(2)
	g.join(follower, topic)
	g.awaitShares(1, 1)
	p, before := partitionsOf(topic, 4), g.timesTaken()

	g.leave(first)
	second := g.join(leader, topic)
	g.awaitShares(1, 1)
	wantEqual(t, "the share of the member that came back", second.Assignment(), p[:1])
	wantEqual(t, "times that the other was disturbed", g.timesTaken()[p[1]], before[p[1]])

	s.growTopic(t, topic, 4) // Only a leader that knows it still leads will notice.
	g.awaitShares(2, 2)

	g.leave(second)
	impostor := subscribed(t, leader, topic)
	pollUntil(t, impostor, "the share of instance a", holds(impostor, p[:2]...))
	g.join(leader, topic)
	_, err := impostor.Poll(testenv.Context(t))
	wantError(t, err, consumer.ErrFenced)
}

func stalledMember(t *testing.T, s site) {
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 10), s.config(t, unique("g"))
	impatient := config
	impatient.MaxPollInterval, impatient.MaxPollRecords = time.Second, 5
	stalled, lost := open(t, impatient), false
	testenv.Must(t, stalled.Subscribe(consumer.Subscription{Topics: []string{tp.Topic}, Listener: consumer.Listener{
		Lost: func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error { lost = true; return nil },
	}}))
	wantNext(t, stalled, tp, 0, 5)
	testenv.Eventually(t, "the member to leave", holds(stalled))

	successor := subscribed(t, config, tp.Topic)
	wantNext(t, successor, tp, 0, 10)
	wantError(t, stalled.CommitSync(ctx, nil), consumer.ErrFenced)
	wantError(t, open(t, config).CommitSync(ctx, consumer.Offsets{tp: 1}), consumer.ErrFenced)
	testenv.Must(t, successor.CommitAndClose(ctx))

	s.fill(t, 10, 12, tp)
	wantNext(t, stalled, tp, 10, 12)
	wantEqual(t, "whether Lost was called", lost, true)
	testenv.Must(t, stalled.Close(ctx))
}

func wrongStrategy(t *testing.T, s site) {
	topic, g, config := s.newTopic(t, 1), newCrowd(t), s.config(t, unique("g"))
	g.join(config, topic)
	g.awaitShares(1)
	config.Strategy = consumer.Sticky
	_, err := subscribed(t, config, topic).Poll(testenv.Context(t))
	if err == nil || !strings.Contains(err.Error(), "partition.assignment.strategy=sticky") {
		t.Fatalf("got %v; want an error that names the setting", err)
	}
}

func withFranz(t *testing.T, s site) {
	for strategy, balancer := range map[consumer.Strategy]kgo.GroupBalancer{
		consumer.Range: kgo.RangeBalancer(), consumer.RoundRobin: kgo.RoundRobinBalancer(),
		consumer.Sticky: kgo.StickyBalancer(), consumer.CooperativeSticky: kgo.CooperativeStickyBalancer(),
	} {
		topic, g, config := s.newTopic(t, 6), newCrowd(t), s.config(t, unique("g"))
		config.Strategy = strategy
		first := g.join(config, topic)
		g.awaitShares(6)
		franz := testenv.NewClient(t, s.bootstrap,
			kgo.ConsumerGroup(config.Group), kgo.ConsumeTopics(topic), kgo.Balancers(balancer), kgo.HeartbeatInterval(40*time.Millisecond))
		g.awaitShares(3)
		g.leave(first)
		s.fill(t, 0, 1, partitionsOf(topic, 6)...)
		for read := 0; read < 6; { // Once it has read them all, it is alone, and so the leader.
			fetches := franz.PollFetches(testenv.Context(t))
			testenv.Must(t, fetches.Err())
			read += fetches.NumRecords()
		}
		second := g.join(config, topic)
		g.awaitShares(3)
		g.leave(second)
	}
}
