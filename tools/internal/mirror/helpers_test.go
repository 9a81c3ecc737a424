package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/base/errs"
	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka/topicconfig"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/migrate"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// side is one cluster, seen through franz-go and not through our code.
type side struct {
	t         testing.TB
	ctx       context.Context
	zooKeeper string
	bootstrap []string
	client    *kgo.Client
	admin     *kadm.Client
	// options are those of each client.
	options []kgo.Opt
}

func sideAt(t testing.TB, zooKeeper string, bootstrap []string, options ...kgo.Opt) *side {
	s := &side{t: t, ctx: t.Context(), zooKeeper: zooKeeper, bootstrap: bootstrap, options: options}
	s.client = s.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.ProducerBatchMaxBytes(8<<20))
	s.admin = kadm.NewClient(s.client)
	return s
}

func (s *side) newClient(options ...kgo.Opt) *kgo.Client {
	return testenv.NewClient(s.t, s.bootstrap, slices.Concat(s.options, options)...)
}

func gregorSide(t testing.TB) *side {
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "log.cleaner.backoff.ms": "20"})
	return sideAt(t, cluster.ZooKeeper, cluster.Bootstrap())
}

func (s *side) create(topic string, partitions int32, settings ...string) {
	s.t.Helper()
	config := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		config[name] = &value
	}
	testenv.Eventually(s.t, "a new topic", func() error {
		_, err := s.admin.CreateTopic(s.ctx, partitions, -1, config, topic)
		return err
	})
}

func (s *side) delete(topic string) {
	s.t.Helper()
	_, err := s.admin.DeleteTopic(s.ctx, topic)
	testenv.Must(s.t, err)
	s.client.PurgeTopicsFromClient(topic)
	testenv.Eventually(s.t, "the deletion", func() error {
		_, err := s.admin.ValidateCreateTopics(s.ctx, 1, -1, nil, topic)
		if listed, listErr := s.admin.ListTopics(kadm.WithAuthorizedOps(s.ctx), topic); listErr != nil || listed.Has(topic) {
			return errors.Join(listErr, errors.New("it is still listed"))
		}
		return err
	})
}

func (s *side) send(records ...*kgo.Record) {
	s.t.Helper()
	testenv.Must(s.t, s.client.ProduceSync(s.ctx, records...).FirstErr())
}

// orders are records like users': JSON, with keys, headers and times of their own.
func orders(topic string, partition int32, from, to int) (records []*kgo.Record) {
	for i := from; i < to; i++ {
		records = append(records, &kgo.Record{
			Topic: topic, Partition: partition, Key: fmt.Append(nil, "order-", i), Timestamp: time.Now().Add(-time.Duration(i) * time.Millisecond),
			Value: fmt.Appendf(nil, `{"order":%d,"item":"tea","status":"paid"}`, i), Headers: []kgo.RecordHeader{{Key: "trace", Value: fmt.Append(nil, i)}},
		})
	}
	return records
}

func (s *side) dropBefore(topic string, partition int32, offset int64) {
	s.t.Helper()
	deleted, err := s.admin.DeleteRecords(s.ctx, kadm.Offsets{topic: {partition: {Topic: topic, Partition: partition, At: offset}}})
	testenv.Must(s.t, errors.Join(err, deleted.Error()))
}

func (s *side) span(topic string, partition int32) (start, end int64) {
	s.t.Helper()
	testenv.Eventually(s.t, "the log's ends", func() error {
		starts, startErr := s.admin.ListStartOffsets(s.ctx, topic)
		ends, endErr := s.admin.ListEndOffsets(s.ctx, topic)
		first, _ := starts.Lookup(topic, partition)
		last, found := ends.Lookup(topic, partition)
		if start, end = first.Offset, last.Offset; !found {
			return fmt.Errorf("%s-%d is not listed", topic, partition)
		}
		return errors.Join(startErr, endErr, first.Err, last.Err)
	})
	return start, end
}

// read gives a partition's records up to its end, where there must be one, or a marker.
func (s *side) read(topic string, partition int32, isolation kgo.IsolationLevel) (records []*kgo.Record) {
	s.t.Helper()
	start, end := s.span(topic, partition)
	client := s.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}),
		kgo.FetchIsolationLevel(isolation), kgo.KeepControlRecords())
	defer client.Close()
	ctx := testenv.Context(s.t)
	for next := start; next < end; {
		fetched := client.PollFetches(ctx)
		testenv.Must(s.t, fetched.Err())
		for r := range fetched.RecordsAll() {
			if next = r.Offset + 1; !r.Attrs.IsControl() {
				records = append(records, r)
			}
		}
	}
	return records
}

func (s *side) setting(topic, name string) (value string) {
	s.t.Helper()
	described, err := s.admin.DescribeTopicConfigs(s.ctx, topic)
	testenv.Must(s.t, err)
	for _, config := range described[0].Configs {
		if config.Key == name {
			value = config.MaybeValue()
		}
	}
	return value
}

