package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/test/testenv"
)

// promises hold in both eras, and on real Kafka too.
var promises = map[string]func(*testing.T, site){
	"groups of 1, 2, 4 and 5 share 4 partitions": sharePartitions,
	"two groups each get every record":           twoGroups,
	"position is apart from committed":           positionAndCommitted,
	"auto-commit covers what was handed out":     autoCommit,
	"async commits keep their order":             asyncCommits,
	"reset without a commit and out of range":    resets,
	"seek and pause":                             seekAndPause,
	"new partitions and topics are taken up":     growth,
	"a failed listener holds records back":       failingListener,
	"without a group it reads everything":        solo,
	"records arrive as they were sent":           recordShapes,
	"a failed handler loses nothing":             aFailedHandlerLosesNothing,
	"Close commits what was confirmed":           closeCommitsWhatWasConfirmed,
}

func keepsPromises(t *testing.T, s site) {
	t.Run(string(s.membership), func(t *testing.T) {
		for _, table := range []map[string]func(*testing.T, site){promises, startPromises} {
			for name, promise := range table {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					promise(t, s)
				})
			}
		}
	})
}

func TestBothEras(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	keepsPromises(t, s.through(consumer.ZooKeeperMembership))
	keepsPromises(t, s.through(consumer.CoordinatorMembership))
}

func sharePartitions(t *testing.T, s site) {
	topic, group, g := s.newTopic(t, 4), unique("g"), newCrowd(t)
	partitions := partitionsOf(topic, 4)
	var members []*consumer.Consumer
	var end int64
	for _, shares := range [][]int{{4}, {2, 2}, {1, 1, 1, 1}, {1, 1, 1, 1, 0}, {2, 2}} {
		for len(members) < len(shares) {
			members = append(members, g.join(s.config(t, group), topic))
		}
		for ; len(members) > len(shares); members = members[1:] {
			g.leave(members[0])
		}
		s.fill(t, end, end+50, partitions...)
		end += 50
		testenv.Eventually(t, "all to join", func() error {
			return differs(slices.ContainsFunc(members, func(c *consumer.Consumer) bool { return c.MemberID() == "" }), false)
		})
		g.awaitShares(shares...)
		g.awaitEachOnce(end, partitions...)
	}
}

func twoGroups(t *testing.T, s site) {
	tp := s.newPartition(t, 30)
	for range 2 {
		c := subscribed(t, s.config(t, unique("g")), tp.Topic)
		wantNext(t, c, tp, 0, 30)
		testenv.Must(t, c.CommitSync(testenv.Context(t), nil))
	}
}

func positionAndCommitted(t *testing.T, s site) {
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 50), s.config(t, unique("g"))
	config.AutoCommit, config.MaxPollRecords = false, 1
	c := subscribed(t, config, tp.Topic)
	wantNext(t, c, tp, 0, 10)
	wantEqual(t, "committed before any commit", committed(t, c), consumer.Offsets{})
	testenv.Must(t, c.CommitSync(ctx, nil))
	wantNext(t, c, tp, 10, 20)
	position, err := c.Position(ctx, tp)
	testenv.Must(t, err)
	wantEqual(t, "position", position, 20)
	wantEqual(t, "committed", committed(t, c), consumer.Offsets{tp: 10})
	wantError(t, c.CommitSync(ctx, consumer.Offsets{{Topic: tp.Topic, Partition: 1}: 3}), consumer.ErrNotAssigned)
	testenv.Must(t, c.Close(ctx))

	_, err = c.Poll(ctx)
	wantError(t, err, consumer.ErrClosed)
	wantError(t, c.CommitSync(ctx, nil), consumer.ErrClosed)
	wantNext(t, subscribed(t, config, tp.Topic), tp, 10, 50)
}

