package migrate

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/internal/kafka/offsetlog"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/test/testenv/zktest"
	"github.com/gregor/gregor/tools/internal/groups"
)

func TestNewConsumerResumesAtTheZnodesOffset(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "0")
	wantIncomplete(t, s.run(verify, Options{}, "g t-0 missing", "g t-1 missing"))
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy"))
	wantComplete(t, s.run(verify, Options{}, "g t-0 equal", "g t-1 equal"))
	wantComplete(t, s.run(apply, Options{}, "g t-0 equal", "g t-1 equal"))
	s.wantZooKeeper("g", map[string]int64{"t-0": 40, "t-1": 0})
	s.wantFirstRecords("g", "0/40", "1/0")
}

// wantFirstRecords joins the group with franz-go, which would otherwise start at the end.
func (s *site) wantFirstRecords(group string, want ...string) {
	s.t.Helper()
	client := s.newClient(kgo.ConsumerGroup(group), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
	defer client.Close()
	first := make([]string, len(want))
	for slices.Contains(first, "") {
		fetches := client.PollFetches(s.ctx)
		testenv.Must(s.t, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			if first[record.Partition] == "" {
				first[record.Partition] = string(record.Value)
			}
		})
	}
	if !slices.Equal(first, want) {
		s.t.Errorf("resumed at %v, want %v", first, want)
	}
}

func TestBadZnodesAreNamedAndTheRestGoOn(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("empty/offsets/t/0", "", "minus/offsets/t/0", "-1", "text/offsets/t/0", "abc", "text/offsets/t/1", "7",
		"ancient/offsets/t/1-0", "5", "idle/ids", "", "idle/owners/t", "")
	testenv.Must(t, s.conn.Put(s.ctx, "/consumers/null/offsets/t/0", nil))
	report := s.run(apply, Options{}, "ancient t skip", "empty t-0 skip", "null t-0 skip", "text t-0 skip", "text t-1 copy")
	wantIncomplete(t, report, "/consumers/ancient/offsets/t/1-0", "/consumers/empty/offsets/t/0", "holds null", `"abc"`, "idle: It has no offsets")
	s.wantKafka("text", held{"t-1": "7"})
	s.wantKafka("minus", nil)
	wantComplete(t, s.run(apply, only("idle")))
}

func TestLastReadOffsets(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "99", "g/offsets/t/1", "99")
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy"), "--stored last-read")
	s.wantKafka("g", held{"t-0": "99", "t-1": "99"})
	s.run(apply, Options{Layout: Layout{StoredLastRead: true}}, "g t-0 copy", "g t-1 copy")
	s.wantKafka("g", held{"t-0": "100", "t-1": "100"})

	s.put("g/offsets/t/1", "98")
	if note := groupsOf(s.run(plan, Options{}, "g t-0 lower", "g t-1 lower"))[0].Note; note != "" {
		t.Errorf("with uneven lags it still says: %s", note)
	}
}

func TestSingularOffsetPath(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "20", "g/offset/t/0", "10", "g/offset/t/1", "30")
	report := s.run(apply, Options{}, "g t-0 skip", "g t-1 copy")
	wantIncomplete(t, report, "/consumers/g/offsets/t/0 holds 20 since 2", "/consumers/g/offset/t/0 holds 10 since 2", "--prefer")
	for preference, want := range map[Preference]Offset{PreferPlural: 20, PreferSingular: 10, PreferNewer: 10} {
		if got := groupsOf(s.run(plan, Options{Layout: Layout{Prefer: preference}}, "g t-0 copy", "g t-1 equal"))[0].Rows[0].New; got != want {
			t.Errorf("preferring %s gives %d, want %d", preference, got, want)
		}
	}
}

func TestStormSpoutOffsets(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("storm/spout/partition_0", `{"topology":{"id":"x"},"offset":41,"partition":0,"broker":{"port":9092},"topic":"t"}`,
		"storm/spout/partition_1", `{"partition":1,"topic":"t"}`)
	report := s.run(apply, Options{Layout: Layout{StormRoot: "/consumers/storm"}, TargetGroup: "g"}, "spout a znode skip", "spout t-0 copy")
	wantIncomplete(t, report, "/consumers/storm/spout/partition_1")
	s.wantKafka("g", held{"t-0": "41"})
}

