package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gregor/gregor/consumer"
	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site is a cluster, Gregor's or Kafka's, and the way in which a test's consumers use it.
type site struct {
	zooKeeper  string
	zk         *zkmeta.Conn // nil for Kafka 4
	bootstrap  []string
	client     *kgo.Client
	membership consumer.Membership
	// clientOptions are what client was made with.
	clientOptions []kgo.Opt
}

// quickGroups lets a test time a member out in a moment.
var quickGroups = map[string]string{"group.min.session.timeout.ms": "10", "offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "1"}

func startGregor(t testing.TB, brokers int) (site, *testcluster.Cluster) {
	cluster := testcluster.Start(t, brokers, quickGroups)
	return siteOf(t, cluster, cluster.Bootstrap()...), cluster
}

func siteOf(t testing.TB, cluster *testcluster.Cluster, bootstrap ...string) site {
	return site{zooKeeper: cluster.ZooKeeper, zk: cluster.ZK, bootstrap: bootstrap, membership: consumer.ZooKeeperMembership}.writing(t)
}

// writing gives the site a new franz-go client to produce with.
func (s site) writing(t testing.TB, options ...kgo.Opt) site {
	usual := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1)}
	s.client, s.clientOptions = testenv.NewClient(t, s.bootstrap, append(usual, options...)...), options
	return s
}

func (s site) through(membership consumer.Membership) site {
	s.membership = membership
	return s
}

var names atomic.Int32

func unique(prefix string) string { return fmt.Sprintf("%s%d", prefix, names.Add(1)) }

// config commits only on rebalance and Close, and has sessions that a busy machine cannot lose.
func (s site) config(t testing.TB, group string) consumer.Config {
	config := consumer.DefaultConfig()
	config.Group, config.Reset, config.Logger = group, consumer.Earliest, testenv.Logger(t)
	config.AutoCommitInterval, config.HeartbeatInterval = time.Hour, 40*time.Millisecond
	config.SessionTimeout, config.ZooKeeperSessionTimeout = 30*time.Second, 30*time.Second
	if s.membership == consumer.ZooKeeperMembership {
		config.ZooKeeper = s.zooKeeper
	} else {
		config.Bootstrap = s.bootstrap
	}
	testenv.Must(t, config.Apply(map[string]string{"metadata.max.age.ms": "200", "retry.backoff.ms": "20"}))
	return config
}

func (s site) newTopic(t testing.TB, partitions int32) string {
	t.Helper()
	topic := unique("t")
	s.createTopic(t, topic, partitions)
	return topic
}

func (s site) createTopic(t testing.TB, topic string, partitions int32) {
	t.Helper()
	ctx := testenv.Context(t)
	if s.zk == nil {
		_, err := kadm.NewClient(s.client).CreateTopic(ctx, partitions, 1, nil, topic)
		testenv.Must(t, err)
	} else {
		_, err := topics.Create(ctx, s.zk, topics.Spec{Name: topic, Partitions: partitions, ReplicationFactor: int16(len(s.bootstrap))})
		testenv.Must(t, err)
	}
	s.awaitLeaders(t, topic, partitions)
}

// awaitLeaders asks about all topics, since naming one could create it.
func (s site) awaitLeaders(t testing.TB, topic string, partitions int32) {
	t.Helper()
	testenv.Eventually(t, "the leaders of "+topic, func() error {
		response, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), s.client)
		if err != nil {
			return err
		}
		var led int32
		for _, known := range response.Topics {
			for _, partition := range known.Partitions {
				if *known.Topic == topic && partition.Leader >= 0 {
					led++
				}
			}
		}
		return differs(led, partitions)
	})
}

func (s site) growTopic(t testing.TB, topic string, partitions int32) {
	t.Helper()
	ctx := testenv.Context(t)
	if s.zk != nil {
		testenv.Must(t, topics.AddPartitions(ctx, s.zk, topic, partitions, nil, topics.Options{}))
	} else {
		results, err := kadm.NewClient(s.client).UpdatePartitions(ctx, int(partitions), topic)
		testenv.Must(t, errors.Join(err, results.Error()))
	}
	s.awaitLeaders(t, topic, partitions)
}

