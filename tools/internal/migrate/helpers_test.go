package migrate

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/zkmeta"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// site is a cluster to migrate. It looks at Kafka's side through franz-go, not through our code.
type site struct {
	t         testing.TB
	ctx       context.Context
	config    route.Config
	bootstrap []string
	conn      *zkmeta.Conn
	client    *kgo.Client
	admin     *kadm.Client
	journal   string
	// uncommitted is every operation's Policy.Uncommitted, unless that is given.
	uncommitted Uncommitted
}

func siteAt(t testing.TB, zooKeeper string, bootstrap []string, options ...kgo.Opt) *site {
	t.Helper()
	s := &site{t: t, ctx: testenv.Context(t), config: route.DefaultConfig(), bootstrap: bootstrap, journal: filepath.Join(t.TempDir(), "journal")}
	s.config.ZooKeeper = zooKeeper
	var err error
	s.conn, err = zkmeta.Dial(s.ctx, zkmeta.Config{Connect: zooKeeper, CreateChroot: true})
	testenv.Must(t, err)
	t.Cleanup(s.conn.Close)
	s.client = s.newClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))...)
	s.admin = kadm.NewClient(s.client)
	return s
}

// newSite has one broker, and a topic "t" of two partitions that each end at 100.
func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"offsets.topic.num.partitions": "2"})
	s := siteAt(t, cluster.ZooKeeper, cluster.Bootstrap())
	cluster.CreateTopic("t", 2, 1, nil)
	s.produce("t", 2, 100)
	return s
}

func (s *site) newClient(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append(testenv.ImpatientClient(s.bootstrap...), options...)...)
	testenv.Must(s.t, err)
	s.t.Cleanup(client.Close)
	return client
}

// produce gives each partition count records.
func (s *site) produce(topic string, partitions int32, count int) {
	s.t.Helper()
	var records []*kgo.Record
	for partition := range partitions {
		for i := range count {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: fmt.Appendf(nil, "%d/%d", partition, i)})
		}
	}
	testenv.Must(s.t, s.client.ProduceSync(s.ctx, records...).FirstErr())
}

// put writes znodes, given as paths below /consumers and their data.
func (s *site) put(pathsAndData ...string) {
	s.t.Helper()
	for i := 0; i < len(pathsAndData); i += 2 {
		testenv.Must(s.t, s.conn.Put(s.ctx, "/consumers/"+pathsAndData[i], []byte(pathsAndData[i+1])))
	}
}

func (s *site) commit(group string, partition int32, offset int64, metadata string) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "t", Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata})
	testenv.Eventually(s.t, "a commit", func() error { return s.admin.CommitAllOffsets(s.ctx, group, offsets) })
}

// inKafka gives a group's offsets by partition name, as "40" or "40 metadata".
func (s *site) inKafka(group string) map[string]string {
	s.t.Helper()
	var fetched kadm.OffsetResponses
	testenv.Eventually(s.t, "the coordinator", func() (err error) {
		fetched, err = s.admin.FetchOffsets(s.ctx, group)
		return err
	})
	offsets := map[string]string{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets[fmt.Sprintf("%s-%d", o.Topic, o.Partition)] = strings.TrimSpace(fmt.Sprint(o.At, " ", strings.TrimPrefix(o.Metadata, copyMark)))
		}
	})
	return offsets
}

func (s *site) wantKafka(group string, want map[string]string) {
	s.t.Helper()
	if got := s.inKafka(group); !maps.Equal(got, want) {
		s.t.Errorf("group %s has %v in Kafka, want %v", group, got, want)
	}
}

func (s *site) wantZooKeeper(group string, want map[string]int64) {
	s.t.Helper()
	nodes, err := s.conn.GroupOffsets(s.ctx, group)
	testenv.Must(s.t, err)
	got := map[string]int64{}
	for _, node := range nodes {
		got[node.String()] = node.Offset
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("group %s has %v in ZooKeeper, want %v", group, got, want)
	}
}