func autoCommit(t *testing.T, s site) {
	tp, config := s.newPartition(t, 50), s.config(t, unique("g"))
	config.AutoCommitInterval, config.MaxPollRecords = time.Millisecond, 1
	c := subscribed(t, config, tp.Topic)
	wantNext(t, c, tp, 0, 20)
	// The last record may still be in the works, and the other 30 were only fetched.
	if got := committed(t, c)[tp]; got > 19 {
		t.Fatalf("committed %d before the Poll that follows offset 19", got)
	}
	testenv.Must(t, c.Pause(tp))
	pollUntil(t, c, "the automatic commit", func() error { return differs(committed(t, c), consumer.Offsets{tp: 20}) })
}

func asyncCommits(t *testing.T, s site) {
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 1), s.config(t, unique("g"))
	config.AutoCommit = false
	c := assigned(t, config, tp)
	testenv.Must(t, c.CommitSync(ctx, consumer.Offsets{tp: 0})) // An async commit would not wait for a coordinator.
	var reported, want []int64
	for offset := range int64(100) {
		want = append(want, offset)
		c.CommitAsync(consumer.Offsets{tp: offset}, func(offsets consumer.Offsets, err error) {
			testenv.Must(t, err)
			reported = append(reported, offsets[tp])
		})
	}
	testenv.Must(t, c.Close(ctx))
	wantEqual(t, "callbacks", reported, want)
	wantEqual(t, "committed", committed(t, open(t, config), tp), consumer.Offsets{tp: 99})
}

func resets(t *testing.T, s site) {
	ctx, tp := testenv.Context(t), s.newPartition(t, 10)
	start := func(reset consumer.Reset) *consumer.Consumer {
		config := s.config(t, unique("g"))
		config.Reset = reset
		return subscribed(t, config, tp.Topic)
	}
	c := start(consumer.Earliest)
	wantNext(t, c, tp, 0, 10)
	testenv.Must(t, c.Seek(tp, 500))
	wantNext(t, c, tp, 0, 10)

	c = start(consumer.NoReset)
	_, err := c.Poll(ctx)
	wantError(t, err, consumer.ErrNoOffset)
	testenv.Must(t, c.Seek(tp, 500))
	_, err = c.Poll(ctx)
	wantError(t, err, consumer.ErrOffsetOutOfRange)
	testenv.Must(t, c.Seek(tp, 7))
	wantNext(t, c, tp, 7, 10)

	c = start(consumer.Latest)
	atEnd := func() error {
		position, err := c.Position(ctx, tp)
		return errors.Join(err, differs(position, 10))
	}
	pollUntil(t, c, "the end", atEnd)
	testenv.Must(t, c.Seek(tp, 500))
	pollUntil(t, c, "the end again", atEnd)
	s.fill(t, 10, 12, tp)
	wantNext(t, c, tp, 10, 12)
}

func seekAndPause(t *testing.T, s site) {
	ctx, partitions := testenv.Context(t), partitionsOf(s.newTopic(t, 2), 2)
	a, b := partitions[0], partitions[1]
	s.fill(t, 0, 50, a, b)
	config := s.config(t, "")
	// A seek that had to sit out a long poll would time the test out.
	config.MaxPollRecords, config.FetchMaxWait = 1, time.Hour
	c := assigned(t, config, a, b)
	testenv.Must(t, c.Pause(b))
	wantNext(t, c, a, 0, 20)
	testenv.Must(t, c.Seek(a, 5))
	wantNext(t, c, a, 5, 50)
	testenv.Must(t, c.Resume(b))
	wantNext(t, c, b, 0, 10)
	testenv.Must(t, c.Pause(b))
	testenv.Must(t, c.SeekToBeginning(ctx, a))
	wantNext(t, c, a, 0, 50)
	testenv.Must(t, c.Resume(b))
	wantNext(t, c, b, 10, 20)
	testenv.Must(t, c.SeekToEnd(ctx))
	s.fill(t, 50, 51, b)
	wantNext(t, c, b, 50, 51)

	testenv.Must(t, c.Assign(b))
	wantError(t, c.Seek(a, 0), consumer.ErrNotAssigned)
	s.fill(t, 51, 52, b)
	wantNext(t, c, b, 51, 52)
}

