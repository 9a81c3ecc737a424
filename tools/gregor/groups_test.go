package main

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/cluster/roles"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/groups"
	"github.com/gregor/gregor/zkmeta"
)

// groupsTool runs consumer-groups against one address or both.
type groupsTool struct {
	t       *testing.T
	address []string
}

func (g groupsTool) run(args string) outcome {
	g.t.Helper()
	if !strings.Contains(args, "--timeout") {
		args += " --timeout 60000"
	}
	return gregor(g.t, "", slices.Concat([]string{"consumer-groups"}, g.address, strings.Fields(args))...)
}

// want requires exit 0, and that each row is a whole line of the output, however it is aligned.
func (g groupsTool) want(args string, rows ...string) outcome {
	g.t.Helper()
	got := g.run(args)
	if got.code != exitDone {
		g.t.Fatalf("%s: exit %d\n%s%s", args, got.code, got.stdout, got.stderr)
	}
	var printed []string
	for line := range strings.Lines(got.stdout) {
		printed = append(printed, strings.Join(strings.Fields(line), " "))
	}
	for _, row := range rows {
		if !slices.Contains(printed, row) {
			g.t.Errorf("%s printed no row %q:\n%s", args, row, got.stdout)
		}
	}
	return got
}

var groupsEpoch = time.Date(2020, 9, 13, 12, 0, 0, 0, time.UTC)