// joinInZooKeeper registers an old consumer until leave is called.
func (s *site) joinInZooKeeper(group, id string) (leave func()) {
	s.t.Helper()
	testenv.Must(s.t, roles.RegisterMember(s.ctx, s.conn, group, zkmeta.Member{ID: id, Pattern: zkmeta.PatternStatic, Subscription: map[string]int{"t": 1}}))
	return func() { testenv.Must(s.t, s.conn.DeleteTree(s.ctx, "/consumers/"+group+"/ids/"+id)) }
}

// joinInKafka starts a new consumer, and returns once it is a member.
func (s *site) joinInKafka(group string) *kgo.Client {
	s.t.Helper()
	client := s.newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ClientID("newcomer"))
	testenv.Eventually(s.t, "a member", func() error {
		if _, generation := client.GroupMetadata(); generation < 0 {
			return fmt.Errorf("group %s has no generation", group)
		}
		return nil
	})
	return client
}

type operation func(*Migration, context.Context) (Report, error)

var (
	plan     operation = (*Migration).Plan
	apply    operation = (*Migration).Apply
	verify   operation = (*Migration).Verify
	rollback operation = (*Migration).Rollback
)

func (s *site) try(do operation, options Options) (Report, error) {
	if options.Journal == "" {
		options.Journal = s.journal
	}
	if options.Uncommitted == "" {
		options.Uncommitted = s.uncommitted
	}
	m, err := Open(s.ctx, s.config, options)
	if err != nil {
		return Report{}, err
	}
	defer m.Close()
	return do(m, s.ctx)
}

// run requires that the operation reaches its report, and that the partitions have these
// actions, as in "g t-0 copy".
func (s *site) run(do operation, options Options, want ...string) Report {
	s.t.Helper()
	report, err := s.try(do, options)
	testenv.Must(s.t, err)
	if diff := cmp.Diff(want, actions(report)); diff != "" {
		s.t.Fatalf("actions (-want +got):\n%s\n%s", diff, text(s.t, report))
	}
	return report
}

func only(names ...string) Options { return Options{Selection: Selection{Groups: names}} }

// committedOnly keeps the partitions without a znode out of a test that is about something else.
func (s *site) committedOnly() *site {
	s.uncommitted = IgnoreUncommitted
	return s
}

func groupsOf(report Report) (all []Group) {
	err := report.EachGroup(func(group *Group) error {
		all = append(all, *group)
		return nil
	})
	if err != nil {
		panic(err)
	}
	return all
}

func actions(report Report) (lines []string) {
	for _, group := range groupsOf(report) {
		for _, row := range group.Rows {
			if row.Action == Ignore && row.Source == None {
				continue
			}
			lines = append(lines, fmt.Sprintf("%s %s %s", group.Name, row.place(), row.Action))
		}
	}
	return lines
}

func text(t testing.TB, report Report) string {
	t.Helper()
	var printed strings.Builder
	testenv.Must(t, report.Print(&printed))
	return printed.String()
}

func wantComplete(t testing.TB, report Report, phrases ...string) {
	t.Helper()
	testenv.Must(t, report.Err())
	testenv.WantPhrases(t, text(t, report), phrases...)
}

// wantCode requires that the run is incomplete, and that a code is among the causes.
func wantCode(t testing.TB, report Report, code Code, phrases ...string) {
	t.Helper()
	wantIncomplete(t, report, phrases...)
	if report.Summary.Codes[code] == 0 {
		t.Errorf("the codes are %v, without %s", report.Summary.Codes, code)
	}
}

func wantIncomplete(t testing.TB, report Report, phrases ...string) {
	t.Helper()
	if report.Err() == nil {
		t.Errorf("it counts as complete:\n%s", text(t, report))
	}
	testenv.WantPhrases(t, text(t, report), phrases...)
}

// before is a Progress hook that acts as a phase begins.
func before(wanted string, act func()) func(string, int) func() {
	return func(phase string, _ int) func() {
		if phase == wanted {
			act()
		}
		return func() {}
	}
}

type held = map[string]string