func growth(t *testing.T, s site) {
	prefix, group, g := unique("grow")+".", unique("g"), newCrowd(t)
	s.createTopic(t, prefix+"a", 1)
	for range 2 {
		g.joinFor(s.config(t, group), consumer.Subscription{Whitelist: prefix + "a," + prefix + "b"})
	}
	g.awaitShares(1, 0)
	s.growTopic(t, prefix+"a", 2)
	g.awaitShares(1, 1)
	s.createTopic(t, prefix+"bb", 2)
	s.createTopic(t, prefix+"b", 2)
	g.awaitShares(2, 2)
	partitions := slices.Concat(partitionsOf(prefix+"a", 2), partitionsOf(prefix+"b", 2))
	s.fill(t, 0, 5, partitions...)
	g.awaitEachOnce(5, partitions...)
}

func failingListener(t *testing.T, s site) {
	ctx, tp, config := testenv.Context(t), s.newPartition(t, 10), s.config(t, unique("g"))
	errDown, calls := errors.New("the database is down"), 0
	c := open(t, config)
	testenv.Must(t, c.Subscribe(consumer.Subscription{Topics: []string{tp.Topic}, Listener: consumer.Listener{
		Assigned: func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error {
			if calls++; calls < 3 {
				return errDown
			}
			return c.Seek(tp, 4)
		},
		Revoked: func(context.Context, *consumer.Consumer, []consumer.TopicPartition) error { return errDown },
	}}))
	for range 2 {
		_, err := c.Poll(ctx)
		wantError(t, err, errDown)
	}
	wantNext(t, c, tp, 4, 10)
	wantError(t, c.Close(ctx), errDown)
	wantEqual(t, "committed after Revoked failed", committed(t, open(t, config), tp), consumer.Offsets{})
}

func solo(t *testing.T, s site) {
	topic, g := unique("later"), newCrowd(t)
	c := g.join(s.config(t, ""), topic)
	s.createTopic(t, topic, 3)
	s.fill(t, 0, 5, partitionsOf(topic, 3)...)
	g.awaitEachOnce(5, partitionsOf(topic, 3)...)
	if err := c.CommitSync(testenv.Context(t), nil); err == nil || !strings.Contains(err.Error(), "group.id") {
		t.Fatalf("a commit without a group gave %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	testenv.Must(t, open(t, s.config(t, "")).Close(ended)) // It has nothing to wait for.
}

func recordShapes(t *testing.T, s site) {
	tp, config := s.newPartition(t, 0), s.config(t, "")
	// The large record is more than a fetch asks for, which Kafka 0.8 answers with a piece of it.
	config.MaxPartitionFetchBytes = 100
	var large []byte
	for i := range 10_000 {
		large = fmt.Append(large, i*i)
	}
	sent := [][2][]byte{{nil, {}}, {{}, nil}, {[]byte("键"), {0, 255}}, {nil, large}, {nil, []byte("last")}}
	for _, pair := range sent {
		s.produce(t, &kgo.Record{Topic: tp.Topic, Key: pair[0], Value: pair[1]})
	}
	var got [][2][]byte
	for _, record := range poll(t, assigned(t, config, tp), len(sent)) {
		got = append(got, [2][]byte{record.Key, record.Value})
	}
	wantEqual(t, "keys and values", got, sent)
}

func TestSeekToTimeAndHeaders(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	timesAndHeaders(t, s)
}

func timesAndHeaders(t *testing.T, s site) {
	ctx, tp, start := testenv.Context(t), s.newPartition(t, 0), time.Now().Truncate(time.Second).Add(-time.Hour)
	var records []*kgo.Record
	for offset := range int64(10) {
		records = append(records, &kgo.Record{
			Topic: tp.Topic, Value: []byte(valueAt(tp, offset)), Timestamp: start.Add(time.Duration(offset) * time.Minute),
			Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}},
		})
	}
	s.produce(t, records...)
	c := assigned(t, s.config(t, ""), tp)
	testenv.Must(t, c.SeekToTime(ctx, start.Add(8*time.Minute+time.Second)))
	wantEqual(t, "the record after the time", poll(t, c, 1), []consumer.Record{{
		Topic: tp.Topic, Offset: 9, Value: []byte(valueAt(tp, 9)), Timestamp: start.Add(9 * time.Minute),
		Headers: []consumer.Header{{Key: "a", Value: []byte("1")}, {Key: "a"}},
	}})
	testenv.Must(t, c.SeekToBeginning(ctx))
	testenv.Must(t, c.SeekToTime(ctx, start.Add(time.Hour)))
	s.fill(t, 10, 11, tp)
	wantNext(t, c, tp, 10, 11)
}

