package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

type owners = map[consumer.TopicPartition]string

func (s site) named(t *testing.T, group, id string) consumer.Config {
	config := s.config(t, group)
	config.ConsumerID = id
	return config
}

func (s site) awaitOwners(t *testing.T, group string, want owners) {
	t.Helper()
	testenv.Eventually(t, "the owner znodes", func() error {
		got, err := s.zk.Owners(t.Context(), group)
		return errors.Join(err, differs(got, want))
	})
}

// stranger is another session, which plays a member that we did not write.
func (s site) stranger(t *testing.T) *zkmeta.Conn {
	t.Helper()
	conn, err := zkmeta.Dial(testenv.Context(t), zkmeta.Config{Connect: s.zooKeeper})
	testenv.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func static(id, topic string) zkmeta.Member {
	return zkmeta.Member{ID: id, Pattern: zkmeta.PatternStatic, Subscription: map[string]int{topic: 1}}
}

// listenTo returns a function that waits for a phrase in the consumer's log.
func listenTo(t *testing.T, config *consumer.Config) (await func(phrase string)) {
	var log testenv.Buffer
	logger := logrus.New()
	logger.SetOutput(&log)
	config.Logger = logger
	return func(phrase string) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprintf("%q in the log", phrase), func() error {
			if !strings.Contains(log.String(), phrase) {
				return errors.New(log.String())
			}
			return nil
		})
	}
}

func TestZnodesOfAMemberWithStreams(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, g := testenv.Context(t), newCrowd(t)
	s.createTopic(t, "haha", 3)
	haha := partitionsOf("haha", 3)
	s.fill(t, 0, 7, haha...)
	streams, err := consumer.NewStreams(ctx, s.named(t, "jd-group", "c1"), 2, consumer.Subscription{Topics: []string{"haha"}, Listener: g.listener()})
	testenv.Must(t, err)
	for _, stream := range streams {
		closeAtEnd(t, stream)
		g.keepPolling(stream)
	}
	s.awaitOwners(t, "jd-group", owners{haha[0]: "jd-group_c1-0", haha[1]: "jd-group_c1-0", haha[2]: "jd-group_c1-1"})
	g.awaitEachOnce(7, haha...)

	// Partition 1 passes between two streams of one session.
	other := g.join(s.named(t, "jd-group", "c2"), "haha")
	s.awaitOwners(t, "jd-group", owners{haha[0]: "jd-group_c1-0", haha[1]: "jd-group_c1-1", haha[2]: "jd-group_c2-0"})
	s.fill(t, 7, 9, haha...)
	g.awaitEachOnce(9, haha...)
	members, err := s.zk.Members(ctx, "jd-group")
	testenv.Must(t, err)
	wantEqual(t, "members", members, []zkmeta.Member{
		{ID: "jd-group_c1", Pattern: "static", Subscription: map[string]int{"haha": 2}}, static("jd-group_c2", "haha"),
	})

	for _, member := range append(streams, other) {
		g.leave(member)
	}
	s.awaitOwners(t, "jd-group", owners{})
	for partition := range 3 {
		data, _, err := s.zk.Get(ctx, fmt.Sprint("/consumers/jd-group/offsets/haha/", partition))
		testenv.Must(t, err)
		wantEqual(t, "the offset znode", string(data), "9")
	}
}

func TestBlacklistAndRoundRobinWithUnlikeSubscriptions(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	for _, topic := range []string{"a", "b", "c"} {
		s.createTopic(t, topic, 2)
	}
	// This creates the offsets topic, which no pattern matches.
	committed(t, open(t, s.through(consumer.CoordinatorMembership).config(t, "other")), partitionsOf("a", 1)...)
	g, x, y := newCrowd(t), s.named(t, "g", "x"), s.named(t, "g", "y")
	x.Strategy, y.Strategy = consumer.RoundRobin, consumer.RoundRobin
	g.joinFor(x, consumer.Subscription{Blacklist: "c"})
	g.join(y, "b")
	a, b := partitionsOf("a", 2), partitionsOf("b", 2)
	s.awaitOwners(t, "g", owners{a[0]: "g_x-0", a[1]: "g_x-0", b[0]: "g_y-0", b[1]: "g_x-0"})
}

func TestWaitsForASlowOwnerAndStartsFromItsLastCommit(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp, slow := testenv.Context(t), s.newPartition(t, 10), s.stranger(t)
	testenv.Must(t, roles.RegisterMember(ctx, slow, "g", static("g_z", tp.Topic)))
	testenv.Must(t, roles.Claim(ctx, slow, "g", tp, "g_z-0"))
	testenv.Must(t, slow.CommitOffsets(ctx, "g", "g_z", consumer.Offsets{tp: 2}))

	config := s.named(t, "g", "a")
	awaitLog := listenTo(t, &config)
	c := subscribed(t, config, tp.Topic)
	awaitLog("Waiting for g_z-0 to release " + tp.String())
	// Kafka 0.8 gives up after four tries.
	for range 6 {
		testenv.Must(t, s.zk.Put(ctx, fmt.Sprintf("/consumers/g/owners/%s/0", tp.Topic), []byte(unique("g_z-"))))
		owner, err := s.zk.Owner(ctx, "g", tp)
		testenv.Must(t, err)
		awaitLog("Waiting for " + owner + " ")
	}
	testenv.Must(t, slow.CommitOffsets(ctx, "g", "g_z", consumer.Offsets{tp: 8}))
	testenv.Must(t, roles.Release(ctx, slow, "g", tp))
	wantNext(t, c, tp, 8, 10)
}