func partitionsOf(topic string, count int32) []consumer.TopicPartition {
	partitions := make([]consumer.TopicPartition, count)
	for i := range partitions {
		partitions[i] = consumer.TopicPartition{Topic: topic, Partition: int32(i)}
	}
	return partitions
}

func valueAt(tp consumer.TopicPartition, offset int64) string { return fmt.Sprint(tp, "@", offset) }

// fill writes the records from one offset up to another, each of which names its own place.
func (s site) fill(t testing.TB, from, to int64, partitions ...consumer.TopicPartition) {
	t.Helper()
	var records []*kgo.Record
	for _, tp := range partitions {
		for offset := from; offset < to; offset++ {
			records = append(records, &kgo.Record{Topic: tp.Topic, Partition: tp.Partition, Value: []byte(valueAt(tp, offset))})
		}
	}
	s.produce(t, records...)
}

func (s site) produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	testenv.Must(t, s.client.ProduceSync(testenv.Context(t), records...).FirstErr())
}

func (s site) newPartition(t testing.TB, records int64) consumer.TopicPartition {
	t.Helper()
	tp := consumer.TopicPartition{Topic: s.newTopic(t, 1)}
	s.fill(t, 0, records, tp)
	return tp
}

func open(t testing.TB, config consumer.Config) *consumer.Consumer {
	t.Helper()
	c, err := consumer.New(testenv.Context(t), config)
	testenv.Must(t, err)
	closeAtEnd(t, c)
	return c
}

func closeAtEnd(t testing.TB, c *consumer.Consumer) {
	testenv.Cleanup(t, func() error { return c.Close(context.Background()) })
}

func subscribed(t testing.TB, config consumer.Config, topics ...string) *consumer.Consumer {
	t.Helper()
	c := open(t, config)
	testenv.Must(t, c.Subscribe(consumer.Subscription{Topics: topics}))
	return c
}

func assigned(t testing.TB, config consumer.Config, partitions ...consumer.TopicPartition) *consumer.Consumer {
	t.Helper()
	c := open(t, config)
	testenv.Must(t, c.Assign(partitions...))
	return c
}

func poll(t testing.TB, c *consumer.Consumer, atLeast int) []consumer.Record {
	t.Helper()
	var all []consumer.Record
	for ctx := testenv.Context(t); len(all) < atLeast; {
		records, err := c.Poll(ctx)
		if err != nil {
			t.Fatalf("poll, after %d of %d records: %v", len(all), atLeast, err)
		}
		all = append(all, records...)
	}
	return all
}

// wantNext requires the next polls to hand out exactly these offsets of one partition.
func wantNext(t testing.TB, c *consumer.Consumer, tp consumer.TopicPartition, from, to int64) {
	t.Helper()
	for i, record := range poll(t, c, int(to-from)) {
		offset := from + int64(i)
		if record.TopicPartition() != tp || record.Offset != offset || offset >= to || string(record.Value) != valueAt(tp, offset) {
			t.Fatalf("got %q at offset %d; want %s, and none from %d on", record.Value, record.Offset, valueAt(tp, offset), to)
		}
	}
}

// pollUntil polls briefly, again and again, for a consumer that must get no records meanwhile.
func pollUntil(t testing.TB, c *consumer.Consumer, what string, check func() error) {
	t.Helper()
	testenv.Eventually(t, what, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if records, err := c.Poll(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("while waiting for %s, Poll gave %d records and %v", what, len(records), err)
		}
		return check()
	})
}

func holds(c *consumer.Consumer, partitions ...consumer.TopicPartition) func() error {
	return func() error { return differs(fmt.Sprint(c.Assignment()), fmt.Sprint(partitions)) }
}

func committed(t testing.TB, c *consumer.Consumer, partitions ...consumer.TopicPartition) consumer.Offsets {
	t.Helper()
	offsets, err := c.Committed(testenv.Context(t), partitions...)
	testenv.Must(t, err)
	return offsets
}

func differs[T any](got, want T) error {
	if !cmp.Equal(got, want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

func wantEqual[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}
