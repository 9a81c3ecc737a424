package consumer_test

import (
	"errors"
	"testing"
	"time"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
)

func (s site) asKafka08(t *testing.T, id string) consumer.Config {
	config := s.named(t, "g", id)
	testenv.Must(t, config.Apply(map[string]string{"rebalance.protocol": "kafka-0.8", "rebalance.backoff.ms": "5"}))
	return config
}

func TestKafka08RebalanceCommitsAndReleasesEverything(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	topic, g := s.newTopic(t, 2), newCrowd(t)
	p := partitionsOf(topic, 2)
	s.fill(t, 0, 5, p...)
	g.join(s.asKafka08(t, "a"), topic)
	g.awaitEachOnce(5, p...)

	other := s.stranger(t)
	testenv.Must(t, roles.RegisterMember(testenv.Context(t), other, "g", static("g_z", topic)))
	g.awaitShares(1)
	s.awaitOwners(t, "g", owners{p[0]: "g_a-0"})
	if g.timesTaken()[p[0]] == 0 {
		t.Error("partition 0 was not revoked, though Kafka 0.8 releases also what stays")
	}
	other.Close()
	s.fill(t, 5, 8, p...)
	g.awaitEachOnce(8, p...)
}

func TestKafka08RebalanceGivesUpAndStaysRegistered(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, topic, slow := testenv.Context(t), s.newTopic(t, 4), s.stranger(t)
	p := partitionsOf(topic, 4)
	s.fill(t, 0, 3, p[1])
	testenv.Must(t, roles.RegisterMember(ctx, slow, "g", static("g_z", topic)))
	testenv.Must(t, roles.Claim(ctx, slow, "g", p[1], "g_z-0"))

	config := s.asKafka08(t, "a")
	awaitLog := listenTo(t, &config)
	c := subscribed(t, config, topic)
	_, err := c.Poll(ctx)
	testenv.WantErrorIs(t, err, consumer.ErrRebalanceFailed, "g_a can't rebalance after 4 retries", "g_z-0")
	awaitLog("Try 4 of 4 failed")

	// Partition 0 was won and given back. Nothing watches the owner, so its release changes nothing.
	testenv.Must(t, slow.CommitOffsets(ctx, "g", "g_z", consumer.Offsets{p[1]: 1}))
	testenv.Must(t, roles.Release(ctx, slow, "g", p[1]))
	pollUntil(t, c, "a poll with no share", holds(c))
	held, ownersErr := s.zk.Owners(ctx, "g")
	ids, idsErr := s.zk.MemberIDs(ctx, "g")
	testenv.Must(t, errors.Join(ownersErr, idsErr, differs(held, owners{}), differs(ids, []string{"g_a", "g_z"})))

	slow.Close()
	wantNext(t, c, p[1], 1, 3)
}

func TestKafka08RebalanceReadsOffsetsBeforeItClaims(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp := testenv.Context(t), s.newPartition(t, 10)
	commit := func(offset int64) { testenv.Must(t, s.zk.CommitOffsets(ctx, "g", "", consumer.Offsets{tp: offset})) }
	commit(2)
	c := subscribed(t, s.asKafka08(t, "a"), tp.Topic)
	s.awaitOwners(t, "g", owners{tp: "g_a-0"})
	commit(8)
	wantNext(t, c, tp, 2, 10)
}

func TestKafka08RoundRobinAssignsNothingIfSubscriptionsDiffer(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, config := testenv.Context(t), s.asKafka08(t, "a")
	config.Strategy, config.RebalanceMaxRetries, config.RebalanceBackoff = consumer.RoundRobin, 2, time.Millisecond
	testenv.Must(t, roles.RegisterMember(ctx, s.stranger(t), "g", static("g_z", "another")))
	_, err := subscribed(t, config, s.newPartition(t, 1).Topic).Poll(ctx)
	testenv.WantErrorIs(t, err, consumer.ErrRebalanceFailed, "after 2 retries", "same topics")
}
