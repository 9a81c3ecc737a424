package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/test/testenv"
)

// startPromises are about where a consumer starts when auto.offset.reset is not set.
var startPromises = map[string]func(*testing.T, site){
	"a new group starts where the log ended at Subscribe": startsAtTheSubscription,
	"an awaited topic starts at its beginning":            awaitedTopic,
	"an added partition starts at its beginning":          addedPartition,
	"a partition that the group lacks starts over":        partitionWithoutACommit,
	"a successor starts where the first member did":       replacedBeforeAnyCommit,
	"members that start together read no history":         startTogether,
	"a position past the end starts over":                 pastTheEnd,
	"latest still skips":                                  latestSkips,
}

func (s site) unset(t testing.TB, group string) consumer.Config {
	config := s.config(t, group)
	config.Reset = consumer.DefaultConfig().Reset
	return config
}

func awaitPosition(t *testing.T, c *consumer.Consumer, tp consumer.TopicPartition, want int64) {
	t.Helper()
	pollUntil(t, c, "the position", func() error {
		position, err := c.Position(testenv.Context(t), tp)
		return errors.Join(err, differs(position, want))
	})
}

func startsAtTheSubscription(t *testing.T, s site) {
	for _, group := range []string{unique("g"), ""} {
		tp := s.newPartition(t, 5)
		c := subscribed(t, s.unset(t, group), tp.Topic)
		s.fill(t, 5, 15, tp)
		wantNext(t, c, tp, 5, 15)
	}
}

func awaitedTopic(t *testing.T, s site) {
	tp := consumer.TopicPartition{Topic: unique("later")}
	matching := open(t, s.unset(t, unique("g")))
	testenv.Must(t, matching.Subscribe(consumer.Subscription{Whitelist: tp.Topic}))
	waiting := []*consumer.Consumer{matching, subscribed(t, s.unset(t, unique("g")), tp.Topic), subscribed(t, s.unset(t, ""), tp.Topic)}
	s.createTopic(t, tp.Topic, 1)
	s.fill(t, 0, 10, tp)
	for _, c := range waiting {
		wantNext(t, c, tp, 0, 10)
	}
}

func addedPartition(t *testing.T, s site) {
	for _, group := range []string{unique("g"), ""} {
		first := s.newPartition(t, 5)
		added := consumer.TopicPartition{Topic: first.Topic, Partition: 1}
		c := subscribed(t, s.unset(t, group), first.Topic)
		awaitPosition(t, c, first, 5)
		s.growTopic(t, first.Topic, 2)
		s.writing(t, s.clientOptions...).fill(t, 0, 10, added)
		wantNext(t, c, added, 0, 10)
	}
}

func partitionWithoutACommit(t *testing.T, s site) {
	p := partitionsOf(s.newTopic(t, 2), 2)
	s.fill(t, 0, 10, p...)
	for _, member := range []bool{true, false} {
		config := s.unset(t, unique("g"))
		testenv.Must(t, open(t, config).CommitSync(testenv.Context(t), consumer.Offsets{p[0]: 10}))
		if member {
			wantNext(t, subscribed(t, config, p[1].Topic), p[1], 0, 10)
		} else {
			wantNext(t, assigned(t, config, p[1]), p[1], 0, 10)
		}
	}
}

func replacedBeforeAnyCommit(t *testing.T, s site) {
	tp, config := s.newPartition(t, 5), s.unset(t, unique("g"))
	first := open(t, config)
	crash := func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error { return errHandler } // No last commit.
	testenv.Must(t, first.Subscribe(consumer.Subscription{Topics: []string{tp.Topic}, Listener: consumer.Listener{Revoked: crash}}))
	pollUntil(t, first, "the start to be committed", func() error { return differs(committed(t, first, tp), consumer.Offsets{tp: 5}) })
	s.fill(t, 5, 10, tp)
	wantNext(t, first, tp, 5, 10)
	wantError(t, first.Close(testenv.Context(t)), errHandler)
	s.fill(t, 10, 15, tp)
	wantNext(t, subscribed(t, config, tp.Topic), tp, 5, 15)
}

func startTogether(t *testing.T, s site) {
	p, config, g := partitionsOf(s.newTopic(t, 4), 4), s.unset(t, unique("g")), newCrowd(t)
	s.fill(t, 0, 5, p...)
	g.join(config, p[0].Topic)
	g.join(config, p[0].Topic)
	s.fill(t, 5, 6, p...)
	g.awaitShares(2, 2)
	for _, tp := range p {
		for offset := range int64(5) {
			g.count(valueAt(tp, offset)) // Reading it would make that twice.
		}
	}
	g.awaitEachOnce(6, p...)
}

func pastTheEnd(t *testing.T, s site) {
	tp, config := s.newPartition(t, 12), s.unset(t, unique("g"))
	testenv.Must(t, open(t, config).CommitSync(testenv.Context(t), consumer.Offsets{tp: 5000}))
	awaitLog := listenTo(t, &config)
	wantNext(t, subscribed(t, config, tp.Topic), tp, 0, 12)
	awaitLog(fmt.Sprintf("Offset 5000 is past the end of %s", tp))
}

func latestSkips(t *testing.T, s site) {
	tp, config := consumer.TopicPartition{Topic: unique("later")}, s.config(t, unique("g"))
	testenv.Must(t, config.Apply(map[string]string{"auto.offset.reset": "latest"}))
	c := subscribed(t, config, tp.Topic)
	s.createTopic(t, tp.Topic, 1)
	s.fill(t, 0, 10, tp)
	awaitPosition(t, c, tp, 10)
	wantEqual(t, "committed", committed(t, c), consumer.Offsets{})
}

func TestRetentionOvertakesAGroup(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	overtaken(t, s)
}

func overtaken(t *testing.T, s site) {
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 50), s.unset(t, unique("g"))
	testenv.Must(t, open(t, config).CommitSync(ctx, consumer.Offsets{tp: 10}))
	deleted, err := kadm.NewClient(s.client).DeleteRecords(ctx, kadm.Offsets{tp.Topic: {0: {Topic: tp.Topic, At: 30}}})
	testenv.Must(t, errors.Join(err, deleted.Error()))
	awaitLog := listenTo(t, &config)
	wantNext(t, subscribed(t, config, tp.Topic), tp, 30, 50)
	awaitLog(fmt.Sprintf("Offsets 10 to 29 of %s were deleted before they were read", tp))
}

func TestAnOffsetThatOnlyTheOtherStoreHas(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	onlyInTheOtherStore(t, s)
}

func onlyInTheOtherStore(t *testing.T, s site) {
	ctx, tp := testenv.Context(t), s.newPartition(t, 10)
	for used, other := range map[consumer.Storage]consumer.Storage{
		consumer.KafkaStorage: consumer.ZooKeeperStorage, consumer.ZooKeeperStorage: consumer.KafkaStorage,
	} {
		config := s.unset(t, unique("g"))
		config.ZooKeeper, config.Storage = s.zooKeeper, other
		testenv.Must(t, open(t, config).CommitSync(ctx, consumer.Offsets{tp: 4}))

		config.Storage = used
		c := subscribed(t, config, tp.Topic)
		_, err := c.Poll(ctx)
		testenv.WantErrorIs(t, err, consumer.ErrNoOffset, "gregor migrate", "offset 4", tp.String())
		wantEqual(t, "committed", committed(t, c), consumer.Offsets{})
		testenv.Must(t, c.Close(ctx))

		config.Reset = consumer.Earliest
		wantNext(t, subscribed(t, config, tp.Topic), tp, 0, 10)
	}
}