func TestADeletedTopicDoesNotHoldUpTheGroup(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	for _, membership := range []consumer.Membership{consumer.ZooKeeperMembership, consumer.CoordinatorMembership} {
		kept, doomed, g := s.newPartition(t, 3), s.newPartition(t, 3), newCrowd(t)
		config := s.through(membership).config(t, unique("g"))
		// A last commit that was retried for this long would time the test out.
		testenv.Must(t, config.Apply(map[string]string{"request.timeout.ms": "3600000", "offsets.storage": "kafka"}))
		g.join(config, kept.Topic, doomed.Topic)
		g.awaitEachOnce(3, kept, doomed)
		testenv.Must(t, topics.Delete(t.Context(), s.zk, doomed.Topic))
		g.awaitShares(1)
		s.fill(t, 3, 6, kept)
		g.awaitEachOnce(6, kept)
	}
}

func TestPartitionsThatTheRoutesLack(t *testing.T) {
	t.Parallel()
	s, _ := startGregor(t, 1)
	ctx, p, config := testenv.Context(t), partitionsOf(s.newTopic(t, 1), 4), s.through(consumer.CoordinatorMembership).config(t, "")
	testenv.Must(t, config.Apply(map[string]string{"metadata.max.age.ms": "3600000"}))
	c := open(t, config)
	for i, seek := range []bool{false, true} {
		added := p[i+1]
		_, err := c.Partitions(ctx, p[0].Topic)
		testenv.Must(t, err)
		s.growTopic(t, p[0].Topic, added.Partition+1)
		s.writing(t).fill(t, 0, 2, added)
		testenv.Must(t, c.Assign(added))
		if seek {
			testenv.Must(t, c.SeekToBeginning(ctx))
		}
		wantNext(t, c, added, 0, 2)
	}
	testenv.Must(t, c.Assign(p[3]))
	_, err := c.Poll(ctx)
	wantError(t, err, kerr.UnknownTopicOrPartition)
}

func TestFollowsLeadersAndCoordinators(t *testing.T) {
	t.Parallel()
	s, cluster := startGregor(t, 3)
	topic := s.newTopic(t, 3)
	partitions := partitionsOf(topic, 3)
	var crowds []*crowd
	for _, membership := range []consumer.Membership{consumer.ZooKeeperMembership, consumer.CoordinatorMembership} {
		config, g := s.through(membership).config(t, unique("g")), newCrowd(t)
		config.AutoCommitInterval = 20 * time.Millisecond
		g.join(config, topic)
		g.awaitShares(3)
		crowds = append(crowds, g)
	}
	for id := int32(1); id <= 3; id++ {
		for i, change := range []func(int32){cluster.Stop, cluster.Restart} {
			end := int64(id)*40 + int64(i)*20 - 20
			change(id)
			s.fill(t, end-20, end, partitions...)
			for _, g := range crowds {
				g.awaitEachOnce(end, partitions...)
			}
		}
		awaitFullISRs(t, s, topic, "__consumer_offsets")
	}
	for _, g := range crowds {
		wantEqual(t, "partitions revoked or lost", g.timesTaken(), map[consumer.TopicPartition]int{})
	}
}

func awaitFullISRs(t *testing.T, s site, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		for _, tp := range partitionsOf(topic, 3) {
			testenv.Eventually(t, "the ISR of "+tp.String(), func() error {
				state, err := s.zk.PartitionState(t.Context(), tp)
				return errors.Join(err, differs(len(state.ISR), len(s.bootstrap)))
			})
		}
	}
}
