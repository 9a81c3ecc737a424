package console

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/client/route"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/record"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

var haha0 = kafka.TopicPartition{Topic: "haha"}

// fill writes records to haha in batches of ten, stamped a second apart up to the present.
func fill(t *testing.T, client *kgo.Client, count int, key func(offset int) string) (start time.Time) {
	t.Helper()
	start = time.Now().Truncate(time.Second).Add(-time.Duration(count) * time.Second)
	var records []*kgo.Record
	for i := range count {
		records = append(records, &kgo.Record{Topic: "haha", Key: []byte(key(i)), Value: fmt.Append(nil, "v", i), Timestamp: start.Add(time.Duration(i) * time.Second)})
	}
	for batch := range slices.Chunk(records, 10) {
		testenv.Must(t, client.ProduceSync(testenv.Context(t), batch...).FirstErr())
	}
	return start
}

func oneKey(int) string { return "k" }

func commitToKafka(t *testing.T, bootstrap []string, group string, offset int64) {
	t.Helper()
	config := route.DefaultConfig()
	config.Bootstrap = bootstrap
	cluster, err := route.Open(testenv.Context(t), config)
	testenv.Must(t, err)
	defer cluster.Close()
	testenv.Must(t, groups.NewKafkaStore(cluster, testenv.Patience).Commit(testenv.Context(t), group, groups.Offsets{haha0: offset}))
}

func TestRecordsOfAbortedAndOpenTransactionsAreMarked(t *testing.T) {
	t.Parallel()
	cluster, ctx := testcluster.Start(t, 1, map[string]string{"transaction.state.log.num.partitions": "1"}), testenv.Context(t)
	cluster.CreateTopic("haha", 1, 1, nil)
	client := cluster.Client(kgo.TransactionalID("t"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testenv.Must(t, client.BeginTransaction())
		fill(t, client, 1, oneKey)
		testenv.Must(t, client.EndTransaction(ctx, end))
	}
	testenv.Must(t, client.BeginTransaction())
	fill(t, client, 1, oneKey)
	await(serve(t, nil, cluster.ZooKeeper), "records?topic=haha", func(page recordPage) bool {
		var shown []string
		for _, r := range page.Records {
			shown = append(shown, fmt.Sprint(r.Offset, r.Withheld))
		}
		return slices.Equal(shown, []string{"4unstable", "2", "0aborted"})
	})
}

func TestRecordsNewestFirstByOffsetAndByTime(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 2, nil)
	cluster.CreateTopic("haha", 1, 2, map[string]string{"segment.bytes": "1024"})
	start := fill(t, cluster.Client(), 120, oneKey)
	v := serve(t, nil, "", cluster.Bootstrap()...)
	v.awaitEnds(2, 120)

	page := v.wantPage("topic=haha", 119, 70, 50)
	if r := page.Records[0]; *r.Key != "k" || *r.Value != "v119" || !r.Time.Equal(start.Add(119*time.Second)) {
		t.Errorf("the newest is %+v", r)
	}
	if n := len(page.Segments); n < 2 || page.Segments[n-1].File != "00000000000000000000.log" || page.Segments[0].Base >= 120 {
		t.Errorf("segments: %+v", page.Segments)
	}
	v.wantPage("topic=haha&offset=14", 14, 0, 15)
	testenv.WantPhrases(t, v.wantPage("topic=haha&offset=120", 119, 70, 50).Remark, "has not reached offset 120")
	testenv.WantEqual(t, "the remark", v.wantPage(fmt.Sprint("topic=haha&time=", start.Add(64500*time.Millisecond).UnixMilli()), 65, 16, 50).Remark, "")
	testenv.WantPhrases(t, v.wantPage(fmt.Sprint("topic=haha&time=", start.Add(time.Hour).UnixMilli()), 119, 70, 50).Remark, "No record is as late")

	for route, want := range map[string]string{
		"records?topic=hoho":             "no topic is called hoho",
		"records?topic=haha&partition=1": "no partition 1",
		"records?topic=haha&offset=-1":   `offset "-1"`,
		"znodes?root=/":                  "--zookeeper",
		"group?name=nobody":              "no group",
	} {
		_, err := v.call(http.MethodGet, route, "")
		testenv.WantError(t, err, want)
	}
}

