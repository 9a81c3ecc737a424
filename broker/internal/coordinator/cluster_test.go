package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
)

var fewPartitions = map[string]string{"offsets.topic.num.partitions": "3"}

// consumer is a franz-go member of a group that reads haha.
type consumer struct {
	*kgo.Client
	// gaveUpDialling is set once franz-go has joined again by itself, having found its coordinator dead.
	gaveUpDialling atomic.Bool
}

func (c *consumer) OnGroupManageError(err error) {
	if _, fromBroker := errors.AsType[*kerr.Error](err); !fromBroker {
		c.gaveUpDialling.Store(true)
	}
}

func startConsumer(cluster *testcluster.Cluster, group string, options ...kgo.Opt) *consumer {
	c := &consumer{}
	c.Client = cluster.Client(append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics("haha"), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(50 * time.Millisecond), kgo.WithHooks(c),
	}, options...)...)
	return c
}

func (c *consumer) commit(ctx context.Context, offset int64) error {
	return c.CommitRecords(ctx, &kgo.Record{Topic: "haha", Offset: offset - 1, LeaderEpoch: -1})
}

// freshAdmin is for one try: franz-go's admin requests go on dialling a coordinator that has died.
func freshAdmin(cluster *testcluster.Cluster) *kadm.Client { return kadm.NewClient(cluster.Client()) }

// awaitShares waits until the group is stable, and its members own these numbers of partitions.
func awaitShares(t *testing.T, cluster *testcluster.Cluster, group string, want ...int) (described kadm.DescribedGroup) {
	t.Helper()
	ctx := testenv.Context(t)
	testenv.Eventually(t, fmt.Sprint("shares of ", want), func() error {
		admin := freshAdmin(cluster)
		defer admin.Close()
		all, err := admin.DescribeGroups(ctx, group)
		described = all[group]
		var shares []int
		for _, member := range described.Members {
			share := 0
			if assigned, is := member.Assigned.AsConsumer(); is && len(assigned.Topics) > 0 {
				share = len(assigned.Topics[0].Partitions)
			}
			shares = append(shares, share)
		}
		if slices.Sort(shares); err == nil && (described.State != "Stable" || !slices.Equal(shares, want)) {
			return fmt.Errorf("%s with %v (%w)", described.State, shares, described.Err)
		}
		return err
	})
	return described
}

func fetchOffset(t *testing.T, cluster *testcluster.Cluster, group string) (offset int64) {
	t.Helper()
	ctx := testenv.Context(t)
	testenv.Eventually(t, "the offset", func() error {
		admin := freshAdmin(cluster)
		defer admin.Close()
		offsets, err := admin.FetchOffsets(ctx, group)
		committed, exists := offsets.Lookup("haha", 0)
		if offset = committed.At; !exists {
			offset = -1
		}
		return errors.Join(err, committed.Err)
	})
	return offset
}

func TestMembersSharePartitions(t *testing.T) {
	cluster := testcluster.Start(t, 1, fewPartitions)
	cluster.CreateTopic("haha", 4, 1, nil)
	var members []*consumer
	for _, want := range [][]int{{4}, {2, 2}, {1, 1, 1, 1}, {0, 1, 1, 1, 1}} {
		for len(members) < len(want) {
			members = append(members, startConsumer(cluster, "g"))
		}
		awaitShares(t, cluster, "g", want...)
	}
	for _, member := range members[2:] {
		member.Close()
	}
	awaitShares(t, cluster, "g", 2, 2)
}

func TestAStaticMemberRestartsUnnoticed(t *testing.T) {
	cluster, ctx := testcluster.Start(t, 1, fewPartitions), testenv.Context(t)
	cluster.CreateTopic("haha", 4, 1, nil)
	leader := startConsumer(cluster, "g", kgo.InstanceID("leader"))
	awaitShares(t, cluster, "g", 4)
	startConsumer(cluster, "g", kgo.InstanceID("follower"))
	awaitShares(t, cluster, "g", 2, 2)
	testenv.Eventually(t, "a commit", func() error { return leader.commit(ctx, 1) })
	_, before := leader.GroupMetadata()

	leader.Close()
	leader = startConsumer(cluster, "g", kgo.InstanceID("leader"))
	testenv.Eventually(t, "a commit", func() error { return leader.commit(ctx, 2) })
	awaitShares(t, cluster, "g", 2, 2)
	if _, after := leader.GroupMetadata(); after != before {
		t.Errorf("generation %d became %d", before, after)
	}
}