func TestOffsetsOutsideTheLog(t *testing.T) {
	s := newSite(t).committedOnly()
	_, err := s.admin.DeleteRecords(s.ctx, kadm.Offsets{"t": {1: {Topic: "t", Partition: 1, At: 30}}})
	testenv.Must(t, err)
	s.put("g/offsets/t/0", "5000", "g/offsets/t/1", "3")
	wantIncomplete(t, s.run(apply, Options{}, "g t-0 skip", "g t-1 skip"), "past the end", "below the start")
	s.wantKafka("g", nil)

	s.run(apply, Options{TargetGroup: "kept", Policy: Policy{OutOfRange: KeepOutOfRange}}, "g t-0 copy", "g t-1 copy")
	s.wantKafka("kept", held{"t-0": "5000", "t-1": "3"})

	clamp := Options{Policy: Policy{OutOfRange: ClampOutOfRange}}
	s.run(apply, clamp, "g t-0 copy", "g t-1 copy")
	s.produce("t", 1, 5)
	s.run(apply, clamp, "g t-0 keep", "g t-1 equal") // The five new records must not be jumped over.
	s.wantKafka("g", held{"t-0": "100", "t-1": "30"})
	wantIncomplete(t, s.run(verify, Options{}, "g t-0 behind", "g t-1 skip"))
	wantComplete(t, s.run(verify, clamp, "g t-0 clamped", "g t-1 clamped"))
}

func TestLookingCreatesNothing(t *testing.T) {
	for _, through := range []string{"zookeeper", "brokers"} {
		t.Run(through, func(t *testing.T) {
			s := newSite(t).committedOnly()
			if through == "brokers" {
				s.config.Bootstrap = s.bootstrap
			}
			s.put("g/offsets/gone/0", "5", "g/offsets/t/0", "5", "g/offsets/t/9", "5")
			wantIncomplete(t, s.run(plan, Options{}, "g gone-0 skip", "g t-0 copy", "g t-9 skip"), "topic gone does not exist")
			s.run(verify, Options{Policy: Policy{IgnoreMissingTopics: true}}, "g gone-0 ignore", "g t-0 missing", "g t-9 ignore")
			if names, err := s.conn.TopicNames(s.ctx); err != nil || !slices.Equal(names, []string{"t"}) {
				t.Errorf("the topics are now %v, %v", names, err)
			}
		})
	}
}

func TestLargerKafkaOffsetIsKeptUnlessToldOtherwise(t *testing.T) {
	s := newSite(t).committedOnly()
	s.commit("g", 0, 60, "")
	s.commit("g", 1, 20, "")
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "40")
	wantComplete(t, s.run(apply, Options{}, "g t-0 keep", "g t-1 copy"), "further on")
	wantComplete(t, s.run(verify, Options{}, "g t-0 past", "g t-1 equal"))
	s.run(apply, Options{Policy: Policy{AllowRewind: true}}, "g t-0 lower", "g t-1 equal")
	s.wantKafka("g", held{"t-0": "40", "t-1": "40"})
}

func TestLiveGroupsAreRefused(t *testing.T) {
	s := newSite(t).committedOnly()
	for _, group := range []string{"new", "old", "silent", "silent-in-kafka", "sprouting", "still"} {
		s.put(group+"/offsets/t/0", "10")
	}
	s.joinInZooKeeper("old", "old_c1")
	s.joinInKafka("new")
	commitMeanwhile := before("writing", func() {
		s.put("silent/offsets/t/0", "11", "sprouting/offsets/t/1", "1")
		s.commit("silent-in-kafka", 0, 3, "")
	})
	report := s.run(apply, Options{Progress: commitMeanwhile},
		"new t-0 refused", "old t-0 refused", "silent t-0 refused", "silent-in-kafka t-0 refused", "sprouting t-0 refused", "still t-0 copy")
	wantIncomplete(t, report, "newcomer", "old_c1", "t-0 moved from 10 to 11", "t-0 moved from - to 3", "t-1 moved from - to 1", "stop its consumers")
	for _, group := range []string{"new", "old", "silent", "sprouting"} {
		s.wantKafka(group, nil)
	}
	wantCode(t, s.run(plan, only("old"), "old t-0 refused"), CodeLive, "old_c1")
}

func TestRecreatedZnodeCountsAsMoved(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "10")
	recreate := before("writing", func() { // It comes back with the version that it had.
		testenv.Must(t, s.conn.DeleteTree(s.ctx, "/consumers/g/offsets/t/0"))
		s.put("g/offsets/t/0", "12")
	})
	wantIncomplete(t, s.run(apply, Options{Progress: recreate}, "g t-0 refused"), "from 10 to 12")
}