func TestAPageReachesAcrossTheGapsOfCompaction(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"log.cleaner.backoff.ms": "50"})
	cluster.CreateTopic("haha", 1, 1, map[string]string{"segment.bytes": "1024", "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0.01"})
	fill(t, cluster.Client(), 600, func(offset int) string { return fmt.Sprint(min(offset, 3)) })
	page := await(serve(t, nil, cluster.ZooKeeper), "records?topic=haha&offset=400", func(p recordPage) bool { return len(p.Records) == 3 })
	if *page.Records[0].Value != "v2" || *page.Records[2].Value != "v0" {
		t.Errorf("%+v", page.Records)
	}
	testenv.WantPhrases(t, page.Remark, "No record has offset 400")
}

func TestAwkwardRecordsAreShownSafely(t *testing.T) {
	got := showRecord(kafka.OffsetsTopic, record.Record{
		Timestamp: 1 << 62, Key: []byte{0xff, 0}, Headers: slices.Repeat([]record.Header{{Key: []byte("h")}}, 99),
	}, "")
	if diff := cmp.Diff(shownRecord{Key: new(`"\xff\x00"`), Headers: slices.Repeat([]string{"h="}, maxHeaders)}, got); diff != "" {
		t.Error(diff)
	}
	if got, want := *show([]byte(strings.Repeat("€", 1000))), strings.Repeat("€", 682)+"… (3000 bytes in all)"; got != want {
		t.Errorf("a long value is shown as %s", got)
	}
}

func TestBothStoresSideBySideAndNothingCreated(t *testing.T) {
	t.Parallel()
	ctx, cluster := testenv.Context(t), testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	fill(t, cluster.Client(), 30, oneKey)
	testenv.Must(t, cluster.ZK.CommitOffsets(ctx, "g", "", groups.Offsets{haha0: 20}))
	tree := func() (paths []string) {
		testenv.Must(t, cluster.ZK.Walk(ctx, "/", func(node zkmeta.Node) { paths = append(paths, node.Path) }))
		return paths
	}
	before := tree()

	v := serve(t, nil, cluster.ZooKeeper)
	await(v, "group?name=g", func(g groupDetail) bool { return g.lags(groups.InZooKeeper, 10) && len(g.Lag) == 1 })
	plan, err := v.call(http.MethodGet, "plan?group=g", "")
	testenv.Must(t, err)
	testenv.WantPhrases(t, string(plan), `"action":"copy","newOffset":20`)
	_, err = v.call(http.MethodPost, "actions", `{"do":"send","topic":"hoho","count":1}`)
	testenv.WantError(t, err, "404")
	if diff := cmp.Diff(before, tree()); diff != "" {
		t.Errorf("looking changed the znodes:\n%s", diff)
	}

	commitToKafka(t, cluster.Bootstrap(), "g", 5)
	g := await(v, "group?name=g", func(g groupDetail) bool { return g.lags(groups.InKafka, 25) })
	if s := g.Positions[0].Standings; *s[groups.InZooKeeper].Offset != 20 || *s[groups.InKafka].Offset != 5 ||
		len(g.History[0].Lag) != 1 || last(g.History, 1)[0].Lag[groups.InKafka].Records != 25 {
		t.Errorf("%+v", g)
	}
	offsets := await(v, "cluster", func(o overview) bool {
		return len(o.Picture.Topics) == 2 && slices.ContainsFunc(o.Picture.Topics[1].Partitions, hasRecords)
	}).Picture.Topics[1]
	commit := v.wantPage(fmt.Sprintf("topic=%s&partition=%d", offsets.Name, slices.IndexFunc(offsets.Partitions, hasRecords)), 0, 0, 1).Records[0]
	if *commit.Key != "[g,haha,0]" || *commit.Value != "committed offset 5" {
		t.Errorf("decoded as %s: %s", *commit.Key, *commit.Value)
	}
}