func TestWarnsOfALongWaitForAClaim(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	tp, config := s.newPartition(t, 0), s.config(t, "g")
	testenv.Must(t, roles.Claim(testenv.Context(t), s.stranger(t), "g", tp, "g_z-0"))
	awaitLog := listenTo(t, &config)
	subscribed(t, config, tp.Topic)
	awaitLog(`level=warning msg="Still waiting for g_z-0 to release ` + tp.String() + ", after ")
}

func TestReleasesWhatItWonWhenThePlanChangesMidway(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, topic, other := testenv.Context(t), s.newTopic(t, 5), s.stranger(t)
	p := partitionsOf(topic, 5)
	testenv.Must(t, roles.Claim(ctx, other, "g", p[4], "g_z-0"))
	newCrowd(t).join(s.named(t, "g", "a"), topic)
	s.awaitOwners(t, "g", owners{p[0]: "g_a-0", p[1]: "g_a-0", p[2]: "g_a-0", p[3]: "g_a-0", p[4]: "g_z-0"})
	testenv.Must(t, roles.RegisterMember(ctx, other, "g", static("g_z", topic)))
	s.awaitOwners(t, "g", owners{p[0]: "g_a-0", p[1]: "g_a-0", p[2]: "g_a-0", p[4]: "g_z-0"})
}

func TestDozensStartTogether(t *testing.T) {
	t.Parallel()
	const members = 30
	s, _ := startGregor(t, 1)
	topic, g := s.newTopic(t, members), newCrowd(t)
	partitions, want := partitionsOf(topic, members), owners{}
	s.fill(t, 0, 3, partitions...)
	g.join(s.named(t, "g", "00"), topic)
	g.awaitShares(members)

	fleet := map[*consumer.Consumer]bool{}
	for i, tp := range partitions {
		if want[tp] = fmt.Sprintf("g_%02d-0", i); i > 0 {
			fleet[open(t, s.named(t, "g", fmt.Sprintf("%02d", i)))] = true
		}
	}
	for c := range fleet {
		testenv.Must(t, c.Subscribe(consumer.Subscription{Topics: []string{topic}, Listener: g.listener()}))
		g.keepPolling(c)
	}
	s.awaitOwners(t, "g", want)
	s.fill(t, 3, 6, partitions...)
	g.awaitEachOnce(6, partitions...)
	if taken := g.timesTaken()[partitions[0]]; taken > 0 {
		t.Errorf("partition 0 was the first member's throughout, yet was revoked %d times", taken)
	}
}

func TestStopsWhenCutOffAndNeverCommitsOverItsSuccessor(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp := testenv.Context(t), s.newPartition(t, 100)
	addr, chroot, _ := strings.Cut(s.zooKeeper, "/")
	link, config := testenv.NewProxy(t, addr), s.config(t, "g")
	config.ZooKeeper, config.ZooKeeperSessionTimeout, config.MaxPollRecords = link.Addr()+"/"+chroot, 3*time.Second, 1
	var lost []consumer.TopicPartition
	cut := open(t, config)
	testenv.Must(t, cut.Subscribe(consumer.Subscription{Topics: []string{tp.Topic}, Listener: consumer.Listener{
		Lost: func(_ context.Context, _ *consumer.Consumer, partitions []consumer.TopicPartition) error {
			lost = partitions
			return nil
		},
	}}))
	wantNext(t, cut, tp, 0, 10)
	formerName := cut.MemberID()

	link.Cut()
	var committing sync.WaitGroup
	var commitErr error
	committing.Go(func() { commitErr = cut.CommitSync(ctx, consumer.Offsets{tp: 10}) })
	successor := subscribed(t, s.config(t, "g"), tp.Topic)
	wantNext(t, successor, tp, 0, 100)
	testenv.Must(t, successor.CommitAndClose(ctx))
	pollUntil(t, cut, "a poll with 90 records fetched ahead", func() error { return nil })

	link.Heal()
	committing.Wait()
	wantError(t, commitErr, consumer.ErrFenced)
	pollUntil(t, cut, "the member to rejoin", func() error {
		return errors.Join(differs(lost, []consumer.TopicPartition{tp}), holds(cut, tp)())
	})
	if cut.MemberID() == formerName {
		t.Errorf("the new session has the old name, %s, so nothing fences the old one's commits", formerName)
	}
	wantEqual(t, "committed", committed(t, cut), consumer.Offsets{tp: 100})
	s.fill(t, 100, 101, tp)
	wantNext(t, cut, tp, 100, 101)
}