// fillForGroups writes ten records, a minute apart, to each of haha's two partitions.
func fillForGroups(t *testing.T, options ...kgo.Opt) {
	client, err := kgo.NewClient(append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	testenv.Must(t, err)
	defer client.Close()
	var records []*kgo.Record
	for i := range 20 {
		records = append(records, &kgo.Record{Topic: "haha", Partition: int32(i % 2), Timestamp: groupsEpoch.Add(time.Duration(i/2) * time.Minute)})
	}
	testenv.Must(t, client.ProduceSync(testenv.Context(t), records...).FirstErr())
}

func startForGroups(t *testing.T) (cluster *testcluster.Cluster, viaZooKeeper, viaBrokers, viaBoth groupsTool) {
	cluster = testcluster.Start(t, 2, map[string]string{"offsets.topic.num.partitions": "4"})
	cluster.CreateTopic("haha", 2, 1, map[string]string{"retention.ms": "-1"})
	fillForGroups(t, testenv.ImpatientClient(cluster.Bootstrap()...)...)
	viaZooKeeper, viaBrokers = groupsTool{t, []string{"--zookeeper", cluster.ZooKeeper}}, groupsTool{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	return cluster, viaZooKeeper, viaBrokers, groupsTool{t, slices.Concat(viaZooKeeper.address, viaBrokers.address)}
}

// checkGroupEditing takes a group through every change, in one store of any cluster with a filled haha.
func checkGroupEditing(g groupsTool, store string) {
	g.t.Helper()
	owner := "- - - "
	if store == "zookeeper" {
		owner = "- "
	}
	const reset = "--reset-offsets --group edited "
	g.want(reset+"--topic haha --to-offset 4", "edited haha 0 4 - "+store)
	g.run("--describe --group edited").wantFailure(g.t, exitFailed, "no such group in "+store)
	g.want(reset+"--topic haha --to-offset 4 --execute", "edited haha 1 4 - "+store)
	g.want(reset+"--topic haha:1 --shift-by -3 --execute", "edited haha 1 1 4 "+store)
	g.want("--describe --group edited", "edited haha 0 4 10 6 "+owner+store, "edited haha 1 1 10 9 "+owner+store)
	g.want(reset+"--all-topics --to-earliest --dry-run", "edited haha 0 0 4 "+store)
	testenv.WantPhrases(g.t, g.want(reset+"--all-topics --to-offset 99", "edited haha 1 10 1 "+store).stderr, "Offset 99 is outside", "dry run")

	saved := g.want(reset+"--all-topics --to-current --export", "haha,0,4", "haha,1,1").stdout
	g.want(reset+"--all-topics --to-latest --execute", "edited haha 0 10 4 "+store)
	for _, bad := range []string{"haha,1,many", "haha,2,0", "gone,0,0"} {
		g.run(reset+"--execute --from-file "+testenv.WriteFile(g.t, "bad.csv", "haha,0,2\n\n"+bad)).wantFailure(g.t, exitFailed, "bad.csv", "line 3")
	}
	g.want(reset+"--execute --from-file "+testenv.WriteFile(g.t, "saved.csv", saved), "edited haha 0 4 10 "+store, "edited haha 1 1 10 "+store)

	g.want("--delete-offsets --group edited --topic haha:0", `Deleted 1 offset of group "edited" in `+store+".")
	if left := g.want("--describe --group edited", "edited haha 1 1 10 9 "+owner+store).stdout; strings.Count(left, "\n") != 2 {
		g.t.Errorf("want one partition left:\n%s", left)
	}
}

// checkGroupTimesAndDeletion needs brokers of Kafka 1.1 or later.
func checkGroupTimesAndDeletion(g groupsTool, store string) {
	g.t.Helper()
	const reset = "--reset-offsets --group timed --topic haha:0 --execute "
	g.want(reset+"--to-datetime 2020-09-13T14:02:30.000+02:00", "timed haha 0 3 - "+store)
	g.want(reset+"--by-duration PT1H", "timed haha 0 10 3 "+store)
	g.want("--list --state Empty", "timed Empty "+store)
	g.run("--delete --group absent --group timed").wantFailure(g.t, exitFailed, `no such group in `+store+`: "absent"`)
	if listed := g.want("--list").stdout; strings.Contains(listed, "timed") {
		g.t.Errorf("the group was not deleted:\n%s", listed)
	}
}

// checkLiveGroup looks at a group with one franz-go member.
func checkLiveGroup(g groupsTool, bootstrap ...string) {
	g.t.Helper()
	g.want("--reset-offsets --group live --topic haha:0 --to-offset 3 --execute")
	member, err := kgo.NewClient(append(testenv.ImpatientClient(bootstrap...),
		kgo.ConsumerGroup("live"), kgo.ConsumeTopics("haha"), kgo.DisableAutoCommit(), kgo.Balancers(kgo.RangeBalancer()))...)
	testenv.Must(g.t, err)
	defer member.Close()
	testenv.Must(g.t, member.PollFetches(testenv.Context(g.t)).Err())
	id, _ := member.GroupMetadata()

	g.want("--describe --group live --new-consumer",
		"GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID STORE",
		"live haha 0 3 10 7 "+id+" /127.0.0.1 kgo kafka", "live haha 1 - 10 - "+id+" /127.0.0.1 kgo kafka")
	g.want("--describe --group live --members --verbose", "live "+id+" /127.0.0.1 kgo 2 haha(0,1) kafka")
	testenv.WantPhrases(g.t, g.want("--describe --group live --state").stdout, "127.0.0.1:", "range", "Stable")
	for _, change := range []string{"--delete", "--delete-offsets --topic haha", "--reset-offsets --topic haha --to-latest --execute"} {
		g.run(change+" --group live").wantFailure(g.t, exitFailed, "stop its consumers")
	}
}

func TestGroupsInEitherStore(t *testing.T) {
	cluster, viaZooKeeper, viaBrokers, _ := startForGroups(t)
	for store, tool := range map[string]groupsTool{"zookeeper": viaZooKeeper, "kafka": viaBrokers} {
		checkGroupEditing(tool, store)
		checkGroupTimesAndDeletion(tool, store)
	}
	checkLiveGroup(viaBrokers, cluster.Bootstrap()...)

	viaBrokers.want("--reset-offsets --group a,b\x1b --topic haha:1 --to-offset 2 --execute")
	viaBrokers.want("--list", "edited", "live", `"a,b\x1b"`)
	saved := viaBrokers.want("--reset-offsets --all-groups --all-topics --shift-by 1 --export", "live,haha,0,4").stdout
	viaBrokers.want("--reset-offsets --all-groups --execute --from-file "+testenv.WriteFile(t, "all.csv", saved),
		`"a,b\x1b" haha 1 3 2 kafka`, "edited haha 1 2 1 kafka")
}

func TestGroupsOfTheZooKeeperEra(t *testing.T) {
	cluster, viaZooKeeper, viaBrokers, viaBoth := startForGroups(t)
	ctx, haha0 := testenv.Context(t), kafka.TopicPartition{Topic: "haha"}
	testenv.Must(t, errors.Join(
		cluster.ZK.CommitOffsets(ctx, "jd", "", groups.Offsets{haha0: 4, {Topic: "gone"}: 8}),
		roles.RegisterMember(ctx, cluster.ZK, "jd", zkmeta.Member{ID: "jd_c1", Pattern: zkmeta.PatternStatic}),
		roles.Claim(ctx, cluster.ZK, "jd", haha0, "jd_c1-0"),
	))

	got := viaZooKeeper.want("--describe --group jd", "jd haha 0 4 10 6 jd_c1-0 zookeeper", "jd gone 0 8 - - - zookeeper")
	testenv.WantPhrases(t, got.stderr, "Store: ZooKeeper")
	viaZooKeeper.want("--describe --all-groups --members --verbose", "jd jd_c1 - - 1 haha(0) zookeeper")
	viaBrokers.run("--describe --group jd").wantFailure(t, exitFailed, "Store: Kafka", "no such group in kafka", "--zookeeper")
	viaBoth.want("--list", "jd Stable zookeeper")
	viaBoth.want("--describe --all-groups", "jd haha 0 4 - 10 6 - jd_c1-0")
	viaBrokers.want("--reset-offsets --group jd --topic haha --to-latest")
	viaBrokers.run("--delete --group jd").wantFailure(t, exitFailed, "no such group")
	for _, tool := range []groupsTool{viaZooKeeper, {t, append(viaBoth.address, "--store", "kafka")}} {
		tool.run("--reset-offsets --group jd --topic haha --to-latest --execute").wantFailure(t, exitFailed, `"jd_c1"`, "stop its consumers")
	}
	if topics, err := cluster.ZK.TopicNames(ctx); err != nil || !slices.Equal(topics, []string{"haha"}) {
		t.Fatalf("looking left these topics: %v, %v", topics, err)
	}

	viaBrokers.want("--reset-offsets --group jd --topic haha --to-offset 1 --execute")
	viaBoth.want("--describe --group jd", "jd haha 0 4 1 10 6 9 jd_c1-0", "jd haha 1 - 1 10 - 9 -")
	var positions []groups.Position
	testenv.Must(t, json.Unmarshal([]byte(viaBoth.want("--describe --group jd --output json").stdout), &positions))
	if len(positions) != 4 || positions[0].LogEnd != nil || positions[1].Store != groups.InZooKeeper || *positions[2].Lag != 9 {
		t.Errorf("as JSON: %+v", positions)
	}

	testenv.Must(t, cluster.ZK.Put(ctx, "/consumers/jd/offsets/haha/1", []byte("abc")))
	got = viaZooKeeper.run("--describe --group jd")
	got.wantFailure(t, exitFailed, `/consumers/jd/offsets/haha/1 holds "abc"`)
	testenv.WantPhrases(t, got.stdout, "jd_c1-0")

	cluster.Stop(1)
	cluster.Stop(2)
	viaZooKeeper.want("--list", "jd")
	got = viaZooKeeper.run("--describe --group jd --timeout 2000")
	got.wantFailure(t, exitFailed, "log ends")
	testenv.WantPhrases(t, got.stdout, "jd_c1-0")
	wrongRoot := groupsTool{t, []string{"--zookeeper", cluster.ZooKeeper + "/brokers"}}
	wrongRoot.run("--list").wantFailure(t, exitFailed, "chroot")
	wrongRoot.run("--describe --group jd").wantFailure(t, exitFailed, "chroot")
}

func TestGroupsUsageIsCheckedBeforeConnecting(t *testing.T) {
	nowhere := groupsTool{t, []string{"--bootstrap-server", testenv.FreeAddr(t)}}
	const reset = "--reset-offsets --group g "
	for args, want := range map[string]string{
		"":                                       "exactly one of --delete",
		"--describe":                             "--group, --all-groups",
		"--describe --group g --members --state": "only one of",
		"--describe --group g h":                 `unexpected argument "h"`,
		"--list --state Stabel":                  "not a state",
		"--list --store zookeeper":               "needs --zookeeper",
		"--delete --group g --topic t":           "--topic does not go with --delete",
		"--delete --group g --dry-run":           "--dry-run does not go with --delete",
		"--delete --group g --zookeeper " + nowhere.address[1]: "--store",
		"--delete-offsets --group g":                           "--topic is required",
		reset + "--topic t":                                    "--to-earliest",
		reset + "--to-latest":                                  "--topic, --all-topics",
		reset + "--topic t:x --to-latest":                      "not a partition",
		reset + "--topic t --to-datetime yesterday":            "not a time",
		reset + "--topic t --by-duration 5":                    "not a duration",
		reset + "--topic t --to-latest --dry-run --execute":    "not both",
		reset + "--topic t --to-latest --from-file f":          "exactly one",
	} {
		nowhere.run(args).wantFailure(t, exitUsage, want)
	}
}

func TestAZnodeOfMinusOneIsNoCommit(t *testing.T) {
	t.Parallel()
	cluster, g, _, _ := startForGroups(t)
	zktest.Put(t, cluster.ZK, "/consumers/g/offsets/haha/0", "-1")
	zktest.Put(t, cluster.ZK, "/consumers/g/offsets/haha/1", "\xac\xed\x00\x05t\x00\x014")
	g.want("--describe --group g", "g haha 1 4 10 6 - zookeeper")
	g.want("--reset-offsets --group g --all-topics --to-earliest", "g haha 1 0 4 zookeeper")
}

func TestOnlyAnEphemeralZnodeIsAMember(t *testing.T) {
	t.Parallel()
	cluster, g, _, _ := startForGroups(t)
	for _, group := range []string{"stopped", "running"} {
		zktest.Put(t, cluster.ZK, "/consumers/"+group+"/ids/haha/Receiver-0", "")
		zktest.Put(t, cluster.ZK, "/consumers/"+group+"/owners/haha/0", "Receiver-0")
	}
	testenv.Must(t, cluster.ZK.Multi(t.Context(), zkmeta.EphemeralOp("/consumers/running/ids/haha/Receiver-1", nil)))
	g.want("--list --state", "running Stable zookeeper", "stopped Empty zookeeper")
	g.want("--reset-offsets --group stopped --topic haha --to-latest --execute")
	g.run("--delete --all-groups").wantFailure(t, exitFailed, `"haha/Receiver-1"`)
	testenv.WantEqual(t, "groups", g.want("--list").stdout, "running\n")
	testenv.WantEqual(t, "the running group's old znode", zktest.Get(t, cluster.ZK, "/consumers/running/ids/haha/Receiver-0"), "")
}

// checkStoppedGroupsAreListed is for brokers before 0.10.1.
func checkStoppedGroupsAreListed(g groupsTool) {
	g.t.Helper()
	g.want("--reset-offsets --group stopped --group emptied --topic haha --to-offset 1 --execute")
	g.want("--delete-offsets --group emptied --topic haha")
	if listed := g.want("--list --state", "stopped Empty kafka").stdout; strings.Contains(listed, "emptied") {
		g.t.Errorf("a group without offsets is listed:\n%s", listed)
	}
}

func TestGroupsAreListedWithoutListGroups(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Start(t, 1, map[string]string{"gregor.era": "0.8", "offsets.topic.num.partitions": "2"})
	cluster.CreateTopic("haha", 1, 1, nil)
	g := groupsTool{t, []string{"--bootstrap-server", cluster.Addr(1)}}
	testenv.WantEqual(t, "groups", g.want("--list").stdout, "")
	checkStoppedGroupsAreListed(g)
}
