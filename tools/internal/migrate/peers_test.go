//go:build interop

package migrate

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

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
	return kafkaSiteWith(t, release, peers.StartZooKeeper(t).Addr, nil)
}

func kafkaSiteWith(t *testing.T, release peers.Release, zooKeeper string, overrides map[string]string) *site {
	settings := map[string]string{"offsets.topic.num.partitions": "2", "zookeeper.connect": zooKeeper}
	maps.Copy(settings, overrides)
	var options []kgo.Opt
	switch release {
	case peers.Kafka08:
		options = append(options, kgo.MaxVersions(kversion.V0_8_2()), kgo.DisableIdempotentWrite())
	case peers.Kafka010:
		options = append(options, kgo.MaxVersions(kversion.V0_10_0()), kgo.DisableIdempotentWrite())
	case peers.Kafka4:
		delete(settings, "zookeeper.connect")
	}
	broker := peers.NewKafka(t, release, settings)
	if listeners, given := overrides["listeners"]; given {
		broker.Addr, _, _ = strings.Cut(strings.TrimPrefix(listeners, "PLAINTEXT://"), ",")
	}
	broker.Start()
	s := siteAt(t, zooKeeper, []string{broker.Addr}, options...)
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

// Kafka 0.8 has no ApiVersions, no cluster id and no OffsetDelete. Its ZooKeeper is the oldest that works.
func TestInteropMigrateOnKafka08(t *testing.T) {
	s := kafkaSiteWith(t, peers.Kafka08, peers.StartZooKeeper34(t).Addr, nil)
	s.config.Bootstrap = s.bootstrap
	s.thereAndBack("0.8.2")
	s.findsStoppedGroups()
}

// findsStoppedGroups is for brokers whose ListGroups leaves them out, or that have none.
func (s *site) findsStoppedGroups() {
	s.put("stopped/offsets/t/0", "7", "stopped/offsets/t/1", "8")
	s.run(apply, only("stopped"), "stopped t-0 copy", "stopped t-1 copy")
	wantComplete(s.t, s.run(export(filepath.Join(s.t.TempDir(), "all.csv")), Options{To: groups.InZooKeeper}, "stopped t-0 export", "stopped t-1 export"))
}

func TestInteropZooKeeper33IsRefusedAndCanBeExported(t *testing.T) {
	s, old := gregorSite(t), peers.StartZooKeeper33(t)
	s.produce("t", 2, 100)
	peers.Output(t, peers.Python(t, "-c", `import sys, kazoo.client
zk = kazoo.client.KazooClient(sys.argv[1])
zk.start()
zk.create("/consumers/g/offsets/t/0", b"40", makepath=True)
zk.stop()`, old.Addr))
	s.config.ZooKeeper, s.config.Bootstrap = old.Addr, s.bootstrap
	_, err := s.try(apply, Options{})
	testenv.WantError(t, err, "before 3.4", "migrate export")

	file := filepath.Join(t.TempDir(), "offsets.txt")
	s.run(export(file), Options{}, "g t-0 export")
	s.config.ZooKeeper = ""
	wantComplete(t, s.run(apply, Options{File: file}, "g t-0 copy", "g t-1 copy"))
}

func TestInteropAZooKeeperServerThatLagsDecidesNothing(t *testing.T) {
	leader, observer, between := peers.StartObservedZooKeeper(t)
	cluster := testcluster.Start(t, 1, map[string]string{"zookeeper.connect": leader.Addr})
	cluster.CreateTopic("t", 1, 1, nil)
	s := siteAt(t, leader.Addr, cluster.Bootstrap())
	s.produce("t", 1, 100)
	s.put("g/offsets/t/0", "40")
	s.config.ZooKeeper = observer.Addr
	fallBehind := func(Pass) {
		between.Stall()
		s.put("g/offsets/t/0", "60")
		time.AfterFunc(2*time.Second, between.Heal) // A follow that does not wait has ended long before.
	}
	wantComplete(t, s.run(follow(fallBehind), Options{}, "g t-0 equal"))
	s.wantKafka("g", held{"t-0": "60"})
}

func TestInteropImportOfExportZkOffsets(t *testing.T) {
	file, err := readFileSource(testenv.Reference(t, "kafka-0.8.2.2/offsets-export.txt"), nil)
	testenv.Must(t, err)
	if r, _ := file.read(t.Context(), "jd-group"); len(r.Offsets) != 6 || r.offset(kafka.TopicPartition{Topic: "haha"}) != 122 {
		t.Errorf("it reads as %v", file.offsets)
	}
}