func TestSelection(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("app-1/offsets/t/0", "1", "app-1/offsets/other/0", "1", "app-2/offsets/t/0", "2", "my-app-3/offsets/t/0", "3")
	s.run(plan, Options{Selection: Selection{GroupPattern: regexp.MustCompile("^app-.$"), Topics: []string{"t"}}}, "app-1 t-0 copy", "app-2 t-0 copy")
	wantIncomplete(t, s.run(verify, only("typo")), `"typo"`, "chroot")
	wantIncomplete(t, s.run(verify, only("../brokers")), "../brokers")
	for phrase, options := range map[string]Options{
		"matches":        {Selection: Selection{GroupPattern: regexp.MustCompile("^typo$")}},
		"topic typo":     {Selection: Selection{Topics: []string{"t", "typo"}}},
		"3 are selected": {TargetGroup: "one"},
	} {
		_, err := s.try(verify, options)
		testenv.WantError(t, err, phrase)
	}
}

func TestChroots(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	server, _, _ := strings.Cut(s.config.ZooKeeper, "/")
	s.config.ZooKeeper = server + "," + s.config.ZooKeeper
	s.run(plan, Options{}, "g t-0 copy")

	s.config.ZooKeeper = zktest.Connect(t)
	_, err := s.try(plan, Options{})
	testenv.WantError(t, err, "chroot")
	s.config.Bootstrap = s.bootstrap
	_, err = s.try(plan, Options{})
	testenv.WantError(t, err, "/consumers", "chroot")
}

func TestBrokersOfAnotherCluster(t *testing.T) {
	s := newSite(t).committedOnly()
	other := testcluster.Start(t, 1, nil)
	testenv.Must(t, other.ZK.Put(s.ctx, "/consumers/g/offsets/t/0", []byte("40")))
	s.config.ZooKeeper, s.config.Bootstrap = other.ZooKeeper, s.bootstrap
	_, err := s.try(apply, Options{})
	testenv.WantError(t, err, "cluster id", "--different-cluster")

	testenv.Must(t, other.ZK.DeleteTree(s.ctx, "/cluster")) // As before Kafka 0.10.1.
	_, err = s.try(apply, Options{})
	testenv.WantError(t, err, "/brokers/ids", "--different-cluster")

	s.run(apply, Options{DifferentCluster: true, TrustOffsets: true}, "g t-0 copy")
	s.wantKafka("g", held{"t-0": "40"})
}

func TestCommitIsStampedNowAndItsExpiryTold(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	began := time.Now().Truncate(time.Millisecond)
	wantComplete(t, s.run(apply, Options{}, "g t-0 copy"), "expires them at 2", "offsets.retention.minutes=10080")

	home := map[int32]kgo.Offset{kafka.PartitionByHashCode("g", 2): kgo.NewOffset().AtStart()}
	fetches := s.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{kafka.OffsetsTopic: home})).PollFetches(s.ctx)
	testenv.Must(t, fetches.Err())
	record := fetches.Records()[0]
	entry, err := offsetlog.Decode(record.Key, record.Value)
	testenv.Must(t, err)
	if entry.Offset.CommitTime.Before(began) || !entry.Offset.ExpireTime.IsZero() {
		t.Errorf("the commit is %s, after a start at %s", entry, began)
	}
}

func TestBackToZooKeeper(t *testing.T) {
	s := newSite(t).committedOnly()
	back := Options{To: groups.InZooKeeper}
	s.commit("g", 0, 70, "")
	s.commit("g", 1, 70, "")
	s.commit("spoilt", 0, 5, "")
	s.put("g/offsets/t/0", "40", "spoilt/offsets/t/0", "abc")

	leave := s.joinInZooKeeper("g", "g_c1")
	wantIncomplete(t, s.run(apply, back, "g t-0 refused", "g t-1 refused", "spoilt t-0 skip"), "g_c1", `"abc"`)
	leave()
	back.Groups = []string{"g"}
	wantComplete(t, s.run(apply, back, "g t-0 copy", "g t-1 copy"))
	s.wantZooKeeper("g", map[string]int64{"t-0": 70, "t-1": 70})
	wantComplete(t, s.run(verify, back, "g t-0 equal", "g t-1 equal"))

	wantComplete(t, s.run(rollback, Options{}, "g t-0 restore", "g t-1 remove"))
	s.wantZooKeeper("g", map[string]int64{"t-0": 40})
	_, err := s.try(apply, Options{Selection: Selection{Groups: []string{"g"}}, Policy: Policy{AllowRewind: true}})
	testenv.WantError(t, err, "journal of a migration to zookeeper")
}