func TestCommitIsFencedByTheRegistration(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 5), s.config(t, "g")
	config.AutoCommit = false
	c := subscribed(t, config, tp.Topic)
	wantNext(t, c, tp, 0, 5)
	testenv.Must(t, s.zk.DeleteTree(ctx, "/consumers/g/ids/"+strings.TrimSuffix(c.MemberID(), "-0")))
	wantError(t, c.CommitSync(ctx, nil), consumer.ErrFenced)
	wantNext(t, c, tp, 0, 5)
}

func TestZnodesWithItsOwnNameBelongToTheirSession(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, tp, predecessor := testenv.Context(t), s.newPartition(t, 3), s.stranger(t)
	testenv.Must(t, roles.RegisterMember(ctx, predecessor, "g", static("g_a", tp.Topic)))
	testenv.Must(t, roles.Claim(ctx, predecessor, "g", tp, "g_a-0"))
	config := s.named(t, "g", "a")
	awaitLog := listenTo(t, &config)
	c := subscribed(t, config, tp.Topic)
	awaitLog("another session's registration as g_a")
	wantEqual(t, "member id", c.MemberID(), "")

	testenv.Must(t, predecessor.DeleteTree(ctx, "/consumers/g/ids/g_a"))
	awaitLog("Waiting for g_a-0 to release")
	pollUntil(t, c, "a poll without the claim", holds(c))
	predecessor.Close()
	wantNext(t, c, tp, 0, 3)
}

func TestReleasesWhileBlockedOnAnIdleTopic(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	topic, g, config := s.newTopic(t, 2), newCrowd(t), s.config(t, "g")
	config.FetchMaxWait = time.Hour
	g.join(config, topic)
	g.awaitShares(2)
	g.join(config, topic)
	g.awaitShares(1, 1)
}

func TestBadZnodesStopOnlyTheirOwnPartition(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, topic := testenv.Context(t), s.newTopic(t, 3)
	p := partitionsOf(topic, 3)
	s.fill(t, 0, 4, p...)
	for path, data := range map[string]string{
		"ids/junk": "{", "ids/java": `{"pattern":"white_list","subscription":{"(?!x).*":1}}`,
		"offsets/" + topic + "/0": "abc", "offsets/" + topic + "/1": "-1", "offsets/" + topic + "/2": "3",
	} {
		testenv.Must(t, s.zk.Put(ctx, "/consumers/g/"+path, []byte(data)))
	}
	c, counts, complaint := subscribed(t, s.config(t, "g"), topic), map[consumer.TopicPartition]int{}, error(nil)
	for complaint == nil || !maps.Equal(counts, map[consumer.TopicPartition]int{p[1]: 4, p[2]: 1}) {
		records, err := c.Poll(ctx)
		if err != nil {
			wantError(t, err, zkmeta.ErrMalformed)
			complaint = err
		}
		for _, record := range records {
			counts[record.TopicPartition()]++
		}
	}
	if !strings.Contains(complaint.Error(), topic+`/0 holds "abc"`) {
		t.Errorf("the error does not name the znode: %v", complaint)
	}
	testenv.Must(t, c.Seek(p[0], 1))
	wantNext(t, c, p[0], 1, 4)
}

func TestOffsetStores(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	offsetStores(t, s)
}

// offsetStores takes a group from ZooKeeper to Kafka by way of dual commit.
func offsetStores(t *testing.T, s site) {
	ctx, partitions, group := testenv.Context(t), partitionsOf(s.newTopic(t, 2), 2), unique("g")
	a, b := partitions[0], partitions[1]
	s.fill(t, 0, 10, a, b)
	in := func(storage consumer.Storage) consumer.Config {
		config := s.config(t, group)
		config.ZooKeeper, config.Storage, config.AutoCommit = s.zooKeeper, storage, false
		return config
	}
	inZooKeeper, inKafka := open(t, in(consumer.ZooKeeperStorage)), open(t, in(consumer.KafkaStorage))
	testenv.Must(t, inZooKeeper.CommitSync(ctx, consumer.Offsets{a: 7, b: 2}))
	wantEqual(t, "Kafka's offsets", committed(t, inKafka, a, b), consumer.Offsets{})

	tooSoon := in(consumer.KafkaStorage)
	awaitLog := listenTo(t, &tooSoon)
	wantNext(t, assigned(t, tooSoon, a), a, 0, 10)
	awaitLog("which only the other store has")

	testenv.Must(t, inKafka.CommitSync(ctx, consumer.Offsets{a: 3, b: 9}))
	dual := subscribed(t, in(consumer.DualStorage), a.Topic)
	wantEqual(t, "records after the larger offsets", len(poll(t, dual, 4)), 4)
	testenv.Must(t, dual.CommitSync(ctx, nil))
	for _, store := range []*consumer.Consumer{inZooKeeper, inKafka} {
		wantEqual(t, "offsets after a dual commit", committed(t, store, a, b), consumer.Offsets{a: 10, b: 10})
	}
}