// TestGroupsOutliveTheirCoordinator kills it twice under a stream of commits, then restarts everything.
func TestGroupsOutliveTheirCoordinator(t *testing.T) {
	cluster, ctx := testcluster.Start(t, 3, fewPartitions), testenv.Context(t)
	cluster.CreateTopic("haha", 1, 3, nil)
	member := startConsumer(cluster, "g")
	described := awaitShares(t, cluster, "g", 1)
	memberID := described.Members[0].MemberID

	var acknowledged atomic.Int64
	var committing sync.WaitGroup
	load, stop := context.WithCancel(ctx)
	defer committing.Wait()
	defer stop()
	committing.Go(func() {
		for load.Err() == nil {
			if next := acknowledged.Load() + 1; member.commit(ctx, next) == nil {
				acknowledged.Store(next)
			}
		}
	})
	awaitCommits := func() {
		target := acknowledged.Load() + 20
		testenv.Eventually(t, "commits", func() error {
			if acknowledged.Load() < target {
				return errors.New("none is acknowledged")
			}
			return nil
		})
	}
	for range 2 {
		awaitCommits()
		dead := described.Coordinator.NodeID
		cluster.Abort(dead)
		if least, got := acknowledged.Load(), fetchOffset(t, cluster, "g"); got < least {
			t.Fatalf("offset %d was acknowledged, and the next coordinator has %d", least, got)
		}
		described = awaitShares(t, cluster, "g", 1)
		awaitCommits()
		cluster.Restart(dead)
	}
	stop()
	committing.Wait()
	if _, generation := member.GroupMetadata(); generation != 1 && !member.gaveUpDialling.Load() {
		t.Errorf("the failovers took the group to generation %d", generation)
	}

	for _, step := range []func(int32){cluster.Stop, cluster.Restart} {
		for id := range int32(3) {
			step(id + 1)
		}
	}
	if got := fetchOffset(t, cluster, "g"); got != acknowledged.Load() {
		t.Errorf("after a restart the offset is %d, want %d", got, acknowledged.Load())
	}
	if reloaded := awaitShares(t, cluster, "g", 1); reloaded.Members[0].MemberID != memberID {
		t.Errorf("after it all the member is %s, want %s", reloaded.Members[0].MemberID, memberID)
	}
}

func TestOffsetsSurviveCompactionAndGoWithTheirTopic(t *testing.T) {
	settings := map[string]string{"offsets.topic.segment.bytes": "1000", "log.cleaner.backoff.ms": "20", "log.retention.check.interval.ms": "20"}
	maps.Copy(settings, fewPartitions)
	cluster, ctx := testcluster.Start(t, 1, settings), testenv.Context(t)
	cluster.CreateTopic("haha", 1, 1, nil)
	p, _ := dial(t, cluster.Addr(1)).awaitCoordinator("a")
	p.want("a commit", p.commit(8, commitRequest("a", 5, "")), nil)
	for offset := range int64(200) { // "d" shares its partition with "a".
		p.want("a commit", p.commit(8, commitRequest("d", offset+1, "")), nil)
	}
	admin := kadm.NewClient(cluster.Client())
	testenv.Eventually(t, "compaction", func() error {
		dirs, err := admin.DescribeBrokerLogDirs(ctx, 1, nil)
		if size := dirs.Size(); err == nil && size > 5000 {
			return fmt.Errorf("the logs have %d bytes", size)
		}
		return err
	})
	cluster.Restart(1)
	if a, d := fetchOffset(t, cluster, "a"), fetchOffset(t, cluster, "d"); a != 5 || d != 200 {
		t.Fatalf("the offsets are %d and %d", a, d)
	}

	_, err := admin.DeleteTopic(ctx, "haha")
	testenv.Must(t, err)
	testenv.Eventually(t, "the offsets to go", func() error {
		if offset := fetchOffset(t, cluster, "a"); offset != -1 {
			return fmt.Errorf("the offset is still %d", offset)
		}
		return nil
	})
}