func TestAPartitionWithoutAZnodeGetsTheStartOfItsLog(t *testing.T) {
	s := newSite(t)
	s.put("g/offsets/t/0", "40")
	s.run(apply, Options{Policy: Policy{Uncommitted: IgnoreUncommitted}}, "g t-0 copy")
	wantCode(t, s.run(verify, Options{}, "g t-0 equal", "g t-1 missing"), CodeTargetMissing)
	wantComplete(t, s.run(apply, Options{}, "g t-0 equal", "g t-1 copy"), "--uncommitted")
	wantComplete(t, s.run(verify, Options{}, "g t-0 equal", "g t-1 equal"))
	s.wantFirstRecords("g", "0/40", "1/0")

	s.run(apply, Options{TargetGroup: "late", Policy: Policy{Uncommitted: LatestUncommitted}}, "g t-0 copy", "g t-1 copy")
	s.wantKafka("late", held{"t-0": "40", "t-1": "100"})
}

func TestApplyLowersWhatItsJournalShowsToBeItsOwn(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "100")
	s.run(apply, Options{}, "g t-0 copy")
	s.put("g/offsets/t/0", "10")
	wantCode(t, s.run(verify, Options{}, "g t-0 ahead"), CodeTargetAhead)
	wantComplete(t, s.run(apply, Options{}, "g t-0 lower"))
	s.wantKafka("g", held{"t-0": "10"})

	s.put("g/offsets/t/0", "5")
	wantComplete(t, s.run(apply, Options{Journal: s.journal + "-of-another-directory"}, "g t-0 lower"))
}

func TestApplyDoesNotUndoALaterReset(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	s.run(apply, Options{}, "g t-0 copy")
	s.commit("g", 0, 10, "")
	wantComplete(t, s.run(apply, Options{}, "g t-0 keep"))
	wantComplete(t, s.run(verify, Options{}, "g t-0 past"))
	s.wantKafka("g", held{"t-0": "10"})
}

// countCommits reads group g's part of __consumer_offsets.
func (s *site) countCommits() int64 {
	s.t.Helper()
	ends, err := s.admin.ListEndOffsets(s.ctx, kafka.OffsetsTopic)
	testenv.Must(s.t, err)
	return ends[kafka.OffsetsTopic][kafka.PartitionByHashCode("g", 2)].Offset
}

func TestEqualOffsetsAreCommittedAgainWithTheirMetadata(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("g/offsets/t/0", "40")
	s.commit("g", 0, 40, "note")
	for name, do := range map[string]operation{"apply": apply, "follow": follow()} {
		before := s.countCommits()
		wantComplete(t, s.run(do, Options{}, "g t-0 equal"))
		if s.countCommits() == before {
			t.Errorf("%s did not stamp the offset anew", name)
		}
	}
	s.wantKafka("g", held{"t-0": "40 note"})
}

func TestSelectingByExclusionFileAndIdleness(t *testing.T) {
	s := newSite(t).committedOnly()
	s.put("a/offsets/t/0", "1", "b/offsets/t/0", "1", "=c/offsets/t/0", "1")
	s.run(plan, Options{Selection: Selection{Exclude: regexp.MustCompile("^[ab]$")}}, "=c t-0 copy")
	for _, content := range []string{"=c\r\n\r\n a \r\n", "\ufeffgroup;status\n'=c;idle\n\"a\";idle\n"} {
		names, err := ReadGroupNames(testenv.WriteFile(t, "groups", content))
		testenv.Must(t, err)
		s.run(plan, only(names...), "=c t-0 copy", "a t-0 copy")
	}
	names, err := ReadGroupNames(testenv.WriteFile(t, "groups", "sep=,\nstatus,group\nidle,'sp \nidle,'007\n"))
	testenv.Must(t, err)
	testenv.WantEqual(t, "names", names, []string{"sp ", "007"})
	_, err = ReadGroupNames(testenv.WriteFile(t, "groups", "\n"))
	testenv.WantError(t, err, "names no group")

	s.joinInZooKeeper("a", "a_c1")
	s.joinInKafka("b")
	s.run(plan, Options{Selection: Selection{IdleFor: time.Nanosecond}}, "=c t-0 copy")
	s.run(plan, Options{Selection: Selection{IdleFor: time.Hour}})
}
