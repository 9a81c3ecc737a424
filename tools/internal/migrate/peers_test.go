//go:build interop

package migrate

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/gregor/gregor/internal/cluster/topics"
	"github.com/gregor/gregor/internal/kafka"
	"github.com/gregor/gregor/test/peers"
	"github.com/gregor/gregor/test/testcluster"
	"github.com/gregor/gregor/test/testenv"
	"github.com/gregor/gregor/tools/internal/groups"
)

// gregorSite and kafkaSite run on Debian's ZooKeeper, and have an empty topic "t" of two partitions.
func gregorSite(t testing.TB) *site {
	cluster := testcluster.Start(t, 3, map[string]string{"zookeeper.connect": peers.StartZooKeeper(t).Addr})
	cluster.CreateTopic("t", 2, 3, nil)
	return siteAt(t, cluster.ZooKeeper, cluster.Bootstrap())
}

func kafkaSite(t *testing.T, release peers.Release) *site {
	zooKeeper := peers.StartZooKeeper(t).Addr
	settings := map[string]string{"offsets.topic.num.partitions": "2", "zookeeper.connect": zooKeeper}
	var options []kgo.Opt
	switch release {
	case peers.Kafka08:
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite())
	case peers.Kafka4:
		delete(settings, "zookeeper.connect")
	}
	s := siteAt(t, zooKeeper, []string{peers.StartKafka(t, release, settings).Addr}, options...)
	if release == peers.Kafka4 {
		s.config.Bootstrap = s.bootstrap
		_, err := s.admin.CreateTopic(s.ctx, 2, 1, nil, "t")
		testenv.Must(t, err)
		return s
	}
	_, err := topics.Create(s.ctx, s.conn, topics.Spec{Name: "t", Partitions: 2, ReplicationFactor: 1})
	testenv.Must(t, err)
	testenv.Must(t, topics.AwaitLeaders(s.ctx, s.conn, "t"))
	return s
}

// thereAndBack migrates, has kafka-python resume, rolls back, and copies the other way.
func (s *site) thereAndBack(version ...string) {
	resumesAt := func(want string) {
		s.t.Helper()
		args := append([]string{"testdata/resume.py", s.bootstrap[0], "g"}, version...)
		if got := strings.TrimSpace(peers.Output(s.t, peers.Python(s.t, args...))); got != want {
			s.t.Errorf("kafka-python resumed at %s, want %s", got, want)
		}
	}
	s.produce("t", 2, 100)
	s.put("g/offsets/t/0", "40", "g/offsets/t/1", "99")
	s.run(plan, Options{}, "g t-0 copy", "g t-1 copy")
	if topics, err := s.admin.ListTopicsWithInternal(s.ctx); err != nil || len(topics) != 1 {
		s.t.Errorf("after a plan the topics are %v, %v", topics.Names(), err)
	}
	wantComplete(s.t, s.run(apply, Options{}, "g t-0 copy", "g t-1 copy"), "offsets.retention.minutes")
	wantComplete(s.t, s.run(verify, Options{}, "g t-0 equal", "g t-1 equal"))
	resumesAt("0/40 1/99")

	back := Options{To: groups.InZooKeeper, Selection: Selection{Groups: []string{"g"}}, TargetGroup: "returned", Journal: s.journal + "-back"}
	wantComplete(s.t, s.run(apply, back, "g t-0 copy", "g t-1 copy"))
	s.wantZooKeeper("returned", map[string]int64{"t-0": 40, "t-1": 99})

	wantComplete(s.t, s.run(rollback, Options{}, "g t-0 remove", "g t-1 remove"))
	s.run(verify, only("g"), "g t-0 missing", "g t-1 missing")
}

// Kafka 0.8 has no ApiVersions, no cluster id and no OffsetDelete.
func TestInteropMigrateOnKafka08(t *testing.T) {
	s := kafkaSite(t, peers.Kafka08)
	s.config.Bootstrap = s.bootstrap
	s.thereAndBack("0.8.2")
}

func TestInteropImportOfExportZkOffsets(t *testing.T) {
	file, err := readFileSource(testenv.Reference(t, "kafka-0.8.2.2/offsets-export.txt"), nil)
	testenv.Must(t, err)
	if r, _ := file.read(t.Context(), "jd-group"); len(r.Offsets) != 6 || r.offset(kafka.TopicPartition{Topic: "haha"}) != 122 {
		t.Errorf("it reads as %v", file.offsets)
	}
}