func hasRecords(p partition) bool { return p.HighWatermark > 0 }

func TestZnodesAreListedInOrderAndWithinBounds(t *testing.T) {
	t.Parallel()
	ctx, cluster := testenv.Context(t), testcluster.Start(t, 1, nil)
	open := "znodes?root=/big"
	testenv.Must(t, cluster.ZK.Put(ctx, "/big", nil))
	for parent := range 12 {
		ops := []zkmeta.Op{zkmeta.CreateOp(fmt.Sprint("/big/", parent), nil)}
		for child := range maxChildren + 1 {
			ops = append(ops, zkmeta.CreateOp(fmt.Sprintf("/big/%d/%d", parent, child), nil))
		}
		testenv.Must(t, cluster.ZK.Multi(ctx, ops...))
		open += fmt.Sprint("&open=/big/", parent)
	}
	v := serve(t, nil, cluster.ZooKeeper)
	big := await[znodeView](v, open, nil)
	total := 1 + len(big.Children)
	for _, child := range big.Children {
		total += len(child.Children)
	}
	if third := big.Children[2]; total != maxZnodes || third.Path != "/big/2" || len(third.Children) != maxChildren || third.ChildCount != maxChildren+1 {
		t.Errorf("%d znodes; the third is %+v", total, third)
	}

	testenv.Must(t, cluster.ZK.Put(ctx, "/big/0", []byte("new")))
	if next := await[znodeView](v, "znodes?root=/big", nil).Children; next[0].Stamp == big.Children[0].Stamp || next[1].Stamp != big.Children[1].Stamp || *next[0].Data != "new" {
		t.Errorf("after a write: %+v, %+v", next[0], next[1])
	}
	session := v.awaitEvent("found 1 broker").Picture.Brokers[0].Session
	if owner := await[znodeView](v, "znodes?root=/controller", nil).Owner; owner == "" || owner != session {
		t.Errorf("/controller belongs to %q, and the broker is %q", owner, session)
	}
}

func TestItOutlastsZooKeeperAndTheBrokers(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	host, chroot, _ := strings.Cut(cluster.ZooKeeper, "/")
	proxy := testenv.NewProxy(t, host)
	proxy.Cut()
	v := serve(t, nil, proxy.Addr()+"/"+chroot)
	await(v, "cluster", func(o overview) bool { return o.Picture == nil && o.Problems[partZooKeeper] != "" })
	proxy.Heal()
	v.awaitEnds(1, 0)

	proxy.Cut()
	await(v, "cluster", func(o overview) bool { return o.Problems[partZooKeeper] != "" && len(o.Picture.Topics) == 1 })
	proxy.Heal()
	cluster.Stop(1)
	down := v.awaitEvent("haha-0 has no leader")
	if b := down.Picture.Brokers[0]; b.Live || b.Addr != cluster.Addr(1) {
		t.Errorf("the broker is shown as %+v", b)
	}
	_, err := v.call(http.MethodGet, "records?topic=haha", "")
	testenv.WantError(t, err, "no live leader")
}

func TestTheTimelineTellsOfRecordsSetAside(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, nil)
	cluster.CreateTopic("haha", 1, 1, nil)
	fill(t, cluster.Client(), 3, oneKey)
	testenv.Must(t, cluster.ZK.DeleteTree(testenv.Context(t), "/brokers/topics/haha"))
	await(serve(t, nil, cluster.ZooKeeper), "cluster", func(o overview) bool {
		return slices.ContainsFunc(o.Timeline, func(e event) bool { return strings.HasPrefix(e.Text, "broker 1 set records of haha-0 aside") })
	})
}