func (s *side) set(topic, name, value string) {
	s.t.Helper()
	altered, err := s.admin.AlterTopicConfigs(s.ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	testenv.Must(s.t, err)
	testenv.Must(s.t, altered[0].Err)
}

func contents(records []*kgo.Record, withOffsets bool) (lines []string) {
	for _, r := range records {
		line := fmt.Sprintf("%q %v %q %v %d %q", r.Key, r.Key == nil, r.Value, r.Value == nil, r.Timestamp.UnixMilli(), r.Headers)
		if withOffsets {
			line = fmt.Sprint(r.Offset, " ", line)
		}
		lines = append(lines, line)
	}
	return lines
}

// pair is two clusters, and how to mirror between them.
type pair struct {
	t              testing.TB
	ctx            context.Context
	source, target *side
	options        Options
	// keeps is whether the copies are to have the source's offsets.
	keeps bool
}

// renumbering has Gregor take copies as Kafka does.
var renumbering = map[string]string{topicconfig.MirroredSetting: "false"}

func newPair(t *testing.T, keeps bool) *pair {
	t.Parallel()
	p := &pair{t: t, ctx: testenv.Context(t), source: gregorSide(t), target: gregorSide(t), keeps: keeps}
	if !keeps {
		p.options.TopicConfig = maps.Clone(renumbering)
	}
	return p
}

func inBothModes(t *testing.T, test func(*testing.T, *pair)) {
	t.Parallel()
	for name, keeps := range map[string]bool{"same offsets": true, "new offsets": false} {
		t.Run(name, func(t *testing.T) { test(t, newPair(t, keeps)) })
	}
}

func (p *pair) sourceConfig() route.Config {
	config := route.DefaultConfig()
	config.ZooKeeper, config.Logger = p.source.zooKeeper, testenv.Logger(p.t)
	if config.ZooKeeper == "" {
		config.Bootstrap = p.source.bootstrap
	}
	return config
}

func (p *pair) open() *Mirror {
	p.t.Helper()
	m, err := Open(p.ctx, p.sourceConfig(), map[string]string{"bootstrap.servers": strings.Join(p.target.bootstrap, ",")}, p.options)
	testenv.Must(p.t, err)
	m.timing = timing{doubt: time.Second, retry: 2 * time.Second, topics: 50 * time.Millisecond, unwatched: 100 * time.Millisecond}
	p.t.Cleanup(m.Close)
	return m
}

// catchUp is run --until-caught-up.
func (p *pair) catchUp() error {
	_, err := p.open().Run(p.ctx, true, func(Progress) {})
	return err
}

// background runs a mirror until stop is called, or the test ends.
func (p *pair) background() (latest func() Progress, stop func()) {
	ctx, cancel := context.WithCancel(p.ctx)
	var progress atomic.Pointer[Progress]
	progress.Store(&Progress{})
	m, ended := p.open(), make(chan error, 1)
	go func() {
		_, err := m.Run(ctx, false, func(now Progress) { progress.Store(&now) })
		ended <- err
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		testenv.Must(p.t, errs.Unless(<-ended, context.Canceled))
	})
	p.t.Cleanup(stop)
	return func() Progress { return *progress.Load() }, stop
}

func (p *pair) awaitStates(want map[State]int) {
	p.t.Helper()
	m := p.open()
	testenv.Eventually(p.t, "the partitions' states", func() error {
		partitions, err := m.Status(p.ctx)
		if got := Summarize(partitions).States; err == nil && !maps.Equal(got, want) {
			return fmt.Errorf("they are %v: %w", got, FirstProblem(partitions))
		}
		return err
	})
}

func (p *pair) wantCopy(topic string, partition int32) {
	p.t.Helper()
	want, got := p.source.read(topic, partition, kgo.ReadCommitted()), p.target.read(topic, partition, kgo.ReadUncommitted())
	testenv.WantEqual(p.t, fmt.Sprintf("the copy of %s-%d", topic, partition), contents(got, p.keeps), contents(want, p.keeps))
}

func (p *pair) verify() error {
	partitions, err := p.open().Verify(p.ctx)
	return errors.Join(err, FirstProblem(partitions))
}

func wantCode(t testing.TB, err error, code migrate.Code, phrases ...string) {
	t.Helper()
	testenv.WantError(t, err, phrases...)
	testenv.WantEqual(t, "the code of "+err.Error(), migrate.ProblemOf(err).Code, code)
}

// compacted makes a topic in which compaction has left gaps, inside batches and between them.
func (s *side) compacted(topic string) {
	s.t.Helper()
	s.create(topic, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	for from := 0; from < 60; from += 6 {
		records := orders(topic, 0, from, from+6)
		for i, r := range records {
			if r.Timestamp = time.Now().Add(time.Duration(from) * time.Second); i%3 == 1 || from == 18 {
				r.Key = []byte("again")
			}
		}
		s.send(records...)
	}
	testenv.Eventually(s.t, "compaction", func() error {
		if left := len(s.read(topic, 0, kgo.ReadCommitted())); left > 39 {
			return fmt.Errorf("%d records are left", left)
		}
		return nil
	})
	s.set(topic, "min.compaction.lag.ms", "86400000") // Neither it nor a copy is compacted further.
}
